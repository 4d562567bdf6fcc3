"""Pooling and upsampling, forward and backward."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import Any

from ..abi import elements
from ..abi import enums as c
from ..abi.fraction import Ratio
from ..abi.frontend_enums import ResampleMode_t
from ..layout import Dims
from ..methods import Writer, method, per_axis
from ..node import H200, Backward, Drawing, Gradients, Incoming, Node, precise
from ..numeric import Array, Values, cannot, counting, np
from ..ports import Input, Output, Parameters, Port, Setting
from ..shapes import blame, misfit
from ..tensor import Tensor
from ..windows import Windows

_PADDING: dict[int, dict[str, Any]] = {
    c.CUDNN_ZERO_PAD: {"constant_values": 0},
    c.CUDNN_NEG_INF_PAD: {"constant_values": float("-inf")},
    c.CUDNN_EDGE_VAL_PAD: {"mode": "edge"},
}
_WINDOW: Port[Window] = Port("RESAMPLE", "the mode, window, stride and padding", "setResampleDesc")
_ALPHA = Setting("DOUBLE FLOAT", "the factor of the result", "setAlpha", default=1.0)
_BETA = Setting("DOUBLE FLOAT", "the factor of the output's old contents", "setBeta", default=0.0)
_IMAGES, _RESULT = "N, C, then the image", "N, C, then the resampled image"
_INDEX = "where in its window each maximum lies, counted row by row"


class Window(Parameters, name="RESAMPLE"):
    """What ResampleDescBuilder sets."""

    mode: Any = None
    comp_type = c.CUDNN_DATA_FLOAT
    nan_propagation = c.CUDNN_PROPAGATE_NAN
    padding_mode: Any = None
    spatial_dims = 0
    window_dims: Sequence[Any] = ()
    pre_paddings: Sequence[Any] = ()
    post_paddings: Sequence[Any] = ()
    strides: Sequence[Any] = ()

    def axes(self) -> list[list[Fraction]]:
        """Give each spatial axis's window, stride and two paddings. Those left out are 0."""
        lists = self.window_dims, self.strides, self.pre_paddings, self.post_paddings
        padded = ([Fraction(n.numerator, n.denominator) for n in (*x, *[0] * 8)] for x in lists)
        return [list(axis) for axis in zip(*padded, strict=False)][: len(self.window_dims)]


class Resample(Node):
    """What the two share. ENDS are the ports of the images and of the resampled ones."""

    NARROWS = True
    ENDS: tuple[str, str]
    desc, alpha = _WINDOW, _ALPHA

    @property
    def mode(self) -> str:
        """The mode's name, such as "MAXPOOL"."""
        return str(self.desc.mode.name).removeprefix("CUDNN_RESAMPLE_")

    @property
    def compute_type(self) -> c.cudnnDataType_t:
        """The descriptor's."""
        return self.desc.comp_type

    def shapes(self) -> dict[str, Dims]:
        """Give the dims of the resampled images."""
        (x, y), axes = self.ENDS, self.desc.axes()
        if x not in self.ports:  # a gradient's dims do not follow from the rest
            return {}
        dims = self.ports[x].dims
        if len(dims) != len(axes) + 2 and y in self.ports:  # which cuDNN alone can judge
            return {}
        if len(dims) != len(axes) + 2 or min((min(axis[:2]) for axis in axes), default=0) <= 0:
            raise blame(self, "{} wants a positive window and stride for each spatial axis", x)
        if y not in self.ports and min(min(axis[2:]) for axis in axes) < 0:  # else cuDNN judges it
            raise blame(self, "the padding of {} cannot be negative", x)
        sized = zip(dims[2:], axes, strict=True)
        image = [
            1 + (n + before + after - size) // step for n, (size, step, before, after) in sized
        ]
        if min(image) < 1:
            raise blame(self, "the window is larger than {} with its padding", x)
        return dict.fromkeys((y, "idx"), (*dims[:2], *image))

    def roundoff(self, port: str) -> float | None:
        """Selecting makes no error."""
        return None if self.mode == "MAXPOOL" and port in ("x", "y") else 0

    @cached_property
    def images(self) -> list[Dims]:
        """The spatial sizes of the images, and of the resampled ones."""
        return [self.ports[name].shape[-len(self.desc.window_dims) :] for name in self.ENDS]

    def check_axis(self, axis: int) -> None:
        """Raise if it is not known what the mode does with an axis's window, stride and padding."""
        geometry = self.desc.axes()[axis][:3]
        if self.mode == "BILINEAR" and geometry != [2, Fraction(1, 2), Fraction(1, 2)]:
            raise cannot("BILINEAR, but for doubling: window 2, stride 1/2 and padding 1/2")
        if "POOL" in self.mode and any(each.denominator != 1 for each in geometry):
            raise cannot(f"{self.mode} with a fractional window, stride or padding")

    @cached_property
    def _windows(self) -> Windows:
        size, stride, before, _ = zip(*self.desc.axes(), strict=True)
        for axis in range(len(size)):
            self.check_axis(axis)
        sizes, steps, starts = ([*map(int, each)] for each in (size, stride, before))
        return Windows(self.images[0], self.images[1], sizes, steps, [1] * len(size), starts)

    def _argmax(self, x: Array) -> tuple[Array, Array]:
        """Return each window's maximum, and its first position there."""
        if self.desc.nan_propagation is c.CUDNN_NOT_PROPAGATE_NAN:
            x = np.where(np.isnan(x), -np.inf, x)
        x = self._windows.padded(x, **_PADDING[self.desc.padding_mode])
        taps = np.stack([x[read] for _, read in self._windows.taps()])
        return taps.max(0), taps.argmax(0).astype(np.float64)

    def _weights(self, axis: int) -> tuple[Array, Array]:
        """For a linear mode, return which pixels of one axis each result reads, and how much."""
        source, outputs = self.images[0][axis], np.arange(self.images[1][axis])[:, None]
        size, stride, before, _ = self.desc.axes()[axis]
        # Where a centre is whole the output copies an input, unlike on PyTorch's half-pixel grid.
        centres = outputs.astype(object) * stride - before + (size - 1) / 2
        if self.mode == "NEAREST":
            reads, weights = (centres // 1).astype(int), np.ones(centres.shape)
        elif self.mode == "BILINEAR":
            self.check_axis(axis)
            reads = (centres // 1).astype(int) + np.arange(2)
            weights = 1 - abs(reads - centres.astype(float))
        else:
            windows = self._windows
            reads = outputs * windows.stride[axis] - windows.before[axis] + np.arange(int(size))
            weights = np.full(reads.shape, 1 / int(size))
        inside = (reads >= 0) & (reads < source)
        if self.mode == "AVGPOOL_EXCLUDE_PADDING":
            weights = inside / inside.sum(1, keepdims=True)
        elif self.desc.padding_mode is c.CUDNN_ZERO_PAD:
            weights = weights * inside
        elif self.desc.padding_mode is c.CUDNN_NEG_INF_PAD and not inside.all():
            raise cannot(f"{self.mode} over NEG_INF_PAD")
        return reads.clip(0, source - 1), weights

    def _blend(self, array: Array, *, backward: bool) -> Array:
        for axis in range(-len(self.images[0]), 0):
            reads, weights = self._weights(axis)
            given = np.moveaxis(array, axis, 0)
            weights = np.expand_dims(weights, tuple(range(2, given.ndim + 1)))
            if backward:
                array = np.zeros((self.images[0][axis], *given.shape[1:]))
                np.add.at(array, reads, given[:, None] * weights)
            else:
                array = (given[reads] * weights).sum(1)
            array = np.moveaxis(array, 0, axis)
        return self.alpha * array


class ResampleForward(Resample, name="RESAMPLE_FWD"):
    """Pool or upsample images."""

    TITLE, TAG, ENDS = "resample forward", "Resample_fwd", ("x", "y")
    RAN_ON = H200
    EXAMPLE = """
        x = s.input("x", [4, 16, 8, 8], fe.CUDNN_DATA_HALF, channels_last=True)
        s.output("y", s.resample(x, fe.CUDNN_RESAMPLE_MAXPOOL, 2))
    """

    x = Input(_IMAGES, "the images", "setxDesc")
    y = Output(_RESULT, "the result", "setyDesc")
    alpha, beta, desc = _ALPHA, _BETA, _WINDOW
    idx = Output("like y", _INDEX, "setidxDesc", optional=True)

    def compute(self, values: Values) -> Values:
        """Resample."""
        if self.mode != "MAXPOOL":
            return {"y": self._blend(values["x"], backward=False)}
        y, index = self._argmax(values["x"])
        return {"y": self.alpha * y, "idx": index}

    def defined(self, values: Values) -> Values:
        """A maximum of nothing but padding is not: cuDNN gives the type's lowest number."""
        if self.mode != "MAXPOOL" or self.desc.padding_mode is not c.CUDNN_NEG_INF_PAD:
            return {}
        seen: Array = None
        for axis, (size, stride, before, after) in enumerate(axes := self.desc.axes()):
            if max(before, after) >= size:
                places = counting(self.images[1][axis], values["x"], len(axes) - 1 - axis)
                starts = places * int(stride) - int(before)
                own = (starts > -int(size)) & (starts < self.images[0][axis])
                seen = own if seen is None else seen & own
        return {} if seen is None else dict.fromkeys(self.writes, seen)

    def gradients(self, s: Backward, d: Incoming) -> Gradients:
        """Spread the gradient back. With no index, max pooling looks for the maxima again."""
        if "y" not in d:
            return {"x": None}
        found = {"idx": self.idx} if self.idx else {"x": self.x} if self.mode == "MAXPOOL" else {}
        ports = {"dx": s.like(self.x), "dy": d["y"], "desc": self.desc, "alpha": self.alpha}
        return {"x": s._add(ResampleBackward, **ports, **found).dx}


class ResampleBackward(Resample, name="RESAMPLE_BWD"):
    """The gradient of a pooling or an upsampling. Max pooling needs its index, or x and y."""

    TITLE, TAG, ENDS = "resample backward", "Resample_bwd", ("dx", "dy")
    RAN_ON = H200
    EXAMPLE = """
        dy = s.input("dy", [4, 16, 4, 4], fe.CUDNN_DATA_HALF, channels_last=True)
        mode = fe.CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING
        s.output("dx", s.resample_backward(dy, [4, 16, 8, 8], mode, 2))
    """

    dx = Output(_IMAGES, "the images' gradient", "setdxDesc")
    x = Input("like dx", "the images", "setxDesc", optional=True)
    y = Input("like dy", "the result", "setyDesc", optional=True)
    dy = Input(_RESULT, "the result's gradient", "setdyDesc")
    alpha, beta, desc = _ALPHA, _BETA, _WINDOW
    idx = Input("like dy", _INDEX, "setidxDesc", optional=True)

    @property
    def source(self) -> Tensor:
        """The incoming gradient."""
        return self.dy

    def compute(self, values: Values) -> Values:
        """Spread dy back."""
        if self.mode != "MAXPOOL":
            return {"dx": self._blend(values["dy"], backward=True)}
        if "idx" not in values and "x" not in values:
            raise cannot("MAXPOOL backward with neither an index nor x")
        index = values["idx"] if "idx" in values else self._argmax(values["x"])[1]
        windows = self._windows
        dx = windows.padded(np.zeros(self.dx.shape))
        for position, (_, read) in enumerate(windows.taps()):
            dx[read] += np.where(index == position, values["dy"], 0)
        copied = self.desc.padding_mode is c.CUDNN_EDGE_VAL_PAD
        return {"dx": self.alpha * (windows.onto_edges(dx) if copied else windows.cropped(dx))}

    def gradients(self, s: Backward, d: Incoming) -> Gradients:
        """Resample the gradient, in a mode that is linear."""
        if self.mode == "MAXPOOL":
            return {}
        ports = {"x": d["dx"], "y": s.like(self.dy), "desc": self.desc, "alpha": self.alpha}
        return {"dy": s._add(ResampleForward, **ports).y, "x": None, "y": None}

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Point an index into its window, and give the y that belongs to x."""
        if port == "y" and self.mode == "MAXPOOL" and (x := drawing.other("x")) is not None:
            return self._argmax(x)[0]
        taps = prod(size.numerator for size in self.desc.window_dims)
        return drawing.random.integers(0, taps, drawing.size) if port == "idx" else None


def _window(x: Tensor, mode: Any, size: Any, stride: Any, before: Any, after: Any) -> Window:
    axes, mode = max(x.rank - 2, 1), elements.member(c.cudnnResampleMode_t, mode, "the mode")
    pooled = c.CUDNN_NEG_INF_PAD if mode is c.CUDNN_RESAMPLE_MAXPOOL else c.CUDNN_ZERO_PAD
    upsamples = mode in (c.CUDNN_RESAMPLE_NEAREST, c.CUDNN_RESAMPLE_BILINEAR)
    return Window(
        mode=mode,
        comp_type=precise(x),
        nan_propagation=c.CUDNN_PROPAGATE_NAN,
        padding_mode=c.CUDNN_EDGE_VAL_PAD if upsamples else pooled,
        spatial_dims=axes,
        window_dims=per_axis(size, axes, "window"),
        pre_paddings=per_axis(before, axes, "padding"),
        post_paddings=per_axis(before if after is None else after, axes, "post_padding"),
        strides=per_axis(size if stride is None else stride, axes, "stride"),
    )


@method
def resample(
    s: Writer,
    x: Tensor,
    mode: ResampleMode_t | c.cudnnResampleMode_t,
    window: Ratio | Sequence[Ratio],
    *,
    stride: Ratio | Sequence[Ratio] | None = None,
    padding: Ratio | Sequence[Ratio] = 0,
    post_padding: Ratio | Sequence[Ratio] | None = None,
) -> Tensor:
    """Pool x [N, C, ...], or with a fraction as the stride upsample it.

    The stride is by default the window. Upsampling repeats the edges as its padding.
    """
    desc = _window(x, mode, window, stride, padding, post_padding)
    return s._add(ResampleForward, x=x, desc=desc).y


@method
def max_pool_with_index(
    s: Writer,
    x: Tensor,
    window: int | Sequence[int],
    *,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
) -> tuple[Tensor, Tensor]:
    """Return each window's maximum and, as INT8, its place there for `resample_backward`."""
    desc = _window(x, c.CUDNN_RESAMPLE_MAXPOOL, window, stride, padding, None)
    node = s._add(ResampleForward, x=x, desc=desc, idx=s._result(dtype=c.CUDNN_DATA_INT8))
    return node.y, node.idx


@method
def resample_backward(
    s: Writer,
    dy: Tensor,
    dims: Sequence[int],
    mode: ResampleMode_t | c.cudnnResampleMode_t,
    window: Ratio | Sequence[Ratio],
    *,
    stride: Ratio | Sequence[Ratio] | None = None,
    padding: Ratio | Sequence[Ratio] = 0,
    post_padding: Ratio | Sequence[Ratio] | None = None,
    index: Tensor | None = None,
) -> Tensor:
    """Return the gradient of `resample`'s x, which has `dims`. Max pooling needs its index."""
    desc = _window(dy, mode, window, stride, padding, post_padding)
    if index is None and desc.mode is c.CUDNN_RESAMPLE_MAXPOOL:
        raise TypeError("the gradient of a max pooling wants the index from max_pool_with_index")
    if len(dims) != dy.rank or dy.rank < 3:
        raise misfit(f"{dy} and dims {list(dims)} must have as many axes, three or more", dy)
    return s._add(ResampleBackward, dx=dims, dy=dy, desc=desc, idx=index).dx
