"""A convolution with a bias and a ReLU, and a residual or a scale between them."""

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


def conv_add_bias_relu_graph(target: Target, data_type: fe.cudnnDataType_t) -> fe.OperationGraph:
    """Build relu(conv(x, w) + residual / 2 + bias). `data_type` is that of the stored tensors."""
    batch, channels, size = 1, 32, 4
    dims = [batch, channels, size, size]

    x = tensor("x", dims, data_type, alignment=4)
    w = tensor("w", [channels, channels, 1, 1], data_type, alignment=4)
    residual = tensor("z", dims, data_type, alignment=4)
    bias = tensor("b", [1, channels, 1, 1], data_type, alignment=4)
    convolved = tensor("C", dims, fe.CUDNN_DATA_FLOAT, alignment=4, virtual=True)
    added = fe.TensorBuilder().cloneFrom(convolved, "A").build()
    biased = fe.TensorBuilder().cloneFrom(convolved, "B").build()
    y = tensor("y", dims, data_type, alignment=4)

    conv_desc = (
        fe.ConvDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setMathMode(fe.CUDNN_CONVOLUTION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, [1, 1])
        .setPrePadding(2, [0, 0])
        .setPostPadding(2, [0, 0])
        .setDilation(2, [1, 1])
        .build()
    )
    add_desc = (
        fe.PointWiseDescBuilder()
        .setMode(fe.CUDNN_POINTWISE_ADD)
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .build()
    )
    relu_desc = (
        fe.PointWiseDescBuilder()
        .setMode(fe.CUDNN_POINTWISE_RELU_FWD)
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .build()
    )

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_desc)
        .setAlpha(1.0)
        .setBeta(0.0)
        .build()
    )
    add_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(residual)
        .setyDesc(added)
        .setpwDesc(add_desc)
        .setAlpha(1.0)
        .setAlpha2(0.5)
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(added)
        .setbDesc(bias)
        .setyDesc(biased)
        .setpwDesc(add_desc)
        .build()
    )
    relu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(biased)
        .setyDesc(y)
        .setpwDesc(relu_desc)
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(4, [conv_op, add_op, bias_op, relu_op])
        .build()
    )


@sample
def conv_add_bias_relu(run: Run) -> None:
    """Convolve, add a residual and a bias, and apply ReLU.

    This is the end of a ResNet block. Fused, it writes one image instead of four.
    """
    run.plan_and_check(conv_add_bias_relu_graph(run.target, fe.CUDNN_DATA_FLOAT))


def conv_bias_scale_relu_graph(target: Target, size: int = 512) -> fe.OperationGraph:
    """Build relu((conv(x, w) + bias) * scale) for a square image."""
    batch, in_channels, out_channels = 1, 16, 64
    y_dims = [batch, out_channels, size, size]
    channel_dims = [1, out_channels, 1, 1]

    x = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_HALF)
    w = tensor("w", [out_channels, in_channels, 3, 3], fe.CUDNN_DATA_HALF)
    bias = tensor("b", channel_dims, fe.CUDNN_DATA_HALF)
    scale = tensor("s", channel_dims, fe.CUDNN_DATA_HALF)
    convolved = tensor("A", y_dims, fe.CUDNN_DATA_HALF, virtual=True)
    biased = tensor("B", y_dims, fe.CUDNN_DATA_HALF, virtual=True)
    scaled = tensor("C", y_dims, fe.CUDNN_DATA_HALF, virtual=True)
    y = tensor("y", y_dims, fe.CUDNN_DATA_HALF)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_2d(padding=1))
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(bias)
        .setyDesc(biased)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_ADD))
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(biased)
        .setbDesc(scale)
        .setyDesc(scaled)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_MUL))
        .build()
    )
    relu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(scaled)
        .setyDesc(y)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_FWD))
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(4, [conv_op, bias_op, scale_op, relu_op])
        .build()
    )


@sample
def conv_bias_scale_relu(run: Run) -> None:
    """Convolve, add a bias, scale each channel and apply ReLU.

    With so few input channels memory sets the pace, and fusing saves three trips through it.
    """
    graph = conv_bias_scale_relu_graph(run.target)
    (plan,) = run.plan(graph)
    run.execute(graph, plan)
    run.check(conv_bias_scale_relu_graph(run.handle, size=64))
