"""Where the slices of a norm or a softmax lie, as the Layout of slices.cuh has it."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from .arrays import Shape, Spec
from .steps import LEAST_TILED

WARP, MOST_THREADS = 32, 1024
SECTOR = 32  # bytes, the least that the GPU reads or writes
WIDEST_TRANSPOSED = 1024


class Axis(NamedTuple):
    """A size, with a stride for each of some arrays."""

    size: int
    strides: Shape


def as_it_lies(name: str, array: Spec) -> Shape:
    """Give the strides at which the kernels take an array. Only what they must, is copied."""
    is_read_in_place = array.aligned and name not in ("weight", "bias", "statistics")
    return array.steps if is_read_in_place else Spec(array.shape, array.dtype).steps


def axes_of(shape: Shape, strides: Sequence[Shape | None]) -> list[Axis]:
    """List the axes of some arrays of one shape. An absent array has strides of 0."""
    return [Axis(n, tuple(x[i] if x else 0 for x in strides)) for i, n in enumerate(shape)]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """Join the axes that every array walks as one. They are listed from the innermost on."""
    found: list[Axis] = []
    for axis in (each for each in axes if each.size > 1):
        if found and axis.strides == tuple(found[-1].size * n for n in found[-1].strides):
            found[-1] = Axis(found[-1].size * axis.size, found[-1].strides)
        else:
            found.append(axis)
    return found


class Slices(NamedTuple):
    """The axis along which each slice lies, and those that number the slices, innermost first."""

    along: Axis
    others: list[Axis]

    @property
    def total(self) -> int:
        """The number of slices."""
        return prod(each.size for each in self.others)

    @property
    def layout(self) -> list[int]:
        """The kernel's argument."""
        by_array = zip(*(each.strides for each in (self.along, *self.others)), strict=True)
        return [*(each.size for each in self.others), *(n for own in by_array for n in own)]

    @property
    def macros(self) -> dict[str, object]:
        """What the kernel must know of its Layout."""
        strides = (abs(n) for each in (self.along, *self.others) for n in each.strides)
        index = "int" if max(4 * self.total, *strides) < 2**31 else "long long"
        return {"axes": len(self.others), "index": index}

    def wants_copy(self, array: int) -> bool:
        """Tell whether a transposed array is best copied, as a block holds few of its slices."""
        is_wide = self.along.size > WIDEST_TRANSPOSED and self.others[0].size >= LEAST_TILED
        return is_wide and self.is_transposed(array)

    def is_transposed(self, array: int) -> bool:
        """Tell whether an array's neighbours in memory belong to neighbouring slices."""
        return 0 < abs(self.others[0].strides[array]) < abs(self.along.strides[array])


def slices_of(along: Axis, others: Sequence[Axis], outermost: int = 0) -> Slices:
    """Number the slices in the order of the first array whose slices do not lie in runs, if any.

    So many `outermost` axes stay in front.
    """
    inner = [each for each in reversed(others[outermost:]) if each.size > 1]
    for array, step in enumerate(along.strides):
        if any(0 < abs(each.strides[array]) < abs(step) for each in inner):
            inner.sort(key=lambda each: (not each.strides[array], abs(each.strides[array])))
            break
    alone = Axis(1, (0,) * len(along.strides))
    return Slices(along, merged([*inner, *reversed(others[:outermost])]) or [alone])
