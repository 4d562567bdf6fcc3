"""Find the samples by name."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from .run import Run

Sample = Callable[[Run], None]
_SAMPLES: dict[str, Sample] = {}


def sample(function: Sample) -> Sample:
    """Make a function a sample, under its own name."""
    _SAMPLES[function.__name__] = function
    return function


def all_samples() -> dict[str, Sample]:
    """Import every subject's modules, and return the samples by subject."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent.parent)], "samples."):
        if module.name.count(".") > 1:
            import_module(module.name)
    return dict(sorted(_SAMPLES.items(), key=lambda item: item[1].__module__))
