"""The two descriptor chains that nearly every fusion repeats."""

import cudnnfe as fe


def conv_2d(padding: int, compute_type: fe.cudnnDataType_t = fe.CUDNN_DATA_FLOAT) -> fe.ConvDesc:
    """Describe a cross-correlation with stride 1, no dilation and the same padding all round."""
    return (
        fe.ConvDescBuilder()
        .setComputeType(compute_type)
        .setMathMode(fe.CUDNN_CROSS_CORRELATION)
        .setSpatialDimCount(2)
        .setSpatialStride(2, [1, 1])
        .setPrePadding(2, [padding, padding])
        .setPostPadding(2, [padding, padding])
        .setDilation(2, [1, 1])
        .build()
    )


def pointwise(mode: fe.cudnnPointwiseMode_t | fe.PointwiseMode_t) -> fe.PointWiseDesc:
    """Describe a pointwise mode computed in float. Any number of operations may share it."""
    return fe.PointWiseDescBuilder().setMode(mode).setComputeType(fe.CUDNN_DATA_FLOAT).build()
