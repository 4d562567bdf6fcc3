"""The graphs that are measured, call for call as in baseline.cpp."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cudnnfe as fe

X_DIM, X_STRIDE = [4, 16, 8, 8], [1024, 1, 128, 16]
W_DIM, W_STRIDE = [32, 16, 3, 3], [144, 1, 48, 16]
Y_DIM, Y_STRIDE = [4, 32, 6, 6], [1152, 1, 192, 32]
B_DIM, B_STRIDE = [1, 32, 1, 1], [32, 1, 32, 32]
ONES, ZEROS = [1, 1], [0, 0]
LAYOUTS = {
    "x": (X_DIM, X_STRIDE),
    "w": (W_DIM, W_STRIDE),
    "y": (Y_DIM, Y_STRIDE),
    "b": (B_DIM, B_STRIDE),
}


def stored(uid: str, dim: list[int], stride: list[int]) -> fe.Tensor_v8:
    """Describe a tensor of halves in memory."""
    return (
        fe.TensorBuilder()
        .setDim(4, dim)
        .setStride(4, stride)
        .setId(uid)
        .setAlignment(16)
        .setDataType(fe.DataType_t.HALF)
        .build()
    )


def _intermediate(uid: str, dim: list[int], stride: list[int]) -> fe.Tensor_v8:
    return (
        fe.TensorBuilder()
        .setDim(4, dim)
        .setStride(4, stride)
        .setId(uid)
        .setAlignment(16)
        .setDataType(fe.DataType_t.FLOAT)
        .setVirtual()
        .build()
    )


def _convolution(
    x: fe.Tensor_v8, w: fe.Tensor_v8, y: fe.Tensor_v8, step: list[int], padding: list[int]
) -> fe.Operation_v8:
    descriptor = (
        fe.ConvDescBuilder()
        .setComputeType(fe.DataType_t.FLOAT)
        .setMathMode(fe.CUDNN_CROSS_CORRELATION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, step)
        .setPrePadding(2, padding)
        .setPostPadding(2, padding)
        .setDilation(2, ONES)
        .build()
    )
    return (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(y)
        .setcDesc(descriptor)
        .build()
    )


def _pointwise(mode: fe.PointwiseMode_t) -> fe.PointWiseDesc_v8:
    return fe.PointWiseDescBuilder().setMode(mode).setComputeType(fe.DataType_t.FLOAT).build()


def _plain() -> list[fe.Operation_v8]:
    x = stored("x", X_DIM, X_STRIDE)
    w = stored("w", W_DIM, W_STRIDE)
    y = stored("y", Y_DIM, Y_STRIDE)
    return [_convolution(x, w, y, ONES, ZEROS)]


def conv_bias_relu(
    x: fe.Tensor_v8,
    w: fe.Tensor_v8,
    b: fe.Tensor_v8,
    y: fe.Tensor_v8,
    dim: list[int],
    stride: list[int],
    step: list[int],
    padding: list[int],
) -> list[fe.Operation_v8]:
    """Describe y = relu(conv(x, w) + b), where y has the given `dim` and `stride`."""
    product = _intermediate("P", dim, stride)
    total = _intermediate("T", dim, stride)
    conv = _convolution(x, w, product, step, padding)
    bias = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(product)
        .setbDesc(b)
        .setyDesc(total)
        .setpwDesc(_pointwise(fe.PointwiseMode_t.ADD))
        .build()
    )
    relu = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(total)
        .setyDesc(y)
        .setpwDesc(_pointwise(fe.PointwiseMode_t.RELU_FWD))
        .build()
    )
    return [conv, bias, relu]


def _fused() -> list[fe.Operation_v8]:
    x = stored("x", X_DIM, X_STRIDE)
    w = stored("w", W_DIM, W_STRIDE)
    y = stored("y", Y_DIM, Y_STRIDE)
    b = stored("b", B_DIM, B_STRIDE)
    return conv_bias_relu(x, w, b, y, Y_DIM, Y_STRIDE, ONES, ZEROS)


class Workload(NamedTuple):
    """A graph: how to describe it, and the uids that an execution needs data for."""

    name: str
    fused: bool
    describe: Callable[[], list[fe.Operation_v8]]
    uids: str

    def graph(self, handle: fe.Handle | None) -> fe.OperationGraph_v8:
        """Describe the operations and finalize their graph."""
        operations = self.describe()
        return fe.OperationGraphBuilder().setHandle(handle).setOperationGraph(operations).build()

    def tensors(self, torch: Any) -> dict[str, Any]:
        """Make random PyTorch tensors to execute on."""
        return {
            uid: torch.empty_strided(*LAYOUTS[uid], dtype=torch.half, device="cuda").normal_()
            for uid in self.uids
        }


WORKLOADS = [
    Workload("conv", False, _plain, "xwy"),
    Workload("conv + bias + relu", True, _fused, "xwby"),
]
