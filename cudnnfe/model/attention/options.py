"""What attention is asked to compute, and whether the parts of that fit each other."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..abi import elements
from ..abi import enums as c
from ..abi.dtypes import type_name
from ..abi.errors import BadParamError
from ..layout import Dims
from ..methods import flag
from ..tensor import Tensor

TOP_LEFT, BOTTOM_RIGHT = "top_left", "bottom_right"
# The probabilities are at most 1, so a factor keeps the small ones within FP8's range.
SCALES = {
    **dict.fromkeys(("descale_q", "descale_k", "descale_v", "scale_o"), 1.0),
    "scale_s": 16.0,
    "descale_s": 1 / 16,
}
_MOST_KEYS = 2**31 - 1


class Settings(NamedTuple):
    """The options that are numbers or words. `causal` is an alignment, or empty."""

    scale: float | None = None
    causal: str = ""
    window: int | None = None
    soft_cap: float | None = None
    dropout: float = 0.0

    def scale_for(self, width: int) -> float:
        """Return the factor of the scores."""
        return width**-0.5 if self.scale is None else self.scale


def settings(scale: Any, causal: Any, window: Any, soft_cap: Any, dropout: Any) -> Settings:
    """Read them as a caller gives them. A window is causal."""
    if not isinstance(causal, str):
        causal = TOP_LEFT if flag(causal, "causal") else ""
    elif causal not in (TOP_LEFT, BOTTOM_RIGHT):
        raise BadParamError(
            f'causal is True, False, "{TOP_LEFT}" or "{BOTTOM_RIGHT}", not {causal!r:.40}'
        )
    if window is not None and (window := elements.integer(window, "window")) < 1:
        raise BadParamError(f"window counts a query's own key, so it is 1 or more, not {window}")
    if scale is not None and not math.isfinite(scale := elements.real(scale, "scale")):
        raise BadParamError(f"scale must be finite, not {scale}")
    if soft_cap is not None and not 0 < (soft_cap := elements.real(soft_cap, "soft_cap")) < 1e38:
        raise BadParamError(f"soft_cap must be positive and finite, or None, not {soft_cap}")
    if not 0 <= (dropout := elements.real(dropout, "dropout")) < 1:
        raise BadParamError(f"dropout must be at least 0 and less than 1, not {dropout}")
    window = window and min(window, _MOST_KEYS // 2)  # cuDNN adds it to an INT32 index
    return Settings(scale, causal or (TOP_LEFT if window else ""), window, soft_cap, dropout)


@dataclass(frozen=True)
class Problem:
    """One attention: its tensors, which are a sketch's, and its settings."""

    q: Tensor
    k: Tensor
    v: Tensor
    how: Settings
    bias: Tensor | None = None
    seed: Tensor | None = None
    offset: Tensor | None = None
    seq_len_q: Tensor | None = None
    seq_len_kv: Tensor | None = None
    page_table: Tensor | None = None
    scales: Mapping[str, Any] = field(default_factory=dict)
    sinks: Tensor | None = None
    alibi_slopes: Tensor | None = None
    given_scale: Tensor | None = None  # in place of the settings' number

    @property
    def dtype(self) -> c.cudnnDataType_t:
        """The type of q, k, v and the result."""
        return self.q.stored_type

    @property
    def keys(self) -> int:
        """The most keys that an entry can have."""
        return self.k.dims[2] * (self.page_table.dims[2] if self.page_table else 1)

    @property
    def scores(self) -> Dims:
        """The dims of the scores."""
        return (*self.q.dims[:3], self.keys)

    @property
    def result(self) -> Dims:
        """The dims of the result."""
        return (*self.q.dims[:3], self.v.dims[3])

    @property
    def scale(self) -> float | Tensor:
        """The factor of the scores."""
        return self.given_scale or self.how.scale_for(self.q.dims[3])

    @property
    def is_causal(self) -> bool:
        """Whether later keys are masked. One query at the bottom right has none."""
        return bool(self.how.causal) and (self.how.causal, self.q.dims[2]) != (BOTTOM_RIGHT, 1)


def hold(name: str, tensor: Tensor | None, dims: Dims, *types: c.cudnnDataType_t) -> None:
    """Raise unless a tensor, if there is one, has some dims and one of some types."""
    if tensor and (tensor.dims != dims or tensor.stored_type not in types):
        wanted, found = " or ".join(map(type_name, types)), type_name(tensor.stored_type)
        raise BadParamError(
            f"attention: {name} should be {wanted} {list(dims)}, not {found} {list(tensor.dims)}"
        )


def check(p: Problem) -> None:
    """Raise BadParamError unless the tensors fit each other and the settings."""
    for name in ("q", "k", "v", "bias", "page_table"):
        if (tensor := getattr(p, name)) and tensor.rank != 4:
            raise BadParamError(f"attention: {name} = {tensor} should have 4 axes")
    (batch, heads, _, width), one = p.q.dims, (1, 1, 1, 1)
    outer = p.k.dims[0] if p.page_table else batch
    hold("k", p.k, (outer, *p.k.dims[1:3], width), p.dtype)
    hold("v", p.v, (*p.k.dims[:3], p.v.dims[3]), p.dtype)
    if heads % p.k.dims[1]:
        raise BadParamError(f"attention: q's {heads} heads are no multiple of k's {p.k.dims[1]}")
    if p.bias:
        dims = tuple(1 if n == 1 else m for n, m in zip(p.bias.dims, p.scores, strict=True))
        hold("bias", p.bias, dims, p.dtype, c.CUDNN_DATA_FLOAT)
    if p.page_table:
        hold("page_table", p.page_table, (batch, 1, p.page_table.dims[2], 1), c.CUDNN_DATA_INT32)
    for name in ("seq_len_q", "seq_len_kv"):
        hold(name, getattr(p, name), (batch, 1, 1, 1), c.CUDNN_DATA_INT32)
    if bool(p.seq_len_q) != bool(p.seq_len_kv):
        raise BadParamError("attention wants both seq_len_q and seq_len_kv, or neither")
    if not p.seq_len_q and (p.page_table or any(x.offsets for x in (p.q, p.k, p.v))):
        raise BadParamError("attention on pages or with offsets wants seq_len_q and seq_len_kv")
    for name in ("seed", "offset"):
        hold(name, getattr(p, name), one, c.CUDNN_DATA_INT64)
    for name in ("sinks", "alibi_slopes"):
        hold(name, getattr(p, name), (1, heads, 1, 1), c.CUDNN_DATA_FLOAT)
    hold("scale", p.given_scale, one, c.CUDNN_DATA_FLOAT)
    if p.given_scale and not p.given_scale.by_value:
        raise BadParamError("attention: scale should be a number, or an input with by_value=True")
    if p.how.dropout and not (p.seed and p.offset):
        raise BadParamError("attention with dropout wants a seed and an offset")
    for name, factor in p.scales.items():
        if name not in SCALES:
            raise BadParamError(f"attention: scales has no {name!r:.40}, only {', '.join(SCALES)}")
        hold(name, factor if isinstance(factor, Tensor) else None, one, c.CUDNN_DATA_FLOAT)
    if ("scale_s" in p.scales) != ("descale_s" in p.scales):
        raise BadParamError("attention wants both scale_s and descale_s, or neither")


def check_gradients(p: Problem, given: tuple[Tensor, Tensor, Tensor], dbias: bool) -> None:
    """Do that for the backward, which is given do, o and the statistics."""
    do, o, stats = given
    check(p)
    hold("do", do, p.result, p.dtype)
    hold("o", o, p.result, p.dtype)
    hold("stats", stats, (*p.result[:3], 1), c.CUDNN_DATA_FLOAT)
    if dbias and not p.bias:
        raise BadParamError("attention_backward: there is no bias to give the gradient of")
