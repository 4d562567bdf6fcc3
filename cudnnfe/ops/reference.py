"""What each operation computes, in NumPy and in float64, under the same names and arguments.

It is an oracle for tests. No operation falls back to it, and it checks no arguments.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "b2b_causal_conv1d",
    "b2b_causal_conv1d_backward",
    "causal_conv1d",
    "causal_conv1d_backward",
    "causal_conv1d_nwh",
    "causal_conv1d_nwh_backward",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "log_softmax_backward",
    "rms_norm",
    "rms_norm_backward",
    "softmax",
    "softmax_backward",
]

_Array = NDArray[Any]
_Optional = ArrayLike | None
_Gradients = tuple[_Array, _Array | None, _Array | None]


def _exact(array: _Optional, absent: float = 0) -> _Array:
    return np.asarray(absent if array is None else array).astype(np.float64)


def _gelu(z: _Array) -> tuple[_Array, _Array]:
    below = (1 + np.vectorize(math.erf, [np.float64])(z / math.sqrt(2))) / 2
    return z * below, below + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _gelu_tanh(z: _Array) -> tuple[_Array, _Array]:
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    tanh = np.tanh(scale * (z + cubic * z**3))
    slope = (1 + tanh + z * (1 - tanh**2) * scale * (1 + 3 * cubic * z**2)) / 2
    return z * (1 + tanh) / 2, slope


def _silu(z: _Array) -> tuple[_Array, _Array]:
    sigmoid = np.exp(-np.logaddexp(0, -z))
    return z * sigmoid, sigmoid * (1 + z * (1 - sigmoid))


# Each gives its value and its slope.
_ACTIVATIONS: dict[str, Callable[[_Array], tuple[_Array, _Array]]] = {
    "identity": lambda z: (z, np.ones_like(z)),
    "relu": lambda z: (np.maximum(z, 0), z > 0),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": _silu,
    "swish": _silu,
}


class _Norm:
    def __init__(
        self,
        centered: bool,
        x: ArrayLike,
        shape: int | Sequence[int],
        weight: _Optional,
        bias: _Optional,
        eps: float,
        residual: _Optional,
        activation: str | None,
    ) -> None:
        self._centered, self._weight, self._bias = centered, weight, bias
        self._axes, self._count = tuple(range(-np.size(shape), 0)), max(np.prod(shape), 1)
        total = self._center(_exact(x) + _exact(residual))
        self._inverse = 1 / np.sqrt(self._mean(total**2) + eps)
        self._unit = total * self._inverse
        affine = self._unit * _exact(weight, 1) + _exact(bias)
        self.y, self._slope = _ACTIVATIONS[activation or "identity"](affine)

    def _mean(self, array: _Array) -> Any:
        return array.sum(self._axes, keepdims=True) / self._count

    def _center(self, array: _Array) -> Any:
        return array - self._mean(array) if self._centered else array

    def gradients(self, dy: ArrayLike) -> _Gradients:
        dz = _exact(dy) * self._slope
        d_unit, rows = dz * _exact(self._weight, 1), tuple(range(dz.ndim - len(self._axes)))
        dx = self._inverse * (self._center(d_unit) - self._unit * self._mean(d_unit * self._unit))
        d_weight = None if self._weight is None else (dz * self._unit).sum(rows)
        return dx, d_weight, None if self._bias is None else dz.sum(rows)


def layer_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
    *,
    residual: _Optional = None,
    activation: str | None = None,
) -> _Array:
    """Return activation(normalize(x + residual) * weight + bias)."""
    return _Norm(True, x, normalized_shape, weight, bias, eps, residual, activation).y


def layer_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
    *,
    residual: _Optional = None,
    activation: str | None = None,
) -> _Gradients:
    """Return the gradients of x, weight and bias."""
    return _Norm(True, x, normalized_shape, weight, bias, eps, residual, activation).gradients(dy)


def rms_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
    *,
    residual: _Optional = None,
    activation: str | None = None,
) -> _Array:
    """Return what `layer_norm` does, with no mean subtracted."""
    return _Norm(False, x, normalized_shape, weight, bias, eps, residual, activation).y


def rms_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
    *,
    residual: _Optional = None,
    activation: str | None = None,
) -> _Gradients:
    """Return the gradients of x, weight and bias."""
    return _Norm(False, x, normalized_shape, weight, bias, eps, residual, activation).gradients(dy)


def log_softmax(x: ArrayLike, axis: int = -1) -> _Array:
    """Return the logarithm of the softmax along an axis."""
    logits = _exact(x)
    with np.errstate(invalid="ignore", divide="ignore"):  # a row that is all -inf gives NaN
        shifted = logits - logits.max(axis, keepdims=True, initial=-np.inf)
        return _exact(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def softmax(x: ArrayLike, axis: int = -1) -> _Array:
    """Return the softmax along an axis."""
    return _exact(np.exp(log_softmax(x, axis)))


def softmax_backward(dy: ArrayLike, y: ArrayLike, axis: int = -1) -> _Array:
    """Return the gradient of x, given y = softmax(x, axis)."""
    weighted = _exact(dy) * _exact(y)
    return _exact(weighted - _exact(y) * weighted.sum(axis, keepdims=True))


def log_softmax_backward(dy: ArrayLike, y: ArrayLike, axis: int = -1) -> _Array:
    """Return the gradient of x, given y = log_softmax(x, axis)."""
    return _exact(_exact(dy) - np.exp(_exact(y)) * _exact(dy).sum(axis, keepdims=True))


def _taps(x: _Array, width: int) -> _Array:
    """Return [batch, channels, length, width]: what each tap multiplies at each step."""
    padded = np.pad(x, [(0, 0), (0, 0), (width, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, width, axis=2)[:, :, 1:]


def _convolve(
    x: ArrayLike, weight: ArrayLike, bias: _Optional, activation: str | None
) -> tuple[_Array, _Array]:
    filters = _exact(weight)
    z = np.einsum("bctk,ck->bct", _taps(_exact(x), filters.shape[1]), filters)
    return _ACTIVATIONS[activation or "identity"](z + _exact(bias)[..., None])


def causal_conv1d(
    x: ArrayLike, weight: ArrayLike, bias: _Optional = None, activation: str | None = None
) -> _Array:
    """Return the convolution of x [batch, channels, length] with weight [channels, width]."""
    return _convolve(x, weight, bias, activation)[0]


def causal_conv1d_backward(
    dy: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: _Optional = None,
    activation: str | None = None,
) -> tuple[_Array, _Array, _Array | None]:
    """Return the gradients of x, weight and bias."""
    dz = _exact(dy) * _convolve(x, weight, bias, activation)[1]
    dx = causal_conv1d(dz[..., ::-1], weight)[..., ::-1]  # the same filter, backwards in time
    d_weight = np.einsum("bctk,bct->ck", _taps(_exact(x), np.shape(weight)[1]), dz)
    return dx, d_weight, None if bias is None else dz.sum((0, 2))


def _swapped(array: ArrayLike) -> _Array:
    return _exact(array).swapaxes(-1, -2)


def causal_conv1d_nwh(
    x: ArrayLike, weight: ArrayLike, bias: _Optional = None, activation: str | None = None
) -> _Array:
    """Return the convolution of x [batch, length, channels] with weight [width, channels]."""
    return _swapped(causal_conv1d(_swapped(x), _swapped(weight), bias, activation))


def causal_conv1d_nwh_backward(
    dy: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: _Optional = None,
    activation: str | None = None,
) -> tuple[_Array, _Array, _Array | None]:
    """Return the gradients of x, weight and bias."""
    arrays = _swapped(dy), _swapped(x), _swapped(weight)
    dx, d_weight, d_bias = causal_conv1d_backward(*arrays, bias, activation)
    return _swapped(dx), _swapped(d_weight), d_bias


def _block(
    x: ArrayLike, projection: ArrayLike, mixer: ArrayLike, skip: ArrayLike
) -> tuple[_Array, _Array, _Array]:
    projected = causal_conv1d(x, projection)
    gated = projected[:, 1::3] * projected[:, 2::3]
    return projected, gated, causal_conv1d(gated, mixer) + _exact(skip)[:, None] * gated


def b2b_causal_conv1d(
    x: ArrayLike, weights_proj: ArrayLike, weights_mixer: ArrayLike, skip_bias: ArrayLike
) -> _Array:
    """Return the two gated convolutions of x [batch, 3 * channels, length]."""
    projected, _, mixed = _block(x, weights_proj, weights_mixer, skip_bias)
    return _exact(projected[:, 0::3] * mixed)


def b2b_causal_conv1d_backward(
    dy: ArrayLike,
    x: ArrayLike,
    weights_proj: ArrayLike,
    weights_mixer: ArrayLike,
    skip_bias: ArrayLike,
) -> tuple[_Array, _Array, _Array, _Array]:
    """Return the gradients of x, weights_proj, weights_mixer and skip_bias."""
    projected, gated, mixed = _block(x, weights_proj, weights_mixer, skip_bias)
    d_mixed = _exact(dy) * projected[:, 0::3]
    d_gated, d_mixer, _ = causal_conv1d_backward(d_mixed, gated, weights_mixer)
    d_gated = d_gated + _exact(skip_bias)[:, None] * d_mixed
    parts = _exact(dy) * mixed, d_gated * projected[:, 2::3], d_gated * projected[:, 1::3]
    d_projected = np.stack(parts, axis=2).reshape(projected.shape)
    dx, d_projection, _ = causal_conv1d_backward(d_projected, x, weights_proj)
    return dx, d_projection, d_mixer, (d_mixed * gated).sum((0, 2))
