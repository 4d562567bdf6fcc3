"""Give cuDNN the operations that it runs faster than a generated kernel does."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import inf, prod

import numpy as np

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS
from ...model.kinds.convolution import Convolution
from ...model.kinds.matmul import Matmul, spread
from ...model.kinds.moe import Experts
from ...model.kinds.normalization import NormBackward
from ...model.kinds.pointwise import Pointwise
from ...model.kinds.sdpa import Attention
from ...model.node import Graph, Node, Product
from ...model.tensor import Tensor
from ..kernels.formulas import convolved
from ..kernels.memory import is_ordinary, lying_as, scratch
from ..kernels.terms import Kind
from ..kernels.traced import Traced, concatenated
from ..linking.pieces import PlanStep
from . import offers
from .arrangements import Arrangement, convolutions, matmul_as_convolution, matmuls, patches
from .choosing import Costs, Judge, bytes_of, direct_home
from .offers import DOUBLE, FLOAT, Offer, Tail, tail_of, types_for
from .values import Values

Arranger = Callable[[int], Iterable[Arrangement]]  # takes the number of elements in 16 bytes
MOST_ELEMENTS, MOST_BATCH = 2**31 - 1, 65535  # of one plan
_MOST_PIECES = 1024  # of a matmul, beyond which it is one kernel of ours
_WORTH_TIMING = 1 << 20  # bytes. Below it, a fusion would compile for a second to save a launch.
_ROW_NORMS = c.CUDNN_LAYER_NORM, c.CUDNN_RMS_NORM


def _pieces(size: int, most: int) -> Iterator[slice]:
    """Cut an axis into pieces that start at aligned addresses."""
    step = size if most >= size else most - most % 16 if most > 16 else max(most, 1)
    return (slice(start, start + step) for start in range(0, size, step))


def _is_reduced(tensor: Tensor, graph: Graph) -> bool:
    """Tell whether a result goes, through pointwise operations, into a reduction or a norm."""
    waiting, seen = [tensor], set[Node]()
    while waiting and len(seen) < 16:
        for node in set(graph.readers[waiting.pop().uid]) - seen:
            if not isinstance(node, Pointwise | Product):
                return True
            seen.add(node)
            waiting += (
                x for x in node.writes.values() if x.virtual and isinstance(node, Pointwise)
            )
    return False


class Delegation:
    """Each method adds the steps that it needs, or nothing if cuDNN has no engine."""

    def __init__(self, values: Values, judge: Judge) -> None:
        self.values, self.memory, self.judge = values, values.memory, judge
        self.costs = Costs(values, judge)

    def takes(self, node: Node, arrays: Mapping[str, Traced]) -> bool:
        """Do an operation, and tell whether that was done."""
        special = [each for each in node.tensors.values() if not is_ordinary(each)]
        if isinstance(node, Convolution) and not special:
            return self._convolution(node, arrays)
        if isinstance(node, Matmul) and len(node.reads) == 2 and min(node.a.rank, node.b.rank) > 1:
            a, b = (spread(arrays[name], node.c.shape[:-2]) for name in "ab")
            shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
            return shape == node.c.shape and self.matmul(a, b, node) is not None
        suits = special or isinstance(node, Attention | Experts)
        if isinstance(node, NormBackward) and node.mode in _ROW_NORMS:  # which it reads only once
            suits = suits or bytes_of(node.source) >= _WORTH_TIMING
        in_place = not Graph((node,)).written.isdisjoint(x.uid for x in node.reads.values())
        if not suits or in_place or any(each.virtual for each in special):
            return False
        offer = offers.dense(node, self.values.of)
        return self.judge(offer.graph, False) is not None and self._run(offer) is not None

    def _convolution(self, node: Convolution, arrays: Mapping[str, Traced]) -> bool:
        ((port, result),), alpha = node.writes.items(), node.ports.get("alpha", 1)
        factors = {name: arrays[name] for name in node.FACTORS}
        depthwise = node.ports[node.NAMES[1]].dims[1] == 1 < node.groups
        if depthwise and node.conv.pre_paddings != node.conv.post_paddings:
            return False  # the fast engines are wrong, and the others slower than our kernel

        def product(own: dict[str, Traced], shape: Sequence[int], whole: bool) -> Traced | None:
            arrangers = [partial(x, node, tuple(shape), own) for x in (patches, convolutions)]
            return self._product(arrangers, [*own.values()], node if whole else None, prod(shape))

        def piece(rows: slice) -> Traced:
            own = {name: x if name == "w" else x[rows] for name, x in factors.items()}
            shape = result.shape if port == "dw" else (len(range(batch)[rows]), *result.shape[1:])
            found = product(own, shape, False)
            return convolved(node, own, shape, self.memory) if found is None else found

        largest = max(result.size, *(each.size for each in factors.values()))
        if alpha == 1 and not node.blended and largest <= MOST_ELEMENTS:
            return product(factors, result.shape, True) is not None
        batch = node.ports[node.NAMES[0]].dims[0]
        pieces = [*map(piece, _pieces(batch, batch * MOST_ELEMENTS // largest))]
        total = sum(pieces[1:], pieces[0]) if port == "dw" else concatenated(pieces)
        old = arrays["old"] * node.ports["beta"] if node.blended else 0
        self.values.settle(result, total * alpha + old)
        return True

    def matmul(self, a: Traced, b: Traced, node: Matmul | None = None) -> Traced | None:
        """Do `a @ b`, in pieces if it is too large. With a node, that operation is then done."""
        shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
        batch = prod(shape[:-2]) if prod(b.shape[:-2]) > 1 else 1
        excess = max(max(a.size, b.size, prod(shape)) / MOST_ELEMENTS, batch / MOST_BATCH)
        axis = next((axis for axis, size in enumerate(shape[:-1]) if size > 1), None)
        if excess <= 1 or axis is None or (axis == len(shape) - 2 and b.size > MOST_ELEMENTS):
            arrangers = [partial(each, a, b) for each in (matmuls, matmul_as_convolution)]
            return self._product(arrangers, [a, b], node, prod(shape))
        if node or excess > _MOST_PIECES:  # with a node, its formula asks again
            return None

        def part(x: Traced, rows: slice, has_rows: bool) -> Traced:
            own = axis - len(shape) + x.ndim
            whole = own < 0 or x.shape[own] == 1 or (own == x.ndim - 2 and not has_rows)
            return x if whole else x.sliced(own, rows)

        pieces = _pieces(shape[axis], int(shape[axis] / excess))
        return concatenated([part(a, x, True) @ part(b, x, False) for x in pieces], axis)

    def _product(
        self, arrangers: Sequence[Arranger], factors: list[Traced], node: Product | None, size: int
    ) -> Traced | None:
        """Run the fastest offer of the first arranger, in the narrowest types, that has one."""
        values, result = self.values, next(iter(node.writes.values())) if node else None
        tail = tail_of(result, values.graph, values.is_ready) if result else Tail()
        casts = [x for x in tail.chain[:1] if x.mode == "IDENTITY" and 0 not in tail.sums.values()]
        rounded = casts[0].y if casts else result
        wide = DOUBLE if max(x.precision for x in factors) is Kind.DOUBLE else FLOAT
        compute, dtype = node.compute_type if node else wide, rounded.dtype if rounded else None
        timed = sum(map(bytes_of, factors)) + 2 * size >= _WORTH_TIMING
        # With groups, the only engine that fuses a convolution is many times slower than others.
        fuses = 2 * size >= _WORTH_TIMING and not (
            isinstance(node, Convolution) and node.groups > 1
        )

        def offered(types: offers.Types, arrange: Arranger) -> Iterator[Offer]:
            for arranged in arrange(128 // ELEMENTS[types.operands].bits):
                yield offers.bare(arranged, types, rounded, casts)
                if result and fuses and types.compute is FLOAT:
                    fusions = (
                        offers.fused(arranged, types, result, x, values.of) for x in tail.cuts
                    )
                    yield from filter(None, fusions)

        for types in types_for([each.dtype for each in factors], compute, dtype):
            for found in map(partial(offered, types), arrangers):
                if timed:
                    costs = ((self.costs.of(each, tail), each) for each in found)
                    cost, best = min(costs, key=lambda each: each[0], default=(inf, None))
                else:
                    best = next((x for x in found if self.judge(x.graph, False) is not None), None)
                    cost = 0
                if best and cost < inf:
                    slower = self.costs.generated(node, factors) < cost
                    return None if slower else self._run(best).in_precision(factors[0].precision)
        return None

    def _place(self, own: Tensor, x: Traced | Tensor) -> tuple[Tensor, int]:
        """Find an input in memory, or put it there."""
        if isinstance(x, Tensor):
            return self.values.homes[x.uid], 0
        place = lying_as(x.term, own)
        place = place or lying_as(self.memory.stored(x, own.order, own.dtype).term, own)
        assert place is not None
        return place

    def _run(self, offer: Offer) -> Traced:
        """Add an offer's steps, and return its first result."""
        values, memory = self.values, self.memory
        places = {own.uid: self._place(own, x) for own, x in offer.given.items()}
        for own in offer.results:
            home = direct_home(values, offer, own) or scratch(own.dtype, own.dims, own.order)
            places[own.uid] = home, 0
        for own, start in (each for node in offer.nodes for each in node.starts()):
            filled = memory.reading(home := places[own.uid][0]).array(start)
            memory.store(filled.broadcast_to(home.shape), home)
        values.fused += offer.covered
        memory.steps.append(PlanStep(offer.graph, places, offer.why))
        arrays = []
        for own, (result, back) in offer.results.items():
            x = memory.reading(home := places[own.uid][0])
            if result and home is values.homes.get(result.uid):
                values.results[result.uid] = x
            elif back:
                x = back(x)
                if result:
                    values.settle(result, self._for_readers(result, x))
            arrays.append(x)
        return arrays[0]

    def _for_readers(self, result: Tensor, x: Traced) -> Traced:
        """Undo a change of layout before a reduction, which is slow on arrays that lie unalike."""
        if not result.virtual or bytes_of(x) < _WORTH_TIMING:
            return x
        ours, theirs = ([a for a in each.order if x.shape[a] > 1][-1:] for each in (x, result))
        differs = ours != theirs and _is_reduced(result, self.values.graph)
        return self.memory.stored(x, result.order) if differs else x
