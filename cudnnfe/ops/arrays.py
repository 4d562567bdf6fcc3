"""What the operations know of an array, and the checks that they share."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ..model.abi.dtypes import STORAGE
from ..model.abi.errors import BadParamError
from ..model.layout import order_of, packed_strides

HALF, BFLOAT16, FLOAT = FLOATS = "float16", "bfloat16", "float32"
DATA_TYPES = {each.name: data_type for data_type, each in STORAGE.items()}
ITEM_SIZES = {each.name: each.bits // 8 for each in STORAGE.values()}
ALIGNMENT = 16  # the kernels load this many bytes at a time

Shape = tuple[int, ...]


class Spec(NamedTuple):
    """An array without its memory. Strides count elements, and None is row-major.

    While PyTorch compiles, the sizes may be symbols.
    """

    shape: Shape
    dtype: str
    strides: Shape | None = None
    aligned: bool = True  # to ALIGNMENT, and not only to its element

    @property
    def steps(self) -> Shape:
        """The strides, also where they are None."""
        return packed_strides(self.shape) if self.strides is None else self.strides

    @property
    def dense(self) -> "Spec":
        """The same with no gaps, and with its axes in the same order."""
        return self._replace(strides=packed_strides(self.shape, order_of(self.shape, self.steps)))

    def lies_as(self, strides: Shape) -> bool:
        """Tell whether it is aligned and has its elements where some strides would put them."""
        axes = zip(self.shape, self.steps, strides, strict=True)
        return self.aligned and all(size == 1 or ours == theirs for size, ours, theirs in axes)


class Array(NamedTuple):
    """Memory whose address comes later: so many bytes into a call's array, or into scratch."""

    shape: Shape
    dtype: str
    strides: Shape
    slot: int
    offset: int = 0

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def is_packed(self) -> bool:
        """Whether it is row-major, with no gaps."""
        return Spec(self.shape, self.dtype, self.strides).lies_as(packed_strides(self.shape))

    def at(self, element: int, *shape: int) -> "Array":
        """Return a row-major array that starts so many elements on."""
        offset = self.offset + element * ITEM_SIZES[self.dtype]
        return Array(shape, self.dtype, packed_strides(shape), self.slot, offset)


def like(array: Spec | None, dtype: str | None = None) -> Spec | None:
    """Describe an optional array's gradient."""
    return None if array is None else Spec(array.shape, dtype or array.dtype)


def check_type(name: str, array: Spec) -> None:
    """Refuse an array that is not of the three usual types."""
    expect(name, array, array.shape, *FLOATS)


def check_axes(name: str, array: Spec, *axes: str) -> None:
    """Refuse an array that does not have so many axes. They are named for the message."""
    if len(array.shape) != len(axes):
        wanted = ", ".join(axes)
        raise BadParamError(f"{name} has shape {list(array.shape)}, and must be [{wanted}]")


def expect(name: str, array: Spec | None, shape: Sequence[int], *dtypes: str) -> None:
    """Refuse an optional array that has another shape, or none of these types."""
    if array is None:
        return
    if array.shape != tuple(shape):
        raise BadParamError(f"{name} has shape {list(array.shape)}, and must have {list(shape)}")
    if array.dtype not in dtypes:
        wanted = " or ".join(dict.fromkeys(dtypes))
        raise BadParamError(f"{name} is {array.dtype}, and must be {wanted}")
