"""A smaller graph that gives all of a large one's results, if the large one's inputs repeat.

No result of a matmul mixes two rows. So if the rows of the input repeat every 61, those of the
result do too, and the reference need compute only 61. The same goes for columns, images, filters
and heads. The periods are primes, so that an error of a whole tile shows.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from ..abi import enums as c
from ..editing import with_tensors
from ..kinds.band_mask import BandMask
from ..kinds.batch_norm import GenStats
from ..kinds.convolution import Convolution
from ..kinds.matmul import Matmul
from ..kinds.normalization import Norm
from ..kinds.paged_cache import PagedCacheLoad
from ..kinds.pointwise import Pointwise
from ..kinds.reduction import Reduction
from ..kinds.resample import Resample
from ..kinds.reshape import Reshape
from ..kinds.sdpa import Attention
from ..kinds.softmax import Softmax
from ..kinds.transpose import Transpose
from ..layout import packed_strides
from ..node import Graph, Node, Product
from ..queries import with_mode
from ..tensor import Tensor

_PERIODS = 3, 7, 13, 31, 61
_PRODUCTS_PER_ELEMENT = 64  # NumPy multiplies so many in the time that it takes over one element
_MOST_FOR_THREE = 1 << 37  # products, beyond which only two heads differ
_PASSES_OVER_SCORES = 12
QUICK = 1 << 18  # work that NumPy does in about a twentieth of a second


class _Tie(NamedTuple):
    """Axes, by port, that split into `parts` of which an operation mixes no two."""

    parts: int
    axes: Mapping[str, int]


def _inner(node: Node) -> list[Node]:
    held = (each for each in node.ports.values() if isinstance(each, Node | Graph))
    return [inner for each in held for inner in ([each] if isinstance(each, Node) else each.nodes)]


def _ports(node: Node) -> dict[str, Tensor]:
    inner = (tensor for each in _inner(node) for tensor in each.tensors.values())
    return {f"inner.{each.uid}": each for each in inner if each.virtual} | node.tensors


def _unmixed_axes(node: Node, rank: int) -> Sequence[int]:
    """List the axes that an operation treats alike in all its tensors, unless it reduces them."""
    counted = {each.pw.axis % rank for each in with_mode([node, *_inner(node)], "GEN_INDEX")}
    if isinstance(node, Matmul | Attention | BandMask | PagedCacheLoad):
        rank -= 2
    elif isinstance(node, Resample):
        rank -= len(node.desc.window_dims)
    elif isinstance(node, Softmax):
        rank -= 1
    elif isinstance(node, Reduction):
        rank *= len(node.reads) == 1 and not node.subgraph
    elif not isinstance(node, Pointwise | Norm | GenStats):
        rank *= getattr(node, "certain", None) is not None
    return [axis for axis in range(rank) if axis not in counted]


def _aligned_ties(node: Node) -> Iterator[_Tie]:
    tensors = {port: each for port, each in _ports(node).items() if each.size > 1}
    ranks = {each.rank for each in (*tensors.values(), *node.writes.values())}
    for axis in _unmixed_axes(node, ranks.pop()) if len(ranks) == 1 else ():
        pools = (port for port in tensors if f"page_table_{port}" in tensors or port == "container")
        apart = set(pools if axis == 0 else ())
        ports = [port for port in tensors if tensors[port].dims[axis] > 1 and port not in apart]
        counts = [tensors[port].dims[axis] for port in ports]
        counts += [each.dims[axis] for each in node.writes.values()]
        counts += [node.statistics[axis]] if isinstance(node, Norm) else []
        yield _Tie(gcd(*counts), dict.fromkeys(ports, axis))


def _convolution_ties(node: Convolution) -> Iterator[_Tie]:
    x, w, y = node.NAMES
    if node.ports[x].rank != node.conv.spatial_dims + 2:
        return
    ties = [{x: 0, y: 0}, {x: 1, w: 1}, {w: 0, y: 1}] if node.groups == 1 else [{x: 0, y: 0}]
    for axes in (each for each in ties if not node.writes.keys().isdisjoint(each)):
        yield _Tie(gcd(*(node.ports[port].dims[axis] for port, axis in axes.items())), axes)
    yield _Tie(node.groups, {x: 1, w: 0, y: 1})


def _reshape_ties(node: Reshape) -> Iterator[_Tie]:
    """Two axes are tied if as many elements lie outside of each."""
    x, y = node.x, node.y
    is_logical = node.mode is c.CUDNN_RESHAPE_LOGICAL
    dense = x.is_dense(x.order) and y.is_dense(y.order) and x.size == y.size
    steps = [sorted(zip(each.dims, each.strides, strict=True)) for each in (x, y)]

    def by_outside(tensor: Tensor) -> dict[int, int]:
        order = range(tensor.rank) if is_logical else tensor.order
        return {prod(tensor.dims[a] for a in order[:n]): axis for n, axis in enumerate(order)}

    if is_logical or dense or (steps[0] == steps[1] and all(x.strides)):
        ours, theirs = by_outside(x), by_outside(y)
        for a, b in ((ours[each], theirs[each]) for each in ours.keys() & theirs.keys()):
            yield _Tie(gcd(x.dims[a], y.dims[b]), {"x": a, "y": b})


def _ties(node: Node) -> Iterator[_Tie]:
    if isinstance(node, Convolution):
        yield from _convolution_ties(node)
    elif isinstance(node, Reshape):
        yield from _reshape_ties(node)
    elif isinstance(node, Transpose):
        yield from (_Tie(node.x.dims[a], {"x": a, "y": b}) for b, a in enumerate(node.permutation))
    else:
        yield from _aligned_ties(node)
    if isinstance(node, Matmul) and len(node.reads) == 2 and min(node.a.rank, node.b.rank) > 1:
        yield _Tie(node.c.dims[-2], {"a": node.a.rank - 2, "c": node.c.rank - 2})
        yield _Tie(node.c.dims[-1], {"b": node.b.rank - 1, "c": node.c.rank - 1})


class Fold(NamedTuple):
    """Axes, each with its tensor's uid, that split into `parts` which the graph never mixes."""

    parts: int
    axes: frozenset[tuple[int, int]]


def _folds(graph: Graph, kept: Collection[int]) -> list[Fold]:
    """Join the operations' ties. An axis that an operation does not tie has one part."""
    found: dict[tuple[int, int], Fold] = {}

    def join(parts: int, axes: list[tuple[int, int]]) -> None:
        met = {Fold(parts, frozenset(axes)), *(found[each] for each in axes if each in found)}
        joined = Fold(gcd(*(x.parts for x in met)), frozenset().union(*(x.axes for x in met)))
        found.update(dict.fromkeys(joined.axes, joined))

    for node in graph.nodes:
        tensors, ties = _ports(node), [each for each in _ties(node) if each.parts > 1]
        for tie in ties:
            join(tie.parts, [(tensors[port].uid, axis) for port, axis in tie.axes.items()])
        tied = {each for tie in ties for each in tie.axes.items()}
        for port, tensor in tensors.items():
            for axis in (axis for axis, size in enumerate(tensor.dims) if size > 1):
                is_vector = tensor.vector_count > 1 and axis == tensor.vector_axis
                if (port, axis) not in tied or is_vector or tensor.uid in kept:
                    join(1, [(tensor.uid, axis)])
    return [each for each in dict.fromkeys(found.values()) if each.parts > 1]


def products_in(graph: Graph) -> int:
    """Count the multiplications in a graph's convolutions, matmuls and attention."""
    own = (node.terms * sum(x.size for x in node.writes.values()) for node in graph.every(Product))
    attending = (
        node.keys * node.q.size * (len(node.writes) + 1) for node in graph.every(Attention)
    )
    return sum(own) + sum(attending)


def work_of(graph: Graph) -> int:
    """Estimate the reference's work, in elements."""
    scores = sum(node.scores for node in graph.every(Attention))
    elements = sum(each.size for each in graph.tensors.values()) + _PASSES_OVER_SCORES * scores
    return elements + products_in(graph) // _PRODUCTS_PER_ELEMENT


class Folding:
    """`graph` is the smaller graph. The tensors that are `kept` stay whole."""

    def __init__(self, whole: Graph, kept: Collection[int] = ()) -> None:
        self._whole = whole
        folds = _folds(whole, kept) if work_of(whole) > QUICK else []
        self._periods = {each: min(each.parts, _PERIODS[0]) for each in folds}
        self.graph = self._with(self._periods)
        if products_in(self.graph) > _MOST_FOR_THREE:
            self._periods = dict.fromkeys(folds, 2)
            self.graph = self._with(self._periods)
            return
        most = max(QUICK, work_of(self.graph) * 5 // 4)
        for period, fold in product(_PERIODS[1:], folds):
            longer = self._periods | {fold: min(period, fold.parts)}
            if work_of(graph := self._with(longer)) <= most:
                self._periods, self.graph = longer, graph

    def _with(self, periods: Mapping[Fold, int]) -> Graph:
        """Give the graph with so many parts of each fold. None of its tensors is ragged."""
        fold_of = {axis: fold for fold in periods for axis in fold.axes}

        def changes(tensor: Tensor) -> dict[str, object]:
            fields: dict[str, object] = {"offsets": None, "sketch": None}
            folds = (
                (size, fold_of.get((tensor.uid, axis))) for axis, size in enumerate(tensor.dims)
            )
            dims = tuple(
                size // fold.parts * periods[fold] if fold else size for size, fold in folds
            )
            if dims != tensor.dims:
                steps = zip(packed_strides(dims, tensor.order), tensor.strides, strict=True)
                fields |= {"dims": dims, "strides": tuple(new * bool(old) for new, old in steps)}
            return fields | {"reordering": c.CUDNN_TENSOR_REORDERING_NONE}

        return with_tensors(self._whole, changes)

    def pieces(self) -> tuple[Graph, list[dict[tuple[int, int], int]]]:
        """Give a graph for one part of each fold, and where each such piece of `graph` starts.

        A start is an index for each folded axis, by uid and axis.
        """
        piece = self._with(dict.fromkeys(self._periods, 1))
        axes = [
            [(uid, axis) for uid, axis in fold.axes if uid in piece.tensors]
            for fold in self._periods
        ]
        return piece, [
            {
                (uid, axis): part * piece.tensors[uid].dims[axis]
                for own, part in zip(axes, parts, strict=True)
                for uid, axis in own
            }
            for parts in product(*map(range, self._periods.values()))
        ]
