"""Numbers as the NumPy functions of the kinds hold them: float64, in logical order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from .._lazy import module
from .abi import enums as c
from .abi.dtypes import ELEMENTS, is_whole, numpy_dtype, type_name
from .abi.enums import cudnnDataType_t as DataType
from .abi.errors import NotSupportedError

if TYPE_CHECKING:
    import ml_dtypes
    import numpy as np
else:  # the builders read the kinds, and need no NumPy
    ml_dtypes, np = module("ml_dtypes"), module("numpy")

__all__ = ["np"]

Array: TypeAlias = Any  # a NumPy array
Values: TypeAlias = dict[str, Array]  # the contents of an operation's tensors, by port
FP8 = (c.CUDNN_DATA_FP8_E4M3, c.CUDNN_DATA_FP8_E5M2)
CANNOT = "the NumPy reference cannot compute"


def cannot(what: str) -> NotSupportedError:
    """Make the error for something that the reference does not compute."""
    return NotSupportedError(f"{CANNOT} {what}")


def counting(size: int, like: Array, after: int = 0) -> Array:
    """Count along an axis that has so many of 1 after it. `like` may be a traced array."""
    return np.arange(size, like=like).reshape(size, *[1] * after)


def dtype_of(data_type: DataType) -> np.dtype[Any]:
    """Return the NumPy type of stored elements."""
    if not ELEMENTS[data_type].name or "COMPLEX" in data_type.name:
        raise cannot(f"the type {type_name(data_type)}")
    return numpy_dtype(data_type)


def limits(data_type: DataType) -> Any:
    """Return the `iinfo` or the `finfo` of a type."""
    return (ml_dtypes.iinfo if is_whole(data_type) else ml_dtypes.finfo)(dtype_of(data_type))


def unit_roundoff(data_type: DataType) -> float:
    """Return the largest relative error of rounding to a type, or 0 for whole numbers."""
    return 0 if is_whole(data_type) else float(limits(data_type).eps) / 2


def ends_of(data_type: DataType) -> tuple[float, float]:
    """Give the numbers at which cuDNN stops a value: only integers, FP8 and FP4 have such ends."""
    if dtype_of(data_type).kind == "b":
        return 0, 1
    if not is_whole(data_type) and ELEMENTS[data_type].bits > 8:
        return -np.inf, np.inf
    low, top = float(limits(data_type).min), float(limits(data_type).max)
    return low, top - 1024 if top == 2.0**63 else top  # the last float64 that int64 holds


def saturated(values: Array, data_type: DataType) -> Array:
    """Bring values into a type's range."""
    if dtype_of(data_type).kind == "b":
        return np.asarray(values != 0, np.float64)
    if (ends := ends_of(data_type))[1] == np.inf:
        return values
    return np.asarray(np.clip(np.nan_to_num(values) if is_whole(data_type) else values, *ends))


def stored(values: Array, data_type: DataType) -> Array:
    """Round to the nearest element of a type, ties to even."""
    values, dtype = saturated(values, data_type), dtype_of(data_type)
    with np.errstate(all="ignore"):
        if is_whole(data_type):
            values = np.rint(values)
        elif dtype.type.__module__ == "ml_dtypes":  # its casts round twice, by way of float32
            info = limits(data_type)
            last_place = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
            values = np.ldexp(np.rint(np.ldexp(values, -last_place)), last_place)
        return values.astype(dtype)


def rounded(values: Array, data_type: DataType) -> Array:
    """Do that, and give float64 again."""
    return stored(values, data_type).astype(np.float64)
