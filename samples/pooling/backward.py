"""The gradients of average pooling and of max pooling."""

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor


def pool_backward_graph(
    target: Target, mode: fe.ResampleMode_t, padding_mode: fe.PaddingMode_t
) -> fe.OperationGraph:
    """Build the gradient of pooling over windows that do not overlap."""
    batch, channels, size, window = 1, 16, 20, 2
    dy_dims = [batch, channels, size // window, size // window]

    dy = tensor("y", dy_dims, fe.CUDNN_DATA_HALF)
    dx = tensor("x", [batch, channels, size, size], fe.CUDNN_DATA_HALF)

    pool_desc = (
        fe.ResampleDescBuilder()
        .setComputeType(fe.DataType_t.FLOAT)
        .setNanPropagation(fe.CUDNN_PROPAGATE_NAN)
        .setResampleMode(mode)
        .setPaddingMode(padding_mode)
        .setSpatialDim(2, [window, window])
        .setSpatialStride(2, [window, window])
        .setPrePadding(2, [0, 0])
        .setPostPadding(2, [0, 0])
        .build()
    )

    pool_builder = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_RESAMPLE_BWD_DESCRIPTOR)
        .setdxDesc(dx)
        .setdyDesc(dy)
        .setResampleDesc(pool_desc)
    )
    if mode is fe.ResampleMode_t.MAXPOOL:
        pool_builder.setidxDesc(tensor("i", dy_dims, fe.CUDNN_DATA_INT8))
    pool_op = pool_builder.build()

    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph(1, [pool_op]).build()


@sample
def pool_backward(run: Run) -> None:
    """Send gradients back through average and max pooling.

    Nothing is fused, and neither reads x: an average shares dy out evenly, and a maximum follows
    the index tensor that the forward pass wrote.
    """
    graphs = [
        pool_backward_graph(
            run.target, fe.ResampleMode_t.AVGPOOL_INCLUDE_PADDING, fe.PaddingMode_t.ZERO_PAD
        ),
        pool_backward_graph(run.target, fe.ResampleMode_t.MAXPOOL, fe.PaddingMode_t.NEG_INF_PAD),
    ]
    for graph, plan in zip(graphs, run.plan(*graphs), strict=True):
        run.check(graph, plan)
