"""Short ways to make the tensors, operations and graphs that many tests need."""

import cudnnfe as fe

FLOAT, HALF = fe.DataType_t.FLOAT, fe.DataType_t.HALF
Kind = fe.DescriptorType_t
Mode = fe.PointwiseMode_t


def strides_for(dims, channels_last=False):
    order = [0, *range(2, len(dims)), 1] if channels_last else range(len(dims))
    strides, step = [0] * len(dims), 1
    for axis in reversed(order):
        strides[axis], step = step, step * dims[axis]
    return strides


def tensor_builder(uid, dims, data_type=FLOAT, *, strides=None, virtual=False, by_value=False):
    """Tensors of four axes or more are channels last, and smaller ones row-major."""
    return (
        fe.TensorBuilder()
        .setDim(dims)
        .setStride(strides or strides_for(dims, len(dims) > 3))
        .setId(uid)
        .setAlignment(16)
        .setDataType(data_type)
        .setVirtual(virtual)
        .setByValue(by_value)
    )


def tensor(*arguments, **options):
    return tensor_builder(*arguments, **options).build()


def conv_desc(axes=2, *, padding=0, stride=1, dilation=1, compute=FLOAT):
    return (
        fe.ConvDescBuilder()
        .setComputeType(compute)
        .setMathMode(fe.CUDNN_CROSS_CORRELATION)
        .setSpatialDimCount(axes)
        .setSpatialStride([stride] * axes)
        .setPrePadding([padding] * axes)
        .setPostPadding([padding] * axes)
        .setDilation([dilation] * axes)
        .build()
    )


def convolution(x, w, y, descriptor=None):
    builder = fe.OperationBuilder(Kind.OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
    return builder.setxDesc(x).setwDesc(w).setyDesc(y).setcDesc(descriptor or conv_desc()).build()


def pointwise(mode, x, y, b=None):
    builder = fe.OperationBuilder(Kind.OPERATION_POINTWISE_DESCRIPTOR).setxDesc(x).setyDesc(y)
    if b is not None:
        builder.setbDesc(b)
    return builder.setpwDesc(fe.PointWiseDescBuilder().setMode(mode).build()).build()


def graph_of(*operations, target=None):
    return fe.OperationGraphBuilder().setHandle(target).setOperationGraph(operations).build()


def conv_graph(target=None, *, batch=4, data_type=HALF):
    """y [batch, 32, 6, 6] = x [batch, 16, 8, 8] * w [32, 16, 3, 3]."""
    x, w = tensor("x", [batch, 16, 8, 8], data_type), tensor("w", [32, 16, 3, 3], data_type)
    return graph_of(convolution(x, w, tensor("y", [batch, 32, 6, 6], data_type)), target=target)


def fused_graph(target=None, *, activation=Mode.RELU_FWD):
    """The same convolution, then a bias 'b' and an activation."""
    x, w = tensor("x", [4, 16, 8, 8], HALF), tensor("w", [32, 16, 3, 3], HALF)
    product, total = (tensor(uid, [4, 32, 6, 6], virtual=True) for uid in "PT")
    return graph_of(
        convolution(x, w, product),
        pointwise(Mode.ADD, product, total, tensor("b", [1, 32, 1, 1], HALF)),
        pointwise(activation, total, tensor("y", [4, 32, 6, 6], HALF)),
        target=target,
    )
