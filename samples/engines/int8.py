"""Convolutions of int8 vectors, whose engines want their channels in fours or thirty-twos."""

import numpy as np
from numpy.typing import NDArray

import cudnnfe as fe

from ..harness import Run, Target, row_major, sample
from .convolution import FORWARD, unpadded_convolution
from .finding import find_fastest

ONCE = fe.CudnnFindSamplingTechnique.CUDNN_FIND_SAMPLE_ONCE
ERRATA = {"version": 1, "rules": [{"rule_id": "an example", "operation": "ConvFwd", "engine": 1}]}


def vectorized(uid: str, dims: list[int], vector: int, *, reordered: bool = False) -> fe.Tensor:
    """Build an int8 tensor. Its dims and strides count vectors, not channels."""
    dims = [dims[0], dims[1] // vector, *dims[2:]]
    return (
        fe.TensorBuilder()
        .setDim(4, dims)
        .setStride(4, row_major(dims))
        .setId(uid)
        .setAlignment(16)
        .setDataType(fe.CUDNN_DATA_INT8)
        .setVectorCountAndDimension(vector, 1)
        .setReorderType(fe.TensorReordering_t.INT8x32 if reordered else fe.TensorReordering_t.NONE)
        .build()
    )


def int8_graph(
    target: Target, vector: int, *, batch: int, out_channels: int, size: int
) -> tuple[fe.OperationGraph, fe.Tensor]:
    """Describe a 3 x 3 convolution of 64 channels, summed in int32. Return its filter too."""
    w = vectorized("w", [out_channels, 64, 3, 3], vector, reordered=vector == 32)
    operation = (
        fe.OperationBuilder(FORWARD)
        .setxDesc(vectorized("x", [batch, 64, size, size], vector))
        .setwDesc(w)
        .setyDesc(vectorized("y", [batch, out_channels, size - 2, size - 2], vector))
        .setcDesc(unpadded_convolution(fe.CUDNN_DATA_INT32))
        .build()
    )
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph([operation]).build(), w


def _small_weights(w: fe.Tensor, vector: int) -> NDArray[np.int8]:
    """Draw weights of -1, 0 and 1, so that few sums leave int8's range."""
    return np.random.default_rng(0).integers(-1, 2, [*w.getDim(), vector], np.int8)


@sample
def conv_int8x4(run: Run) -> None:
    """An int8 convolution on DP4A, found by timing."""
    graph, w = int8_graph(run.target, 4, batch=4, out_channels=64, size=224)
    run.described(graph)
    run.check(graph, find_fastest(run, graph), {w: _small_weights(w, 4)})


@sample
def conv_int8x32(run: Run) -> None:
    """An int8 convolution on tensor cores, timed by hand.

    These engines read the filter in an order of their own, into which it is put once.
    """
    graph, w = int8_graph(run.target, 32, batch=7, out_channels=32, size=21)
    run.described(graph)

    configs = fe.get_heuristics_list(
        [fe.CUDNN_HEUR_MODE_A, fe.CUDNN_HEUR_MODE_FALLBACK], graph, fe.AllowAll
    )
    plans = fe.filter(
        lambda plan: fe.check_errata(ERRATA, plan.getTag(), run.target, graph, lambda: True),
        fe.EngineConfigGenerator([lambda _: configs]).cudnnGetPlan(run.target, graph),
    )
    if not plans:
        raise fe.NotSupportedError("no engine takes a reordered int8 filter")
    run.chose(plans[0])

    weights = _small_weights(w, 32)
    trial = fe.testing.Trial(graph, run.handle, {w: weights})
    plain, reordered = fe.DeviceArray.from_numpy(weights), fe.DeviceArray.for_tensor(w)
    descriptor = unpadded_convolution(fe.CUDNN_DATA_INT32)
    status = fe.cudnnReorderFilterAndBiasInt8x32(
        run.handle, w, descriptor, plain, reordered, None, None
    )
    fe.throw_if(status != fe.CUDNN_STATUS_SUCCESS, fe.cudnnGetLastErrorString(), status)

    values = trial.values | {w.getId(): reordered}
    pack = run.pack(values, max(plan.getWorkspaceSize() for plan in plans))
    run.plans[:] = fe.time_sorted_plan[ONCE](run.handle, plans, pack)[:1]
    trial.reset()
    run.plans[0].execute(run.handle, pack)
    run.compare(trial, run.plans[0])
