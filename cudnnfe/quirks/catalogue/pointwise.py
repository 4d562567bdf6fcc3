"""Graphs of pointwise operations and reductions alone."""

from math import prod

from ...model.kinds.matmul import Matmul
from ...model.kinds.pointwise import Pointwise
from ...model.kinds.reduction import Reduction
from ...model.layout import channels_last
from ...model.node import Node
from ...model.numeric import FP8, limits
from ...model.queries import with_mode
from ...model.tensor import Tensor
from ..fault import MAX_GRID, Suspect, fault, reduces_only_some
from ..strides import is_gapless, is_transposed_fp8

_NO_PRODUCT = Pointwise, Reduction


def _innermost(tensor: Tensor) -> int:
    """Give the axis that the engine wants innermost: the channels, or with few axes the last."""
    return 1 if tensor.rank > 3 else -1


def _in_order(tensor: Tensor) -> bool:
    order = channels_last(tensor.rank) if tensor.rank > 3 else range(tensor.rank)
    steps = [tensor.strides[axis] for axis in order if tensor.dims[axis] > 1]
    has_unit_step = tensor.dims[_innermost(tensor)] == 1 or steps[-1] == 1
    return steps == sorted(steps, reverse=True) and has_unit_step


def _is_one_row(tensor: Tensor) -> bool:
    return tensor.rank == 5 and tensor.dims[0] == tensor.dims[2] == tensor.dims[3] == 1


def _largest(graph: Suspect[Node]) -> Tensor:
    return max(graph.tensors.values(), key=lambda t: t.size)


@fault(_NO_PRODUCT, 1)
def broadcast_over_three_axes(graph: Suspect[Node]) -> bool:
    """With three axes and a batch, an operand that has only one of them is read out of place.

    Use four axes, channels last: [4, 8, 16] + [1, 1, 16] is [32, 16, 1, 1] + [1, 16, 1, 1].
    """
    dims = _largest(graph).dims
    if len(dims) != 3 or dims[0] == 1:
        return False
    vectors = (t for t in graph.operands(graph.nodes) if sum(n > 1 for n in t.dims) == 1)
    return any(t.size < prod(dims) and t.dims[1:] != dims[1:] for t in vectors)


@fault(_NO_PRODUCT, 1)
def pointwise_with_permuted_axes(graph: Suspect[Node]) -> bool:
    """Tensors whose axes lie in another order than the engine's are misread or miswritten.

    Make tensors of three axes row-major, and those of four or five channels last.
    """
    checked = (t for t in graph.stored if not (t in graph.outputs and is_transposed_fp8(t)))
    return not all(map(_in_order, checked))


@fault(_NO_PRODUCT, 1, elusive=True)
def pointwise_into_fp8(graph: Suspect[Node]) -> bool:
    """A value too large for an FP8 result becomes NaN or infinite, where other engines saturate.

    End with a ReLU whose lower and upper clips are within the type's range.
    """

    def clips(node: Node, top: float) -> bool:
        if not isinstance(node, Pointwise) or node.mode != "RELU_FWD":
            return False
        reach = max(abs(node.pw.relu_lower_clip), abs(node.pw.relu_upper_clip))
        return reach <= top and not node.pw.relu_lower_clip_slope

    narrow = ((node, y) for node in graph.nodes for y in node.writes.values() if y.dtype in FP8)
    return not all(clips(node, float(limits(y.dtype).max)) for node, y in narrow)


@fault(_NO_PRODUCT, 1)
def pointwise_with_a_large_batch(graph: Suspect[Node]) -> bool:
    """With three axes and a batch of more than 65,535, the launch fails.

    Fold the batch into the second axis.
    """
    return _largest(graph).rank == 3 and _largest(graph).dims[0] > MAX_GRID


@fault(Reduction, 1)
def reduction_with_gaps(graph: Suspect[Reduction]) -> bool:
    """A reduction takes its result for dense.

    Make it so.
    """
    return not all(is_gapless(y) for node in graph.every(Reduction) for y in node.writes.values())


@fault(_NO_PRODUCT, 1)
def broadcast_with_gaps(graph: Suspect[Node]) -> bool:
    """An operand that is broadcast is taken for dense: with three axes, or along the innermost.

    Make it so.
    """
    largest = _largest(graph)
    inner = _innermost(largest)
    operands = (t for t in graph.operands(graph.nodes) if t.rank == largest.rank)
    with_gaps = (t for t in operands if not is_gapless(t))
    if largest.rank == 3:
        return any(t.size < largest.size for t in with_gaps)
    return largest.dims[inner] > 1 and any(t.dims[inner] == 1 for t in with_gaps)


@fault(Reduction, 1)
def reduction_of_some_spatial_axes(graph: Suspect[Reduction]) -> bool:
    """With five axes, a reduction that keeps some spatial axes and reduces others is wrong.

    Fold the kept axes into the batch.
    """
    reductions = (node for node in graph.every(Reduction) if node.operator and node.x.rank == 5)
    return any(reduces_only_some(node, but=(0, 1)) for node in reductions)


@fault(Reduction, 1)
def reduction_over_three_axes(graph: Suspect[Reduction]) -> bool:
    """A reduction of a tensor with three axes runs along the wrong ones.

    Use four axes, channels last.
    """
    sources = (node.source for node in graph.every(Reduction))
    return any(t.rank == 3 and t.size > t.dims[0] for t in sources)


@fault(Reduction, 1)
def reduction_of_a_matrix_with_another_output(graph: Suspect[Reduction]) -> bool:
    """With two axes, a pointwise result that is stored beside a reduction is mostly not written.

    Use four axes, channels last.
    """
    writers = (graph.writers.get(t.uid) for t in graph.outputs)
    return _largest(graph).rank < 3 and any(isinstance(node, Pointwise) for node in writers)


@fault(Node)
def selection_with_a_factor(graph: Suspect[Node]) -> bool:
    """BINARY_SELECT ignores its alphas.

    Scale with an operation of its own.
    """
    selections = with_mode(graph.nodes, "BINARY_SELECT")
    return any((node.alpha1, node.alpha2) != (1, 1) for node in selections)


@fault(Node)
def selection_with_a_broadcast_mask(graph: Suspect[Node]) -> bool:
    """BINARY_SELECT misreads a mask that is broadcast along the innermost axis.

    Give the mask the result's dims.
    """
    masks = ((node.t, node.y) for node in graph.every(Pointwise) if node.t and node.t.size > 1)
    broadcast = any(t.dims[_innermost(t)] < y.dims[_innermost(t)] for t, y in masks)
    return broadcast and not graph.every(Matmul)


@fault(Node, 1, 4, 7)
def five_axes_with_one_row(graph: Suspect[Node]) -> bool:
    """With dims [1, C, 1, 1, W], a fusion does not see that a tensor lacks the last axis.

    Leave out an axis of 1.
    """
    tensors = (t for node in graph.every(*_NO_PRODUCT) for t in node.tensors.values())
    five_axes = [t for t in tensors if t.rank == 5 and not t.by_value]
    return all(map(_is_one_row, five_axes)) and len({t.dims[4] for t in five_axes}) > 1


@fault(_NO_PRODUCT, 1)
def five_axes_with_a_shared_row(graph: Suspect[Node]) -> bool:
    """Among larger tensors, one with dims [1, C, 1, 1, W] is taken to lack its last axis.

    Leave out an axis of 1.
    """
    rows = filter(_is_one_row, graph.stored)
    return any(t.dims[4] > 1 and t.size < _largest(graph).size for t in rows)
