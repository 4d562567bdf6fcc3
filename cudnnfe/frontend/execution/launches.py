"""What the loop in replay.pyx is told about each step."""

import ctypes
from enum import IntEnum
from typing import Any, NamedTuple

_CELL = 16  # the bytes that cuDNN may read of a number that is passed by value


class Word(IntEnum):
    """What an argument of a C function stands for."""

    LITERAL, ADDRESS, HANDLE, STREAM, PARAMETERS = range(5)


class Slot(IntEnum):
    """Where an address counts from, if not from one of the program's arguments."""

    WORKSPACE, ABSOLUTE = -1, -2


class Use(NamedTuple):
    """One address that a step is given."""

    slot: int
    offset: int
    uid: int = 0
    by_value: bool = False


class Call(NamedTuple):
    """A C function. Each argument has its kind, and a number or the place of a Use."""

    function: int
    words: tuple[tuple[Word, int], ...]
    workspace: int = 0  # in bytes
    kept: object = None  # what the numbers point at
    of_driver: bool = False  # whether it returns a CUresult, and not cuDNN's status
    hint: str = ""  # what to add to the message if it fails

    def getWorkspaceSize(self) -> int:
        """Return the bytes of scratch memory that it needs, as a plan does."""
        return self.workspace


class Launch(NamedTuple):
    """A plan or a Call, with its tensors' addresses and last its workspace's."""

    action: Any
    uses: tuple[Use, ...]
    kept: object = None  # the constants among them


def call_of(function: Any, *arguments: Any, **fields: Any) -> Call:
    """Describe a call. It takes numbers, what ctypes can pass as a pointer, and words."""

    def word(each: Any) -> tuple[Word, int]:
        if isinstance(each, (tuple, int)):
            return each if isinstance(each, tuple) else (Word.LITERAL, each)
        return Word.LITERAL, ctypes.cast(each, ctypes.c_void_p).value or 0

    return Call(word(function)[1], tuple(map(word, arguments)), kept=arguments, **fields)


def constant(encoded: bytes, uid: int = 0) -> tuple[Use, object]:
    """Pass bytes by value. Return their Use, and the memory that it needs kept."""
    cell = ctypes.create_string_buffer(encoded, max(len(encoded), _CELL))
    return Use(Slot.ABSOLUTE, ctypes.addressof(cell), uid, True), cell
