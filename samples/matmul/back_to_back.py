"""Two batched products in one kernel: attention without its softmax."""

import cudnnfe as fe

from ..harness import Run, Target, row_major, sample, tensor


def back_to_back_matmul_graph(
    target: Target, batch: int = 32, heads: int = 16
) -> fe.OperationGraph:
    """Build (q @ k) @ v for each head."""
    sequence, head_size = 512, 64
    token = heads * head_size  # a token's heads lie side by side in memory
    q_dims = [batch, heads, sequence, head_size]
    q_strides = [sequence * token, head_size, token, 1]
    # There is no transpose operation: k lies like q, with its last two dims and strides swapped.
    k_dims = [batch, heads, head_size, sequence]
    k_strides = [sequence * token, head_size, 1, token]
    score_dims = [batch, heads, sequence, sequence]

    q = tensor("q", q_dims, fe.CUDNN_DATA_HALF, q_strides)
    k = tensor("k", k_dims, fe.CUDNN_DATA_HALF, k_strides)
    v = tensor("v", q_dims, fe.CUDNN_DATA_HALF, q_strides)
    scores = tensor("s", score_dims, fe.CUDNN_DATA_HALF, row_major(score_dims), virtual=True)
    output = tensor("o", q_dims, fe.CUDNN_DATA_HALF, q_strides)

    matmul_desc = fe.MatMulDescBuilder().setComputeType(fe.DataType_t.FLOAT).build()

    scores_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_MATMUL_DESCRIPTOR)
        .setaMatDesc(q)
        .setbMatDesc(k)
        .setcMatDesc(scores)
        .setmatmulDesc(matmul_desc)
        .build()
    )
    output_op = (
        fe.OperationBuilder(fe.DescriptorType_t.OPERATION_MATMUL_DESCRIPTOR)
        .setaMatDesc(scores)
        .setbMatDesc(v)
        .setcMatDesc(output)
        .setmatmulDesc(matmul_desc)
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(2, [scores_op, output_op])
        .build()
    )


@sample
def back_to_back_matmul(run: Run) -> None:
    """Multiply three batched matrices: (q @ k) @ v.

    Fused, the scores are never stored. They would take eight times the memory of the output.
    """
    graph = back_to_back_matmul_graph(run.target)
    (plan,) = run.plan(graph)
    run.execute(graph, plan)
    run.check(back_to_back_matmul_graph(run.handle, batch=2, heads=2))
