"""Softmax and log_softmax, whose kernels take their sizes at run time."""

from collections.abc import Collection, Mapping
from typing import Any

from ..model.abi.errors import BadParamError
from .arrays import FLOATS, Spec, check_type, expect
from .frameworks import apply
from .operation import Batching, Gradient, Operation, Options, register
from .options import read_dtype, read_integer
from .slices import as_it_lies
from .softmax_steps import write

_OPTIONS = ("int axis", 'str dtype=""')


def _check_forward(x: Spec, axis: int, dtype: str) -> tuple[Spec]:
    check_type("x", x)
    rank = len(x.shape) or 1
    if not -rank <= axis < rank:
        raise BadParamError(
            f"axis is {axis}, and for shape {list(x.shape)} must be from {-rank} to {rank - 1}"
        )
    return (Spec(x.shape, read_dtype(dtype or x.dtype)),)


def _check_backward(dy: Spec, y: Spec, axis: int, dtype: str) -> tuple[Spec]:
    check_type("dy", dy)  # of any float type, as Inductor may widen it
    expect("y", y, dy.shape, *FLOATS)
    return _check_forward(y, axis, dtype)


def _other_axes(rank: int, axis: int, dtype: str) -> list[int]:
    return [each for each in range(rank) if each != axis % rank]


def _lifted(rank: int, _: bool, axis: int, dtype: str) -> tuple[Options, bool] | None:
    moved = axis + 1 if axis >= 0 else axis
    return ((moved, dtype), False) if rank else None


def _like_x(arrays: Mapping[str, Spec], needed: Collection[str], options: Options) -> Options:
    return options[0], arrays["x"].dtype


def _operations(name: str, log: bool) -> tuple[Operation, Operation]:
    batching = Batching(dict.fromkeys(("x", "y", "dy", "dx"), 0), _other_axes, _lifted)
    backward = Operation(
        f"{name}_backward",
        required=("dy", "y"),
        optional=(),
        options=_OPTIONS,
        results=("dx",),
        check=_check_backward,
        write=lambda steps, dx, dy, y, axis, _: write(log, steps, dx, dy, y, axis),
        batching=batching,
        layout=as_it_lies,
    )
    forward = Operation(
        name,
        required=("x",),
        optional=(),
        options=_OPTIONS,
        results=("y",),
        check=_check_forward,
        write=lambda steps, y, x, axis, _: write(log, steps, y, x, None, axis),
        gradient=Gradient(backward, options=_like_x),
        batching=batching,
        layout=as_it_lies,
    )
    return register(forward), backward


PLAIN, PLAIN_BACKWARD = _operations("softmax", log=False)
LOG, LOG_BACKWARD = _operations("log_softmax", log=True)


def _options(axis: int, dim: int | None, dtype: object) -> tuple[int, str]:
    if dim is None and dtype is None and type(axis) is int and -64 < axis < 64:
        return axis, ""  # the usual call
    axis = read_integer("axis", axis)
    if dim is not None:
        if axis != -1:
            raise TypeError("dim is another name for axis: give only one")
        axis = read_integer("dim", dim)
    return axis, read_dtype(dtype)


def softmax(
    x: Any, axis: int = -1, *, dim: int | None = None, dtype: Any = None, out: Any = None
) -> Any:
    """Return exp(x) over its sum along an axis, which PyTorch calls `dim`.

    A logit of -inf gets probability 0. `dtype` is the result's type, by default that of x.
    """
    return apply(PLAIN, (x,), _options(axis, dim, dtype), out)[0]


def log_softmax(
    x: Any, axis: int = -1, *, dim: int | None = None, dtype: Any = None, out: Any = None
) -> Any:
    """Return the logarithm of `softmax`, which stays finite where that would round to 0."""
    return apply(LOG, (x,), _options(axis, dim, dtype), out)[0]


def softmax_backward(
    dy: Any, y: Any, axis: int = -1, *, dim: int | None = None, dtype: Any = None, out: Any = None
) -> Any:
    """Return the gradient of x, given y = softmax(x, axis) and its gradient.

    `dtype` is the result's type, by default that of y.
    """
    return apply(PLAIN_BACKWARD, (dy, y), _options(axis, dim, dtype), out)[0]


def log_softmax_backward(
    dy: Any, y: Any, axis: int = -1, *, dim: int | None = None, dtype: Any = None, out: Any = None
) -> Any:
    """Return the gradient of x, given y = log_softmax(x, axis) and its gradient."""
    return apply(LOG_BACKWARD, (dy, y), _options(axis, dim, dtype), out)[0]
