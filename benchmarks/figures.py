"""What a section of the benchmark reports."""

from dataclasses import dataclass
from typing import Any

PROCESS = "process"  # the group of the rows that are about no one workload


class Unavailable(Exception):
    """This machine lacks something that a section needs."""


class BenchmarkError(Exception):
    """One side of a comparison could not be built or run, or the two did different work."""


def require_agreement(what: str, ours: Any, theirs: Any, tolerance: float = 0.02) -> None:
    """Hold two tensors to a share of the second's norm. The default suits roundings to bfloat16."""
    if not (ours.float() - theirs.float()).norm() <= tolerance * theirs.float().norm():
        raise BenchmarkError(f"{what} differs from PyTorch's")


@dataclass(frozen=True)
class Figure:
    """One row. `target` bounds the ratio or, if the row is held against nothing, `ours` itself."""

    group: str
    title: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None
    ratio: float | None = None
    quartiles: tuple[float, float] | None = None
    target: float | None = None
    nvidia: float | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        """The word "met" or "missed", or nothing if there is no target."""
        if self.target is None:
            return ""
        value = self.ours if self.ratio is None else self.ratio
        return "met" if value <= self.target else "missed"
