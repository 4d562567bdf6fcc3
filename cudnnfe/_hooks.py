"""What a lower package needs of a higher one. `cudnnfe/__init__.py` supplies each function."""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from .compiler.planning.asking import Findings
    from .model.node import Graph
    from .runtime.devices.properties import DeviceProperties

# The frontend refuses a plan that fails the check. That takes the compiler, which builds and runs
# plans with the frontend. This gives its module `checking.checker`.
checker: Callable[[], ModuleType]
# With no driver, only the compiler's child process can tell which engine a profile's GPU would get.
examine: Callable[[Graph, DeviceProperties], Findings]
