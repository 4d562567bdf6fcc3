"""Pooling that also records where its maxima were, and pooling with an int8 epilogue."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, sample, tensor
from ..harness.descriptors import pointwise


@sample
def max_pool_with_index(run: Run) -> None:
    """Max-pool, and record where each maximum was.

    One pass writes both, and the backward pass then needs a byte per output instead of all of x.
    """
    batch, channels, size = 1, 64, 112
    window, stride, padding = 3, 2, 1
    pooled_size = (size + 2 * padding - window) // stride + 1
    y_dims = [batch, channels, pooled_size, pooled_size]

    x = tensor("x", [batch, channels, size, size], fe.CUDNN_DATA_HALF)
    y = tensor("y", y_dims, fe.CUDNN_DATA_HALF)
    index = tensor("i", y_dims, fe.CUDNN_DATA_INT8)

    pool_desc = (
        fe.ResampleDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setNanPropagation(fe.CUDNN_PROPAGATE_NAN)
        .setResampleMode(fe.ResampleMode_t.MAXPOOL)
        .setPaddingMode(fe.PaddingMode_t.NEG_INF_PAD)
        .setSpatialDim(2, [window, window])
        .setSpatialStride(2, [stride, stride])
        .setPrePadding(2, [padding, padding])
        .setPostPadding(2, [padding, padding])
        .build()
    )

    pool_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR)
        .setxDesc(x)
        .setyDesc(y)
        .setidxDesc(index)
        .setResampleDesc(pool_desc)
        .build()
    )

    graph = fe.OperationGraphBuilder().setHandle(run.target).setOperationGraph(1, [pool_op]).build()
    run.plan_and_check(graph)


@sample
def pool_scale_bias_relu_int8(run: Run) -> None:
    """Average-pool int8, then scale, add a bias and apply ReLU.

    Fused, the averages stay in float and are rounded to int8 only once, at the end.
    """
    batch, channels, size, window = 16, 16, 32, 2
    x_dims = [batch, channels, size, size]
    y_dims = [batch, channels, size // window, size // window]
    channel_dims = [1, channels, 1, 1]

    x = tensor("x", x_dims, fe.CUDNN_DATA_INT8)
    scale = tensor("s", channel_dims, fe.CUDNN_DATA_FLOAT)
    bias = tensor("b", channel_dims, fe.CUDNN_DATA_FLOAT)
    pooled = tensor("A", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    scaled = tensor("B", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    biased = tensor("C", y_dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    y = tensor("y", y_dims, fe.CUDNN_DATA_INT8)

    # Windows, strides and paddings are fractions, because interpolation shares this descriptor.
    side, zero = fe.cudnnFraction_t(window, 1), fe.cudnnFraction_t(0, 1)
    pool_desc = (
        fe.ResampleDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setNanPropagation(fe.CUDNN_PROPAGATE_NAN)
        .setResampleMode(fe.CUDNN_RESAMPLE_AVGPOOL)
        .setPaddingMode(fe.CUDNN_ZERO_PAD)
        .setSpatialDim(2, [side, side])
        .setSpatialStride(2, [side, side])
        .setPrePadding(2, [zero, zero])
        .setPostPadding(2, [zero, zero])
        .build()
    )

    pool_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR)
        .setxDesc(x)
        .setyDesc(pooled)
        .setResampleDesc(pool_desc)
        .build()
    )
    scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(pooled)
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
        .setOperationGraph(4, [pool_op, scale_op, bias_op, relu_op])
        .build()
    )
    # Results must spread over int8's range, or rounding would hide a wrong one.
    inputs = {
        x: np.random.default_rng(0).integers(-100, 100, x_dims),
        scale: np.linspace(0.5, 1.25, channels),
        bias: np.linspace(20, -10, channels),
    }
    run.plan_and_check(graph, inputs)
