"""Convolutions whose results are rescaled: by channel into int8, and by two scalars."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


@sample
def conv_scale_bias_relu_int8(run: Run) -> None:
    """Convolve int8, scale, add a bias, and apply ReLU to int8.

    Fused, the int32 sums are requantized in registers, and a quarter of their bytes are written.
    """
    batch, in_channels, out_channels, size = 16, 128, 256, 16
    y_dims = [batch, out_channels, size, size]
    channel_dims = [1, out_channels, 1, 1]

    x = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_INT8)
    w = tensor("w", [out_channels, in_channels, 1, 1], fe.CUDNN_DATA_INT8)
    scale = tensor("s", channel_dims, fe.CUDNN_DATA_FLOAT)
    bias = tensor("b", channel_dims, fe.CUDNN_DATA_FLOAT)
    convolved = tensor("A", y_dims, fe.CUDNN_DATA_INT32, virtual=True)
    scaled = tensor("B", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    biased = tensor("C", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    y = tensor("y", y_dims, fe.CUDNN_DATA_INT8)

    conv_desc = conv_2d(padding=0, compute_type=fe.CUDNN_DATA_INT32)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_desc)
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(scale)
        .setyDesc(scaled)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_MUL))
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(scaled)
        .setbDesc(bias)
        .setyDesc(biased)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_ADD))
        .build()
    )
    relu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(biased)
        .setyDesc(y)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_FWD))
        .build()
    )

    graph = (
        fe.OperationGraphBuilder()
        .setHandle(run.target)
        .setOperationGraph(4, [conv_op, scale_op, bias_op, relu_op])
        .build()
    )
    # The sums reach about 350, and a result that saturated at 127 would hide a wrong one.
    inputs = {
        scale: np.linspace(0.15, 0.35, out_channels),
        bias: np.linspace(30, -10, out_channels),
    }
    run.plan_and_check(graph, inputs)


@sample
def conv_two_scales(run: Run) -> None:
    """Convolve, and also store the result times two scalars.

    Fused, one kernel writes both images and reads neither back.
    """
    batch, in_channels, out_channels, size = 32, 32, 256, 7
    y_dims = [batch, out_channels, size, size]

    x = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_HALF)
    w = tensor("w", [out_channels, in_channels, 1, 1], fe.CUDNN_DATA_HALF)
    first_scale = tensor("s", [1, 1, 1, 1], fe.CUDNN_DATA_FLOAT)
    second_scale = fe.TensorBuilder().cloneFrom(first_scale, "b").build()
    convolved = tensor("a", y_dims, fe.CUDNN_DATA_HALF)
    scaled = tensor("v", y_dims, fe.CUDNN_DATA_HALF, virtual=True)
    y = tensor("y", y_dims, fe.CUDNN_DATA_HALF)

    mul_desc = pointwise(fe.CUDNN_POINTWISE_MUL)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_2d(padding=0))
        .build()
    )
    first_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(first_scale)
        .setyDesc(scaled)
        .setpwDesc(mul_desc)
        .build()
    )
    second_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(scaled)
        .setbDesc(second_scale)
        .setyDesc(y)
        .setpwDesc(mul_desc)
        .build()
    )

    graph = (
        fe.OperationGraphBuilder()
        .setHandle(run.target)
        .setOperationGraph(3, [conv_op, first_op, second_op])
        .build()
    )
    run.plan_and_check(graph)
