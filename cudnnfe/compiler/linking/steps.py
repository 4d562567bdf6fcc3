"""What a run queues on the GPU, as plain data: for a program, and for a ready-made operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeGuard, cast

from ...frontend.execution.plan import ExecutionPlan_v8
from ...model.node import Graph
from ..kernels.sources import Source


class Address(Protocol):
    """So many bytes into a slot: from 0 one of a run's arguments, and below 0 a scratch buffer."""

    @property
    def slot(self) -> int:
        """Where it counts from."""

    @property
    def offset(self) -> int:
        """In bytes."""


class Place(NamedTuple):
    """An address, and no more."""

    slot: int
    offset: int = 0


class Number(NamedTuple):
    """One of a run's arguments that is passed by value."""

    slot: int


# A constant is bytes, an int of 64 bits, a float of 32, a list for a struct of ints, or None: NULL.
Argument = Address | Number | bytes | int | float | list[int] | None


class Kernel(NamedTuple):
    """A launch of a kernel of ours."""

    source: Source
    name: str
    blocks: int
    threads: int
    arguments: tuple[Argument, ...]


class Planned(NamedTuple):
    """A graph for cuDNN, with an argument for each of some uids. For a profile it has no plan."""

    graph: Graph
    plan: ExecutionPlan_v8 | None
    uids: tuple[int, ...]
    arguments: tuple[Argument, ...]


class Fill(NamedTuple):
    """Set so many elements of 1, 2 or 4 bytes, from its one argument on."""

    length: int
    width: int
    bits: int
    arguments: tuple[Argument, ...]


class Function(NamedTuple):
    """A C function of cuDNN's that takes a stream, and then addresses and integers."""

    function: Callable[..., int]  # of ctypes
    hint: str  # what to add to the message if it fails
    arguments: tuple[Argument, ...]


Launch = Kernel | Planned | Fill | Function


def is_address(argument: Argument) -> TypeGuard[Address]:
    """Tell an Address from the other arguments."""
    return hasattr(argument, "offset")


class Steps:
    """Launches in order, and the sizes of the scratch buffers that they pass results in."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.sizes: dict[int, int] = {}  # in bytes, by slot

    def buffer(self, size: int) -> int:
        """Return the slot of new memory, which lasts from its first use to its last."""
        self.sizes[slot := -1 - len(self.sizes)] = size
        return slot

    def include(self, other: Steps, arguments: Sequence[Argument]) -> None:
        """Add other launches, with one of our arguments in each of their slots."""
        buffers = {slot: Place(self.buffer(size)) for slot, size in other.sizes.items()}
        slots: dict[int, Argument] = {**dict(enumerate(arguments)), **buffers}

        def moved(argument: Argument) -> Argument:
            if isinstance(argument, Number):
                return slots[argument.slot]
            if not is_address(argument):
                return argument
            start = cast(Address, slots[argument.slot])
            return Place(start.slot, start.offset + argument.offset)

        for launch in other.launches:
            self.launches.append(launch._replace(arguments=tuple(map(moved, launch.arguments))))
