"""Batch normalization whose statistics are shared between two GPUs."""

from typing import Any

import numpy as np

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor

HALF, FLOAT, DOUBLE = fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_FLOAT, fe.CUDNN_DATA_DOUBLE
BATCH, CHANNELS, SIZE, GPUS = 8, 32, 16, 2
PER_CHANNEL, ONE = [1, CHANNELS, 1, 1], [1, 1, 1, 1]
SLOT = 4 * CHANNELS  # what one GPU posts: two sums for each channel, each followed by a flag
PEER_STRIDES = [SLOT, 1, SLOT, SLOT]
X, EPSILON, DECAY = 100, 300, 301
Y, FORWARD_PEERS = 101, (200, 201)
DY, DX, D_SCALE, D_BIAS, BACKWARD_PEERS = 101, 200, 201, 202, (105, 106)


def forward_graph(target: Target, batch: int, peers: tuple[int, ...]) -> fe.OperationGraph:
    """Describe training: y, the batch's statistics, and the running ones."""
    dims = [batch, CHANNELS, SIZE, SIZE]
    scale, bias, old_mean, old_variance, new_mean, new_variance, mean, inverse_deviation = (
        tensor(uid, PER_CHANNEL, FLOAT) for uid in range(102, 110)
    )
    operation = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR)
        .setNormalizationMode(fe.CUDNN_BATCH_NORM)
        .setNormFwdPhase(fe.CUDNN_NORM_FWD_TRAINING)
        .setxDesc(tensor(X, dims, HALF))
        .setScaleAndBias(scale, bias)
        .setPrevRunningMeanAndVar(old_mean, old_variance)
        .setNextRunningMeanAndVar(new_mean, new_variance)
        .setSavedMeanAndInvVar(mean, inverse_deviation)
        .setEpsilonTensor(tensor(EPSILON, ONE, DOUBLE, by_value=True))
        .setExpDecayFactorTensor(tensor(DECAY, ONE, DOUBLE, by_value=True))
        .setPeerStatTensor([tensor(uid, dims, FLOAT, PEER_STRIDES) for uid in peers])
        .setyDesc(tensor(Y, dims, HALF))
        .build()
    )
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph([operation]).build()


def backward_graph(target: Target, batch: int, peers: tuple[int, ...]) -> fe.OperationGraph:
    """Describe the gradients of x, the scale and the bias."""
    dims = [batch, CHANNELS, SIZE, SIZE]
    scale, mean, inverse_deviation, d_scale, d_bias = (
        tensor(uid, PER_CHANNEL, FLOAT) for uid in (102, 103, 104, D_SCALE, D_BIAS)
    )
    builder = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR)
        .setNormalizationMode(fe.NormMode_t.BATCH_NORM)
        .setxDesc(tensor(X, dims, HALF))
        .setdyDesc(tensor(DY, dims, HALF))
        .setScale(scale)
        .setSavedMeanAndInvVar(mean, inverse_deviation)
        .setEpsilonTensor(tensor(EPSILON, ONE, DOUBLE, by_value=True))
        .setDScaleAndDBias(d_scale, d_bias)
        .setdxDesc(tensor(DX, dims, HALF))
    )
    for uid in peers:
        builder.addPeerStatTensor(tensor(uid, [GPUS, SLOT, 1, 1], FLOAT, PEER_STRIDES))
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph([builder.build()]).build()


def _check_beside_idle_peer(
    run: Run, plan: fe.ExecutionPlan, whole: fe.OperationGraph, peers: tuple[int, ...], output: int
) -> None:
    """Run as one of two GPUs, and compare with one GPU that has both halves of the batch."""
    ours = np.arange(GPUS * BATCH).reshape(-1, 1, 1, 1) < BATCH
    random = np.random.default_rng(0)
    inputs = {
        uid: random.standard_normal((GPUS * BATCH, CHANNELS, SIZE, SIZE)) * ours
        for uid in {X, DY} - {output}
    }
    trial = fe.testing.Trial(whole, run.handle, inputs)
    # The kernel waits until its peer's flags are set, so we post the peer's sums, all 0, for it.
    posted = np.tile(np.array([0, 1], np.int32), BATCH * SIZE * SLOT).view(np.float32)
    mailboxes: dict[int, Any] = {uid: fe.DeviceArray.from_numpy(posted) for uid in peers}
    plan.execute(run.handle, trial.values | mailboxes)
    averaged = (D_SCALE, D_BIAS) if output == DX else ()  # over the GPUs, rather than summed
    run.compare(trial, plan, where={output: ours} | dict.fromkeys(averaged, False))
    for uid in averaged:
        run.expect(trial.result(uid), fe.testing.evaluate(whole, trial.inputs)[uid] / GPUS, 1e-2)


@sample
def batch_norm(run: Run) -> None:
    """Batch normalization across two GPUs, forward and backward.

    Fused, the GPUs swap their sums inside the kernel. Here the second GPU's batch is all zeros.
    """
    forward, backward = run.plan(
        forward_graph(run.target, BATCH, FORWARD_PEERS),
        backward_graph(run.target, BATCH, BACKWARD_PEERS),
    )
    whole = GPUS * BATCH
    _check_beside_idle_peer(run, forward, forward_graph(run.handle, whole, ()), FORWARD_PEERS, Y)
    _check_beside_idle_peer(
        run, backward, backward_graph(run.handle, whole, ()), BACKWARD_PEERS, DX
    )
