"""The attention that cuDNN's fused engines refuse, get wrong or crash on, whatever the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from ...abi import enums as c
from ...abi.dtypes import ELEMENTS, type_name
from ...abi.errors import NotSupportedError, VersionError
from ...model.numeric import FP8
from ...model.tensor import Tensor
from .options import BOTTOM_RIGHT, Problem

# Before it a mask's fill is finite, so a row with no key is not zero; and 9.10.0 and 9.10.1 have
# faults for which NVIDIA's frontend bars them.
SINCE = 91002
_FP8_PAGES_SINCE = 91500
_ANY_KEYS_SINCE = 91501  # until then the backward needs a padding mask for any part of a tile
TILE = 128  # the keys that the backward takes at a time
WIDEST = 256
_GIVE_LENGTHS = "give seq_len_q and seq_len_kv, even if every entry is full"


def _odd_layouts(tensors: dict[str, Tensor]) -> Iterator[str]:
    """The engines move rows 16 bytes at a time, and do not check that they can."""
    for name, x in tensors.items():
        unit = 128 // ELEMENTS[x._natural].bits
        steps = (step for size, step in zip(x.dims[:3], x.strides, strict=False) if size > 1)
        if x.dims[3] % unit:
            yield f"{name} of width {x.dims[3]}: pad it to a multiple of {unit}"
        if x.strides[3] != 1 or any(step % unit for step in steps) or x.alignment % 16:
            yield (
                f"{name} with strides {list(x.strides)} and alignment {x.alignment}: make the last "
                f"stride 1, the others multiples of {unit}, and the alignment 16"
            )


def _either_way(p: Problem) -> Iterator[str]:
    if p.dtype not in (c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8):
        yield f"q of type {type_name(p.dtype)}: use HALF, BFLOAT16 or FP8"
    yield from _odd_layouts({"q": p.q, "k": p.k, "v": p.v})
    for name in ("seq_len_q", "seq_len_kv", "page_table"):
        if (tensor := getattr(p, name)) and not tensor._lies():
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
    if (from_end or p.how.window) and p.q.dims[2] > p.keys and not p.seq_len_q:
        option = "a window" if p.how.window else f'causal="{BOTTOM_RIGHT}"'
        yield f"{option} with more queries than keys: {_GIVE_LENGTHS}"


def _forward(p: Problem) -> Iterator[str]:
    yield from _either_way(p)
    if p.page_table and (size := p.k.dims[2]) & (size - 1):
        yield f"page_table with pages of {size} keys: make their size a power of 2"
    if p.dtype in FP8 and p.bias:
        yield "FP8 with bias, in any version"
    if p.dtype in FP8 and p.q.dims[2] == 1:
        yield "FP8 with one query: add a second, and leave it out of seq_len_q"


def _backward(p: Problem, given: tuple[Tensor, ...], dbias: bool, version: int) -> Iterator[str]:
    do, o, stats = given
    if p.dtype in FP8:
        yield "FP8, which is for the forward: use HALF or BFLOAT16"
    yield from _either_way(p)
    yield from _odd_layouts({"do": do, "o": o})
    if (width := max(p.q.dims[3], p.v.dims[3])) > WIDEST:
        yield f"a width of {width}: the most is {WIDEST}"
    if not stats._offsets and not stats._lies():
        yield f"stats with strides {list(stats.strides)}: make them row-major"
    if dbias and p.bias and p.bias.dims[2:] != p.scores[2:]:
        yield f"bias_gradient for {p.bias}: give the bias every query and every key"
    if dbias and p.how.soft_cap:
        yield "bias_gradient with soft_cap, which it gets wrong: do without one of the two"
    if p.scores[2:] == (1, 1):
        yield "one query and one key: add a second key, and leave it out of seq_len_kv"
    # The kernel fills its last tile with zeros, and exp(0 - stats) overflows if all scores are low.
    spills = p.keys % TILE == TILE // 2 and not (p.is_causal and p.q.dims[2] <= p.keys)
    if version < _ANY_KEYS_SINCE:
        spills = p.keys % TILE != 0
    if not p.seq_len_q and (spills or p.q.dims[2] == 1):
        what = f"{p.keys} keys" if spills else "one query"
        yield f"{what}, for which scores below -88 give NaN: {_GIVE_LENGTHS}"


def _refuse(what: str, problems: Iterator[str], version: int) -> None:
    if version < SINCE:
        raise VersionError(what, SINCE, version)
    for problem in problems:
        raise NotSupportedError(f"cuDNN's fused {what} does not take {problem}")


def check_forward(p: Problem, version: int) -> None:
    """Raise NotSupportedError, with the option at fault, for what no engine runs right."""
    _refuse("attention", _forward(p), version)
    if p.dtype in FP8 and p.page_table and version < _FP8_PAGES_SINCE:
        raise VersionError("attention in FP8 with a page_table", _FP8_PAGES_SINCE, version)


def check_backward(p: Problem, given: tuple[Tensor, ...], dbias: bool, version: int) -> None:
    """Do that for the backward."""
    _refuse("attention backward", _backward(p, given, dbias, version), version)
