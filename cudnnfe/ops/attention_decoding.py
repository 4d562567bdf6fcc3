"""Attention for one query, on a kernel of our own.

A cache grows by a key at each step, so no plan for its length would be used again. And cuDNN splits
long keys among the GPU's multiprocessors only in such a plan.
"""

from collections.abc import Mapping

from ..compiler.kernels.sources import ELEMENT_TYPES
from ..model.attention.limits import WIDEST
from ..model.attention.options import TOP_LEFT, Settings
from ..model.layout import ceiling
from .arrays import BFLOAT16, DATA_TYPES, FLOAT, HALF, Array
from .steps import Steps, source_of

_PTX_TYPES = {HALF: '"f16"', BFLOAT16: '"bf16"'}
_MMA_SINCE = 80  # a compute capability
_WARPS, _KEYS_OF_A_WARP, _FEW_SPLITS, _MOST_SPLITS = 4, 16, 12, 128
# What it takes an H200 to start and end a wave of blocks, to merge the splits, and to read a key in
# a wave that is almost empty. The unit is a key in a full wave.
_START, _MERGE, _LEAST_WAVE = 60, 80, 0.35
Arrays = Mapping[str, Array]


def serves(steps: Steps, given: Arrays, how: Settings) -> bool:
    """Tell whether a forward is for this kernel."""
    q, v = given["q"], given["v"]
    if "cu_seq_len_q" in given or q.shape[2] != 1 or how.dropout or q.dtype not in _PTX_TYPES:
        return False
    return max(q.shape[3], v.shape[3]) <= WIDEST and steps.capability >= _MMA_SINCE


def _splits(blocks: int, keys: int, at_once: int) -> int:
    """Choose the fastest number of splits, if the GPU holds so many blocks at once."""

    def time(splits: int) -> float:
        full, rest = divmod(blocks * splits, at_once)
        last = rest and _LEAST_WAVE + (1 - _LEAST_WAVE) * rest / at_once
        return (full + last) * keys / splits + (full + bool(rest)) * _START + (splits > 1) * _MERGE

    most = min(
        keys // (_WARPS * _KEYS_OF_A_WARP), max(at_once // blocks, _FEW_SPLITS), _MOST_SPLITS
    )
    return min(range(1, max(most, 1) + 1), key=time)


def _broadcast_steps(bias: Array | None) -> list[int]:
    """Give a bias's steps along the batch, the heads and the keys."""
    axes = zip(bias.shape, bias.strides, strict=True) if bias else ()
    entry, head, _, key = [0, 0, 0, 0, *(step * (size > 1) for size, step in axes)][-4:]
    return [entry, head, key]


def queue(steps: Steps, given: Arrays, made: Arrays, how: Settings) -> None:
    """Queue the forward. ALiBi adds nothing, as with it the query sees only its own key."""
    q, k, v = given["q"], given["k"], given["v"]
    bias, table = given.get("bias"), given.get("page_table")
    (batch, heads, _, width), (pool, groups, page, value_width) = q.shape, v.shape
    group, pages = heads // groups, table.shape[1] if table else 1
    # Registers limit the heads of a block, and the blocks of a multiprocessor.
    widest = max(width, value_width)
    rows = 16 if group > 8 and widest <= WIDEST // 2 else 8
    resident = 2 if widest > 64 else 4 if rows == 8 else 3
    macros = {"ELEMENT": ELEMENT_TYPES[DATA_TYPES[q.dtype]], "PTX_TYPE": _PTX_TYPES[q.dtype]}
    sizes = {"KEY_WIDTH": width, "VALUE_WIDTH": value_width, "ROWS": rows, "WARPS": _WARPS}
    sizes |= {"BLOCKS": resident, "PAGED": int(bool(table)), "BIASED": int(bool(bias))}
    source = source_of("ops/attention_decoding.cu", {**macros, **sizes})

    keys, blocks = pages * page, batch * groups * ceiling(group, rows)
    splits = _splits(blocks, min(keys, how.window or keys), steps.units * resident)
    parts = steps.scratch((batch, heads, splits, value_width + 2), FLOAT) if splits > 1 else None
    shape = [groups, group, splits, keys, int(how.causal == TOP_LEFT), how.window or 0]
    shape += [page.bit_length() - 1, pages, pool, int(q.dtype == BFLOAT16)]
    shape += [*q.strides[:3], *k.strides[:3], *v.strides[:3], *_broadcast_steps(bias)]
    results = made["o"], made.get("stats"), given.get("sinks"), parts
    arrays = q, k, v, bias, table, given.get("seq_len_q"), given.get("seq_len_kv")
    numbers = how.scale_for(width), how.soft_cap or 0.0
    steps.launch(source, "decode", blocks * splits, 32 * _WARPS, *results, *arrays, *numbers, shape)
    if parts:
        steps.launch(source, "merge", batch * heads, 4 * value_width, *results, heads, splits)
