"""cudnnSoftmaxForward and Backward. The graph API has no engine for a softmax alone."""

import ctypes
from collections.abc import Callable
from ctypes import c_float, c_int, c_void_p
from functools import cache
from math import prod
from typing import Any

from ..backend.errors import NotSupportedError, error_for
from ..backend.history import STATUS_FROM_8
from ..backend.library import cudnnGetVersion, library_path
from .arrays import DATA_TYPES, Array
from .call import Call

ACCURATE, LOG = 1, 2  # cudnnSoftmaxAlgorithm_t; both subtract the largest logit first
_INSTANCE, _CHANNEL = 0, 1  # cudnnSoftmaxMode_t
_NCHW = 0
MAX_ELEMENTS = 2**31 - 1  # of one descriptor
_ONE, _ZERO = ctypes.pointer(c_float(1)), ctypes.pointer(c_float(0))
_PARAMETERS: dict[str, list[Any]] = {
    "cudnnCreateTensorDescriptor": [c_void_p],
    "cudnnDestroyTensorDescriptor": [c_void_p],
    "cudnnSetTensor4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSoftmaxForward": [c_void_p, c_int, c_int, *[c_void_p] * 6],
    "cudnnSoftmaxBackward": [c_void_p, c_int, c_int, *[c_void_p] * 8],
}


@cache
def _function(name: str) -> Callable[..., int]:
    function = ctypes.CDLL(library_path())[name]
    function.argtypes = _PARAMETERS[name]
    return function


def _checked(name: str, *arguments: object) -> None:
    if status := _function(name)(*arguments):
        status = status if cudnnGetVersion() >= 90000 else STATUS_FROM_8.get(status, 4000)
        raise error_for(status, f"{name} failed")


def forward(algorithm: int, call: Call, y: Array, x: Array, axis: int) -> None:
    """Queue a softmax or its logarithm."""
    _launch("cudnnSoftmaxForward", algorithm, call, y, [x], axis)


def backward(algorithm: int, call: Call, dx: Array, dy: Array, y: Array, axis: int) -> None:
    """Queue the gradient, which needs only the forward result."""
    _launch("cudnnSoftmaxBackward", algorithm, call, dx, [y, dy], axis)


def _launch(
    function: str, algorithm: int, call: Call, result: Array, inputs: list[Array], axis: int
) -> None:
    shape = result.shape or (1,)
    axis %= len(shape)
    outer, size, inner = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    if size * inner > MAX_ELEMENTS:
        raise NotSupportedError(
            f"cuDNN's softmax takes fewer than 2**31 elements from the axis on, and shape "
            f"{list(shape)} has {size * inner:,} from axis {axis} on"
        )
    step = MAX_ELEMENTS // (size * inner)
    head = int(call.handle), algorithm, _INSTANCE if inner == 1 else _CHANNEL, _ONE
    descriptor = c_void_p()
    _checked("cudnnCreateTensorDescriptor", ctypes.byref(descriptor))
    try:
        for first in range(0, outer, step):
            dims = min(step, outer - first), size, inner, 1
            _checked(
                "cudnnSetTensor4dDescriptor", descriptor, _NCHW, DATA_TYPES[result.dtype], *dims
            )
            start = first * size * inner
            sources = [part for each in inputs for part in (descriptor, each.at(start))]
            _checked(function, *head, *sources, _ZERO, descriptor, result.at(start))
    finally:
        _checked("cudnnDestroyTensorDescriptor", descriptor)
