"""Where two batch-normalized branches of a residual block meet."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, Target, sample, tensor
from ..harness.descriptors import pointwise


def dual_scale_bias_add_relu_graph(
    target: Target, output_type: fe.cudnnDataType_t
) -> fe.OperationGraph:
    """Build relu((x * x_scale + x_bias) + (z * z_scale + z_bias))."""
    batch, channels, size = 32, 32, 7
    dims = [batch, channels, size, size]
    channel_dims = [1, channels, 1, 1]

    x = tensor("y", dims, fe.CUDNN_DATA_HALF)
    x_scale = tensor("s", channel_dims, fe.CUDNN_DATA_FLOAT)
    x_bias = tensor("b", channel_dims, fe.CUDNN_DATA_FLOAT)
    z = tensor("a", dims, fe.CUDNN_DATA_HALF)
    z_scale = tensor("h", channel_dims, fe.CUDNN_DATA_FLOAT)
    z_bias = tensor("t", channel_dims, fe.CUDNN_DATA_FLOAT)
    x_scaled = tensor("d", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    x_biased = tensor("e", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    z_scaled = tensor("p", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    z_biased = tensor("n", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    added = tensor("m", dims, fe.CUDNN_DATA_FLOAT, virtual=True)
    output = tensor("f", dims, output_type)

    mul_desc = pointwise(fe.CUDNN_POINTWISE_MUL)
    add_desc = pointwise(fe.CUDNN_POINTWISE_ADD)
    relu_desc = pointwise(fe.CUDNN_POINTWISE_RELU_FWD)

    x_scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(x)
        .setbDesc(x_scale)
        .setyDesc(x_scaled)
        .setpwDesc(mul_desc)
        .build()
    )
    x_bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(x_scaled)
        .setbDesc(x_bias)
        .setyDesc(x_biased)
        .setpwDesc(add_desc)
        .build()
    )
    z_scale_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(z)
        .setbDesc(z_scale)
        .setyDesc(z_scaled)
        .setpwDesc(mul_desc)
        .build()
    )
    z_bias_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(z_scaled)
        .setbDesc(z_bias)
        .setyDesc(z_biased)
        .setpwDesc(add_desc)
        .build()
    )
    add_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(x_biased)
        .setbDesc(z_biased)
        .setyDesc(added)
        .setpwDesc(add_desc)
        .build()
    )
    relu_op = (
        fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .setxDesc(added)
        .setyDesc(output)
        .setpwDesc(relu_desc)
        .build()
    )

    return (
        fe.OperationGraphBuilder()
        .setHandle(target)
        .setOperationGraph(6, [x_scale_op, x_bias_op, z_scale_op, z_bias_op, add_op, relu_op])
        .build()
    )


@sample
def dual_scale_bias_add_relu(run: Run) -> None:
    """Scale and bias two images, add them and apply ReLU.

    Six operations that only wait for memory become one kernel, with two reads and one write.
    """
    run.plan_and_check(dual_scale_bias_add_relu_graph(run.target, fe.CUDNN_DATA_HALF))


@sample
def dual_scale_bias_add_relu_checked(run: Run) -> None:
    """Scale, bias, add and ReLU into float, against a formula.

    The fusion is the same. The formula does not read the graph, so it would catch a miswired one.
    """
    graph = dual_scale_bias_add_relu_graph(run.target, fe.CUDNN_DATA_FLOAT)
    (plan,) = run.plan(graph)
    trial = run.check(graph, plan)

    x, x_scale, x_bias = (trial.inputs[ord(uid)].astype(np.float64) for uid in "ysb")
    z, z_scale, z_bias = (trial.inputs[ord(uid)].astype(np.float64) for uid in "aht")
    expected = np.maximum(x * x_scale + x_bias + z * z_scale + z_bias, 0)
    run.expect(trial.result("f"), expected, tolerance=1e-5)
