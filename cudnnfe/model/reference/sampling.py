"""Margins for deep graphs, from whole runs in which every operation errs as much as it may.

A bound on a sum's error is several times its spread, so bounds that go from sum to sum multiply,
and soon hold any result. Errors that are carried through the graph grow only as real ones do.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from ..abi import enums as c
from ..kinds.block_scale import Quantize
from ..kinds.pointwise import Pointwise
from ..kinds.resample import ResampleBackward
from ..node import Move, Node, Product
from ..numeric import FP8, Array, Values, rounded, saturated, unit_roundoff
from .evaluation import Schedule, computed
from .flash import narrowed, narrowing_error
from .roundoff import (
    at_least_neighbours,
    change,
    finite_size,
    half_step,
    input_error,
    multiplied_in,
    pointwise_output,
)

Place = tuple[Node, str]  # an operation, and the port of a result
_RUNS, _SPREADS = 16, 6  # the margin is so many standard deviations of so many runs
_REALS = c.CUDNN_DATA_DOUBLE, c.CUDNN_DATA_FLOAT, c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8
_STEPS = "CMP", "LOGICAL", "FLOOR", "CEIL", "MOD", "ATAN2"


class _Errors(NamedTuple):
    """How a run errs. `share` gives each value's part of its bound, with a sign."""

    share: Callable[[Array], Array]
    rounds: bool  # to each type as a GPU does, in place of by a share of half a step


def _jumps(node: Node, inexact: Collection[str]) -> bool:
    """Tell whether a small error in these inputs may make a large one, which few runs miss."""
    if isinstance(node, Pointwise):
        bends = node.mode in ("RELU_BWD", "ELU_BWD") and "x" in inexact
        return bends or "t" in inexact or (bool(inexact) and node.mode.startswith(_STEPS))
    if isinstance(node, Product):  # or whether it may round in passes of its own
        return bool(node.blended) or node.ports.get("alpha", 1) != 1
    return isinstance(node, Quantize) or (isinstance(node, ResampleBackward) and "x" in inexact)


class _Run:
    """One run of a graph. It leaves out all that follows a jump."""

    def __init__(self, schedule: Schedule, notes: Collection[int], errors: _Errors) -> None:
        self.schedule, self.notes, self.errors = schedule, notes, errors
        self.narrow = narrowed(schedule.nodes)

    def _operand(self, node: Node, port: str, values: Values) -> tuple[Array, Array]:
        """Give an input, and the bound of the error that stands for the operation's arithmetic."""
        x, relative = values[port], input_error(node, port, self.notes)
        narrowest = multiplied_in(node, port) if isinstance(node, Product) else None
        if narrowest is not None and self.errors.rounds:
            x, relative = rounded(x, narrowest), relative - unit_roundoff(narrowest)
        bound = relative * finite_size(x) if relative else 0
        if node in self.narrow:
            own, error = narrowing_error(node, values, self.narrow[node])
            bound = bound + error if own == port else bound
        return x, bound

    def _moved(self, x: Array, bound: Array) -> Array:
        return x + self.errors.share(x) * bound if np.any(bound) else x

    def _stored(self, x: Array, data_type: c.cudnnDataType_t) -> Array:
        if self.errors.rounds:
            return rounded(x, data_type)
        return self._moved(x := saturated(x, data_type), half_step(finite_size(x), data_type))

    def sums(self, sources: dict[int, Array]) -> Iterator[tuple[Place, Array]]:
        """Yield the results of the operations that join elements."""
        known, unsure = dict(sources), set[int]()
        for node in self.schedule.nodes:
            values = {port: known[t.uid] for port, t in node.needs.items() if t.uid in known}
            for tensor in node.writes.values():
                known.pop(tensor.uid, None)
            for uid in self.schedule.finished_after(node):
                known.pop(uid, None)
            if len(values) < len(node.needs):
                continue
            operands = {port: self._operand(node, port, values) for port in values}
            inexact = [
                p for p, t in node.needs.items() if t.uid in unsure or np.any(operands[p][1])
            ]
            if _jumps(node, inexact):
                continue
            results = computed(node, {port: self._moved(*each) for port, each in operands.items()})
            for port, tensor in node.writes.items():
                x = results[port]
                bound = pointwise_output(node, values, x) if isinstance(node, Pointwise) else 0
                if not inexact and not np.any(bound) and np.all(rounded(x, tensor.dtype) == x):
                    known[tensor.uid] = x
                elif tensor.dtype in _REALS:
                    known[tensor.uid] = x = self._stored(self._moved(x, bound), tensor.dtype)
                    unsure.add(tensor.uid)
                    if not isinstance(node, Pointwise | Move):
                        yield (node, port), x


def sampled_margins(
    schedule: Schedule, sources: dict[int, Array], notes: Collection[int]
) -> dict[Place, Array]:
    """Give a margin to each result of an operation that joins elements, unless a jump precedes it.

    It is the spread of runs that err at random, plus the error of one that leans one way.
    """
    random = np.random.default_rng(0)

    def at_random(x: Array) -> Array:
        return random.integers(0, 2, np.shape(x), np.int8) * 2 - 1

    def run(share: Callable[[Array], Array], rounds: bool = False) -> Iterator[tuple[Place, Array]]:
        return _Run(schedule, notes, _Errors(share, rounds)).sums(sources)

    exact = dict(run(lambda _: 0))
    squares: dict[Place, Array] = dict.fromkeys(exact, 0)
    for _ in range(_RUNS):
        for place, x in run(at_random):
            squares[place] = squares[place] + np.square(change(x, exact[place])) / _RUNS
    # On average, truncation takes off half of the most that it can.
    return {
        place: _SPREADS * np.sqrt(at_least_neighbours(squares.pop(place)))
        + change(x, exact.pop(place))
        for place, x in run(lambda x: np.sign(x) / 2, rounds=True)
    }
