"""The backward pass of batch normalization, ReLU and a convolution, in one graph."""

import cudnnfe as fe

from ..harness import Run, sample, tensor
from ..harness.descriptors import conv_2d, pointwise


@sample
def dgrad_drelu_bn_bwd_weights(run: Run) -> None:
    """Take dgrad and dReLU, then batch norm's weight gradients.

    ReLU's input is computed again from x, so the forward pass need not store it. The graph also
    gives three factors for each channel, with which the next kernel can form batch norm's dx as
    dy_factor * d_normalized + x_factor * x + offset.
    """
    batch, channels, out_channels, size = 2, 8, 16, 56
    dims = [batch, channels, size, size]
    channel_dims = [1, channels, 1, 1]

    x = tensor("d", dims, fe.CUDNN_DATA_HALF)
    w = tensor("e", [out_channels, channels, 3, 3], fe.CUDNN_DATA_HALF)
    dy = tensor("f", [batch, out_channels, size, size], fe.CUDNN_DATA_HALF)
    scale = tensor(200, channel_dims, fe.CUDNN_DATA_FLOAT)
    bias = tensor(201, channel_dims, fe.CUDNN_DATA_FLOAT)
    mean = tensor(202, channel_dims, fe.CUDNN_DATA_FLOAT)
    inverse_deviation = tensor(203, channel_dims, fe.CUDNN_DATA_FLOAT)

    d_activation = tensor(500, dims, fe.CUDNN_DATA_HALF, virtual=True)
    centered = tensor(402, dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    standardized = tensor(403, dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    scaled = tensor(400, dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    normalized = tensor(401, dims, fe.CUDNN_DATA_FLOAT, virtual=True)

    d_normalized = tensor("g", dims, fe.CUDNN_DATA_HALF)
    d_scale = tensor(300, channel_dims, fe.CUDNN_DATA_FLOAT)
    d_bias = tensor(301, channel_dims, fe.CUDNN_DATA_FLOAT)
    dy_factor = tensor(302, channel_dims, fe.CUDNN_DATA_FLOAT)
    x_factor = tensor(303, channel_dims, fe.CUDNN_DATA_FLOAT)
    offset = tensor(304, channel_dims, fe.CUDNN_DATA_FLOAT)

    dgrad_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .setdyDesc(dy)
        .setwDesc(w)
        .setdxDesc(d_activation)
        .setcDesc(conv_2d(padding=1))
        .build()
    )
    center_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(x)
        .setbDesc(mean)
        .setyDesc(centered)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_SUB))
        .build()
    )
    standardize_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(centered)
        .setbDesc(inverse_deviation)
        .setyDesc(standardized)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_MUL))
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(standardized)
        .setbDesc(scale)
        .setyDesc(scaled)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_MUL))
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(scaled)
        .setbDesc(bias)
        .setyDesc(normalized)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_ADD))
        .build()
    )
    drelu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setdyDesc(d_activation)
        .setxDesc(normalized)
        .setdxDesc(d_normalized)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_RELU_BWD))
        .build()
    )
    weights_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR)
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setxDesc(x)
        .setdyDesc(d_normalized)
        .setSavedMeanAndInvVar(mean, inverse_deviation)
        .setScale(scale)
        .setDScaleAndDBias(d_scale, d_bias)
        .setEqScalesAndBias(dy_factor, x_factor, offset)
        .build()
    )

    operations = [dgrad_op, center_op, standardize_op, scale_op, bias_op, drelu_op, weights_op]
    graph = fe.OperationGraphBuilder().setHandle(run.target).setOperationGraph(operations).build()
    run.plan_and_check(graph)
