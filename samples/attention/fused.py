"""Fused attention for up to 512 tokens, which stores its probabilities for the backward pass."""

from typing import Any

import numpy as np

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from .pieces import KEEP, MASKED, Shape, check_dropout, exponentials, mask_padding
from .sketch import BOOLEAN, Mode, Sketch, dense, like, scalar, transposed

HALF = fe.CUDNN_DATA_HALF
RECORDED, SMALL = Shape(32, 16, 512, 64), Shape(2, 2, 512, 64)
Q, K, V, OUT, P, DROPOUT_SCALE, SCALE, Q_LENGTHS, KV_LENGTHS = 1, 2, 3, 4, 5, 7, 8, 9, 10
DQ, DK, DV, D_OUT, FILL, D_SCORES = 11, 12, 13, 14, 15, 16


def _lengths(shape: Shape) -> tuple[fe.Tensor, fe.Tensor]:
    dims = [shape.batch, 1, 1, 1]
    return dense(Q_LENGTHS, dims, fe.CUDNN_DATA_INT32), dense(KV_LENGTHS, dims, fe.CUDNN_DATA_INT32)


def _inputs(shape: Shape, fill: float) -> dict[int, Any]:
    lengths = np.resize([shape.tokens, shape.tokens * 3 // 4], shape.batch)
    return {Q_LENGTHS: lengths, KV_LENGTHS: lengths, SCALE: shape.features**-0.5, FILL: fill}


def forward_graph(target: Target, shape: Shape, keep: float) -> fe.OperationGraph:
    """Describe O = dropout(softmax(mask(Q (scale K)^T))) V."""
    q, k, v = (tensor(uid, shape, HALF, shape.token_major(3)) for uid in (Q, K, V))
    keys = transposed(k, K, virtual=False)
    out = tensor(OUT, shape, HALF, shape.token_major())
    q_lengths, kv_lengths = _lengths(shape)

    g = Sketch()
    keys = g.times(keys, scalar(SCALE, HALF, by_value=True), into=like(keys, 20, HALF))
    scores = g.matmul(q, keys, m=q_lengths, n=kv_lengths, into=21)
    scores = mask_padding(g, scores, (q_lengths, kv_lengths), scalar(FILL, by_value=True), into=127)
    _, weights, total = exponentials(g, scores, (170, 171, 172, 173))
    stored = like(scores, P, HALF, virtual=False, tiled=True)
    if keep == 1:
        p = g.pointwise(Mode.DIV, weights, total, into=stored)
    else:
        p = g.pointwise(Mode.DIV, weights, total, into=like(scores, 174, tiled=True))
        p = g.times(p, g.dropout_mask(like(scores, 220), keep, seed=123456), into=stored)
        p = g.times(p, scalar(DROPOUT_SCALE, HALF, by_value=True), into=like(scores, 221, HALF))
    g.matmul(p, v, m=q_lengths, k=kv_lengths, into=out)
    return g.graph(target)


def backward_graph(target: Target, shape: Shape) -> fe.OperationGraph:
    """Describe dQ, dK and dV. In the stored probabilities, a minus sign marks a dropped one."""
    q, k, v, dq, dk, dv = (
        tensor(uid, shape, HALF, shape.token_major(3)) for uid in (Q, K, V, DQ, DK, DV)
    )
    d_out = tensor(D_OUT, shape, HALF, shape.token_major())
    signed_p = like(dense(P, [*shape[:3], shape.tokens]), P, HALF, virtual=False, tiled=True)
    dropout_scale, scale, zero = (
        scalar(uid, by_value=True) for uid in (DROPOUT_SCALE, SCALE, FILL)
    )
    q_lengths, kv_lengths = _lengths(shape)

    g = Sketch()
    p_t = g.transpose(signed_p, into=320)
    p_t = g.times(p_t, dropout_scale, into=like(p_t, 321, HALF))
    p_t = g.pointwise(Mode.ABS, p_t, into=like(p_t, 322, HALF))
    g.matmul(p_t, d_out, m=kv_lengths, k=q_lengths, into=dv)

    dp = g.matmul(d_out, transposed(v, V, virtual=False), m=q_lengths, n=kv_lengths, into=323)
    p = g.pointwise(Mode.ABS, signed_p, into=like(dp, 324, HALF))
    kept = g.pointwise(Mode.CMP_GT, signed_p, zero, into=like(dp, 325, BOOLEAN))
    dp = g.times(dp, dropout_scale, into=326)
    dp = g.pointwise(Mode.BINARY_SELECT, dp, zero, mask=kept, into=327)

    mean = g.reduce(fe.ReductionMode_t.ADD, g.times(p, dp, into=270), into=271)
    ds = g.times(p, g.pointwise(Mode.SUB, dp, mean, into=272), into=273)
    ds = g.times(ds, scale, into=274)
    stored = like(ds, D_SCORES, HALF, virtual=False, tiled=True)
    ds = mask_padding(g, ds, (q_lengths, kv_lengths), zero, into=stored)

    g.matmul(ds, k, m=q_lengths, k=kv_lengths, into=dq)
    g.matmul(g.transpose(ds, into=328), q, m=kv_lengths, k=q_lengths, into=dk)
    return g.graph(target)


def _execute(
    run: Run,
    shape: Shape,
    plan: fe.ExecutionPlan,
    graph: fe.OperationGraph,
    inputs: dict[int, Any],
    probabilities: object = None,
) -> fe.testing.Trial:
    # These kernels take it for granted that K and V follow Q in one buffer, and dK and dV dQ.
    shared = shape.interleaving(Q, K, V, element_bytes=2)
    if graph.getTag().startswith("Reshape"):
        shared |= shape.interleaving(DQ, DK, DV, element_bytes=2)
    trial = fe.testing.Trial(graph, run.handle, inputs, shared=shared)
    plan.execute(run.handle, trial.values | {P: probabilities or trial.values[P]})
    run.handle.synchronize()
    return trial


def _check_small_forward(run: Run) -> tuple[fe.OperationGraph, fe.testing.Trial]:
    graph = forward_graph(run.handle, SMALL, keep=1)
    plan = fe.build_plan(graph)
    trial = _execute(run, SMALL, plan, graph, _inputs(SMALL, MASKED))
    run.compare(trial, plan)
    return graph, trial


@sample
def attention_forward(run: Run) -> None:
    """Attention with padded sequences and dropout.

    Fused, the scores never reach memory, and the probabilities only once, in half precision.
    """
    graph = forward_graph(run.target, RECORDED, KEEP)
    (plan,) = run.plan(graph)
    inputs = _inputs(RECORDED, MASKED) | {DROPOUT_SCALE: 1 / KEEP, V: np.ones(RECORDED, np.half)}
    check_dropout(run, _execute(run, RECORDED, plan, graph, inputs).result(OUT)[0])
    _check_small_forward(run)


@sample
def attention_backward(run: Run) -> None:
    """The gradients of that attention, from stored probabilities.

    Fused, four matmuls and the softmax's gradient share each tile while it is on the chip.
    """
    graph = backward_graph(run.target, RECORDED)
    (plan,) = run.plan(graph)
    _execute(run, RECORDED, plan, graph, _inputs(RECORDED, 0) | {DROPOUT_SCALE: 1 / KEEP})

    # Only the forward kernel can write P in its tiled order, so it runs first.
    first, forward = _check_small_forward(run)
    inputs = _inputs(SMALL, 0) | {
        DROPOUT_SCALE: 1,
        Q: forward.inputs[Q],
        K: forward.inputs[K].swapaxes(2, 3),
        V: forward.inputs[V].swapaxes(2, 3),
        P: fe.testing.evaluate(first, forward.inputs)[P],
    }
    graph = backward_graph(run.handle, SMALL)
    plan = fe.build_plan(graph)
    run.compare(_execute(run, SMALL, plan, graph, inputs, forward.values[P]), plan)
