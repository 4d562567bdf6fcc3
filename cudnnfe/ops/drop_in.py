"""`attention` with the arguments of PyTorch's `scaled_dot_product_attention`."""

from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

from ..model.abi.errors import NotSupportedError
from ..model.attention import limits
from ..model.layout import rounded_up
from ..model.node import Graph
from ..runtime.native.library import get_backend_version
from .arrays import HALF, Shape, Spec
from .attention_checks import Checked
from .attentions import attention
from .frameworks import as_type, autocast_type, is_tensor, untraced

_UNIT = 8  # a width is a multiple of it


@lru_cache
def _capability(device: Any) -> int:
    """Return the compute capability of PyTorch's device, or 0 if it is no GPU."""
    import torch

    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (0, 0)
    return 10 * major + minor


@lru_cache
def _is_fused(
    widths: tuple[int, int], dropout: float, backward: bool, gpu: int, version: int
) -> bool:
    """Ask the limits of cuDNN and of a GPU, none of which is about the other sizes."""
    if version < limits.EMPTY_ROWS_SINCE:  # which a mask needs
        return False
    q, v = (Spec((1, 1, limits.TILE, width), HALF) for width in widths)
    arrays = {"q": q, "k": q, "v": v, "seed": Spec((2,), "int32")}
    try:
        Checked(arrays, (None, "", None, None, dropout, None, None)).refuse_unsupported(backward)
    except NotSupportedError:
        return False
    outline = limits.Outline(backward, limits.TILE, widths, False, dropout, None, has_atomics=True)
    return not any(limits.gpu_limits(Graph(()), outline, version, gpu))


def _broadcast(*shapes: Shape) -> Shape | None:
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(each)) + each for each in shapes), strict=True))
    return tuple(map(max, axes)) if all(n in (1, max(x)) for x in axes for n in x) else None


def _scores(q: Shape, k: Shape, v: Shape, mask: Shape, grouped: bool) -> Shape | None:
    """Return the shape of the scores, or None if the tensors do not fit or one is empty."""
    if min(map(len, (q, k, v))) < 2 + grouped or 0 in (*q, *k, *v):
        return None
    if grouped and (k[-3] != v[-3] or q[-3] % k[-3]):
        return None
    batches = [(*x[:-3], q[-3]) if grouped else x[:-2] for x in (q, k, v)]
    if (batch := _broadcast(*batches)) is None or k[-2:] != (v[-2], q[-1]):
        return None
    scores = *batch, q[-2], k[-2]
    return scores if _broadcast(mask, scores) == scores else None


class _Shapes(NamedTuple):
    """How a call's tensors become `attention`'s."""

    scores: Shape
    batch: Shape
    heads: tuple[int, int, int]  # of q, k and v
    widths: tuple[int, int]  # of q and v, once they are padded
    stay: bool  # whether q, k and v will do as they are


def _shapes(q: Shape, k: Shape, v: Shape, mask: Shape, grouped: bool) -> _Shapes | None:
    q, k, v, mask = map(tuple, (q, k, v, mask))
    if (scores := _scores(q, k, v, mask, grouped)) is None:
        return None
    *batch, heads = scores[:-2] or (1,)
    if max(prod(batch), heads) > limits.MOST_ENTRIES:
        return None
    shared = max(x[-3] if len(x) > 2 else 1 for x in (k, v))
    own = heads, shared, shared
    widths = rounded_up(int(q[-1]), _UNIT), rounded_up(int(v[-1]), _UNIT)
    has_four_axes = all(x[:-2] == (*batch, n) for x, n in zip((q, k, v), own, strict=True))
    stay = len(batch) == 1 and has_four_axes and widths == (q[-1], v[-1])
    return _Shapes(scores, tuple(batch), own, widths, stay)


_known_shapes = lru_cache(_shapes)


def _with_four_axes(x: Any, batch: Shape, heads: int) -> Any:
    if x.ndim == 4 and x.shape[:2] == (*batch, heads):
        return x
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(-1, heads, *x.shape[-2:])


def _ours(
    q: Any, k: Any, v: Any, mask: Any, dropout: float, causal: bool, scale: Any, grouped: bool
) -> Any:
    """Attend, or return None for a call that is PyTorch's."""
    import torch

    is_traced, backward = bool(torch._C._get_tracing_state()), False
    for x in (q, k, v) if mask is None else (q, k, v, mask):
        if type(x) not in (torch.Tensor, torch.nn.Parameter):
            from torch._subclasses.functional_tensor import FunctionalTensor

            if type(x) not in (torch._subclasses.FakeTensor, FunctionalTensor):
                return None
            is_traced = True  # and so its sizes may be symbols
        if x.is_nested or x.device != q.device:
            return None
        backward = backward or (x.requires_grad and torch.is_grad_enabled())
    if narrow := autocast_type(q):
        q, k, v, mask = (as_type(x, narrow) if autocast_type(x) else x for x in (q, k, v, mask))
    fits = q.dtype == k.dtype == v.dtype and (mask is None or mask.dtype in (torch.bool, q.dtype))
    if not (fits and q.dtype in (torch.float16, torch.bfloat16) and 0 <= dropout < 1):
        return None
    sizes = q.shape, k.shape, v.shape, () if mask is None else mask.shape
    shapes = (_shapes if is_traced else _known_shapes)(*sizes, bool(grouped))
    if shapes is None or (backward and torch.are_deterministic_algorithms_enabled()):
        return None
    gpu, version = _capability(q.device), get_backend_version()
    if not _is_fused(shapes.widths, dropout, backward, gpu, version):
        return None

    (scores, batch, heads, _, stay), width = shapes, v.shape[-1]
    scale = int(q.shape[-1]) ** -0.5 if scale is None else scale
    if not stay:
        q, k, v = (
            _with_four_axes(torch.nn.functional.pad(x, (0, more)) if more else x, batch, own)
            for x, own in zip((q, k, v), heads, strict=True)
            for more in [-int(x.shape[-1]) % _UNIT]
        )
    if mask is not None:
        if mask.dtype == torch.bool:
            mask = torch.where(mask, q.new_zeros(()), -inf)
        if mask.requires_grad:
            mask = mask.expand(*mask.shape[:-2], *scores[-2:])
        if len(batch) > 1 and mask.ndim > 3:
            mask = _with_four_axes(mask, batch, mask.shape[-3])
    o = attention(q, k, v, scale=scale, causal=causal, bias=mask, dropout=dropout)
    o = o if o.shape[-1] == width else o[..., :width]
    return o if len(scores) == 4 else o.reshape(*scores[:-1], width)


def _attend(
    q: Any, k: Any, v: Any, mask: Any, dropout: float, causal: bool, scale: Any, grouped: bool
) -> Any:
    if (o := _ours(q, k, v, mask, dropout, causal, scale, grouped)) is not None:
        return o
    import torch

    return torch.nn.functional.scaled_dot_product_attention(
        q, k, v, mask, dropout, causal, scale=scale, enable_gqa=grouped
    )


_untraced = untraced(_attend)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Do what `torch.nn.functional.scaled_dot_product_attention` does, with `attention`.

    What cuDNN's fused attention does not take, such as float32 or the CPU, goes to PyTorch's own.
    """
    if not is_tensor(query):
        raise TypeError(
            f"query is {type(query).__name__}, and must be a tensor: for others, use attention"
        )
    return _untraced(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
