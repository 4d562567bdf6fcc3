"""Attention that is written as ordinary operations. Its engines read only the graph's outline."""

from collections.abc import Callable
from functools import wraps
from math import isclose, prod

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS, is_whole
from ...model.attention.limits import TILE
from ...model.attention.pattern import Roles, attention_in, behind, roles_in
from ...model.kinds.band_mask import BandMask
from ...model.kinds.matmul import Matmul
from ...model.kinds.pointwise import Pointwise
from ...model.kinds.reduction import Reduction
from ...model.kinds.reshape import Reshape
from ...model.kinds.rng import Rng
from ...model.node import Graph
from ...model.numeric import FP8, Array, np, stored
from ...model.queries import known_number, with_mode
from ...model.tensor import Tensor
from ..fault import Revealing, Suspect, fault, has_factor
from ..strides import is_gapless

_Predicate = Callable[[Suspect[Matmul], Roles], bool]
_LOW, _FEATURE = -128.0, 32.0  # a score whose negative overflows exp, and one factor of it
_MASKED = -1e4  # a score from which down the weight is 0 anyway


def _flash_fault(
    *engines: int, shown_by: Revealing | None = None, elusive: bool = False
) -> Callable[[_Predicate], object]:
    """Do as `fault` does, for a predicate on flash attention, which is given the roles too."""

    def enter(applies: _Predicate) -> object:
        @wraps(applies)
        def of_attention(graph: Suspect[Matmul]) -> bool:
            return (roles := roles_in(graph)) is not None and applies(graph, roles)

        return fault(Matmul, *engines, shown_by=shown_by, elusive=elusive)(of_attention)

    return enter


def _sums_for_dq(graph: Suspect[Matmul]) -> list[Tensor]:
    """Find dq's partial sums. They lie in the kernel's order, or if a log omits that, are read."""
    written = (node.c for node in graph.every(Matmul) if not node.c.virtual)
    plain = c.CUDNN_TENSOR_REORDERING_NONE
    return [t for t in written if t.reordering is not plain or graph.readers[t.uid]]


def _bias_gradients(roles: Roles) -> list[Tensor]:
    sums = (node for node in roles.on_scores if isinstance(node, Reduction) and roles.is_backward)
    return [node.y for node in sums if node.operator == "ADD" and not node.y.virtual]


@_flash_fault()
def fused_attention_with_factors(graph: Suspect[Matmul], roles: Roles) -> bool:
    """The pointwise operations of attention ignore their alphas.

    Put the factor into the scale, or into an operation of its own.
    """
    return any(has_factor(node) for node in graph.every(Pointwise) if node.mode != "GEN_INDEX")


@_flash_fault()
def fused_attention_with_odd_strides(graph: Suspect[Matmul], roles: Roles) -> bool:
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


@_flash_fault()
def fused_attention_with_a_spaced_bias(graph: Suspect[Matmul], roles: Roles) -> bool:
    """A bias that is not dense along the keys is misread, or ends the CUDA context.

    Give that axis a stride of 1.
    """
    spaced = (t.dims[3] > 1 and t.strides[3] != 1 for t in graph.operands(roles.on_scores))
    return any(spaced) and not _bias_gradients(roles)


@_flash_fault()
def fused_attention_with_another_view(graph: Suspect[Matmul], roles: Roles) -> bool:
    """The backward takes each reshape for a transpose, whatever its strides say.

    Give a reshape's result the strides of its input, with the last two swapped.
    """
    views = (node for node in graph.every(Reshape) if node.mode is c.CUDNN_RESHAPE_VIEW_ONLY)
    return any(
        size > 1 and node.y.strides[axis] != node.x.strides[other]
        for node in views
        if not node.x.virtual and node.x.rank == node.y.rank == 4
        for axis, (size, other) in enumerate(zip(node.y.dims, (0, 1, 3, 2), strict=True))
    )


@_flash_fault()
def fused_attention_with_mixed_types(graph: Suspect[Matmul], roles: Roles) -> bool:
    """Attention takes its matrices and the bias's gradient to have one type, but for o, dk and dv.

    Give them one type. Those three may have the other one of 16 bits.
    """
    if len(roles.first) > 1:  # the backward, in which dk and dv come from a reshape
        transposed = {node.y.uid for node in graph.every(Reshape)}
        results = [node.c for node in graph.every(Matmul) if node.a.uid in transposed]
        exempt = {t.uid for t in results if ELEMENTS[t.dtype].bits == 16}
    else:
        exempt = {t.uid for t in graph.outputs if ELEMENTS[t.dtype].bits == 16}
        if roles.first[0].c.dims[2] == 1:  # the kernel for one query writes o in any type
            exempt |= {node.c.uid for node in graph.every(Matmul)}
    exempt |= {t.uid for t in _sums_for_dq(graph)}
    held = (t for t in roles.matrices if t.uid not in exempt)
    types = {t.dtype for t in (*held, *_bias_gradients(roles))}
    return types.isdisjoint(FP8) and len(types) > 1


@_flash_fault()
def fused_attention_with_a_narrow_mask(graph: Suspect[Matmul], roles: Roles) -> bool:
    """A mask is wrong if the scores that enter it, or the value that it puts in, have 16 bits.

    Make both FLOAT.
    """
    masks = with_mode(roles.on_scores, "BINARY_SELECT")
    return any(ELEMENTS[t.dtype].bits == 16 for node in masks for t in (node.x, node.b))


@_flash_fault()
def fused_attention_with_narrow_statistics(graph: Suspect[Matmul], roles: Roles) -> bool:
    """Attention writes its statistics and its sums as FLOAT, whatever their type.

    Make them FLOAT.
    """
    taken = (node.b for node in with_mode(roles.on_scores, "SUB"))
    made = (node.y for node in with_mode(roles.on_scores, "ADD"))
    sums = {t.uid for t in (*taken, *made, *_sums_for_dq(graph))}
    return any(t.uid in sums and t.dtype is not c.CUDNN_DATA_FLOAT for t in graph.outputs)


@_flash_fault()
def fused_attention_with_spaced_lengths(graph: Suspect[Matmul], roles: Roles) -> bool:
    """Attention takes its sequence lengths for dense.

    Make them so.
    """
    return not all(is_gapless(t) for t in graph.operands(roles.on_scores) if is_whole(t.dtype))


@_flash_fault(elusive=True)
def fused_attention_with_another_diagonal(graph: Suspect[Matmul], roles: Roles) -> bool:
    """A causal mask that is moved by two numbers always ends at the bottom right.

    Add the number of keys to the row, and subtract that of the queries.
    """
    queries, keys = roles.first[0].c.dims[2:]
    adds = {node.y.uid: node for node in with_mode(graph.nodes, "ADD")}
    for sub in with_mode(roles.on_scores, "SUB"):
        add = adds.get(sub.x.uid)
        if add and is_whole(sub.x.dtype) and None not in (add.b.default, sub.b.default):
            return bool(add.b.default - sub.b.default != keys - queries)
    return False


@_flash_fault()
def fused_attention_bias_gradient_with_a_soft_cap(graph: Suspect[Matmul], roles: Roles) -> bool:
    """The bias's gradient is taken after the soft cap's derivative, wherever the graph takes it.

    Do without one of the two.
    """
    return bool(_bias_gradients(roles) and with_mode(roles.on_scores, "TANH_BWD"))


@_flash_fault()
def fused_attention_backward_without_dq(graph: Suspect[Matmul], roles: Roles) -> bool:
    """A backward that leaves dq in the kernel's own order is planned, and refused at execution.

    Convert those sums with an IDENTITY.
    """
    return any(not graph.readers[t.uid] for t in _sums_for_dq(graph))


@_flash_fault()
def fused_attention_backward_with_one_row_of_bias(graph: Suspect[Matmul], roles: Roles) -> bool:
    """A bias that is broadcast over the queries, as a padding mask is, makes dq, dk and dv wrong.

    Give the bias a row for each query. Their stride may be 0.
    """
    added = graph.operands(with_mode(roles.on_scores, "ADD"))
    biases = (t for t in added if not is_whole(t.dtype) and t.size > 1)
    return roles.is_backward and any(t.dims[2] < roles.scores.dims[2] for t in biases)


@_flash_fault(elusive=True)
def fused_attention_with_a_finite_mask(graph: Suspect[Matmul], roles: Roles) -> bool:
    """Attention can take a masked weight for 0, whatever value the mask puts in.

    Put in -inf.
    """
    fills = (known_number(node.b) for node in with_mode(roles.on_scores, "BINARY_SELECT"))
    return any(fill is not None and fill > _MASKED for fill in fills)


@_flash_fault()
def fused_attention_with_another_comparison(graph: Suspect[Matmul], roles: Roles) -> bool:
    """Any comparison of the row with the column is taken for a causal mask's CMP_GE.

    Put that mask into a bias.
    """
    axes = {node.y.uid: node.pw.axis for node in with_mode(roles.on_scores, "GEN_INDEX")}
    others = with_mode(roles.on_scores, "CMP_EQ", "CMP_NEQ", "CMP_GT", "CMP_LT", "CMP_LE")
    return any((axes.get(node.x.uid), axes.get(node.b.uid)) == (2, 3) for node in others)


@_flash_fault()
def fused_attention_with_another_scale(graph: Suspect[Matmul], roles: Roles) -> bool:
    """An ADD or a DIV of the first product and a by-value number is taken for a MUL by the scale.

    Multiply by the reciprocal.
    """
    products = {node.c.uid for node in roles.first}
    capped = {node.x.uid for node in with_mode(roles.on_scores, "TANH_FWD")}
    first = (node for node in with_mode(roles.on_scores, "ADD", "DIV") if node.x.uid in products)
    return any(node.b.by_value and node.y.uid not in capped for node in first)


@_flash_fault(elusive=True)
def fused_attention_backward_with_another_kept_fraction(
    graph: Suspect[Matmul], roles: Roles
) -> bool:
    """The backward multiplies the sums of do times o by the RNG's probability, whatever it is told.

    Make the two equal.
    """
    sums = {node.y.uid for node in graph.every(Reduction) if node not in roles.on_scores}
    fractions = [known_number(mul.b) for mul in with_mode(graph.nodes, "MUL") if mul.x.uid in sums]
    return roles.is_backward and any(
        kept is not None and not isclose(kept, rng.desc.bernoulli_dist_probability, rel_tol=1e-3)
        for rng in graph.every(Rng)
        for kept in fractions
    )


def _is_ragged_in_fp8(graph: Suspect[Matmul]) -> bool:
    ragged = any(t.dtype in FP8 and t.offsets is not None for t in graph.stored)
    return ragged and attention_in(graph) is not None


@fault(Matmul, 0)
def ragged_fp8_attention(graph: Suspect[Matmul]) -> bool:
    """FP8 attention on ragged sequences takes the descale of q for those of k and v.

    Give the three one value, and make the plan inside `fe.unchecked()`.
    """
    return _is_ragged_in_fp8(graph)


@fault(Matmul, 0)
def ragged_fp8_attention_backward(graph: Suspect[Matmul]) -> bool:
    """The backward of ragged FP8 attention has dq's scale, and its amax, serve for dk and dv.

    Give the three one scale, read only that amax, and make the plan inside `fe.unchecked()`.
    """
    return _is_ragged_in_fp8(graph) and len(graph.every(Matmul)) > 2


def _low_scores(graph: Graph, inputs: dict[int, Array]) -> dict[int, Array]:
    """Move every score far below zero by way of the first feature, and the statistics with them."""
    roles = roles_in(graph)
    assert roles is not None and roles.shift is not None
    earlier, stats = behind(graph, roles.scores), roles.shift.b
    first = next(node for node in earlier if isinstance(node, Matmul))
    scales = [node.b for node in with_mode(earlier, "MUL")]
    known = {t.uid for t in (first.a, first.b, stats, *scales)} <= inputs.keys()
    if not known or with_mode(earlier, "TANH_FWD"):  # a soft cap bounds them
        return {}
    q, k = (inputs[t.uid].astype(np.float64) for t in (first.a, first.b))
    scale = prod(float(inputs[t.uid].flat[0]) for t in scales) or 1
    q[..., 0], k[..., 0, :] = _FEATURE, stored(np.array(_LOW / _FEATURE / scale), first.b.dtype)
    shift = _FEATURE * k.flat[0] * scale
    return {first.a.uid: q, first.b.uid: k, stats.uid: inputs[stats.uid] + shift}


def _lacks_lengths(roles: Roles) -> bool:
    return roles.is_backward and not any(node.gemm_m_override for node in roles.first)


def _keys_in_an_open_tile(graph: Suspect[Matmul], roles: Roles) -> int:
    """Count the keys of a backward's last tile, if it is not full and no mask hides the rest."""
    bands = [x for x in graph.every(BandMask) if x.comparison_mode is c.CUDNN_POINTWISE_CMP_GE]
    is_causal = bool(bands or with_mode(roles.on_scores, "CMP_GE"))
    return roles.scores.dims[3] % TILE if _lacks_lengths(roles) and not is_causal else 0


@_flash_fault(6, shown_by=_low_scores)
def fused_attention_backward_with_half_a_tile(graph: Suspect[Matmul], roles: Roles) -> bool:
    """With 64 keys past a multiple of 128, a row whose scores are all below -88 makes dq NaN.

    Give sequence lengths, even if every entry is full, or pad the keys to a multiple of 128.
    """
    return _keys_in_an_open_tile(graph, roles) == TILE // 2


@_flash_fault(elusive=True)
def fused_attention_backward_with_a_bias_after_a_cap(graph: Suspect[Matmul], roles: Roles) -> bool:
    """After a soft cap, a bias that is below -88 in a whole row makes dq NaN, in a part of a tile.

    Give sequence lengths, even if every entry is full, or pad the keys to a multiple of 128.
    """
    sums = with_mode(roles.on_scores, "ADD")
    biased = (node for node in sums if any(t in graph.stored for t in node.reads.values()))
    is_capped = any(with_mode(behind(graph, node.y), "TANH_FWD") for node in biased)
    return is_capped and _keys_in_an_open_tile(graph, roles) > 0


@_flash_fault(shown_by=_low_scores)
def fused_attention_backward_with_one_query(graph: Suspect[Matmul], roles: Roles) -> bool:
    """With one query, scores that are all below -88 can make dk and dv NaN.

    Give sequence lengths, even if every entry is full.
    """
    return _lacks_lengths(roles) and roles.scores.dims[2] == 1
