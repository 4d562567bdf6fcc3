"""FP8 convolutions, forward and backward. They sum in float and are scaled back into FP8."""

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from ..harness.descriptors import conv_2d, pointwise

SCALAR = [1, 1, 1, 1]
# The sums reach about 250, and E4M3 ends at 448. These descales of the two inputs ("s" and "t")
# and this scale of the output ("u") keep the results well inside that.
SCALES = {"s": 0.3, "t": 0.05, "u": 40.0}


def conv_scale_graph(target: Target, batch: int = 64, size: int = 56) -> fe.OperationGraph:
    """Build conv(x, w) * scale, from FP8 to FP8."""
    in_channels, out_channels = 128, 256
    y_dims = [batch, out_channels, size, size]

    x = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_FP8_E4M3)
    w = tensor("w", [out_channels, in_channels, 3, 3], fe.CUDNN_DATA_FP8_E4M3)
    scale = tensor("s", SCALAR, fe.CUDNN_DATA_FLOAT)
    convolved = tensor("y", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    y = tensor("a", y_dims, fe.CUDNN_DATA_FP8_E4M3)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(convolved)
        .setcDesc(conv_2d(padding=1))
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(scale)
        .setyDesc(y)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_MUL))
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(2, [conv_op, scale_op])
        .build()
    )


@sample
def fp8_conv_scale(run: Run) -> None:
    """Convolve FP8, and scale the result back into FP8.

    The scale must come before the rounding to FP8. Unfused, that would mean storing floats.
    """
    graph = conv_scale_graph(run.target)
    inputs = {"s": SCALES["s"]}
    (plan,) = run.plan(graph)
    run.execute(graph, plan, inputs)
    run.check(conv_scale_graph(run.handle, batch=4, size=16), inputs=inputs)


def descale_amax_scale(sums: fe.Tensor) -> list[fe.Operation]:
    """Build the epilogue of FP8 training: undo both inputs' scales, find the amax, scale anew."""
    dims = sums.getDim()

    data_descale = tensor("s", SCALAR, fe.CUDNN_DATA_FLOAT)
    filter_descale = tensor("t", SCALAR, fe.CUDNN_DATA_FLOAT)
    output_scale = tensor("u", SCALAR, fe.CUDNN_DATA_FLOAT)
    partly_descaled = tensor("a", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    descaled = tensor("b", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    output = tensor("c", dims, fe.CUDNN_DATA_FP8_E4M3)
    amax = tensor("r", SCALAR, fe.CUDNN_DATA_FLOAT)

    mul_desc = pointwise(fe.CUDNN_POINTWISE_MUL)
    amax_desc = (
        fe.ReductionDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setReductionOp(fe.CUDNN_REDUCE_TENSOR_AMAX)
        .build()
    )

    data_descale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(sums)
        .setbDesc(data_descale)
        .setyDesc(partly_descaled)
        .setpwDesc(mul_desc)
        .build()
    )
    filter_descale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(partly_descaled)
        .setbDesc(filter_descale)
        .setyDesc(descaled)
        .setpwDesc(mul_desc)
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(descaled)
        .setbDesc(output_scale)
        .setyDesc(output)
        .setpwDesc(mul_desc)
        .build()
    )
    amax_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .setxDesc(descaled)
        .setyDesc(amax)
        .setreductionDesc(amax_desc)
        .build()
    )
    return [data_descale_op, filter_descale_op, scale_op, amax_op]


def conv_descale_amax_scale_graph(
    target: Target, batch: int = 64, size: int = 56
) -> fe.OperationGraph:
    """Build an FP8 convolution with the training epilogue."""
    in_channels, out_channels = 128, 256

    x = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_FP8_E4M3)
    w = tensor("w", [out_channels, in_channels, 3, 3], fe.CUDNN_DATA_FP8_E4M3)
    sums = tensor("y", [batch, out_channels, size, size], fe.CUDNN_DATA_FLOAT, virtual=True)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(sums)
        .setcDesc(conv_2d(padding=1))
        .build()
    )

    operations = [conv_op, *descale_amax_scale(sums)]
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph(operations).build()


@sample
def fp8_conv_descale_amax_scale(run: Run) -> None:
    """Convolve FP8, descale, find the amax, and scale to FP8.

    The largest magnitude sets the next step's scale. Only a fused kernel sees it before rounding.
    """
    graph = conv_descale_amax_scale_graph(run.target)
    (plan,) = run.plan(graph)
    run.execute(graph, plan, SCALES)
    run.check(conv_descale_amax_scale_graph(run.handle, batch=4, size=16), inputs=SCALES)


@sample
def fp8_dgrad_descale_amax_scale(run: Run) -> None:
    """Take an FP8 data gradient, descale, find amax, and scale.

    As in the forward pass, fusing lets the amax see float values that are never stored.
    """
    batch, in_channels, out_channels, size, filter_size = 64, 256, 256, 14, 3
    w_dims = [out_channels, in_channels, filter_size, filter_size]
    # FP8 tensor cores want the summed axis innermost, and here that is the output channels.
    w_strides = [1, filter_size**2 * out_channels, filter_size * out_channels, out_channels]

    dy = tensor("y", [batch, out_channels, size, size], fe.CUDNN_DATA_FP8_E4M3)
    w = tensor("w", w_dims, fe.CUDNN_DATA_FP8_E4M3, w_strides)
    sums = tensor("x", [batch, in_channels, size, size], fe.CUDNN_DATA_FLOAT, virtual=True)

    # A backward convolution also takes dx through setxDesc, and dy through setyDesc.
    dgrad_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .setyDesc(dy)
        .setwDesc(w)
        .setxDesc(sums)
        .setcDesc(conv_2d(padding=1))
        .build()
    )

    operations = [dgrad_op, *descale_amax_scale(sums)]
    graph = fe.OperationGraphBuilder().setHandle(run.target).setOperationGraph(operations).build()
    run.plan_and_check(graph, SCALES)
