"""What comparing a GPU result with the reference found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ...model.abi.dtypes import is_whole
from ...model.abi.naming import show_uid
from ...model.numeric import Array
from ...model.reference.evaluation import Schedule
from ...model.reference.further import unreached
from ...model.reference.tolerance import Estimate
from ...model.tensor import Tensor
from ...runtime.checking import BLIND


@dataclass(frozen=True)
class Comparison:
    """One tensor, and its worst element: the one that uses most of its tolerance.

    `blind` says which wrong result would have passed too, if a gross one would.
    """

    uid: int
    compared: int  # elements
    wrong: int  # of them
    largest_error: float
    index: tuple[int, ...]
    actual: float
    expected: float
    tolerance: float
    name: str | None = None
    blind: str | None = None

    def __str__(self) -> str:
        return (
            f"tensor {show_uid(self.uid, self.name)}: {self.wrong:,} of {self.compared:,} elements "
            f"wrong; the worst, at {list(self.index)}, is {self.actual:.7g} where "
            f"{self.expected:.7g} ± {self.tolerance:.2g} is expected"
        ) + (f"; not checked, as {self.blind} would pass" if self.blind else "")


@dataclass(frozen=True)
class Verification:
    """A plan's results beside the reference's."""

    comparisons: tuple[Comparison, ...]
    unchecked: tuple[int, ...]  # uids of results in an engine's private order, and of blind ones
    stray: str = ""  # where it wrote outside its results

    @classmethod
    def _of(
        cls, comparisons: Iterable[Comparison], private: Iterable[int], stray: str = ""
    ) -> Verification:
        """Make one, given the uids of the results with no comparison. Raise if it did not pass."""
        own = tuple(comparisons)
        found = cls(own, (*private, *(each.uid for each in own if each.blind)), stray)
        if not found.passed:
            raise VerificationError(found)
        return found

    @property
    def blind(self) -> list[Comparison]:
        """The comparisons that a grossly wrong result would have passed too."""
        return [each for each in self.comparisons if each.blind]

    @property
    def _doubt(self) -> str:
        """Say which results are not checked."""
        each = (f"tensor {show_uid(x.uid, x.name)}, {x.blind} would pass" for x in self.blind)
        return (
            f"{BLIND}: in {'; in '.join(each)}. Give inputs on which that stands well above the "
            "rounding errors, or check the graph in parts"
        )

    @property
    def _summary(self) -> str:
        """Say in a line what is wrong, and by how much."""
        worst = max(self.comparisons, key=lambda each: each.wrong)
        if not worst.wrong:
            return self.stray
        times = abs(worst.actual - worst.expected) / worst.tolerance if worst.tolerance else np.inf
        return f"{worst}" + f", so it is off by {times:,.1f} times that margin" * (times < 1e9)

    @property
    def _private(self) -> list[int]:
        return [uid for uid in self.unchecked if all(uid != each.uid for each in self.blind)]

    def _joined(self, later: Verification) -> Verification:
        """Take a later run's comparison in the place of each blind one."""
        pairs = zip(self.comparisons, later.comparisons, strict=True)
        return self._of((new if old.blind else old for old, new in pairs), self._private)

    @property
    def passed(self) -> bool:
        """Whether every compared element is within its tolerance, and nothing else was written."""
        return not self.stray and not any(each.wrong for each in self.comparisons)

    @property
    def largest_error(self) -> float:
        """The largest absolute difference in any tensor."""
        return max(each.largest_error for each in self.comparisons)

    def __str__(self) -> str:
        ranked = sorted(self.comparisons, key=lambda each: -each.wrong)
        wrong, right = ([str(x) for x in ranked if bool(x.wrong) is way] for way in (True, False))
        skipped = (f"tensor {show_uid(uid)}: not compared" for uid in self._private)
        return "\n".join([*wrong, *filter(None, [self.stray]), *right, *skipped])


class VerificationError(AssertionError):
    """The GPU and the reference disagree. `verification` has the details."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification)
        self.verification = verification


def blindness(tensor: Tensor, error: float, sees_zeros: bool, sees_error: bool) -> str | None:
    """Name the wrong result that would pass: zeros, or one with a relative error."""
    if not sees_zeros:
        return "zeros"
    # A whole number may be too small to show a factor.
    return None if sees_error or is_whole(tensor.dtype) else f"an error of {error:.0%}"


def _blindness(tensor: Tensor, expected: Estimate, where: Array, error: float) -> str | None:
    """Try both on the marked elements. No factor changes an infinity."""
    with np.errstate(all="ignore"):
        size = np.where(where & np.isfinite(expected.margin), abs(expected.value), 0)
        finite = np.isfinite(size)
        sees_zeros = not np.all(size <= expected.margin)
        sees_error = not finite.any() or bool(np.any(finite & (error * size > expected.margin)))
    return blindness(tensor, error, sees_zeros, sees_error) if np.any(where) else None


def compare(
    tensor: Tensor, actual: Array, expected: Estimate, where: Array, noticed: float = 0.05
) -> Comparison:
    """Compare the elements that `where` marks and whose tolerance is finite.

    `noticed` is the relative error that must not pass.
    """
    blind = _blindness(tensor, expected, where, noticed)
    margin = np.broadcast_to(expected.margin, actual.shape)
    where = where & np.isfinite(margin)
    with np.errstate(all="ignore"):
        actual = actual.astype(np.float64)
        error = np.where(where, expected.distance(actual), 0)
        share = np.where(error > 0, error / margin, np.where(where, 0, -1))
    worst = np.unravel_index(share.argmax(), share.shape)
    return Comparison(
        tensor.uid,
        int(where.sum()),
        int((share > 1).sum()),
        float(error.max()),
        tuple(map(int, worst)),
        float(actual[worst]),
        float(expected.value[worst]),
        float(margin[worst]),
        tensor.name,
        blind,
    )


def followed_up(
    found: Verification,
    schedule: Schedule,
    first: Mapping[int, Array],
    further: Iterable[dict[int, Array]],
    compared: Callable[[int, dict[int, Array]], Verification],
) -> Verification:
    """Go on from the `first` inputs to further ones, until a gross error would have shown.

    They are also tried if they reach a side of a clip or a comparison that none has yet.
    `compared` is given their number, from 1 on.
    """
    sides = None if found.blind else unreached(schedule, first)  # a blind run reaches none
    for turn, inputs in enumerate(further if found.blind or sides else (), 1):
        left = unreached(schedule, inputs)
        left = left if sides is None else left & sides
        if found.blind or left != sides:
            found = found._joined(compared(turn, inputs))
        if not (sides := left) and not found.blind:
            break
    return found
