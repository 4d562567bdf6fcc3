"""The attention that cuDNN's fused engines refuse, get wrong or crash on.

What holds on any GPU is checked as a sketch writes it. The rest is read off the graph, when that is
planned for a GPU. Most limits are those that NVIDIA's frontend or PyTorch keeps to.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..abi import enums as c
from ..abi.dtypes import ELEMENTS, type_name
from ..abi.errors import NotSupportedError, VersionError
from ..kinds.matmul import Matmul
from ..kinds.rng import Rng
from ..kinds.sdpa import Attention, AttentionBackward
from ..node import Graph
from ..numeric import FP8
from ..tensor import Tensor
from .options import BOTTOM_RIGHT, TOP_LEFT, Problem
from .pattern import Roles, behind, roles_in, terms_of_sinks

_SINCE, _SINKS_SINCE = 90000, 91300
_BACKWARD_SINCE = 90600  # before it, a run must be given zeros to sum dq in
EMPTY_ROWS_SINCE = 91002  # before it a mask's fill is finite, so a row with no key is not zero
_RAGGED_SINKS_SINCE = 93000  # for their gradient
_FP8_PAGES_SINCE = 91500
_ANY_KEYS_SINCE = 91501  # until then the backward needs a padding mask for any part of a tile
TILE = 128  # the keys that the backward takes at a time
WIDEST = 256
_NARROW = 128  # the width that every GPU takes
_LATENT = 192, 128  # the widths of multi-head latent attention, which has kernels of its own
MOST_ENTRIES = 2**16 - 1  # of a batch, and the most heads: both are axes of cuDNN's grid
RAGGED_SINCE = 91801  # before it, Ampere has no engine for ragged tensors
_WITHOUT_DROPOUT = range(91101, 91400)
_BAD_WINDOW_IN, _BAD_WINDOW_ABOVE = 91400, 1024  # a version, and a number of keys
_AMPERE, _HOPPER, _BLACKWELL = 8, 9, 10  # major compute capabilities
_DROPPED_SINKS = "dropout with sinks, whose gradient it multiplies by the share that is kept"
_GIVE_LENGTHS = "give seq_len_q and seq_len_kv, even if every entry is full"


def _odd_layouts(tensors: dict[str, Tensor]) -> Iterator[str]:
    """The engines move rows 16 bytes at a time, and do not check that they can."""
    for name, x in tensors.items():
        unit = 128 // ELEMENTS[x.stored_type].bits
        steps = (step for size, step in zip(x.dims[:3], x.strides, strict=False) if size > 1)
        if x.dims[3] % unit:
            yield f"{name} of width {x.dims[3]}: pad it to a multiple of {unit}"
        if x.strides[3] != 1 or any(step % unit for step in steps) or x.alignment % 16:
            yield (
                f"{name} with strides {list(x.strides)} and alignment {x.alignment}: make the last "
                f"stride 1, the others multiples of {unit}, and the alignment 16"
            )


def _odd_sizes(p: Problem) -> Iterator[str]:
    if max(p.q.dims[:2]) > MOST_ENTRIES:
        yield f"q of {list(p.q.dims)}: split it into at most {MOST_ENTRIES:,} entries and heads"
    if p.keys == 1 and not p.page_table:
        yield "one key: add a second, and leave it out of seq_len_kv"
    if p.how.dropout and p.q.dims[2] == 1:
        yield "dropout with one query: add a second, and leave it out of seq_len_q"


def _in_both_passes(p: Problem, version: int) -> Iterator[str]:
    if p.dtype not in (c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8):
        yield f"q of type {type_name(p.dtype)}: use HALF, BFLOAT16 or FP8"
    yield from _odd_layouts({"q": p.q, "k": p.k, "v": p.v})
    yield from _odd_sizes(p)
    for name in ("seq_len_q", "seq_len_kv", "page_table", "sinks", "alibi_slopes"):
        if (tensor := getattr(p, name)) and not tensor.is_dense():
            yield f"{name} with strides {list(tensor.strides)}: make it dense"
    if p.bias and p.bias.dims[3] > 1 and p.bias.strides[3] != 1:
        yield f"bias with strides {list(p.bias.strides)}: make the last one 1"
    if p.scales and p.dtype not in FP8:
        yield f"scales with {type_name(p.dtype)}: they are for FP8"
    # cuDNN offers engines for these, but NVIDIA's frontend refuses them on every version.
    from_end = p.is_causal and p.how.causal == BOTTOM_RIGHT
    for name, given in (("bias", p.bias), ("dropout", p.how.dropout), ("FP8", p.dtype in FP8)):
        if from_end and given:
            yield f'causal="{BOTTOM_RIGHT}" with {name}, in any version'
    if p.alibi_slopes and (p.how.causal != TOP_LEFT or p.dtype in FP8):
        yield "alibi_slopes in FP8, or without causal=True: put the distances into a bias"
    if p.sinks and p.dtype in FP8:
        yield "sinks in FP8"
    if p.sinks and p.q.dims[2] == 1:
        yield "sinks with one query: add a second, and leave it out of seq_len_q"
    if (from_end or p.how.window) and p.q.dims[2] > p.keys and not p.seq_len_q:
        option = "a window" if p.how.window else f'causal="{BOTTOM_RIGHT}"'
        yield f"{option} with more queries than keys: {_GIVE_LENGTHS}"
    if p.how.dropout and version in _WITHOUT_DROPOUT:
        yield "dropout, from cuDNN 9.11.1 to 9.13: use 9.14 or later"
    long_window = p.how.window and not p.is_causal and p.keys > _BAD_WINDOW_ABOVE
    if long_window and version == _BAD_WINDOW_IN:
        yield "a window for one query and over 1,024 keys, in cuDNN 9.14.0: use a later one"


def _forward(p: Problem, version: int) -> Iterator[str]:
    yield from _in_both_passes(p, version)
    if p.page_table and (size := p.k.dims[2]) & (size - 1):
        yield f"page_table with pages of {size} keys: make their size a power of 2"
    if p.dtype in FP8 and p.bias:
        yield "FP8 with bias, in any version"
    if p.dtype in FP8 and (width := max(p.q.dims[3], p.v.dims[3])) > WIDEST:
        yield f"FP8 with a width of {width}: the most is {WIDEST}"
    if p.dtype in FP8 and p.q.dims[2] == 1:
        yield "FP8 with one query: add a second, and leave it out of seq_len_q"


def reads_past_keys(
    queries: int, keys: int, is_causal: bool, version: int, caps_before_bias: bool
) -> bool:
    """Tell whether the backward needs lengths, even if every entry is full.

    Its kernel fills the last tile with zeros, and exp(0 - stats) overflows if all scores are low.
    Later versions mask most such tiles, but not against a bias that follows a soft cap.
    """
    if version < _ANY_KEYS_SINCE:
        return keys % TILE != 0
    spills = keys % TILE != 0 if caps_before_bias else keys % TILE == TILE // 2
    return spills and not (is_causal and queries <= keys)


def _backward(p: Problem, given: tuple[Tensor, ...], dbias: bool, version: int) -> Iterator[str]:
    do, o, stats = given
    if p.dtype in FP8:
        yield "FP8, which is for the forward: use HALF or BFLOAT16"
    yield from _in_both_passes(p, version)
    yield from _odd_layouts({"do": do, "o": o})
    if (width := max(p.q.dims[3], p.v.dims[3])) > WIDEST:
        yield f"a width of {width}: the most is {WIDEST}"
    if not stats.offsets and not stats.is_dense():
        yield f"stats with strides {list(stats.strides)}: make them row-major"
    if dbias and p.bias and p.bias.dims[2:] != p.scores[2:]:
        yield f"bias_gradient for {p.bias}: give the bias every query and every key"
    if dbias and p.how.soft_cap:
        yield "bias_gradient with soft_cap, which it gets wrong: do without one of the two"
    if p.sinks and p.how.dropout:
        yield _DROPPED_SINKS
    is_ragged = any(x.offsets for x in (p.q, p.k, p.v, do, o))
    if p.sinks and is_ragged and version < _RAGGED_SINKS_SINCE:
        yield "sinks with offsets, before cuDNN 9.30: pad the sequences"
    capped = bool(p.how.soft_cap and p.bias)
    spills = reads_past_keys(p.q.dims[2], p.keys, p.is_causal, version, capped)
    if not p.seq_len_q and (spills or p.q.dims[2] == 1):
        what = f"{p.keys} keys" if spills else "one query"
        yield f"{what}, for which scores below -88 give NaN: {_GIVE_LENGTHS}"


def _refuse(what: str, p: Problem, problems: Iterator[str], version: int) -> None:
    may_mask_rows = p.bias or p.how.window or p.how.causal == BOTTOM_RIGHT
    for since, is_used, option in (
        (_SINCE, True, ""),
        (EMPTY_ROWS_SINCE, may_mask_rows, f' with a bias, a window or "{BOTTOM_RIGHT}"'),
        (_SINKS_SINCE, p.sinks, " with sinks"),
        (_FP8_PAGES_SINCE, p.dtype in FP8 and p.page_table, " in FP8 with a page_table"),
    ):
        if is_used and version < since:
            raise VersionError(what + option, since, version)
    for problem in problems:
        raise NotSupportedError(f"cuDNN's fused {what} does not take {problem}")


def check_forward(p: Problem, version: int) -> None:
    """Raise NotSupportedError, with the option at fault, for what no engine runs right."""
    _refuse("attention", p, _forward(p, version), version)


def check_backward(p: Problem, given: tuple[Tensor, ...], dbias: bool, version: int) -> None:
    """Do that for the backward."""
    if version < _BACKWARD_SINCE:
        raise VersionError("attention backward", _BACKWARD_SINCE, version)
    _refuse("attention backward", p, _backward(p, given, dbias, version), version)


# The limits of one GPU


class Outline(NamedTuple):
    """What those limits ask of attention, whether it is the SDPA operation or ordinary ones."""

    is_backward: bool
    queries: int
    widths: tuple[int, int]  # of q and of v
    is_fp8: bool
    dropout: float
    stats: Tensor | None  # if they are stored
    operation: Attention | None = None  # the SDPA operation
    has_bias_gradient: bool = False
    has_atomics: bool = False  # for dq, whose sums are then stored and read again
    has_sinks_gradient: bool = False  # as ordinary operations


def _outline_of_operation(node: Attention) -> Outline:
    return Outline(
        isinstance(node, AttentionBackward),
        node.q.dims[2],
        (node.q.dims[3], node.v.dims[3]),
        node.q.dtype in FP8,
        node.ports.get("dropout_probability") or 0.0,
        node.ports.get("stats"),
        node,
        has_bias_gradient="dbias" in node.ports,
    )


def sums_dq(graph: Graph) -> bool:
    """Tell whether a backward, as ordinary operations, adds up dq with atomics."""
    return any(not node.c.virtual and graph.readers[node.c.uid] for node in graph.every(Matmul))


def _outline_of_many(graph: Graph, roles: Roles) -> Outline:
    matmuls = graph.every(Matmul)
    scoring = next(node for node in matmuls if node in behind(graph, roles.scores))
    others = [node for node in (roles.first if roles.is_backward else matmuls) if node != scoring]
    rows = (*roles.scores.dims[:3], 1)
    written = [t for node in roles.on_scores for t in node.writes.values() if not t.virtual]
    if roles.is_backward and roles.shift:
        value_width, stats = others[0].a.dims[3], [roles.shift.b]
    else:
        value_width, stats = others[0].b.dims[3], [t for t in written if t.dims == rows]
    reduced = (node.ports["y"] for node in roles.on_scores if node.tag == "Reduction")
    kept = (node.desc.bernoulli_dist_probability for node in graph.every(Rng))
    return Outline(
        roles.is_backward,
        rows[2],
        (scoring.a.dims[3], value_width),
        scoring.a.dtype in FP8,
        1 - next(kept, 1.0),
        next(iter(stats), None),
        has_bias_gradient=any(t in written and t.dims[3] > 1 for t in reduced),
        has_atomics=sums_dq(graph),
        has_sinks_gradient=any(terms_of_sinks(graph, roles)),
    )


def outline_of(graph: Graph) -> Outline | None:
    """Describe a graph's attention, if it is that."""
    if operations := graph.every(Attention):
        return _outline_of_operation(operations[0])
    roles = roles_in(graph)
    return _outline_of_many(graph, roles) if roles else None


def decodes_wrongly(version: int, capability: int) -> bool:
    """Tell whether the kernels for one query give wrong results (PyTorch's issue 193893)."""
    return capability // 10 in (10, 11) and 91900 <= version <= 92500 and version != 92401


def _takes_widths(a: Outline, version: int, capability: int) -> bool:
    major = capability // 10
    if max(a.widths) <= _NARROW:
        return True
    if capability == 107 and version <= 92500 and a.widths != _LATENT:
        return False
    if a.is_backward and major == _HOPPER:
        near_latent = _NARROW < a.widths[0] <= _LATENT[0] and 64 < a.widths[1] <= _LATENT[1]
        return a.widths == _LATENT or not (near_latent and 91100 <= version < 91300)
    if a.is_backward:
        since = {_LATENT: 91100} if major == _BLACKWELL else {}
        if since and not (a.has_atomics or a.dropout or a.has_bias_gradient):
            since[WIDEST, WIDEST] = 92300
    elif a.is_fp8 and major >= _BLACKWELL:
        since = {_LATENT: 91900, (WIDEST, WIDEST): 92600}
    else:
        return True
    return a.widths in since and version >= since[a.widths]


def _limits_of_operation(a: Outline, node: Attention, version: int, major: int) -> Iterator[str]:
    """These are for ports that `Sketch.attention` leaves empty."""
    ports, is_ragged = node.ports, any(tensor.offsets for tensor in node.reads.values())
    if major == _BLACKWELL and "block_mask" in ports and version < 92600:
        yield "a block mask, with which it reads unset memory: use cuDNN 9.26 or later"
    if major == _BLACKWELL and a.dropout and a.stats and version < 92800:
        yield "dropout with stats in the SDPA operation: use s.attention, or cuDNN 9.28 or later"
    if a.queries == 1 and "softmax" in ports and ports["softmax"].sink:
        yield "a sink with one query: add a second"
    if is_ragged and "sink" in ports and version < 92600:
        yield "a sink with packed sequences: use cuDNN 9.26 or later"
    if "dsink" in ports and node.q.offsets and not ports["stats"].offsets and version < 93000:
        yield "a sink's gradient with packed queries and dense stats: give the stats offsets"


def gpu_limits(graph: Graph, a: Outline, version: int, capability: int) -> Iterator[str]:
    """Name what a cuDNN must not be trusted with, on a GPU of a compute capability such as 90."""
    major = capability // 10
    is_ragged = any(tensor.offsets for tensor in graph.tensors.values())
    if major < _AMPERE:
        yield "any graph: it needs compute capability 8.0"
    if a.is_fp8 and major < _HOPPER:
        yield "FP8: use HALF or BFLOAT16"
    if a.queries == 1 and decodes_wrongly(version, capability):
        yield "one query, whose result is wrong: add a second, or use cuDNN 9.25.1 or later"
    if not _takes_widths(a, version, capability):
        yield f"widths of {a.widths[0]} and {a.widths[1]}: keep them to {_NARROW}"
    if (a.dropout * 16) % 1 and major != _HOPPER:
        yield f"a dropout of {a.dropout:.6g}, which it may round: use a multiple of 1/16"
    if a.dropout and a.has_sinks_gradient:
        yield _DROPPED_SINKS
    if is_ragged and major < _HOPPER and version < RAGGED_SINCE:
        yield "packed sequences: use cuDNN 9.18.1 or later"
    if is_ragged and a.has_bias_gradient and major == _BLACKWELL:
        yield "a bias's gradient with packed sequences: pad them"
    if a.is_backward and a.stats and a.stats.offsets and major in (_AMPERE, 12):
        yield "stats with offsets: make them dense"
    is_direct = a.is_backward and not (a.operation or a.has_atomics or a.has_bias_gradient)
    if is_ragged and is_direct and major in (_AMPERE, 12):
        yield "packed sequences if it is deterministic: pad them"
    heeds_strides = version >= (92600 if a.is_backward else 91200)
    if a.stats and not (heeds_strides or a.stats.offsets or a.stats.is_dense()):
        yield f"stats with strides {list(a.stats.strides)}: make them row-major"
    if a.operation:
        yield from _limits_of_operation(a, a.operation, version, major)
