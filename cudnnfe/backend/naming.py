"""Names for the numbers that cuDNN returns."""

from enum import IntEnum
from typing import TypeVar, cast

E = TypeVar("E", bound=IntEnum)


def named(enum: type[E], number: int) -> E:
    """Return an enum's member, or the bare number if it is newer than this package."""
    try:
        member = enum(number)
    except ValueError:
        return cast("E", number)
    return cast("E", number) if member.name.endswith(("_COUNT", "_COUNTS")) else member


def to_string(value: IntEnum, /) -> str:
    """Return the C name of a status, a note, a distribution or any other constant."""
    if not isinstance(value, IntEnum):
        raise TypeError(f"to_string wants one of cuDNN's constants, not {type(value).__name__}")
    return value.name
