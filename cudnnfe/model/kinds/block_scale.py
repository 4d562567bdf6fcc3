"""Narrow numbers with a scale for each block, as in MXFP8 and NVFP4."""

from __future__ import annotations

from operator import mul

from ..abi import enums as c
from ..abi.dtypes import is_whole, type_name
from ..layout import Dims, ceiling
from ..methods import DataType, Writer, data_type, method
from ..node import H200, Backward, Drawing, Gradients, Incoming, Node
from ..numeric import Array, Values, cannot, limits, np
from ..ports import Input, Output, Setting
from ..shapes import axis_of, blame, misfit
from ..tensor import Tensor
from .reduction import reduced

_SCALES = "like x, with the number of blocks on their axis"
_PRECISION = Setting("DATA_TYPE", "the compute type", needed=bool)


class BlockScale(Node):
    """What the two share."""

    x, scale, block_size = Input("", ""), Input("", ""), Setting("", "")

    @property
    def blocks(self) -> Dims:
        """The size of a block on each axis. One size is for the axis that the scale shrinks."""
        sizes = self.block_size if type(self.block_size) is tuple else (self.block_size,)
        if self.scale.rank != self.x.rank or min(sizes, default=0) < 1:
            text = "{} and {} want as many axes, and a positive block size"
            raise blame(self, text, "x", "scale")
        if len(sizes) > 1:
            return ((1,) * self.x.rank + sizes)[-self.x.rank :]
        return tuple(
            sizes[0] if m < n else 1 for n, m in zip(self.x.dims, self.scale.dims, strict=True)
        )

    def shapes(self) -> dict[str, Dims]:
        """A scale may be padded, as its reordered form must be."""
        if not self.scale:
            return {"y": self.x.dims}
        wanted = [ceiling(n, size) for n, size in zip(self.x.dims, self.blocks, strict=True)]
        if any(m < n for m, n in zip(self.scale.dims, wanted, strict=True)):
            raise blame(self, f"{{}} should have dims {wanted}, given {{}}", "scale", "x")
        return {"y": self.x.dims}

    def _each(self, scale: Array) -> Array:
        """Give each element of x its block's scale."""
        for axis, size in enumerate(self.blocks):
            scale = scale.repeat(size, axis)
        return scale[tuple(map(slice, self.x.dims))]


class Quantize(BlockScale, name="BLOCK_SCALE_QUANTIZE"):
    """Divide each block by a scale: its largest magnitude over that of y's type, rounded up."""

    TITLE = "block scale quantize"
    EXAMPLE = """
        y, scale = s.quantize(s.input("x", [128, 128]), fe.CUDNN_DATA_FP8_E4M3, 32)
        s.output("y", y), s.output("scale", scale)
    """

    x = Input("any", "the input")
    y = Output("like x", "the narrow numbers")
    scale = Output(_SCALES, "the scales")
    math_prec = _PRECISION
    block_size = Setting("INT32", "the elements of a block")

    def compute(self, values: Values) -> Values:
        """Quantize."""
        if is_whole(self.scale.dtype):
            raise cannot("a quantization whose scales are integers")
        x, info = values["x"], limits(self.scale.dtype)
        axes = zip(self.scale.dims, self.blocks, x.shape, strict=True)
        whole = [(0, count * size - n) for count, size, n in axes]
        exact = reduced(np.pad(x, whole), self.scale.dims, "AMAX") / float(limits(self.y.dtype).max)
        last_place = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
        scale = np.ldexp(np.maximum(np.ceil(np.ldexp(exact, -last_place)), 1), last_place)
        scale = np.where(exact == 0, float(info.smallest_normal), scale).clip(max=float(info.max))
        return {"y": x / self._each(scale), "scale": scale}


class Dequantize(BlockScale, name="BLOCK_SCALE_DEQUANTIZE"):
    """Multiply each block by its scale. y is virtual."""

    TITLE, NARROWS = "block scale dequantize", True
    RAN_ON = H200
    EXAMPLE = """
        a = s.input("a", [1, 128, 256], fe.CUDNN_DATA_HALF)
        b = s.input("b", [1, 256, 128], fe.CUDNN_DATA_INT4, strides=[32768, 1, 256])
        scale = s.input("scale", [1, 2, 128], fe.CUDNN_DATA_HALF, strides=[256, 1, 2])
        s.output("c", a @ s.dequantize(b, scale))
    """

    x = Input("any", "the narrow numbers")
    scale = Input(_SCALES, "the scales")
    y = Output("like x", "the result")
    math_prec = _PRECISION
    block_size = Setting(
        "INT32[]", "the elements of a block: one number, or one for each last axis"
    )
    neg_scale = Setting("BOOLEAN", "an undocumented variant", optional=True)

    def result_type(self, port: str) -> c.cudnnDataType_t:
        """Give the scale's type, if that is a wide one."""
        return self.compute_type if "FP8" in self.scale.dtype.name else self.scale.dtype

    def compute(self, values: Values) -> Values:
        """Scale."""
        if self.neg_scale:
            raise cannot("a dequantization with neg_scale")
        return {"y": values["x"] * self._each(values["scale"])}

    def gradients(self, s: Backward, d: Incoming) -> Gradients:
        """It is a product, if the blocks are whole."""
        whole = tuple(map(mul, self.scale.dims, self.blocks))
        if self.neg_scale or whole != self.x.dims:
            return {}
        return {"x": d["y"] * s.repeated(self.scale, whole), "scale": d["y"] * self.x}

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Keep scales positive."""
        return drawing.random.uniform(0.5, 2, drawing.size) if port == "scale" else None


@method
def quantize(
    s: Writer,
    x: Tensor,
    dtype: DataType,
    block: int,
    *,
    axis: int = -1,
    scale_type: DataType | None = None,
) -> tuple[Tensor, Tensor]:
    """Return x as narrow numbers, and a scale for each block along an axis, by default FP8_E8M0."""
    dims, axis = list(x.dims), axis_of(x, axis)
    if block < 1 or dims[axis] % block:
        raise misfit(f"axis {axis} of {x} does not divide into blocks of {block}", x)
    dims[axis] //= block
    y = s._result(x.dims, dtype=data_type(dtype, c.CUDNN_DATA_FP8_E4M3))
    if "BOOLEAN" in y.dtype.name:
        raise misfit(f"quantize wants a type of numbers, not {type_name(y.dtype)}")
    scale = s._result(dims, dtype=data_type(scale_type, c.CUDNN_DATA_FP8_E8M0))
    if x.rank == 3:  # cuDNN knows no other order for these
        scale.reordering = c.CUDNN_TENSOR_REORDERING_F8_128x4
    s._add(Quantize, x=x, y=y, scale=scale, math_prec=c.CUDNN_DATA_FLOAT, block_size=block)
    return y, scale


@method
def dequantize(s: Writer, x: Tensor, scale: Tensor) -> Tensor:
    """Multiply each block of x by its scale. The blocks follow from the two shapes."""
    if scale.rank != x.rank or any(n % m for n, m in zip(x.dims, scale.dims, strict=True)):
        raise misfit(f"{scale} does not divide {x} into blocks", scale, x)
    sizes = [n // m for n, m in zip(x.dims, scale.dims, strict=True)]
    blocks = sizes if set(sizes[:-2]) - {1} else sizes[-2:]
    return s._add(Dequantize, x=x, scale=scale, math_prec=c.CUDNN_DATA_FLOAT, block_size=blocks).y
