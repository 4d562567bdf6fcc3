"""Layer norm and RMS norm."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..model.abi.errors import BadParamError
from . import norm_steps
from .arrays import FLOAT, FLOATS, Shape, Spec, check_type, expect, like
from .frameworks import apply
from .norm_graphs import ACTIVATIONS, USUAL_EPS
from .operation import Batching, Check, Gradient, Operation, Options, Write, register
from .options import check_activation, read_activation, read_integer, read_real
from .slices import as_it_lies
from .steps import Steps

# `mapped` counts leading axes of x that the parameters and their gradients have too, under vmap.
_OPTIONS = ("int[] normalized_shape", "float eps", "str activation", "int mapped=0")
_FLOAT_MAX = 3.4e38
_BY_ROW = dict.fromkeys(("x", "residual", "y", "sum", "dy", "dsum", "dx"), 0) | {"statistics": 1}


def _check(
    centered: bool,
    x: Spec,
    weight: Spec | None,
    bias: Spec | None,
    residual: Spec | None,
    normalized_shape: Sequence[int],
    eps: float,
    activation: str,
    mapped: int,
) -> tuple[Spec, Spec, Spec]:
    """Describe y, the sum, and the statistics: the inverse deviations, and then any means."""
    check_type("x", x)
    axes = len(normalized_shape)
    if not axes or x.shape[mapped:][-axes:] != tuple(normalized_shape):
        raise BadParamError(
            f"normalized_shape is {list(normalized_shape)}, and must be the last one or more "
            f"sizes of x, which has shape {list(x.shape)}"
        )
    if not 0 <= eps <= _FLOAT_MAX:
        raise BadParamError(f"eps is {eps}, and must be a finite float that is not negative")
    check_activation(activation, ACTIVATIONS)
    expect("residual", residual, x.shape, *FLOATS)
    total = x.dtype if residual is None or residual.dtype == x.dtype else FLOAT
    shape = (*x.shape[:mapped], *normalized_shape)
    expect("weight", weight, shape, *FLOATS)
    expect("bias", bias, shape, *((weight.dtype,) if weight else FLOATS))
    statistics = Spec((2 if centered else 1, *x.shape[:-axes]), FLOAT)
    return Spec(x.shape, x.dtype), Spec(x.shape, total), statistics


def _check_backward(
    centered: bool,
    dy: Spec,
    x: Spec,
    weight: Spec | None,
    bias: Spec | None,
    residual: Spec | None,
    statistics: Spec | None,
    d_sum: Spec | None,
    *options: Any,
) -> tuple[Spec | None, ...]:
    *common, parameters = options
    _, total, saved = _check(centered, x, weight, bias, residual, *common)
    expect("dy", dy, x.shape, *FLOATS)  # Inductor may widen it
    expect("dsum", d_sum, x.shape, *FLOATS)
    expect("statistics", statistics, saved.shape, FLOAT)
    return (total, like(weight), like(bias)) if parameters else (total, None, None)


def _leading_axes(rank: int, shape: Shape, eps: float, act: str, mapped: int, *_: bool) -> range:
    return range(0 if mapped else rank - len(shape))


def _lifted(rank: int, everywhere: bool, *options: Any) -> tuple[Options, bool]:
    shape, eps, activation, mapped, *others = options
    if everywhere or mapped:
        return (shape, eps, activation, mapped + 1, *others), True
    return options, False


def _if_needed(arrays: Mapping[str, Spec], needed: Collection[str], options: Options) -> Options:
    return *options, "weight" in needed or "bias" in needed


class _Norm(NamedTuple):
    plain: Operation
    with_sum: Operation
    backward: Operation


def _operations(name: str, centered: bool) -> _Norm:
    """Define a norm. The one that stores its sum keeps only that for its backward."""
    check, write = partial(_check, centered), partial(norm_steps.forward, centered)
    batching = Batching(_BY_ROW, _leading_axes, _lifted)
    define = partial(Operation, batching=batching, layout=as_it_lies)

    def gradients(steps: Steps, *arguments: Any) -> None:
        norm_steps.backward(centered, steps, *arguments[:-1])

    def backward(name: str, source: str) -> Operation:
        optional = "weight", "bias", "residual" if source == "x" else "other", "statistics", "dsum"
        options, results = (*_OPTIONS, "bool parameters=True"), ("dx", "dweight", "dbias")
        check = partial(_check_backward, centered)
        return define(name, ("dy", source), optional, options, results, check, gradients)

    def forward(
        name: str, results: tuple[str, ...], source: str, check: Check, write: Write
    ) -> Operation:
        gradient = Gradient(backward(f"{name}_backward", source), {"residual": "x"}, _if_needed)
        arrays = ("x",), ("weight", "bias", "residual")
        return register(define(name, *arrays, _OPTIONS, results, check, write, 1, gradient))

    plain = forward(
        name,
        ("y", "statistics"),
        "x",
        lambda *arguments: check(*arguments)[::2],
        lambda steps, y, *others: write(steps, y, None, *others),
    )
    assert plain.gradient is not None
    with_sum = forward(f"add_{name}", ("y", "sum", "statistics"), "sum", check, write)
    return _Norm(plain, with_sum, plain.gradient.backward)


LAYER, RMS = _operations("layer_norm", centered=True), _operations("rms_norm", centered=False)


def _options(norm: _Norm, shape: Any, eps: float | None, activation: str | None) -> Options:
    sizes = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    usual = len(sizes) == 1 and type(sizes[0]) is int and 0 < sizes[0] < 2**63
    if usual and type(eps) is float and activation is None:
        return sizes, eps, "identity", 0  # the usual call, which costs a microsecond less so
    sizes = tuple([read_integer("normalized_shape", size) for size in sizes])
    eps = USUAL_EPS[norm is LAYER] if eps is None else read_real("eps", eps)
    return sizes, eps, read_activation(activation), 0


def _forward(
    norm: _Norm, arrays: tuple[Any, ...], options: Options, return_sum: bool, out: Any
) -> Any:
    if not return_sum:
        return apply(norm.plain, arrays, options, out)[0]
    if arrays[3] is None:
        return apply(norm.plain, arrays, options, out)[0], arrays[0]
    return tuple(apply(norm.with_sum, arrays, options, out)[:2])


def _backward(
    norm: _Norm, arrays: tuple[Any, ...], options: Options, out: Any
) -> tuple[Any, Any, Any]:
    dx, d_weight, d_bias = apply(norm.backward, arrays, (*options, True), out)
    return dx, None if arrays[2] is None else d_weight, None if arrays[3] is None else d_bias


def layer_norm(
    x: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float | None = 1e-5,
    *,
    residual: Any = None,
    activation: str | None = None,
    return_sum: bool = False,
    out: Any = None,
) -> Any:
    """Return activation(normalize(x + residual) * weight + bias), over the last axes of x.

    `activation` is "relu", "gelu", "gelu_tanh" or "silu". `weight` and `bias` have one float type,
    and all arithmetic is in float32. An `eps` of None is PyTorch's default.
    With `return_sum` it also returns x + residual, in float32 if their types differ.
    """
    options = _options(LAYER, normalized_shape, eps, activation)
    return _forward(LAYER, (x, weight, bias, residual), options, return_sum, out)


def rms_norm(
    x: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float | None = 1e-5,
    *,
    residual: Any = None,
    activation: str | None = None,
    return_sum: bool = False,
    out: Any = None,
) -> Any:
    """Do what `layer_norm` does, but divide by the root mean square and subtract no mean."""
    options = _options(RMS, normalized_shape, eps, activation)
    return _forward(RMS, (x, weight, bias, residual), options, return_sum, out)


def layer_norm_backward(
    dy: Any,
    x: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float | None = 1e-5,
    *,
    residual: Any = None,
    activation: str | None = None,
    d_sum: Any = None,
    out: Any = None,
) -> tuple[Any, Any, Any]:
    """Return the gradients of x, weight and bias, or None for one that was not given.

    The gradient of x is also the residual's, has the type of their sum, and is what `out` takes.
    `d_sum` is the gradient of the sum that `return_sum` gave.
    """
    options = _options(LAYER, normalized_shape, eps, activation)
    arrays = dy, x, weight, bias, residual, None, d_sum
    return _backward(LAYER, arrays, options, out)


def rms_norm_backward(
    dy: Any,
    x: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float | None = 1e-5,
    *,
    residual: Any = None,
    activation: str | None = None,
    d_sum: Any = None,
    out: Any = None,
) -> tuple[Any, Any, Any]:
    """Return the gradients of `rms_norm`, as `layer_norm_backward` does those of `layer_norm`."""
    options = _options(RMS, normalized_shape, eps, activation)
    arrays = dy, x, weight, bias, residual, None, d_sum
    return _backward(RMS, arrays, options, out)
