# Generated from views.pyx by `make stubs`. Do not edit.
"""Any library's CUDA array as plain Python values, and the ordering of streams."""

from typing import Any

def read(value: Any, stream: int, where: str, /) -> tuple[Any, ...]:
    """Return the fields of an `Array`. `stream` is where the caller means to use it."""

def order(first: int, then: int, /) -> None:
    """Make the stream `then` wait for the work that `first` has now, in the current context."""
