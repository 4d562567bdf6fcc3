"""An epilogue that depends on where in the image an element lies."""

import cudnnfe as fe

from ..harness import Run, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


@sample
def conv_index_select(run: Run) -> None:
    """Convolve, then scale, bias and ReLU only a band of rows.

    Rows outside the band keep the plain convolution. Fused, the row numbers and the three masks
    are worked out in registers and take no memory.
    """
    batch, channels, height, width = 1, 64, 168, 200
    dims = [batch, channels, height, width]
    channel_dims = [1, channels, 1, 1]

    x = tensor("x", dims, fe.CUDNN_DATA_HALF)
    w = tensor("w", [channels, channels, 3, 3], fe.CUDNN_DATA_HALF)
    scale = tensor("s", channel_dims, fe.CUDNN_DATA_HALF)
    bias = tensor("b", channel_dims, fe.CUDNN_DATA_HALF)
    first_row = tensor("t", [1, 1, 1, 1], fe.CUDNN_DATA_INT32)
    last_row = tensor("u", [1, 1, 1, 1], fe.CUDNN_DATA_INT32)
    convolved = tensor("A", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    scaled = tensor("B", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    biased = tensor("C", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    activated = tensor("D", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    row = tensor("I", dims, fe.CUDNN_DATA_INT32, virtual=True)
    above = tensor("m", dims, fe.CUDNN_DATA_BOOLEAN, virtual=True)
    below = tensor("n", dims, fe.CUDNN_DATA_BOOLEAN, virtual=True)
    outside = tensor("M", dims, fe.CUDNN_DATA_BOOLEAN, virtual=True)
    y = tensor("y", dims, fe.CUDNN_DATA_HALF)

    row_desc = (
        fe.PointWiseDescBuilder()
        .setMode(fe.CUDNN_POINTWISE_GEN_INDEX)
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setAxis(2)
        .build()
    )
    or_desc = (
        fe.PointWiseDescBuilder()
        .setMode(fe.CUDNN_POINTWISE_LOGICAL_OR)
        .setComputeType(fe.CUDNN_DATA_BOOLEAN)
        .build()
    )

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
        .setyDesc(activated)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_FWD))
        .build()
    )
    # GEN_INDEX takes only the shape from its input.
    row_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(activated)
        .setyDesc(row)
        .setpwDesc(row_desc)
        .build()
    )
    above_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(row)
        .setbDesc(first_row)
        .setyDesc(above)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_CMP_LT))
        .build()
    )
    below_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(row)
        .setbDesc(last_row)
        .setyDesc(below)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_CMP_GT))
        .build()
    )
    outside_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(above)
        .setbDesc(below)
        .setyDesc(outside)
        .setpwDesc(or_desc)
        .build()
    )
    # BINARY_SELECT gives x where t is true, and b elsewhere.
    select_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(convolved)
        .setbDesc(activated)
        .settDesc(outside)
        .setyDesc(y)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_BINARY_SELECT))
        .build()
    )

    operations = [conv_op, scale_op, bias_op, relu_op]
    operations += [row_op, above_op, below_op, outside_op, select_op]
    graph = fe.OperationGraphBuilder().setHandle(run.target).setOperationGraph(operations).build()
    run.plan_and_check(graph, {first_row: 40, last_row: 120})
