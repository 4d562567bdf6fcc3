"""Launch the kernels for the rows that cuDNN's attention gets wrong.

Each takes the tensors of attention's graph, by their names.
"""

from collections.abc import Mapping
from math import prod

from ..compiler.kernels.sources import ELEMENT_TYPES, Source
from ..compiler.linking.steps import Argument
from ..model.attention.options import BOTTOM_RIGHT, Settings
from ..model.layout import ceiling
from .arrays import DATA_TYPES, Array
from .steps import Steps

_THREADS, _WARP, _ROWS_OF_A_WARP = 256, 32, 8
_LENGTHS = "seq_len_q", "seq_len_kv"


def _launch(
    steps: Steps,
    name: str,
    tensors: Mapping[str, Array],
    how: Settings,
    *first: Argument,
    rows: int = 1,
) -> None:
    q, k, v = (tensors[each] for each in "qkv")
    pages = table.shape[2] if (table := tensors.get("page_table")) else 1
    shape = [*q.shape[:3], pages * k.shape[2]]
    shape += [int(bool(how.causal)), int(how.causal == BOTTOM_RIGHT), how.window or 0]
    shape += [q.shape[3], v.shape[3], q.shape[1] // k.shape[1], k.shape[2], pages]
    for x in (q, k, v, tensors.get("do", tensors["o"]), tensors.get("bias", q)):
        shape += [step * (size > 1) for size, step in zip(x.shape[:3], x.strides, strict=False)]
    macros = (("ELEMENT", ELEMENT_TYPES[DATA_TYPES[q.dtype]]),)
    blocks = ceiling(prod(q.shape[:3]) * _WARP, _THREADS * rows)
    steps.launch(Source("ops/attention_rows.cu", macros), name, blocks, _THREADS, *first, shape)


def mend(steps: Steps, tensors: Mapping[str, Array], how: Settings) -> None:
    """Queue, after a forward, what keeps a NaN beyond a cache's length out of its result."""
    names = "o", "stats", "q", "k", "v", "bias", "page_table", *_LENGTHS, "q_offsets", "o_offsets"
    # FP8's other factors follow descale_q.
    arrays = map(tensors.get, (*names, "descale_q", "seed", "sinks", "alibi_slopes"))
    scale = how.scale_for(tensors["q"].shape[3])
    _launch(steps, "mend", tensors, how, *arrays, scale, how.soft_cap or 0.0, how.dropout)


def share_out(steps: Steps, tensors: Mapping[str, Array], how: Settings) -> None:
    """Queue, before a backward, what corrects do and stats in rows that a huge bias masks."""
    arrays = map(tensors.get, ("do", "stats", "bias", *_LENGTHS))
    _launch(steps, "share_out", tensors, how, *arrays, _ROWS_OF_A_WARP, rows=_ROWS_OF_A_WARP)
