"""A convolution with folded batch normalization, a residual and a leaky ReLU."""

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


def conv_scale_bias_add_leaky_relu_graph(
    target: Target, data_type: fe.cudnnDataType_t, size: int
) -> fe.OperationGraph:
    """Build leaky_relu(conv(x, w) * scale + bias + residual), with every tensor in one type."""
    batch, in_channels, out_channels = 4, 24, 32
    y_dims = [batch, out_channels, size, size]
    channel_dims = [1, out_channels, 1, 1]

    x = tensor("x", [batch, in_channels, size, size], data_type)
    w = tensor("w", [out_channels, in_channels, 3, 3], data_type)
    scale = tensor("s", channel_dims, data_type)
    bias = tensor("b", channel_dims, data_type)
    residual = tensor("a", y_dims, data_type)
    convolved = tensor("A", y_dims, data_type, virtual=True)
    scaled = tensor("B", y_dims, data_type, virtual=True)
    biased = tensor("C", y_dims, data_type, virtual=True)
    added = tensor("D", y_dims, data_type, virtual=True)
    y = tensor("y", y_dims, data_type)

    # Leaky ReLU has no mode of its own: it is ReLU with a slope below the lower clip.
    leaky_relu_desc = (
        fe.PointWiseDescBuilder()
        .setMode(fe.PointwiseMode_t.RELU_FWD)
        .setComputeType(fe.DataType_t.FLOAT)
        .setReluLowerClipSlope(0.01)
        .build()
    )

    conv_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_2d(padding=1))
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(scale)
        .setyDesc(scaled)
        .setpwDesc(pointwise(fe.PointwiseMode_t.MUL))
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(scaled)
        .setbDesc(bias)
        .setyDesc(biased)
        .setpwDesc(pointwise(fe.PointwiseMode_t.ADD))
        .build()
    )
    add_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(biased)
        .setbDesc(residual)
        .setyDesc(added)
        .setpwDesc(pointwise(fe.PointwiseMode_t.ADD))
        .build()
    )
    relu_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(added)
        .setyDesc(y)
        .setpwDesc(leaky_relu_desc)
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(5, [conv_op, scale_op, bias_op, add_op, relu_op])
        .build()
    )


@sample
def conv_scale_bias_add_leaky_relu(run: Run) -> None:
    """Convolve, scale, bias, add a residual, apply leaky ReLU.

    At inference, batch normalization is a scale and a bias, so this whole layer is one kernel.
    """
    run.plan_and_check(
        conv_scale_bias_add_leaky_relu_graph(run.target, fe.CUDNN_DATA_HALF, size=31)
    )


@sample
def conv_scale_bias_add_leaky_relu_float(run: Run) -> None:
    """Convolve, scale, bias, add and apply leaky ReLU, in float.

    Unfused, each of the four intermediate images would take 128 MiB.
    """
    graph = conv_scale_bias_add_leaky_relu_graph(run.target, fe.CUDNN_DATA_FLOAT, size=512)
    (plan,) = run.plan(graph)
    run.execute(graph, plan)
    run.check(conv_scale_bias_add_leaky_relu_graph(run.handle, fe.CUDNN_DATA_FLOAT, size=32))
