"""What norm.cu computes, as a sketch for `last_graphs`."""

from ..frontend.sketch import Sketch
from ..model.abi.enums import CUDNN_LAYER_NORM, CUDNN_RMS_NORM
from ..model.tensor import Tensor
from .arrays import DATA_TYPES, FLOAT, Shape

# Each activation's name in cuDNN and in a Sketch. norm.cu has a struct for each.
ACTIVATIONS = {
    "identity": "",
    "relu": "relu",
    "gelu": "gelu",
    "gelu_tanh": "gelu_approx_tanh",
    "silu": "swish",
    "swish": "swish",
}
USUAL_EPS = 2.0**-23, 1e-5  # PyTorch's, for RMS norm and for layer norm


def sketch(
    centered: bool, shape: Shape, activation: str, saves: bool, arrays: tuple[tuple[str, str], ...]
) -> Sketch:
    """Write a norm of a matrix, from the name and type of each array. With "dy", a backward."""
    s, (rows, columns), method = Sketch(), shape, ACTIVATIONS[activation]
    mode = CUDNN_LAYER_NORM if centered else CUDNN_RMS_NORM
    types = {name: DATA_TYPES[dtype] for name, dtype in arrays}

    def matrix(name: str, height: int = rows) -> Tensor:
        dtype = types.get(name, types.get("bias", types["x"]))  # cuDNN must have a weight
        return s.input(name, [height, columns, 1, 1], dtype)

    x = matrix("x") + matrix("residual") if "residual" in types else matrix("x")
    weight = matrix("weight", 1)
    bias = matrix("bias", 1) if "bias" in types and (method or "dy" not in types) else None
    if "dy" not in types:
        x = s.output("sum", x, types["sum"]) if "sum" in types else x
        epsilon = s.input("epsilon", [1, 1, 1, 1], by_value=True)
        if saves:
            y, *statistics = s.norm_training(mode, x, weight, bias, epsilon=epsilon)
            for name, each in zip(("mean", "inverse"), statistics, strict=False):
                if each is not None:
                    s.output(name, each, DATA_TYPES[FLOAT])
        else:
            y = (s.layer_norm if centered else s.rms_norm)(x, weight, bias, epsilon=epsilon)
        s.output("y", getattr(s, method)(y) if method else y, types["out"])
        return s
    dy, inverse = matrix("dy"), s.input("inverse", [rows, 1, 1, 1], DATA_TYPES[FLOAT])
    mean = s.input("mean", [rows, 1, 1, 1], DATA_TYPES[FLOAT]) if centered else None
    if method:
        z = (x if mean is None else x - mean) * inverse * weight
        dy = getattr(s, f"{method}_backward")(dy, z if bias is None else z + bias)
    has_bias = centered or "bias" in types
    dx, *others = s.norm_backward(mode, dy, x, weight, mean, inverse, bias=has_bias)
    s.output("dx", dx + matrix("sum") if "sum" in types else dx, types["out"])
    for name, each in zip(("dweight", "dbias"), others, strict=False):
        s.output(name, each, DATA_TYPES[FLOAT])
    return s
