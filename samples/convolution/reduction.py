"""A convolution whose output is summed and never stored. Every builder call is spelled out."""

import cudnnfe as fe

from ..harness import Run, channels_last, sample


@sample
def conv_column_reduction(run: Run) -> None:
    """Sum a convolution over the batch and the image, for each output channel.

    Fused, the convolution's output stays in registers: only 256 floats are written.
    """
    batch, in_channels, out_channels, size = 32, 32, 256, 7
    x_dims = [batch, in_channels, size, size]
    w_dims = [out_channels, in_channels, 1, 1]
    y_dims = [batch, out_channels, size, size]
    sum_dims = [1, out_channels, 1, 1]

    x = (
        fe.TensorBuilder()
        .setDim(4, x_dims)
        .setStride(4, channels_last(x_dims))
        .setId("x")
        .setAlignment(16)
        .setDataType(fe.CUDNN_DATA_HALF)
        .build()
    )
    w = (
        fe.TensorBuilder()
        .cloneFrom(x, "w")
        .setDim(4, w_dims)
        .setStride(4, channels_last(w_dims))
        .build()
    )
    y = (
        fe.TensorBuilder()
        .cloneFrom(x, "y")
        .setDim(4, y_dims)
        .setStride(4, channels_last(y_dims))
        .setVirtual()
        .build()
    )
    sums = (
        fe.TensorBuilder()
        .setDim(4, sum_dims)
        .setStride(4, channels_last(sum_dims))
        .setId("r")
        .setAlignment(16)
        .setDataType(fe.CUDNN_DATA_FLOAT)
        .build()
    )

    conv_desc = (
        fe.ConvDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setMathMode(fe.CUDNN_CROSS_CORRELATION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, [1, 1])
        .setPrePadding(2, [0, 0])
        .setPostPadding(2, [0, 0])
        .setDilation(2, [1, 1])
        .build()
    )
    sum_desc = (
        fe.ReductionDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setReductionOp(fe.CUDNN_REDUCE_TENSOR_ADD)
        .build()
    )

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(y)
        .setcDesc(conv_desc)
        .build()
    )
    sum_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .setxDesc(y)
        .setyDesc(sums)
        .setreductionDesc(sum_desc)
        .build()
    )

    graph = (
        fe.OperationGraphBuilder()
        .setHandle(run.target)
        .setOperationGraph(2, [conv_op, sum_op])
        .build()
    )
    run.plan_and_check(graph)
