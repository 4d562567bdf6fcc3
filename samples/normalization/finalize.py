"""The step of fused batch normalization that lies between two convolutions."""

import cudnnfe as fe

from ..harness import Run, sample, tensor


@sample
def bn_finalize(run: Run) -> None:
    """Turn per-channel sums into batch norm's scale and bias.

    One convolution's epilogue makes the sums, and the next one's prologue applies the scale and
    the bias. So batch normalization needs no pass of its own over the images.
    """
    channels = 32
    channel_dims, scalar_dims = [1, channels, 1, 1], [1, 1, 1, 1]

    sums = tensor("d", channel_dims, fe.CUDNN_DATA_FLOAT)
    square_sums = tensor("e", channel_dims, fe.CUDNN_DATA_FLOAT)
    scale = tensor("f", channel_dims, fe.CUDNN_DATA_FLOAT)
    bias = tensor("g", channel_dims, fe.CUDNN_DATA_FLOAT)
    previous_mean = tensor("h", channel_dims, fe.CUDNN_DATA_FLOAT)
    previous_variance = tensor("i", channel_dims, fe.CUDNN_DATA_FLOAT)
    next_mean = tensor("j", channel_dims, fe.CUDNN_DATA_FLOAT)
    next_variance = tensor("k", channel_dims, fe.CUDNN_DATA_FLOAT)
    saved_mean = tensor("l", channel_dims, fe.CUDNN_DATA_FLOAT)
    saved_inverse_deviation = tensor("m", channel_dims, fe.CUDNN_DATA_FLOAT)
    equivalent_scale = tensor(200, channel_dims, fe.CUDNN_DATA_FLOAT)
    equivalent_bias = tensor(201, channel_dims, fe.CUDNN_DATA_FLOAT)
    # A by-value tensor is read from the host when the plan is executed.
    epsilon = tensor(300, scalar_dims, fe.CUDNN_DATA_DOUBLE, by_value=True)
    decay = tensor(301, scalar_dims, fe.CUDNN_DATA_DOUBLE, by_value=True)
    count = tensor(302, scalar_dims, fe.CUDNN_DATA_INT64, by_value=True)

    finalize_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR)
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setBNFinalizeMode(fe.CUDNN_BN_FINALIZE_STATISTICS_TRAINING)
        .setSumDesc(sums)
        .setSqSumDesc(square_sums)
        .setScaleAndBias(scale, bias)
        .setEqScaleAndBias(equivalent_scale, equivalent_bias)
        .setPrevRunningMeanAndVar(previous_mean, previous_variance)
        .setNextRunningMeanAndVar(next_mean, next_variance)
        .setSavedMeanAndInvVar(saved_mean, saved_inverse_deviation)
        .setEpsilonTensor(epsilon)
        .setExpDecayFactorTensor(decay)
        .setAccumCountTensor(count)
        .build()
    )

    graph = (
        fe.OperationGraphBuilder().setHandle(run.target).setOperationGraph(1, [finalize_op]).build()
    )
    # Epsilon is large, so that leaving it out would show.
    run.plan_and_check(graph, {epsilon: 0.05, decay: 0.1, count: 64})
