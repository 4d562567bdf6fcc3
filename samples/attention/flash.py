"""Causal flash attention in bfloat16, which keeps one statistic for each query."""

from typing import Any

import numpy as np

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from .pieces import KEEP, MASKED, Shape, check_dropout, exponentials, mask_future
from .sketch import Mode, Sketch, dense, like, scalar, transposed

BFLOAT16 = fe.CUDNN_DATA_BFLOAT16
RECORDED, SMALL = Shape(2, 12, 2048, 128), Shape(2, 2, 256, 128)
Q, K, V, OUT, DROPOUT_SCALE, SCALE, DQ, DK, DV, D_OUT, FILL = 1, 2, 3, 4, 7, 8, 11, 12, 13, 14, 15
SEED, OFFSET, LOG_SUM, D_SUM, KEEP_SHARE, DQ_SUM = 17, 18, 19, 20, 21, 23


def _interleaved(uid: int, shape: Shape) -> fe.Tensor:
    """Describe one third of a [token, batch, head, 3, feature] buffer."""
    head = 3 * shape.features
    strides = [shape.heads * head, head, shape.batch * shape.heads * head, 1]
    return tensor(uid, shape, BFLOAT16, strides)


def _inputs(shape: Shape, keep: float) -> dict[int, Any]:
    return {SCALE: shape.features**-0.5, DROPOUT_SCALE: 1 / keep, FILL: MASKED}


def _causal_scores(g: Sketch, q: fe.Tensor, keys: fe.Tensor, uid: int) -> fe.Tensor:
    scores = g.times(g.matmul(q, keys, into=uid), scalar(SCALE, by_value=True), into=2030)
    return mask_future(g, scores, scalar(FILL, by_value=True))


def _dropout(g: Sketch, p: fe.Tensor, keep: float, uid: int) -> tuple[fe.Tensor, fe.Tensor]:
    """Return the mask, and the probabilities after it. The seed and the offset reproduce it."""
    seed, offset = scalar(SEED, fe.CUDNN_DATA_INT64), scalar(OFFSET, fe.CUDNN_DATA_INT64)
    kept = g.dropout_mask(like(p, uid), keep, seed, offset)
    p = g.times(p, kept, into=like(p, 231, BFLOAT16, tiled=True))
    rescale = scalar(DROPOUT_SCALE, BFLOAT16, by_value=True)
    return kept, g.times(p, rescale, into=like(p, 232, BFLOAT16))


def forward_graph(target: Target, shape: Shape, keep: float) -> fe.OperationGraph:
    """Describe O, and the logarithm of each softmax row's sum."""
    q, k, v = (_interleaved(uid, shape) for uid in (Q, K, V))

    g = Sketch()
    scores = _causal_scores(g, q, transposed(k, K, virtual=False), 31)
    largest, weights, total = exponentials(g, scores, (180, 181, 182, 183))
    log_total = g.pointwise(Mode.LOG, total, into=184)
    g.pointwise(Mode.ADD, largest, log_total, into=dense(LOG_SUM, shape.rows))
    p = g.pointwise(Mode.DIV, weights, total, into=like(scores, 186, tiled=True))
    _, p = _dropout(g, p, keep, 230)
    g.matmul(p, v, into=tensor(OUT, shape, BFLOAT16, shape.token_major()))
    return g.graph(target)


def backward_graph(target: Target, shape: Shape, keep: float) -> fe.OperationGraph:
    """Describe dQ, dK and dV, with the probabilities computed again from the statistic."""
    q, k, v, dq, dk, dv = (_interleaved(uid, shape) for uid in (Q, K, V, DQ, DK, DV))
    keys, values = transposed(k, K, virtual=False), transposed(v, V, virtual=False)
    out, d_out = (tensor(uid, shape, BFLOAT16, shape.token_major()) for uid in (OUT, D_OUT))

    g = Sketch()
    mean = g.reduce(fe.ReductionMode_t.ADD, g.times(d_out, out, into=30), into=31)
    mean = g.times(mean, scalar(KEEP_SHARE, by_value=True), into=dense(D_SUM, shape.rows))

    scores = _causal_scores(g, q, keys, 32)
    scores = g.pointwise(Mode.SUB, scores, dense(LOG_SUM, shape.rows), into=33)
    p = g.pointwise(Mode.EXP, scores, into=34)
    kept, dropped = _dropout(g, p, keep, 35)
    g.matmul(g.transpose(dropped, into=36), d_out, into=dv)

    dp = g.times(g.matmul(d_out, values, into=37), kept, into=38)
    ds = g.times(g.pointwise(Mode.SUB, dp, mean, into=39), p, into=40)
    ds = g.times(ds, scalar(DROPOUT_SCALE, BFLOAT16, by_value=True), into=41)
    ds = g.times(ds, scalar(SCALE, by_value=True), into=42)

    # Many blocks add to one row of dQ, so it is summed in float and converted at the end.
    dq_sum = like(out, DQ_SUM, virtual=False, tiled=True)
    g.matmul(ds, g.transpose(keys, into=43), into=dq_sum)
    g.matmul(g.transpose(ds, into=44), q, into=dk)
    g.pointwise(Mode.IDENTITY, dq_sum, into=dq)
    return g.graph(target)


@sample
def flash_attention_bf16_forward(run: Run) -> None:
    """Causal flash attention with dropout, in bfloat16.

    Fused, no tensor of tokens by tokens is ever stored, so memory grows only with the length.
    """
    graph = forward_graph(run.target, RECORDED, KEEP)
    (plan,) = run.plan(graph)
    inputs = _inputs(RECORDED, KEEP) | {V: np.ones(RECORDED)}
    check_dropout(run, run.execute(graph, plan, inputs).result(OUT))
    run.check(forward_graph(run.handle, SMALL, keep=1), inputs=_inputs(SMALL, 1))


@sample
def flash_attention_bf16_backward(run: Run) -> None:
    """The gradients of that flash attention.

    Fused, computing the probabilities again costs less than reading them would.
    """
    graph = backward_graph(run.target, RECORDED, KEEP)
    run.execute(graph, run.plan(graph)[0], _inputs(RECORDED, KEEP) | {KEEP_SHARE: KEEP})

    forward = run.check(forward_graph(run.handle, SMALL, keep=1), inputs=_inputs(SMALL, 1))
    inputs: dict[int, Any] = forward.inputs | {
        V: forward.inputs[V].swapaxes(2, 3),
        OUT: forward.result(OUT),
        LOG_SUM: forward.result(LOG_SUM),
        KEEP_SHARE: 1,
    }
    run.check(backward_graph(run.handle, SMALL, keep=1), inputs=inputs)
