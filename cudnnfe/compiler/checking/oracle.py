"""The reference on the GPU: a graph's plain program, which works out its own tolerance.

It has no plan of cuDNN's in it. The first run is exact, and the second rounds each tensor to its
type. In the others, each operation errs by a few times what a correct engine may, by the bounds
that the NumPy reference uses. An element's margin is the most that it moves. Errors that are
carried through a graph grow only as real ones do, so this serves deep graphs too.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from math import gcd, inf
from typing import Any, NamedTuple

import numpy as np

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS, is_whole
from ...model.abi.errors import NotSupportedError
from ...model.kinds.pointwise import Pointwise
from ...model.kinds.rng import Rng
from ...model.node import Graph, Move, Node, Product
from ...model.numeric import ends_of, limits, unit_roundoff
from ...model.reference.evaluation import Schedule, computed
from ...model.reference.flash import narrowed, narrowing_error
from ...model.reference.folding import Folding, products_in
from ...model.reference.roundoff import (
    change,
    finite_size,
    half_step,
    input_error,
    multiplied_in,
    pointwise_output,
)
from ...model.tensor import Tensor
from ..kernels.formulas import formula, precision_of, random_words
from ..kernels.fusion import fused
from ..kernels.memory import scratch
from ..kernels.recording import Recording
from ..kernels.traced import Traced
from ..linking.linking import workspace_of
from ..linking.pieces import PlanStep, launches_of
from ..linking.steps import Steps
from .bench import Expected
from .machine import Machine, at

_LOUDNESS, _SLACK = 3, 1.25  # errors in bounds, and a margin in the largest change that they make
_NEIGHBOURS = 2  # no change counts as less than so many times the mean of its row's
_FEW_RUNS, _MANY_PRODUCTS = 7, 1 << 35  # such long sums are alike enough to judge from fewer runs
_MOST_PRODUCTS = 1 << 42
_MOST_WORKSPACE = 1 << 30  # bytes, beyond which it works in pieces


class _Run(NamedTuple):
    seed: int = 0
    loudness: int = 0  # the size of its random errors
    lean: int = 0  # and of those that lean away from zero
    rounds: bool = False


# Two mirror each other, so that a value near a jump falls on both sides of it.
_RUNS = [_Run(), _Run(rounds=True), _Run(lean=1), _Run(0, -_LOUDNESS)]
_RUNS += [_Run(seed, _LOUDNESS) for seed in range(11)]


def _saturated(x: Traced, dtype: c.cudnnDataType_t) -> Traced:
    low, high = ends_of(dtype)
    if high == inf or x.rounded(dtype).term is x.term:
        return x
    return (x.nan_to_num() if is_whole(dtype) else x).clip(low, high)


class _Tracer:
    """Writes one run. It reads the run's settings, and the inputs, from the GPU's memory."""

    def __init__(
        self, units: int, notes: Collection[int], numbers: Mapping[int, np.float64]
    ) -> None:
        self.memory, self.notes, self.numbers = Recording(units, self._matmul), notes, numbers
        self.settings = scratch(c.CUDNN_DATA_FLOAT, [4])
        settings = self.memory.reading(self.settings)
        self.seed, self.loudness, self.lean = (settings[place] for place in range(3))
        self.rounds: Traced = settings[3] != 0
        self.is_calm: Traced = (self.loudness == 0) & (self.lean == 0)
        self.is_exact: Traced = self.is_calm & (settings[3] == 0)
        for each in self.rounds, self.is_calm, self.is_exact:
            each.costs = {}  # so that it is computed where it is used
        self._places = count()

    def _matmul(self, a: Traced, b: Traced) -> Traced:
        """Compute it once. Neighbouring threads go along the rows of b and of the result."""
        a, b = self.memory.stored(a), self.memory.stored(b, tuple(range(b.ndim)))
        product = self.memory.plainly_multiplied(a, b)
        return self.memory.stored(product, tuple(range(product.ndim)))

    def _apart(self, arrays: dict[str, Traced]) -> dict[str, Traced]:
        """Store arrays, and end the kernel, as one that reduces and errs is slow to compile."""
        stored = {
            n: self.memory.stored(x) if x.costs and x.size > 1 else x for n, x in arrays.items()
        }
        self.memory.steps.append(PlanStep(Graph(()), {}))
        return stored

    def _erring(self, x: Traced, bound: Any) -> Traced:
        """Move each element by a share of its bound. A random word has signs for 24 such places."""
        if not isinstance(bound, Traced) and not np.any(bound):
            return x
        word, bit = divmod(next(self._places), 24)
        signs = random_words(self.seed, word, x.shape, x.order) // (1 << bit) % 2 * 2 - 1
        share = signs * self.loudness + (x < 0).where(-self.lean, self.lean)
        return self.is_calm.where(x, x + share * bound)

    def _rounding(self, x: Traced, dtype: c.cudnnDataType_t) -> Any:
        """Bound the rounding to a type: by half a step on average, and by 0 where none happens."""
        exact = x.dtype is dtype or (rounded := x.rounded(dtype)).term is x.term
        return 0 if exact else 2 * change(rounded, x)

    def _in_type(self, x: Traced, dtype: c.cudnnDataType_t) -> Traced:
        if isinstance(bound := self._rounding(x, dtype), Traced):
            x = self.rounds.where(x.rounded(dtype), self._erring(x, bound))
        return x.bounded()

    def _operand(self, node: Node, port: str, values: dict[str, Traced]) -> Traced:
        x, relative = values[port], input_error(node, port, self.notes)
        if port == "old":  # some engines store beta times it, and add to that
            relative += 2 * unit_roundoff(node.needs[port].dtype)
        bound = relative * finite_size(x) if relative else 0
        if isinstance(node, Product) and port in node.FACTORS:
            narrowest = multiplied_in(node, port)
            bound = bound if narrowest is None else np.maximum(bound, self._rounding(x, narrowest))
        elif node in self.narrow and port == "x":
            bound = bound + narrowing_error(node, values, self.narrow[node])[1]
        return self._erring(x, bound).bounded()

    def _own_error(self, node: Node, values: dict[str, Traced], port: str, y: Traced) -> Any:
        if isinstance(node, Pointwise):
            known = {n: self.numbers[t.uid] for n, t in node.reads.items() if t.uid in self.numbers}
            return pointwise_output(node, values | known, y)
        if isinstance(node, Product) and (node.blended or node.ports.get("alpha", 1) != 1):
            unscaled = y - node.ports["beta"] * values["old"] if node.blended else y
            return unit_roundoff(node.writes[port].dtype) * finite_size(unscaled)
        return 0

    def results(self, schedule: Schedule, sources: dict[int, Traced]) -> dict[int, Traced]:
        """Trace the graph, and give each result before it is brought into its type."""
        known, found, self.narrow = dict(sources), {}, narrowed(schedule.nodes)
        for node in schedule.nodes:
            precision = precision_of(node)
            values = {n: known[t.uid].in_precision(precision) for n, t in node.needs.items()}
            operands = {port: self._operand(node, port, values) for port in values}
            joins = not isinstance(node, Pointwise | Move | Product | Rng)
            operands = self._apart(operands) if joins else operands
            how = None if isinstance(node, Rng) else partial(formula, node, memory=self.memory)
            results, defined = computed(node, operands, how), node.defined(values)
            results = {port: self.seed.array(y) for port, y in results.items()}
            results = self._apart(results) if joins else results
            for port, tensor in node.writes.items():
                y = results[port].bounded()
                y = self._erring(y, self._own_error(node, values, port, y))
                if port in defined:
                    y = self._erring(y, np.where(defined[port], 0, inf))
                found[tensor.uid] = y = (y != 0 if "BOOLEAN" in tensor.dtype.name else y).bounded()
                known[tensor.uid] = self._in_type(_saturated(y, tensor.dtype), tensor.dtype)
        return found

    def keep(self, y: Traced, tensor: Tensor, values: Tensor, margins: Tensor) -> None:
        """Store an exact run's result, and widen the margins by another's."""
        memory = self.memory
        y = memory.stored(y, values.order)
        memory.store(self.is_exact.where(y, memory.reading(values)), values)
        moved = change(y, exact := memory.reading(values))
        row = [axis for axis in values.order if y.shape[axis] > 1][-1:]
        mean = (
            finite_size(moved).sum(row, keepdims=True) / np.prod([y.shape[a] for a in row]).item()
        )
        margin = _SLACK * np.maximum(moved, _NEIGHBOURS * mean)
        size = finite_size(exact) + margin
        margin = margin + half_step(np.minimum(size, end := ends_of(tensor.dtype)[1]), tensor.dtype)
        if end == inf:
            margin = np.where(size > float(limits(tensor.dtype).max), inf, margin)
        margin = np.where(np.isnan(exact), inf, margin)  # which some functions may pass over
        earlier: Any = self.is_exact.where(0, memory.reading(margins))
        memory.store(np.maximum(margin, earlier), margins)


def _part_of(whole: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Describe a tensor's first elements along some axes, or any other such block of them."""
    bits = ELEMENTS[whole.dtype].bits * whole.vector_count
    steps = (
        n * step * bits // 8
        for n, m, step in zip(dims, whole.dims, whole.strides, strict=True)
        if n < m
    )
    plain = {"offsets": None, "reordering": c.CUDNN_TENSOR_REORDERING_NONE, "sketch": None}
    return replace(whole, dims=dims, alignment=gcd(whole.alignment, *steps), **plain)  # type: ignore[arg-type]


def _offset(uid: int, tensor: Tensor, starts: Mapping[tuple[int, int], int]) -> int:
    """Count the bytes to where a piece starts."""
    steps = enumerate(tensor.layout.strides)
    elements = sum(starts.get((uid, axis), 0) * step for axis, step in steps)
    return elements * ELEMENTS[tensor.dtype].bits // 8


class Oracle:
    """The plain program of a folded graph, for an engine with some notes.

    It reads the `real` tensors, by uid, and has the `numbers` that are passed by value built in.
    """

    def __init__(
        self,
        machine: Machine,
        folding: Folding,
        real: Mapping[int, Tensor],
        wanted: Collection[int],
        notes: Collection[int],
        numbers: Mapping[int, np.float64],
    ) -> None:
        self._machine, self._real, folded = machine, real, folding.graph
        if (products := products_in(folded)) > _MOST_PRODUCTS:
            raise NotSupportedError(
                f"the plain program would take too long: {products:.0e} products"
            )
        self._runs = _RUNS[: _FEW_RUNS if products > _MANY_PRODUCTS else None]
        self._kept = {
            uid: scratch(c.CUDNN_DATA_DOUBLE, each.shape, each.order)
            for uid, each in folded.tensors.items()
            if uid in wanted
        }
        self._starts: list[dict[tuple[int, int], int]] = [{}]
        self._trace(folded, notes, numbers)
        whole_bytes = all(ELEMENTS[each.dtype].bits >= 8 for each in real.values())
        if workspace_of(self.steps)[1] > _MOST_WORKSPACE and whole_bytes:
            piece, self._starts = folding.pieces()
            self._trace(piece, notes, numbers)

    def _trace(
        self, graph: Graph, notes: Collection[int], numbers: Mapping[int, np.float64]
    ) -> None:
        schedule, tracer = Schedule(graph), _Tracer(self._machine.units, notes, numbers)
        self._inputs, sources = dict[int, Tensor](), {}
        for uid in schedule.sources:
            tensor = graph.tensors[uid]
            if (number := numbers.get(uid)) is not None:
                tensor = replace(tensor, constant=number.item())
            elif tensor.constant is None:
                self._inputs[uid] = tensor = _part_of(self._real[uid], tensor.dims)
            sources[uid] = tracer.memory.reading(tensor)
        results, targets = tracer.results(schedule, sources), []
        for uid, kept in self._kept.items():
            part = _part_of(kept, results[uid].shape)
            both = [replace(part, uid=scratch(part.dtype, ()).uid) for _ in range(2)]
            tracer.keep(results[uid], graph.tensors[uid], *both)
            targets += both
        slots = [each.uid for each in (tracer.settings, *self._inputs.values(), *targets)]
        pieces: list[Any] = fused(tracer.memory.steps, targets)
        self.steps = launches_of([x for x in pieces if x.writes], slots, self._machine.units, {})

    def expected(self, addresses: Mapping[int, int]) -> tuple[dict[int, Expected], object]:
        """Run it on the inputs at some addresses. Also give the memory, which must be kept."""
        machine, steps = self._machine, Steps()
        memory = {
            uid: [machine.allocate(x.layout.nbytes) for _ in range(2)]
            for uid, x in self._kept.items()
        }
        settings = machine.holding(np.array(self._runs, np.float32))
        for starts in self._starts:
            wholes = [(uid, self._real[uid], addresses[uid]) for uid in self._inputs]
            wholes += ((uid, self._kept[uid], x.address) for uid in memory for x in memory[uid])
            places = [at(address + _offset(uid, x, starts)) for uid, x, address in wholes]
            for run in range(len(self._runs)):
                steps.include(self.steps, [at(settings.address + 16 * run), *places])
        machine.run(steps)
        found = {
            u: Expected(a.address, b.address, self._kept[u].order, True)
            for u, (a, b) in memory.items()
        }
        return found, memory
