"""Where a tensor's elements lie in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from .abi.dtypes import ELEMENTS
from .abi.enums import cudnnDataType_t

Dims = tuple[int, ...]


class Layout(NamedTuple):
    """A tensor as an array of scalars. A vectorized one has an extra last axis: the vector."""

    data_type: cudnnDataType_t
    shape: Dims
    strides: Dims

    def vectorized(self, count: int) -> "Layout":
        """Make each element a vector of `count` scalars."""
        if count == 1:
            return self
        strides = (*(stride * count for stride in self.strides), 1)
        return Layout(self.data_type, (*self.shape, count), strides)

    @property
    def nbytes(self) -> int:
        """The bytes from the first element to the end of the last."""
        return (span(self.shape, self.strides) * ELEMENTS[self.data_type].bits + 7) // 8


def ceiling(count: int, unit: int) -> int:
    """Divide, and round up."""
    return -(-count // unit)


def rounded_up(count: int, unit: int) -> int:
    """Round up to a multiple of a unit."""
    return count + -count % unit


def power_of_two(least: int) -> int:
    """Round up to a power of two."""
    return 1 << (least - 1).bit_length()


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Count the elements from an array's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def packed_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Dims:
    """Give dense strides, for axes listed from the outermost in. By default they are row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def channels_last(rank: int) -> Dims:
    """Give the order of axes in NWC, NHWC or NDHWC."""
    return (0, *range(2, rank), 1) if rank > 1 else (0,)


def order_of(shape: Sequence[int], strides: Sequence[int]) -> Dims:
    """List the axes from the outermost in. An axis of 1 shares its stride with the one outside."""
    if not all(strides):  # a broadcast view shows no order
        return tuple(range(len(shape)))
    return tuple(sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1)))


def lifted(dims: Dims, strides: Dims, rank: int) -> dict[str, Dims]:
    """Give the dims and strides with axes of 1 in front, up to a number of axes."""
    more = rank - len(dims)
    outer = max(1, *(n * step for n, step in zip(dims, strides, strict=True)))
    return {"dims": (1,) * more + dims, "strides": (outer,) * more + strides}
