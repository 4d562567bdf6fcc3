# Generated from driver.pyx by `make stubs`. Do not edit.
"""CUDA contexts, memory and streams, for the paths where a Python call would cost too much."""

from typing import Any, Final, final

from typing_extensions import Self

@final
class Context:
    """A CUDA context. Those that we open are never closed."""

    device: Final[int]

@final
class entered:
    """Makes a context current in one `with` block, for calls through cuda-python."""

    def __new__(cls, context: Context) -> Self: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

@final
class DeviceMemory:
    """One allocation on a GPU. Freeing it waits for the work in flight."""

    size: Final[int]
    context: Final[Context]

    def __new__(cls, context: Context, size: int) -> Self: ...
    @property
    def address(self) -> int:
        """Where the memory starts."""

def context_for(device: Any) -> Context:
    """Return a GPU's primary context or, for None, the one that the CUDA runtime would use."""

def allow_during_captures() -> None:
    """Do as `relax_capture` does for good, in a thread of ours that runs beside a user's."""

def captured_graph(stream: int, /) -> int:
    """Return the graph that a stream is capturing, or 0."""

def elapsed(first: int, second: int, /) -> float:
    """Return the milliseconds between two events that have happened."""
