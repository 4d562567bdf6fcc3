"""A transformer's feed-forward layer with GELU, forward and backward."""

import cudnnfe as fe

from ..harness import Run, Target, row_major, sample, tensor
from ..harness.descriptors import pointwise


def matmul_bias_gelu_graph(target: Target, data_type: fe.cudnnDataType_t) -> fe.OperationGraph:
    """Build gelu(a @ b + bias), with every tensor in one type."""
    m, n, k = 64, 64, 32
    a_dims, b_dims, c_dims, bias_dims = [1, m, k], [1, k, n], [1, m, n], [1, 1, n]

    a = tensor("a", a_dims, data_type, row_major(a_dims))
    b = tensor("b", b_dims, data_type, row_major(b_dims))
    bias = tensor("z", bias_dims, data_type, row_major(bias_dims))
    product = tensor("A", c_dims, data_type, row_major(c_dims), virtual=True)
    # Not virtual: the backward pass needs GELU's input.
    biased = tensor("B", c_dims, data_type, row_major(c_dims))
    c = fe.TensorBuilder().cloneFrom(biased, "c").build()

    matmul_desc = fe.MatMulDescBuilder().setComputeType(fe.CUDNN_DATA_FLOAT).build()

    matmul_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .setaMatDesc(a)
        .setbMatDesc(b)
        .setcMatDesc(product)
        .setmatmulDesc(matmul_desc)
        .build()
    )
    bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(matmul_op.getOutputTensor())
        .setbDesc(bias)
        .setyDesc(biased)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_ADD))
        .build()
    )
    gelu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(biased)
        .setyDesc(c)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_GELU_APPROX_TANH_FWD))
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(3, [matmul_op, bias_op, gelu_op])
        .build()
    )


@sample
def matmul_bias_gelu(run: Run) -> None:
    """Multiply half matrices, add a bias and apply GELU.

    Fused, one kernel writes both the activation and its input, and reads neither back.
    """
    run.plan_and_check(matmul_bias_gelu_graph(run.target, fe.CUDNN_DATA_HALF))


@sample
def matmul_bias_gelu_float(run: Run) -> None:
    """Multiply float matrices, add a bias and apply GELU.

    The fusion saves twice the traffic that it does in half. Tensor cores round a and b to TF32.
    """
    run.plan_and_check(matmul_bias_gelu_graph(run.target, fe.CUDNN_DATA_FLOAT))


def matmul_dgelu_dbias_graph(
    target: Target, m: int = 2048, n: int = 4096, k: int = 1024
) -> fe.OperationGraph:
    """Build dx = (dy @ weights) * gelu'(x), and the sum of dx's rows."""
    dy_dims, weight_dims, x_dims, bias_dims = [1, m, k], [1, k, n], [1, m, n], [1, 1, n]

    dy = tensor("e", dy_dims, fe.CUDNN_DATA_HALF, row_major(dy_dims))
    weights = tensor("f", weight_dims, fe.CUDNN_DATA_HALF, row_major(weight_dims))
    x = tensor("g", x_dims, fe.CUDNN_DATA_HALF, row_major(x_dims))
    d_activation = fe.TensorBuilder().cloneFrom(x, "X").setVirtual().build()
    dx = fe.TensorBuilder().cloneFrom(x, "h").build()
    d_bias = tensor("i", bias_dims, fe.CUDNN_DATA_FLOAT, row_major(bias_dims))

    matmul_desc = fe.MatMulDescBuilder().setComputeType(fe.CUDNN_DATA_FLOAT).build()
    sum_desc = (
        fe.ReductionDescBuilder()
        .setComputeType(fe.CUDNN_DATA_FLOAT)
        .setReductionOp(fe.CUDNN_REDUCE_TENSOR_ADD)
        .build()
    )

    matmul_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .setaMatDesc(dy)
        .setbMatDesc(weights)
        .setcMatDesc(d_activation)
        .setmatmulDesc(matmul_desc)
        .build()
    )
    dgelu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setdyDesc(d_activation)
        .setxDesc(x)
        .setdxDesc(dx)
        .setpwDesc(pointwise(fe.CUDNN_POINTWISE_GELU_APPROX_TANH_BWD))
        .build()
    )
    dbias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .setxDesc(dx)
        .setyDesc(d_bias)
        .setreductionDesc(sum_desc)
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(3, [matmul_op, dgelu_op, dbias_op])
        .build()
    )


@sample
def matmul_dgelu_dbias(run: Run) -> None:
    """Send a gradient back through a matmul, GELU and a bias.

    Fused, the bias's gradient is summed while dx is still in registers.
    """
    graph = matmul_dgelu_dbias_graph(run.target)
    (plan,) = run.plan(graph)
    run.execute(graph, plan)
    run.check(matmul_dgelu_dbias_graph(run.handle, m=256, n=512, k=128))
