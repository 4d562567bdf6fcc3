# Generated from gradients.pyx by `make stubs`. Do not edit.
"""Differentiate a call, for any framework: what to keep, and how to call the backward."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from typing_extensions import disjoint_base

from .arrays import Spec
from .operation import Operation, Options

@disjoint_base
class BackwardWiring:
    """Which of a call's arrays and results its backward takes, and whose gradients it gives.

    `kept` has the places, among the arrays and then the results, of what the backward takes.
    `shown` counts the results that may have a gradient.
    """

    kept: Final[list[Any]]
    shown: Final[int]

    def __init__(
        self,
        operation: Operation,
        arrays: Sequence[Spec | None],
        options: Options,
        results: Sequence[Spec | None],
    ) -> None: ...
    def _choose(self, needed: tuple[bool, ...]) -> tuple[Operation, Options, list[int]]: ...
    def gradients(
        self,
        kept: Sequence[Any],
        incoming: Sequence[Any],
        needed: tuple[bool, ...],
        call: Callable[[Operation, tuple[Any, ...], Options, None], Sequence[Any]],
        zeros: Callable[[Spec], Any],
    ) -> list[Any]:
        """Return each array's gradient, or None. One that comes in may be None, for zeros."""
