"""`attention` with the arguments of PyTorch's `scaled_dot_product_attention`."""

from functools import lru_cache
from math import inf, prod
from typing import Any

from ..model.abi.errors import NotSupportedError
from ..model.attention import limits
from ..model.node import Graph
from ..runtime.native.library import get_backend_version
from .arrays import HALF, Spec
from .attention_checks import Checked
from .attentions import attention
from .frameworks import as_type, autocast_type, untraced

_UNIT = 8  # a width is a multiple of it


def _capability(x: Any) -> int:
    """Return the compute capability of a tensor's GPU, or 0 if it is on none."""
    import torch

    major, minor = torch.cuda.get_device_capability(x.device) if x.is_cuda else (0, 0)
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


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(each)) + each for each in shapes), strict=True))
    return tuple(map(max, axes)) if all(n in (1, max(x)) for x in axes for n in x) else None


def _scores(q: Any, k: Any, v: Any, mask: Any, grouped: bool) -> tuple[int, ...] | None:
    """Return the shape of the scores, or None if the tensors do not fit or one is empty."""
    shapes = [tuple(each.shape) for each in (q, k, v)]
    if min(map(len, shapes)) < 2 + grouped or any(0 in each for each in shapes):
        return None
    if grouped and (k.shape[-3] != v.shape[-3] or q.shape[-3] % k.shape[-3]):
        return None
    batches = [(*x[:-3], q.shape[-3]) if grouped else x[:-2] for x in shapes]
    if (batch := _broadcast(*batches)) is None or k.shape[-2:] != (v.shape[-2], q.shape[-1]):
        return None
    scores = *batch, q.shape[-2], k.shape[-2]
    return scores if mask is None or _broadcast(tuple(mask.shape), scores) == scores else None


def _with_four_axes(x: Any, batch: tuple[int, ...], heads: int) -> Any:
    if x.ndim == 4 and x.shape[:2] == (*batch, heads):
        return x
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(-1, heads, *x.shape[-2:])


def _attend(
    q: Any, k: Any, v: Any, mask: Any, dropout: float, causal: bool, scale: Any, grouped: bool
) -> Any:
    import torch
    from torch._subclasses.functional_tensor import FunctionalTensor

    def theirs() -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask, dropout, causal, scale=scale, enable_gqa=grouped
        )

    tensors = [q, k, v] if mask is None else [q, k, v, mask]
    plain = torch.Tensor, torch.nn.Parameter, torch._subclasses.FakeTensor, FunctionalTensor
    if not all(type(x) in plain and not x.is_nested and x.device == q.device for x in tensors):
        return theirs()
    if narrow := autocast_type(q):
        q, k, v, mask = (as_type(x, narrow) if autocast_type(x) else x for x in (q, k, v, mask))
    fits = q.dtype == k.dtype == v.dtype and (mask is None or mask.dtype in (torch.bool, q.dtype))
    if not (fits and q.dtype in (torch.float16, torch.bfloat16) and 0 <= dropout < 1):
        return theirs()
    if (scores := _scores(q, k, v, mask, grouped)) is None:
        return theirs()
    *batch, heads = scores[:-2] or (1,)
    widths = tuple(-(-int(x.shape[-1]) // _UNIT) * _UNIT for x in (q, v))
    backward = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    if (
        max(prod(batch), heads) > limits.MOST_ENTRIES
        or (backward and torch.are_deterministic_algorithms_enabled())
        or not _is_fused(widths, dropout, backward, _capability(q), get_backend_version())
    ):
        return theirs()

    scale, width = int(q.shape[-1]) ** -0.5 if scale is None else scale, v.shape[-1]
    shared = max(x.shape[-3] if x.ndim > 2 else 1 for x in (k, v))
    q, k, v = (
        _with_four_axes(torch.nn.functional.pad(x, (0, more)) if more else x, tuple(batch), own)
        for x, own in ((q, heads), (k, shared), (v, shared))
        for more in [-int(x.shape[-1]) % _UNIT]
    )
    if mask is not None:
        if mask.dtype == torch.bool:
            mask = torch.where(mask, q.new_zeros(()), -inf)
        if mask.requires_grad:
            mask = mask.expand(*mask.shape[:-2], *scores[-2:])
        if len(batch) > 1 and mask.ndim > 3:
            mask = _with_four_axes(mask, tuple(batch), mask.shape[-3])
    o = attention(q, k, v, scale=scale, causal=causal, bias=mask, dropout=dropout)
    o = o if o.shape[-1] == width else o[..., :width]
    return o if len(scores) == 4 else o.reshape(*scores[:-1], width)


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
    if not hasattr(query, "__torch_function__"):
        raise TypeError(
            f"query is {type(query).__name__}, and must be a tensor: for others, use attention"
        )
    return _untraced(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
