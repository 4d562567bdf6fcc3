"""NVIDIA's C++ cuDNN frontend, name for name.

This is C++'s `cudnn_frontend::` namespace, with cuDNN's C constants. Names in snake_case that
C++ lacks are our additions. These names, `cudnnfe.graph`, `cudnnfe.ops`, `cudnnfe.testing` and
`cudnnfe.cpp` are public; the other subpackages are not.

Importing loads nothing. The modules load when a name is first used, and cuDNN when it is needed.
"""

from . import _hooks, _lazy, _moved

__version__ = "0.3.0"


def _checker() -> "_hooks.ModuleType":
    from .compiler.checking import checker

    return checker


def _examine(graph: "_hooks.Graph", device: "_hooks.DeviceProperties") -> "_hooks.Findings":
    from .compiler.planning.asking import examine

    return examine(graph, device)


_hooks.checker, _hooks.examine = _checker, _examine
_moved.stand_in()
_lazy.in_two_stages(globals(), "._builders", "._namespace")
