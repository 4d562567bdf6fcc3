"""Attention that is written as ordinary operations. Its engines read only the graph's outline."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ...abi import enums as c
from ...abi.dtypes import ELEMENTS, is_whole
from ...kinds.matmul import Matmul
from ...kinds.pointwise import Pointwise
from ...kinds.reduction import Reduction
from ...model.numeric import FP8
from ...model.tensor import Tensor
from ...sketch.attention.pattern import Roles, is_attention
from ..fault import Suspect, fault, is_dense

_16_BITS = {c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16}


def _entry(applies: Callable[[Suspect, Roles], bool]) -> Any:
    @wraps(applies)
    def of_attention(g: Suspect) -> bool:
        return is_attention(g.nodes) and applies(g, Roles(g.graph))

    return fault(Matmul)(of_attention)


def _in_the_kernels_order(tensor: Tensor) -> bool:
    return tensor._reordering is not c.CUDNN_TENSOR_REORDERING_NONE


def _bias_gradients(roles: Roles) -> list[Tensor]:
    sums = (x for x in roles.on_scores if isinstance(x, Reduction) and x.operator == "ADD")
    return [node.y for node in sums if not node.y.virtual]


@_entry
def fused_attention_with_factors(g: Suspect, roles: Roles) -> bool:
    """The pointwise operations of attention ignore their alphas.

    Put the factor into the scale, or into an operation of its own.
    """
    nodes = (node for node in g.every(Pointwise) if node.mode != "GEN_INDEX")
    return any(node.alpha1 != 1 or (node.b and node.alpha2 != 1) for node in nodes)


@_entry
def fused_attention_with_odd_strides(g: Suspect, roles: Roles) -> bool:
    """Attention whose features are not dense, or whose rows are not 16 bytes apart, is wrong.

    Give the features a stride of 1, and the other axes multiples of 8.
    """
    steps = (
        t.strides[axis] * ELEMENTS[t.dtype].bits
        for t, features in roles.matrices.items()
        for axis in range(4)
        if axis != features and t.dims[axis] > 1
    )
    return roles.has_spaced_features or any(step % 128 for step in steps)


@_entry
def fused_attention_with_a_spaced_bias(g: Suspect, roles: Roles) -> bool:
    """Attention takes its bias to be dense along the keys.

    Give that axis a stride of 1.
    """
    return any(t.dims[3] > 1 != t.strides[3] for t in g.operands(roles.on_scores))


@_entry
def fused_attention_with_mixed_types(g: Suspect, roles: Roles) -> bool:
    """Attention reads and writes all its matrices in one type.

    Give q, k, v, o and their gradients one type.
    """
    types = {t.dtype for t in roles.matrices if not _in_the_kernels_order(t)}
    return types.isdisjoint(FP8) and len(types) > 1


@_entry
def fused_attention_with_both_16_bit_types(g: Suspect, roles: Roles) -> bool:
    """Attention on HALF is wrong if a step is in BFLOAT16, and the other way round.

    Make the virtual tensors FLOAT, or of q's type.
    """
    return {
        t.dtype for t in g.graph.tensors.values() if t.virtual or t in roles.matrices
    } >= _16_BITS


@_entry
def fused_attention_with_odd_statistics(g: Suspect, roles: Roles) -> bool:
    """Attention takes its statistics for FLOAT and row-major, and its lengths for dense.

    Make them so.
    """
    taken = (node.b for node in roles.on_scores if node.tag == "SUB")
    made = (node.y for node in roles.on_scores if node.tag == "ADD")
    statistics = [t for t in (*taken, *made) if not (t.virtual or t.by_value or is_whole(t.dtype))]
    lengths = (t for t in g.operands(roles.on_scores) if is_whole(t.dtype))
    odd = (t.dtype is not c.CUDNN_DATA_FLOAT or not (t._offsets or t._lies()) for t in statistics)
    return any(odd) or not all(map(is_dense, lengths))


@_entry
def fused_attention_with_another_diagonal(g: Suspect, roles: Roles) -> bool:
    """A causal mask that is moved by two numbers always ends at the bottom right.

    Add the number of keys to the row, and subtract that of the queries.
    """
    queries, keys = roles.first[0].c.dims[2:]
    for node in (each for each in roles.on_scores if each.tag == "SUB" and is_whole(each.x.dtype)):
        add: Any = g.graph.writers.get(node.x.uid)
        if add and add.tag == "ADD" and None not in (add.b._default, node.b._default):
            return bool(add.b._default - node.b._default != keys - queries)
    return False


@_entry
def fused_attention_bias_gradient_with_a_soft_cap(g: Suspect, roles: Roles) -> bool:
    """The bias's gradient is taken after the soft cap's derivative, wherever the graph takes it.

    Do without one of the two.
    """
    return bool(_bias_gradients(roles)) and any(x.tag == "TANH_BWD" for x in roles.on_scores)


@_entry
def fused_attention_backward_of_one_score(g: Suspect, roles: Roles) -> bool:
    """The backward for one query and one key is planned, and refused at execution.

    Add a second key, and mask it.
    """
    return len(roles.first) > 1 and roles.first[0].c.dims[2:] == (1, 1)
