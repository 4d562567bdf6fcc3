"""How much error each kind of arithmetic on the GPU makes."""

from collections.abc import Collection
from math import sqrt

from ..abi import enums as c
from ..abi.dtypes import is_whole
from ..kinds.convolution import Convolution
from ..kinds.pointwise import Pointwise
from ..kinds.sdpa import Attention
from ..node import Node, Product
from ..numeric import FP8, Array, Values, limits, np, unit_roundoff

_TENSOR_FLOAT = 2.0**-10  # tensor cores cut a float to 10 bits
_FP8_SUM = 2.0**-13  # and keep about 13 when they add a block of 32 FP8 products
_FAST_MATH, _FAST_TANH = 2.0**-19, 2.0**-10  # the approximate instructions
_SMALLEST = 2.0**-126
_TRANSFORM_GAIN = 32  # how much Winograd's and Fourier's transforms magnify errors

# Pointwise modes, by how their names begin.
_EXACT = ("IDENTITY", "NEG", "ABS", "CEIL", "FLOOR", "MIN", "MAX", "BINARY", "CMP", "LOGICAL")
_ROUNDED = ("ADD", "SUB", "MUL", "RELU")
_RELATIVE = ("EXP", "DIV", "RECIPROCAL", "SQRT", "RSQRT")  # the others' error is absolute too
_USES_TANH = ("TANH", "SIGMOID", "SWISH", "GELU")

_NARROWING_NOTES = {
    c.CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
    c.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
}
_TRANSFORM_NOTES = {c.CUDNN_NUMERICAL_NOTE_WINOGRAD, c.CUDNN_NUMERICAL_NOTE_FFT}


def _holds_everywhere(truths: Array) -> bool:
    """Say no for a traced array, whose values are not known."""
    return isinstance(truths, np.ndarray) and bool(truths.all())


def finite_size(values: Array) -> Array:
    """Return magnitudes, with 0 for what is not finite."""
    size = abs(values)
    return size if _holds_everywhere(finite := size < np.inf) else np.where(finite, size, 0)


def change(moved: Array, value: Array) -> Array:
    """Return |moved - value|. It is infinite where only one of them is NaN."""
    distance = abs(moved - value)
    if _holds_everywhere(defined := distance == distance):
        return distance
    same = (moved == value) | np.isnan(moved) & np.isnan(value)
    return np.where(same, 0, np.where(defined, distance, np.inf))


def half_step(size: Array, data_type: c.cudnnDataType_t) -> Array:
    """Return the most that rounding to a type moves a value of up to this size."""
    if is_whole(data_type):
        return 0.5
    size = np.maximum(size, float(limits(data_type).smallest_normal))
    step = np.ldexp(unit_roundoff(data_type) / 2, np.frexp(size)[1])
    return np.where(size < np.inf, np.maximum(step, np.spacing(0.0)), np.inf)


def at_least_neighbours(squares: Array) -> Array:
    """Raise each variance to the mean of all, and to that along each axis."""
    finite = finite_size(squares)
    for axes in (None, *range(finite.ndim)):
        squares = np.maximum(squares, finite.mean(axes, keepdims=True))
    return squares


def mixes_neighbours(notes: Collection[int]) -> bool:
    """Tell whether an engine works on transformed tiles, whose elements share their errors."""
    return bool(_TRANSFORM_NOTES.intersection(notes))


def pointwise_input(node: Pointwise, port: str) -> float:
    """Return the relative error of an input once it is in the compute type, and scaled."""
    roundoff, own = unit_roundoff(node.compute_type), node.reads[port].dtype
    factor = {"x": node.alpha1, "b": node.alpha2}.get(port, 1)
    if node.mode.startswith("GELU") and node.reads[port].virtual and "y" in node.writes:
        roundoff = max(roundoff, unit_roundoff(node.y.dtype) / 2)  # as matmul's engine 0 does
    narrowed = roundoff > (unit_roundoff(own) or unit_roundoff(c.CUDNN_DATA_FLOAT))
    return 2 * roundoff if port != "t" and (narrowed or factor != 1) else 0


def _flushed(size: Array, compute: c.cudnnDataType_t) -> Array:
    """The kernels take a float below the normal ones for 0."""
    return 0 if compute is c.CUDNN_DATA_DOUBLE else np.where(size < 2 * _SMALLEST, size, 0)


def _moves_an_index(node: Pointwise, values: Values) -> bool:
    """Tell whether it adds a whole number to an index, as a window's mask does in FLOAT."""
    plain = (node.mode, node.alpha1, node.alpha2) == ("ADD", 1, 1) and node.b.by_value
    whole = plain and is_whole(node.x.dtype) and not np.any(values["b"] % 1)
    small = whole and np.all(abs(values["b"]) < 2**23)
    return bool(small and node.compute_type is c.CUDNN_DATA_FLOAT)


def pointwise_output(node: Pointwise, values: Values, result: Array) -> Array:
    """Return the absolute error that a pointwise function adds."""
    mode, compute = node.mode, node.compute_type
    if mode.startswith((*_EXACT, "GEN_INDEX")) or is_whole(compute):
        return 0
    size = finite_size(result)
    flushed = _flushed(size, compute)
    if _moves_an_index(node, values):
        size = np.where(size < 2**23, 0, size)
    if mode == "ADD_SQUARE":  # the square is rounded before the sum cancels it
        size = size + finite_size(values["b"] * node.alpha2) ** 2
    if mode.startswith(_ROUNDED):
        return 4 * unit_roundoff(compute) * size + flushed
    if mode == "TANH_FWD" and node.y.virtual and node.y.dtype is compute is c.CUDNN_DATA_FLOAT:
        return _FAST_TANH * size + _FAST_MATH  # as a soft cap multiplies it by tens
    if mode == "TAN":  # a quotient of a sine and a cosine, each with an absolute error
        size = (1 + size**2) * (1 + finite_size(values["x"]))
    elif mode == "EXP":  # a power of 2, whose exponent is rounded first
        size = size * (1 + finite_size(values["x"] * node.alpha1) / 16)
    elif not mode.startswith(_RELATIVE):
        size = size + (1 + finite_size(values["x"])) * finite_size(values.get("dy", 1))
    fast = _FAST_TANH if mode.startswith(_USES_TANH) else _FAST_MATH
    relative = 8 * unit_roundoff(compute) + (0 if compute is c.CUDNN_DATA_DOUBLE else fast)
    return relative * size + flushed


def multiplied_in(node: Product, port: str) -> c.cudnnDataType_t | None:
    """Give the narrower type in which a factor enters the multiplier. FP8 types mix as they are."""
    own = node.needs[port].dtype
    narrowest = max((node.reads[name].dtype for name in node.FACTORS), key=unit_roundoff)
    narrows = own not in FP8 and unit_roundoff(own) < unit_roundoff(narrowest)
    return narrowest if narrows else None


def _product_input(node: Product, port: str, notes: Collection[int]) -> float:
    """The same as `sum_input`, for a factor of a convolution or a matmul."""
    own = node.needs[port].dtype
    terms, factors = node.terms, [node.reads[name].dtype for name in node.FACTORS]
    roundoff = unit_roundoff(node.compute_type) * (1 + sqrt(terms))
    if node.compute_type is c.CUDNN_DATA_FLOAT:  # tensor cores cut each partial sum short
        roundoff += unit_roundoff(node.compute_type) * terms / 256
    if (narrowest := multiplied_in(node, port)) is not None:
        roundoff += unit_roundoff(narrowest)
    # Matmul's engine 0 uses tensor cores and has no note that says so.
    narrows = not isinstance(node, Convolution) or _NARROWING_NOTES.intersection(notes)
    if own is c.CUDNN_DATA_FLOAT and narrows:
        roundoff += _TENSOR_FLOAT
    if any(each in FP8 for each in factors):
        roundoff += _FP8_SUM * sqrt(terms / 32)
    if mixes_neighbours(notes):
        roundoff += _TRANSFORM_GAIN * unit_roundoff(own)
    if c.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION in notes:
        roundoff += 4 * max(unit_roundoff(each.dtype) for each in node.writes.values())
    return roundoff


def _in_tensor_float(node: Attention) -> bool:
    """Tell whether attention can only run as matmuls of floats."""
    own = {node.ports[name].dtype for name in "qkv"}
    return len(own) > 1 or own.isdisjoint((c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8))


def sum_input(node: Node, port: str, notes: Collection[int]) -> float:
    """Return the relative change in an input that stands for any other operation's arithmetic."""
    own, more = node.needs[port].dtype, node.roundoff(port)
    is_number = port in ("x", "dy", "scale", "bias") and not isinstance(node, Product)
    in_floats = is_number and not is_whole(node.compute_type)
    if isinstance(node, Attention) and port in ("q", "k", "v", "dod") and _in_tensor_float(node):
        return (more or 0) + _TENSOR_FLOAT
    if more is None or (is_whole(own) and not in_floats):
        return 0
    if isinstance(node, Product):
        return _product_input(node, port, notes)
    largest = max(tensor.size for tensor in node.needs.values())
    smallest = min(tensor.size for tensor in node.writes.values())
    double = all(tensor.dtype is c.CUDNN_DATA_DOUBLE for tensor in node.tensors.values())
    return more + unit_roundoff(own if double else c.CUDNN_DATA_FLOAT) * (
        8 + sqrt(largest / smallest)
    )


def input_error(node: Node, port: str, notes: Collection[int]) -> float:
    """Return the relative error in an input of any operation."""
    if isinstance(node, Pointwise):
        return pointwise_input(node, port)
    return sum_input(node, port, notes)
