"""The graphs that are measured, call for call as in baseline.cpp."""

from collections.abc import Callable
from typing import NamedTuple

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


def _intermediate(uid: str) -> fe.Tensor_v8:
    return (
        fe.TensorBuilder()
        .setDim(4, Y_DIM)
        .setStride(4, Y_STRIDE)
        .setId(uid)
        .setAlignment(16)
        .setDataType(fe.DataType_t.FLOAT)
        .setVirtual()
        .build()
    )


def _convolution(x: fe.Tensor_v8, w: fe.Tensor_v8, y: fe.Tensor_v8) -> fe.Operation_v8:
    descriptor = (
        fe.ConvDescBuilder()
        .setComputeType(fe.DataType_t.FLOAT)
        .setMathMode(fe.CUDNN_CROSS_CORRELATION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, ONES)
        .setPrePadding(2, ZEROS)
        .setPostPadding(2, ZEROS)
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
    return [_convolution(x, w, y)]


def _fused() -> list[fe.Operation_v8]:
    x = stored("x", X_DIM, X_STRIDE)
    w = stored("w", W_DIM, W_STRIDE)
    y = stored("y", Y_DIM, Y_STRIDE)
    b = stored("b", B_DIM, B_STRIDE)
    product = _intermediate("P")
    total = _intermediate("T")
    conv = _convolution(x, w, product)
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


WORKLOADS = [
    Workload("conv", False, _plain, "xwy"),
    Workload("conv + bias + relu", True, _fused, "xwby"),
]
