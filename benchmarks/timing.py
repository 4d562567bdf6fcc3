"""Time two ways of doing one thing, on a machine whose speed drifts."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import median, quantiles
from time import perf_counter
from typing import Any, NamedTuple

Loop = Callable[[int], None]
"""Does the work a given number of times."""

# Enough to hide the cost of entering a loop, and too few to fill CUDA's launch queue.
CALLS_PER_ROUND = 100
WARM_UP_ROUNDS = 10
HEAD_START_CYCLES = 10_000_000  # about 5 ms, in which the host queues a whole round
CYCLES_PER_SECOND = 2e9


class Comparison(NamedTuple):
    """Medians over pairs of measurements, under the names that a Figure gives them."""

    ours: float
    theirs: float
    ratio: float
    quartiles: tuple[float, float]


def summarize(pairs: Iterable[tuple[float, float]]) -> Comparison:
    """Take the ratio within each pair, so that a slow spell weighs on both of its terms."""
    ours, theirs = zip(*pairs, strict=True)
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    low, ratio, high = quantiles(ratios, n=4, method="inclusive")
    return Comparison(median(ours), median(theirs), ratio, (low, high))


def compare(
    ours: Loop,
    theirs: Loop,
    rounds: int,
    settle: Callable[[], None] = lambda: None,
    calls: int = CALLS_PER_ROUND,
) -> Comparison:
    """Alternate short rounds of the two, and give their microseconds a call.

    `settle` is called off the clock before each round.
    """

    def time(loop: Loop) -> float:
        settle()
        start = perf_counter()
        loop(calls)
        return (perf_counter() - start) * 1e6 / calls

    pairs = [(time(ours), time(theirs)) for _ in range(WARM_UP_ROUNDS + rounds)]
    settle()
    return summarize(pairs[WARM_UP_ROUNDS:])


def repeat(work: Callable[[], object], torch: Any, calls: int) -> None:
    """Make a Loop of some work, once its first two arguments are bound. It waits for the GPU."""
    for _ in range(calls):
        work()
    torch.cuda.synchronize()


def _queued(work: Callable[[], object], torch: Any, calls: int, head_start: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(head_start)
    work()
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls


def time_on_gpu(work: Callable[[], object], torch: Any, calls: int) -> float:
    """Give a call's microseconds on the GPU, which is held back for as long as the host needs."""
    start = perf_counter()
    work()
    seconds = 1.5 * (calls + 1) * (perf_counter() - start) + 1e-4
    return _queued(work, torch, calls, int(seconds * CYCLES_PER_SECOND))


def compare_on_gpu(
    ours: Callable[[], object], theirs: Callable[[], object], torch: Any, rounds: int, calls: int
) -> Comparison:
    """Do what `compare` does with CUDA events. The GPU is held back, so no host time counts."""
    time = partial(_queued, torch=torch, calls=calls, head_start=HEAD_START_CYCLES)
    return summarize((time(ours), time(theirs)) for _ in range(rounds))
