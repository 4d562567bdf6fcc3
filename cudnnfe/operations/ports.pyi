# Generated from ports.pyx by `make stubs`. Do not edit.
"""The table of operations: for each kind, which setter feeds which of cuDNN's attributes.

Ports stand in the order in which C++ sets them. The version that a port or a kind needs comes
from the ABI's table, unless its row says otherwise.
"""

from typing import Any, Final, final

from typing_extensions import Self

@final
class Port:
    """One attribute of an operation. Exactly one of `slot` and `alias` must be filled.

    A port with `needed` is optional to C++ and to some cuDNN versions, so cuDNN has the last
    word. When it refuses, `needed(ports)` tells whether to blame this port for being empty.
    """

    attribute: Final[int]
    optional: Final[bool]
    needed: Final[Any]
    output: Final[bool]
    since: Final[int]

    def __new__(
        cls,
        slot: int,
        attribute: int,
        *,
        optional: Any = False,
        needed: Any = None,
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
    script: Final[Any]

    def __new__(cls, name: str, tag: str, descriptor_type: int, *ports: Any) -> Self: ...

def _always(ports: dict[Any, Any]) -> bool: ...
def _training(ports: dict[Any, Any]) -> bool: ...
def _inference(ports: dict[Any, Any]) -> bool: ...
def _batch_training(ports: dict[Any, Any]) -> bool: ...
def _with_bias(ports: dict[Any, Any]) -> bool: ...
def _centred(ports: dict[Any, Any]) -> bool: ...
def kinds() -> tuple[Kind, ...]:
    """Return the 16 kinds."""
