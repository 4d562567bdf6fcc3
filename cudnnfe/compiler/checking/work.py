"""What can be judged: a plan, a program, or what stands for a built Graph."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ...model.abi.enums import cudnnBackendNumericalNote_t
from ...runtime.devices.handle import Handle


class Work(Protocol):
    """The methods that they share."""

    def execute(self, handle: Handle, values: Mapping[int, object], workspace: object, /) -> None:
        """Queue a run, with a value for each uid."""

    def getWorkspaceSize(self) -> int:
        """Return the bytes of scratch memory that a run needs."""

    def getAllNumericNotes(self) -> Sequence[cudnnBackendNumericalNote_t]:
        """List the liberties that its engines take with the arithmetic."""
