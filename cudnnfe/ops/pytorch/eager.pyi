# Generated from eager.pyx by `make stubs`. Do not edit.
"""Run an operation on plain tensors without the dispatcher, which is slower than most kernels."""

from collections.abc import Sequence
from typing import Any, final

from typing_extensions import Self

@final
class Shortcut:
    """Stands between an operator and the dispatcher, and takes the calls of a compiled graph.

    The dispatcher would enter Python twice for each, to find that there is nothing to record.
    """

    def __new__(cls, operation: Any, operator: Any) -> Self: ...
    def __call__(self, *arguments: Any, **named: Any) -> Any: ...

def is_watched() -> bool:
    """Tell whether a mode, a transform, a tracer or a tangent expects to see the operator."""

def direct(
    operation: Any, values: tuple[Any, ...], options: tuple[Any, ...], /
) -> Sequence[Any] | None:
    """Return an operation's results, or None to leave all that is unusual or wrong to `apply`."""

def packed(results: Sequence[Any], first: Any | None = None) -> Any:
    """Return results as an operator does. An absent one becomes an empty tensor like `first`."""

def record(operation: Any, ctx: Any, *arguments: Any) -> Any:
    """Run and save for `direct`. What only the backward reads is no output, as each one costs."""

def backward(apply: Any, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
    """Give the gradients of a call, whichever function recorded it."""

def _zeros(spec: Any, like: Any) -> Any: ...
