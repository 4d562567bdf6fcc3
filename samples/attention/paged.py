"""Attention over a key-value cache that lies in pages, as inference servers keep it."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, sample
from .pieces import MASKED, Shape, exponentials, mask_padding
from .sketch import Mode, Sketch, dense, scalar, transposed

HALF, INT32 = fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_INT32
Q, K_PAGES, V_PAGES, OUT, K_TABLE, V_TABLE, Q_LENGTHS, KV_LENGTHS, SCALE, FILL = range(1, 11)


@sample
def paged_attention(run: Run) -> None:
    """Attention whose keys and values are gathered from pages.

    cuDNN runs a paged cache load only inside attention, which then reads the pages in place.
    """
    shape = Shape(batch=3, heads=4, tokens=64, features=64)
    page_size, pages_each = 32, 8
    pool_dims = [shape.batch * pages_each, shape.heads, page_size, shape.features]
    cache_dims = [shape.batch, shape.heads, pages_each * page_size, shape.features]
    q_lengths, kv_lengths = (
        dense(uid, [shape.batch, 1, 1, 1], INT32) for uid in (Q_LENGTHS, KV_LENGTHS)
    )
    g = Sketch()

    def load(pool: int, table: int, cache: fe.Tensor) -> fe.Tensor:
        g.operations.append(
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR)
            .setcontainerDesc(dense(pool, pool_dims, HALF))
            .setpageTableDesc(dense(table, [shape.batch, 1, pages_each, 1], INT32))
            .setsequenceDesc(kv_lengths)
            .setyDesc(cache)
            .build()
        )
        return cache

    # Both pools are [page, head, token, feature]. The output's strides ask for the transposition.
    keys = load(K_PAGES, K_TABLE, transposed(dense(20, cache_dims, HALF), 20))
    scores = g.matmul(dense(Q, shape, HALF), keys, m=q_lengths, n=kv_lengths, into=21)
    scores = g.times(scores, scalar(SCALE, by_value=True), into=22)
    scores = mask_padding(g, scores, (q_lengths, kv_lengths), scalar(FILL, by_value=True), into=23)
    largest, weights, total = exponentials(g, scores, (24, 25, 26, 27))
    # The flash engine knows a softmax by its statistic, even where nothing reads that.
    g.pointwise(Mode.ADD, largest, g.pointwise(Mode.LOG, total, into=30), into=31)
    p = g.pointwise(Mode.DIV, weights, total, into=dense(28, scores.getDim(), HALF, virtual=True))
    values = load(V_PAGES, V_TABLE, dense(29, cache_dims, HALF, virtual=True))
    g.matmul(p, values, m=q_lengths, k=kv_lengths, into=dense(OUT, shape, HALF))

    shuffle = np.random.default_rng(0).permutation
    tables = {uid: shuffle(pool_dims[0]).reshape(shape.batch, -1) for uid in (K_TABLE, V_TABLE)}
    lengths = {Q_LENGTHS: [64, 17, 1], KV_LENGTHS: [256, 100, 33]}
    scalars = {SCALE: shape.features**-0.5, FILL: MASKED}
    run.plan_and_check(g.graph(run.target), {**tables, **lengths, **scalars})
