# Generated from driver.pyx by `make stubs`. Do not edit.
"""CUDA contexts, memory and streams, for the paths where a Python call would cost too much."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final, final

from typing_extensions import Self

@final
class Context:
    """A CUDA context. Those that we open are never closed."""

    device: Final[int]

@final
class DeviceMemory:
    """One allocation on a GPU. Freeing it waits for the work in flight."""

    size: Final[int]
    context: Final[Context]

    def __new__(cls, context: Context, size: int) -> Self: ...
    @property
    def address(self) -> int:
        """Where the memory starts."""

@contextmanager
def entered(context: Context) -> Iterator[None]:
    """Make a context current for calls through cuda-python."""

def context_for(device: Any) -> Context:
    """Return a GPU's primary context or, for None, the one that the CUDA runtime would use."""
