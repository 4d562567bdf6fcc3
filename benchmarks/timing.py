"""Time two ways of doing one thing, on a machine whose speed drifts."""

from collections.abc import Callable
from statistics import median, quantiles
from time import perf_counter
from typing import NamedTuple

Loop = Callable[[int], None]
"""Does the work a given number of times."""

# Enough to hide the cost of entering a loop, and too few to fill CUDA's launch queue.
CALLS_PER_ROUND = 100
WARM_UP_ROUNDS = 10


class Comparison(NamedTuple):
    """Medians over the rounds. Times are in microseconds a call."""

    ours: float
    theirs: float
    ratio: float
    ratio_quartiles: tuple[float, float]


def _time(loop: Loop, settle: Callable[[], None]) -> float:
    settle()
    start = perf_counter()
    loop(CALLS_PER_ROUND)
    return (perf_counter() - start) * 1e6 / CALLS_PER_ROUND


def compare(ours: Loop, theirs: Loop, settle: Callable[[], None], rounds: int) -> Comparison:
    """Alternate short rounds of the two, calling `settle` off the clock before each.

    The ratio is taken within each pair of rounds, so a slow spell weighs on both of its terms.
    """
    pairs = [(_time(ours, settle), _time(theirs, settle)) for _ in range(WARM_UP_ROUNDS + rounds)]
    settle()
    del pairs[:WARM_UP_ROUNDS]
    low, ratio, high = quantiles([mine / other for mine, other in pairs], n=4)
    our_times, their_times = zip(*pairs, strict=True)
    return Comparison(median(our_times), median(their_times), ratio, (low, high))
