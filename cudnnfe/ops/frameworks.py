"""Hand an operation to the framework of its arrays, which may trace or differentiate it."""

import sys
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from .arrays import FLOATS
from .operation import UNTRACED, Operation, Options
from .running import run

_JAX_SINCE = 0, 6  # an older one's arrays are read through DLPack, and cannot be traced
_direct: Callable[..., Sequence[Any] | None] | None = None  # once an operation has met a tensor
_keys = count()  # none is used twice, as a compiled graph may outlive its function


def is_tensor(value: object) -> bool:
    """Tell whether a value is PyTorch's, in a way that Dynamo can trace.

    It fails on sys.modules while that grows, and in PyTorch 2.7 a computed tensor shows no methods.
    """
    return hasattr(value, "__torch_function__") or hasattr(value, "is_nested")


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have torch.compile run a function on fake tensors, where it could not trace its Python."""
    UNTRACED[key := str(next(_keys))] = function  # Dynamo would make a symbol of a number

    def call(*arguments: Any, **options: Any) -> Any:
        for each in (*arguments, *options.values()):
            if is_tensor(each):
                import torch

                if not torch.compiler.is_dynamo_compiling():
                    break
                import cudnnfe.ops.pytorch.compiled as compiled

                return compiled.untraced(key, *arguments, **options)
        return function(*arguments, **options)

    return call


def autocast_type(value: Any) -> str:
    """Name the type that autocast would give a tensor in a product, or return "" if it is off."""
    if not is_tensor(value):
        return ""
    import torch

    place = "cuda" if value.is_cuda else "cpu" if value.is_cpu else ""
    if not (place and torch.is_autocast_enabled(place)):
        return ""
    if str(value.dtype).removeprefix("torch.") not in FLOATS:
        return ""
    return str(torch.get_autocast_dtype(place)).removeprefix("torch.")


def as_type(tensor: Any, dtype: str) -> Any:
    """Cast a tensor to the type of a name."""
    import torch

    return tensor.to(getattr(torch, dtype))


def apply(
    operation: Operation, values: tuple[Any, ...], options: Options, out: Any
) -> Sequence[Any]:
    """Return an operation's results, or at least those that are not only for its backward.

    `out`, if given, is the first of them.
    """
    global _direct
    if is_tensor(values[0]):
        import torch

        try:
            eager = not torch.compiler.is_dynamo_compiling()
        except AttributeError:  # a PyTorch so old that the import below refuses it
            eager = False
        if eager and _direct and out is None and (results := _direct(operation, values, options)):
            return results
        if isinstance(values[0], torch.Tensor):
            import cudnnfe.ops.pytorch as pytorch  # spelled so that Dynamo can trace it

            if eager:
                _direct = pytorch.direct
            return pytorch.apply(operation, values, options, out)
    if getattr(sys.modules.get("jax"), "__version_info__", ()) >= _JAX_SINCE:
        from . import jax

        if jax.serves(values, out):
            return jax.apply(operation, values, options, out)
    return run(operation, values, options, out, False)
