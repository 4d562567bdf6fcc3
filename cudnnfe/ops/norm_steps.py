"""The steps of a norm: one graph where cuDNN fuses it, and several where it does not.

What passes between steps is float, as it is inside the fused kernel, so both ways agree.
"""

from math import prod

from ..backend.errors import NotSupportedError
from ..backend.frontend_enums import PointwiseMode_t as Mode
from ..backend.library import get_backend_version
from . import graphs
from .arrays import FLOAT, Array, Shape
from .call import Call
from .plans import plan_for
from .pointwise import pointwise

ACTIVATIONS = {
    "identity": (None, None),
    "relu": (Mode.RELU_FWD, Mode.RELU_BWD),
    "gelu": (Mode.GELU_FWD, Mode.GELU_BWD),
    "gelu_tanh": (Mode.GELU_APPROX_TANH_FWD, Mode.GELU_APPROX_TANH_BWD),
    "silu": (Mode.SWISH_FWD, Mode.SWISH_BWD),
    "swish": (Mode.SWISH_FWD, Mode.SWISH_BWD),
}
# Whether to fuse the add and the activation, best first. The last always has an engine.
FUSIONS = ((True, True), (True, False), (False, True), (False, False))
_OPTIONAL_PARAMETERS_SINCE = 91900  # the oldest seen to run a norm with no scale or no bias
_FILLS_GPU, _VECTOR = 1 << 22, 8  # in elements


def statistics_shape(centered: bool, rows: int) -> Shape:
    """Give the inverse deviations a row, and the means another that is aligned as well."""
    return 1 + centered, (rows + 3) // 4 * 4


def _statistics(centered: bool, statistics: Array, rows: int) -> dict[int, Array]:
    found = {graphs.INVERSE: Array((rows,), FLOAT, statistics.address)}
    if centered:
        found[graphs.MEAN] = Array((rows,), FLOAT, statistics.at(statistics.shape[1]))
    return found


def _ones(call: Call, columns: int, like: Array) -> Array:
    return call.fill(call.scratch((columns,), like.dtype), ones=True)


def forward(
    centered: bool,
    call: Call,
    y: Array,
    statistics: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    normalized_shape: Shape,
    eps: float,
    activation: str,
) -> None:
    """Queue y = activation(norm(x + residual) * weight + bias)."""
    columns, mode = prod(normalized_shape), ACTIVATIONS[activation][0]
    rows = x.size // columns
    if statistics.shape[1] != rows:  # no result is left partly undefined
        call.fill(statistics)
    old = get_backend_version() < _OPTIONAL_PARAMETERS_SINCE
    if weight is None and (bias or old):
        weight = _ones(call, columns, bias or x)
    if bias is None and weight and centered and old:
        bias = call.fill(call.scratch((columns,), weight.dtype))
    for fuse_add, fuse_activation in FUSIONS:
        add_apart, activation_apart = residual and not fuse_add, mode and not fuse_activation
        family = graphs.Forward(
            centered,
            None if activation_apart else mode,
            columns,
            FLOAT if add_apart else x.dtype,
            residual.dtype if residual and fuse_add else None,
            weight.dtype if weight else None,
            bias.dtype if bias else None,
            FLOAT if activation_apart else y.dtype,
        )
        try:
            planned = plan_for(family, rows, call.device)
            break
        except NotSupportedError:
            if not (fuse_add or fuse_activation):
                raise
    if add_apart:
        x = pointwise(call, Mode.ADD, columns, x, residual, call.scratch(x.shape, FLOAT))
        residual = None
    normalized = call.scratch(x.shape, FLOAT) if activation_apart else y
    arrays = {graphs.X: x, graphs.Y: normalized, graphs.OTHER: residual}
    arrays |= {graphs.SCALE: weight, graphs.BIAS: bias, **_statistics(centered, statistics, rows)}
    values = {uid: each.address for uid, each in arrays.items() if each}
    planned.run(call, {**values, graphs.EPSILON: eps})
    if mode and activation_apart:
        pointwise(call, mode, columns, normalized, None, y)


def backward(
    centered: bool,
    call: Call,
    dx: Array,
    d_weight: Array | None,
    d_bias: Array | None,
    dy: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    statistics: Array | None,
    normalized_shape: Shape,
    eps: float,
    activation: str,
) -> None:
    """Queue the gradients. What the fused forward kernel never stored is computed again."""
    columns, mode = prod(normalized_shape), ACTIVATIONS[activation][1]
    rows = x.size // columns
    if residual:
        x = pointwise(call, Mode.ADD, columns, x, residual, call.scratch(x.shape, FLOAT))
    if mode or statistics is None:
        normalized = call.scratch(x.shape, FLOAT if mode else x.dtype)
        statistics = call.scratch(statistics_shape(centered, rows), FLOAT)
        arguments = (x, weight, bias, None, normalized_shape, eps, "identity")
        forward(centered, call, normalized, statistics, *arguments)
        if mode:
            dy = pointwise(call, mode, columns, normalized, dy, call.scratch(x.shape, FLOAT))
    weight = weight or _ones(call, columns, bias or x)
    parameters = {
        graphs.SCALE: weight,
        graphs.D_SCALE: d_weight or call.scratch((columns,), weight.dtype),
    }
    if d_bias or centered:
        parameters[graphs.D_BIAS] = d_bias or call.scratch((columns,), weight.dtype)
    has_bias = graphs.D_BIAS in parameters
    family = graphs.Backward(centered, has_bias, columns, x.dtype, dy.dtype, weight.dtype)
    wide = dx if dx.dtype == x.dtype else call.scratch(x.shape, x.dtype)
    by_row = {graphs.X: x, graphs.DY: dy, **_statistics(centered, statistics, rows)}
    _run_backward(call, family, parameters, by_row, wide)
    if wide is not dx:
        pointwise(call, Mode.IDENTITY, columns, wide, None, dx)


def _run_backward(
    call: Call,
    family: graphs.Backward,
    parameters: dict[int, Array],
    by_row: dict[int, Array],
    dx: Array,
) -> None:
    """Run the backward graph, on a power of two rows where each other count would compile anew.

    Its kernel is compiled for a grid, which grows with the rows until the GPU is full, and for
    ever if rows cannot be loaded as vectors. Rows of zeros add nothing to any gradient.
    """
    rows = height = dx.size // family.columns
    if dx.size <= _FILLS_GPU or family.columns % _VECTOR:
        height = 1 << (rows - 1).bit_length()
    target = dx
    if height != rows:
        target = call.scratch((height, family.columns), dx.dtype)
        by_row = {
            uid: call.move(each, call.fill(call.scratch((height, each.size // rows), each.dtype)))
            for uid, each in by_row.items()
        }
    arrays = parameters | by_row | {graphs.DX: target}
    planned = plan_for(family, height, call.device)
    planned.run(call, {uid: each.address for uid, each in arrays.items()})
    if target is not dx:
        call.move(target, dx)
