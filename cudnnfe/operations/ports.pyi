# Generated from ports.pyx by `make stubs`. Do not edit.
"""The table of operations: for each kind, which setter feeds which of cuDNN's attributes.

Ports stand in the order in which C++ sets them. The version that a port or a kind needs comes
from the ABI's table, unless its row says otherwise.
"""

from typing import Any, Final, final

from typing_extensions import Self

@final
class Port:
    """One attribute of an operation. Exactly one of `slot` and `alias` must be filled."""

    attribute: Final[int]
    optional: Final[bool]
    output: Final[bool]
    since: Final[int]

    def __new__(
        cls,
        slot: int,
        attribute: int,
        *,
        optional: Any = False,
        output: Any = False,
        alias: Any = ...,
        since: Any = 0,
    ) -> Self: ...
    @property
    def name(self) -> str:
        """The name of the port's slot."""

    @property
    def setter(self) -> str:
        """The name of the setter that feeds the port."""

@final
class Kind:
    """One kind of operation."""

    name: Final[str]
    tag: Final[str]
    descriptor_type: Final[int]
    ports: Final[tuple[Any, ...]]

    def __new__(cls, name: str, tag: str, descriptor_type: int, *ports: Any) -> Self: ...

def kinds() -> tuple[Kind, ...]:
    """Return the 16 kinds."""
