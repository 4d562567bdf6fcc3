"""The two backwards, which cuDNN takes only as ordinary operations."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...abi.frontend_enums import DataType_t, KnobType_t
from ...layout import Dims, rounded_up, span
from ..attributes import Attributes
from ..table import single
from ..tensor import NOT_SET, Tensor_attributes
from . import support
from .scores import INT32, Pointer, virtual
from .writer import Writer, dense, swapped

if TYPE_CHECKING:
    from ..lowering import Lowering
    from .attributes import Backward

FLOAT = DataType_t.FLOAT
_LIMIT = "CUDNN_FRONTEND_ATTN_DP_WORKSPACE_LIMIT"


def _dropout(w: Writer) -> tuple[Pointer, Pointer, Pointer]:
    """Give what is kept, its factor, and that factor's inverse."""
    a = w.a
    if a.dropout_probability is None:
        return a._get("Dropout_mask"), a._get("Dropout_scale"), a._get("Dropout_scale_inv")
    keep = single(1 - a.dropout_probability)
    return w.drawn(keep), w.rescale(), Tensor_attributes(keep)


def _sink_gradient(w: Writer, dots: Tensor_attributes, is_dense: bool) -> None:
    """The pattern leaves the sign to the engine."""
    a = w.a
    if dsink := a._get("DSINK_TOKEN"):
        shifted = w.apply("SUB", a._at("SINK_TOKEN"), a._at("Stats"))
        terms = w.apply("MUL", weight := w.apply("EXP", shifted), dots)
        for each in (shifted, weight, terms) if is_dense else ():
            dense(each, w.rows)
        w.reduced("ADD", w.apply("NEG", terms) if w.lowering.is_portable else terms, dsink)


def _turned_back(w: Writer, keys: Tensor_attributes) -> Tensor_attributes:
    k = virtual()
    k.dim, k.stride = swapped(keys.dim), swapped(keys.stride)
    return w.reshaped(keys, k)


def _prefer(w: Writer, engine: int, stages: int, tiles: tuple[int, int] | None) -> None:
    """Name the config that does without atomics, as the heuristics do not offer it."""
    k = KnobType_t
    knobs = {k.KERNEL_CFG: 31}
    if tiles:
        knobs = {k.TILE_M: tiles[0], k.TILE_N: tiles[1], k.KERNEL_CFG: 2}
        knobs |= {k.STREAM_K: 0, k.TILE_CGA_M: 0}
    w.lowering.preferred = engine, knobs | {k.STAGES: stages}


def _is_deterministic(w: Writer, a: Backward) -> bool:
    version, capability, width = w.lowering.version, w.lowering.capability or 90, a._at("Q").dim[3]
    if not support.is_deterministic(a, version, capability):
        return False
    if capability // 10 == support.BLACKWELL and width <= (192 if a._get("Descale_Q") else 256):
        tiles = (3, 2) if version >= 92300 else None
        _prefer(w, 17 if capability > 103 else 5, 3 if width == 256 else 2, tiles)
    return True


def _stores_scores(w: Writer, a: Backward) -> bool:
    """Tell whether dQ comes from stored gradients of the scores, and not from sums."""
    if not _is_deterministic(w, a) or a._get("dBias"):
        return bool(a._get("dBias"))
    (batch, heads, queries, keys), limit = w.scores, os.environ.get(_LIMIT, "")
    size = 2 * batch * heads * rounded_up(queries, 64) * rounded_up(keys, 128)
    can_order = (w.lowering.capability or 90) // 10 == 9 and w.lowering.version >= 92500
    can_order &= w.lowering.chooses_engine
    if ordered := can_order and limit.isdecimal() and size > int(limit):
        _prefer(w, 6, 4, (2, 1))
    return not ordered


def _total(w: Writer, like: str, total: int | None) -> int | None:
    """Give the most rows of a ragged tensor, if the engine lets scratch memory be ragged too."""
    a, version = w.a, w.lowering.version
    heeded = version >= 90600 and not (a._at("Q").dim[3] % 16 or a._at("V").dim[3] % 16)
    if version >= 91801 and (w.lowering.capability or 90) // 10 in (support.AMPERE, 12):
        heeded = False
    return total if heeded and a._is_ragged(like) and not w.lowering.is_portable else None


def _scratch(
    w: Writer, x: Tensor_attributes, like: str, total: int | None, group: int = 1
) -> Tensor_attributes:
    """Give a dense result memory in the workspace. With a total it is packed as a port is."""
    dims, other = x.dim, w.a._at(like)
    if total is not None:
        batch, heads, rows, features = other.stride
        x.stride = batch * group, heads, rows * group, features
        x.ragged_offset, dims = other.ragged_offset, (1, dims[1], total, dims[3])
    if not w.lowering.is_portable:
        x.is_virtual, w.lowering.scratch[x] = False, 4 * span(dims, x.stride)
    return x


def _for_keys(w: Writer, turned: Pointer, rows: Pointer, port: str, held: DataType_t) -> None:
    """Write dK or dV: for each head of Q, and then summed over each group."""
    a, heads = w.a, w.scores[1]
    dims: Dims = a._at(port[1]).dim
    if dims[1] == heads:
        w.product(turned, rows, "k-q", a._at(port))
        return
    each = dense(w.product(turned, rows, "k-q", virtual(held)), (dims[0], heads, *dims[2:]))
    if (total := _total(w, port, a.max_total_seq_len_kv)) is not None and not a._get("Descale_Q"):
        _scratch(w, each, port, total, heads // dims[1])
    w.reduced("ADD", each, a._at(port))


def _full_lengths(w: Writer) -> None:
    for side, length in zip("qk", w.scores[2:], strict=True):
        w.lengths[side] = x = dense(
            Tensor_attributes().set_data_type(INT32), (w.scores[0], 1, 1, 1)
        )
        w.lowering.constants[x] = [length] * w.scores[0]


def written(a: Backward, lowering: Lowering) -> list[Attributes]:
    """Write `sdpa_backward`."""
    w, (q, do, stats) = Writer(a, lowering), map(a._at, ("Q", "dO", "Stats"))
    if is_padded := support.needs_padding(a, lowering.version) and not lowering.is_portable:
        _full_lengths(w)
    keys, values, (kept, rescale, keep) = w.turned("K"), w.turned("V"), _dropout(w)

    terms = dense(w.apply("MUL", do, a._at("O")), (*w.rows[:3], values.dim[2]))
    if not lowering.is_portable:  # the strides that C++ gives
        terms.stride = (*terms.stride[:2], w.scores[1] * values.dim[2], 1)
    _sink_gradient(w, dots := w.reduced("ADD", terms), is_dense=False)
    dots = dense(w.apply("MUL", dots, keep or Tensor_attributes(1.0), gives=FLOAT), w.rows)
    _scratch(w, dots.set_name("softmax_sum"), "Stats", _total(w, "Stats", a.max_total_seq_len_q))

    x = w.times(dense(w.product(q, keys, "qk-"), w.scores), w.scale)
    x = w.apply("SUB", w.biased(x), stats)
    for _ in range((a.padding_mask or is_padded) * (1 + (lowering.version < 91000))):
        x = w.padded(x)
    weights = w.apply("EXP", w.banded(x))
    _for_keys(w, w.transposed(w.times(weights, kept, rescale), q.data_type), do, "dV", q.data_type)

    x = w.times(dense(w.product(do, values, "qk-"), w.scores), kept)
    x = w.times(w.apply("SUB", x, dots), weights, rescale)
    if dbias := a._get("dBias"):
        w.reduced("ADD", x, dbias)
    x = w.times(w.modified(a.score_mod_bprop, x), w.scale)
    _for_keys(w, w.transposed(x, q.data_type), q, "dK", q.data_type)

    k = _turned_back(w, keys).set_ragged_offset(keys.ragged_offset)
    if _stores_scores(w, a):
        w.product(x, k, "q-k", a._at("dQ"))
    else:
        sums = dense(virtual(FLOAT).set_name("dQ_accum"), q.dim)
        w.product(x, k, "q-k", _scratch(w, sums, "dQ", _total(w, "dQ", a.max_total_seq_len_q)))
        w.apply("IDENTITY", sums, into=a._at("dQ"))
        if lowering.version < 90600:
            lowering.zeroed.append(sums)
    return w.graph._nodes


def _along_rows(w: Writer, port: str) -> Tensor_attributes:
    """Give the copy of a matrix whose MXFP8 blocks run along its rows."""
    x, scale = w.a._at(f"{port}_T"), w.a._at(f"Descale_{port}_T")
    if port != "dO" and not w.lowering.is_portable:  # the engine wants these strides
        (batch, heads, rows, _) = w.a._at(port).dim
        tile = 4 * rounded_up(rows, 128)
        scale = w.restrided(scale, scale.dim, (heads * tile, tile, batch * heads * tile, 1))
    return w.dequantized(x, scale)


def _fp8_gradient(w: Writer, x: Tensor_attributes, other: str, port: str, keys: Pointer) -> None:
    """Write dQ, dK or dV, as the product of x with another matrix."""
    a, result, heads = w.a, w.a._at(port), w.scores[1]
    if a._has_block_scales:
        if port == "dQ":
            w.product(x, _along_rows(w, other), "q-k", result)
        else:
            _for_keys(w, x, _along_rows(w, other), port, FLOAT)
        w.reduced("AMAX", result, a._at(f"Amax_{port}"))
        return
    if keys:
        sums = w.product(x, _turned_back(w, keys), "q-k")
    else:
        sums = w.product(x, a._at(other), "k-q")
        if result.dim[1] != heads and heads % result.dim[1] == 0:
            sums = w.reduced("ADD", sums, virtual().set_dim(result.dim))
    w.narrowed(sums, ("S" if port == "dV" else "dP", other), port)


def written_in_fp8(a: Backward, lowering: Lowering) -> list[Attributes]:
    """Write `sdpa_fp8_backward`."""
    w, is_mx = Writer(a, lowering), a._has_block_scales
    keys, values = w.loaded("K", turned=True), w.loaded("V", turned=True)
    q, do, (kept, rescale, keep) = w.loaded("Q"), w.loaded("dO"), _dropout(w)
    narrow_q, narrow_do = (NOT_SET if is_mx else a._at(port).data_type for port in ("Q", "dO"))
    _is_deterministic(w, a)

    dots = w.reduced("ADD", w.apply("MUL", a._at("dO_f16" if is_mx else "dO"), a._at("O")))
    dots = w.descaled(dense(w.descaled(dots, "dO"), w.rows), "O")
    _sink_gradient(w, dots, is_dense=True)
    dots = w.times(dots, keep or (a._get("SINK_TOKEN") and Tensor_attributes(1.0)))

    x = w.biased(w.descaled(w.times(w.product(q, keys, "qk-"), w.scale), "Q", "K"))
    x = w.banded(w.padded(x) if a.padding_mask else x)
    weights = w.apply("EXP", w.apply("SUB", x, a._at("Stats")))
    x = w.times(weights, kept, rescale)
    x = x if is_mx else w.apply("MUL", x, a._at("Scale_S"), gives=narrow_q)
    _fp8_gradient(w, w.transposed(x, narrow_q), "dO", "dV", None)

    x = w.descaled(w.product(do, values, "qk-"), "dO", "V")
    x = w.times(x, kept) if lowering.is_portable else x  # the pattern leaves that to the engine
    x = w.times(w.apply("SUB", x, dots), weights, rescale, w.scale)
    if not is_mx:
        w.reduced("AMAX", x, a._at("Amax_dP"))
        x = w.apply("MUL", x, a._at("Scale_dP"), gives=narrow_do)
    _fp8_gradient(w, x, "K", "dQ", keys)
    _fp8_gradient(w, w.transposed(x, narrow_do), "Q", "dK", None)
    return w.graph._nodes
