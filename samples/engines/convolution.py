"""The small float convolutions on which these samples show their ways to a plan."""

import cudnnfe as fe

from ..harness import Target, row_major, tensor

FORWARD = fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR
BACKWARD_DATA = fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
BACKWARD_FILTER = fe.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR


def unpadded_convolution(compute_type: fe.cudnnDataType_t) -> fe.ConvDesc:
    """Describe a true convolution, with the filter flipped."""
    return (
        fe.ConvDescBuilder()
        .setComputeType(compute_type)
        .setMathMode(fe.CUDNN_CONVOLUTION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, [1, 1])
        .setPrePadding(2, [0, 0])
        .setPostPadding(2, [0, 0])
        .setDilation(2, [1, 1])
        .build()
    )


def convolution_graph(
    target: Target,
    kind: fe.cudnnBackendDescriptorType_t = FORWARD,
    *,
    batch: int = 8,
    size: int = 4,
    window: int = 1,
) -> fe.OperationGraph:
    """Describe a convolution of 32 channels in NCHW, or one of its gradients."""
    channels, out_size = 32, size - window + 1
    x, w, y = (
        tensor(uid, dims, fe.CUDNN_DATA_FLOAT, row_major(dims), alignment=4)
        for uid, dims in {
            "x": [batch, channels, size, size],
            "w": [channels, channels, window, window],
            "y": [batch, channels, out_size, out_size],
        }.items()
    )
    # The backward kinds take x, w and y as other names for dx, dw and dy.
    operation = (
        fe.OperationBuilder(kind)
        .setxDesc(x)
        .setwDesc(w)
        .setyDesc(y)
        .setcDesc(unpadded_convolution(fe.CUDNN_DATA_FLOAT))
        .setAlpha(1.0)
        .setBeta(0.0)
        .build()
    )
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph(1, [operation]).build()
