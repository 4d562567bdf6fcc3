"""ReLU's gradient, applied to a convolution's result before it is stored."""

import cudnnfe as fe

from ..harness import Run, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


@sample
def conv_drelu(run: Run) -> None:
    """Convolve a gradient, and send it back through ReLU.

    With stride 1, a forward convolution with a rearranged filter gives the data gradient. Fused,
    that gradient is masked before it is ever stored.
    """
    batch, in_channels, out_channels, height, width = 4, 24, 32, 48, 64
    dx_dims = [batch, out_channels, height, width]

    dy = tensor("e", [batch, in_channels, height, width], fe.CUDNN_DATA_HALF, alignment=4)
    w = tensor("f", [out_channels, in_channels, 3, 3], fe.CUDNN_DATA_HALF, alignment=4)
    relu_input = tensor(201, dx_dims, fe.CUDNN_DATA_HALF, alignment=4)
    d_activation = tensor(1001, dx_dims, fe.CUDNN_DATA_FLOAT, alignment=4, virtual=True)
    dx = tensor(301, dx_dims, fe.CUDNN_DATA_HALF, alignment=4)

    conv_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .setxDesc(dy)
        .setwDesc(w)
        .setyDesc(d_activation)
        .setcDesc(conv_2d(padding=1))
        .build()
    )
    drelu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setdyDesc(d_activation)
        .setxDesc(relu_input)
        .setdxDesc(dx)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_BWD))
        .build()
    )

    graph = (
        fe.OperationGraphBuilder()
        .setHandle(run.target)
        .setOperationGraph(2, [conv_op, drelu_op])
        .build()
    )
    run.plan_and_check(graph)


@sample
def dgrad_drelu(run: Run) -> None:
    """Send a gradient back through a convolution and ReLU.

    Fused, the convolution's data gradient is masked in registers and written once.
    """
    batch, channels, size, filter_size = 4, 32, 32, 3
    out_size = size - filter_size + 1
    dx_dims = [batch, channels, size, size]

    dy = tensor(301, [batch, channels, out_size, out_size], fe.CUDNN_DATA_HALF, alignment=4)
    w = tensor("f", [channels, channels, filter_size, filter_size], fe.CUDNN_DATA_HALF, alignment=4)
    relu_input = tensor(201, dx_dims, fe.CUDNN_DATA_HALF, alignment=4)
    d_activation = tensor(1001, dx_dims, fe.CUDNN_DATA_HALF, alignment=4, virtual=True)
    dx = tensor("e", dx_dims, fe.CUDNN_DATA_HALF, alignment=4)

    dgrad_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .setdyDesc(dy)
        .setwDesc(w)
        .setdxDesc(d_activation)
        .setcDesc(conv_2d(padding=0))
        .build()
    )
    drelu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setdyDesc(d_activation)
        .setxDesc(relu_input)
        .setdxDesc(dx)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_BWD))
        .build()
    )

    graph = (
        fe.OperationGraphBuilder()
        .setHandle(run.target)
        .setOperationGraph(2, [dgrad_op, drelu_op])
        .build()
    )
    run.plan_and_check(graph)
