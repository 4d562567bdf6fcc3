"""The operations that attention graphs repeat. Each method adds one and returns its output."""

from collections.abc import Sequence

import cudnnfe as fe

from ..harness import Target, row_major, tensor

FLOAT, BOOLEAN = fe.CUDNN_DATA_FLOAT, fe.CUDNN_DATA_BOOLEAN
Mode = fe.PointwiseMode_t
Output = fe.Tensor | int  # a tensor, or the uid of a virtual float one of the obvious shape


def dense(
    uid: int, dims: Sequence[int], data_type: fe.cudnnDataType_t = FLOAT, *, virtual: bool = False
) -> fe.Tensor:
    """Build a row-major tensor."""
    return tensor(uid, dims, data_type, row_major(dims), virtual=virtual)


def scalar(uid: int, data_type: fe.cudnnDataType_t = FLOAT, *, by_value: bool = False) -> fe.Tensor:
    """Build a tensor of one element: on the GPU, or passed by value from the host."""
    return tensor(uid, [1, 1, 1, 1], data_type, by_value=by_value)


def like(
    source: fe.Tensor,
    uid: int,
    data_type: fe.cudnnDataType_t = FLOAT,
    *,
    virtual: bool = True,
    tiled: bool = False,
) -> fe.Tensor:
    """Build a tensor shaped like another. A tiled one lies in the kernel's own 16 x 16 order."""
    return (
        fe.TensorBuilder()
        .cloneFrom(source, uid)
        .setDataType(data_type)
        .setVirtual(virtual)
        .setRaggedOffset(None)
        .setReorderType(fe.TensorReordering_t.F16x16 if tiled else fe.TensorReordering_t.NONE)
        .build()
    )


def transposed(source: fe.Tensor, uid: int, *, virtual: bool = True) -> fe.Tensor:
    """Build the view of the same memory with the last two axes swapped."""
    dims, strides = source.getDim(), source.getStride()
    return (
        fe.TensorBuilder()
        .cloneFrom(source, uid)
        .setDim(4, [*dims[:2], dims[3], dims[2]])
        .setStride(4, [*strides[:2], strides[3], strides[2]])
        .setVirtual(virtual)
        .setReorderType(fe.TensorReordering_t.NONE)
        .build()
    )


class Sketch:
    """The operations of a graph, in the order in which they are added."""

    def __init__(self) -> None:
        self.operations: list[fe.Operation] = []

    def pointwise(
        self,
        mode: Mode,
        x: fe.Tensor,
        b: fe.Tensor | None = None,
        *,
        into: Output,
        mask: fe.Tensor | None = None,
        compute_type: fe.cudnnDataType_t = FLOAT,
        axis: int = -1,
    ) -> fe.Tensor:
        """Add a pointwise operation."""
        y = like(x, into) if isinstance(into, int) else into
        descriptor = (
            fe.PointWiseDescBuilder()
            .setMode(mode)
            .setComputeType(compute_type)
            .setAxis(axis)
            .build()
        )
        builder = (
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            .setxDesc(x)
            .setyDesc(y)
            .setpwDesc(descriptor)
        )
        if b is not None:
            builder.setbDesc(b)
        if mask is not None:
            builder.settDesc(mask)
        self.operations.append(builder.build())
        return y

    def times(self, x: fe.Tensor, b: fe.Tensor, *, into: Output) -> fe.Tensor:
        """Add a pointwise product."""
        return self.pointwise(Mode.MUL, x, b, into=into)

    def matmul(
        self,
        a: fe.Tensor,
        b: fe.Tensor,
        *,
        into: Output,
        m: fe.Tensor | None = None,
        n: fe.Tensor | None = None,
        k: fe.Tensor | None = None,
        padding: float | None = None,
    ) -> fe.Tensor:
        """Add a matmul. `m`, `n` and `k` give each batch entry its own sizes."""
        dims = [*a.getDim()[:3], b.getDim()[3]]
        c = dense(into, dims, virtual=True) if isinstance(into, int) else into
        descriptor = fe.MatMulDescBuilder().setComputeType(FLOAT)
        if padding is not None:
            descriptor.setPaddingValue(padding)
        builder = (
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
            .setaMatDesc(a)
            .setbMatDesc(b)
            .setcMatDesc(c)
            .setmatmulDesc(descriptor.build())
        )
        if m is not None:
            builder.setmOverrideDesc(m)
        if n is not None:
            builder.setnOverrideDesc(n)
        if k is not None:
            builder.setkOverrideDesc(k)
        self.operations.append(builder.build())
        return c

    def reduce(self, mode: fe.ReductionMode_t, x: fe.Tensor, *, into: Output) -> fe.Tensor:
        """Add a reduction: of each row, unless the output is a tensor that says otherwise."""
        y = dense(into, [*x.getDim()[:3], 1], virtual=True) if isinstance(into, int) else into
        self.operations.append(
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            .setxDesc(x)
            .setyDesc(y)
            .setreductionDesc(
                fe.ReductionDescBuilder().setComputeType(FLOAT).setReductionOp(mode).build()
            )
            .build()
        )
        return y

    def transpose(self, x: fe.Tensor, *, into: int, virtual: bool = True) -> fe.Tensor:
        """Add a reshape that swaps the last two axes."""
        y = transposed(x, into, virtual=virtual)
        self.operations.append(
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
            .setxDesc(x)
            .setyDesc(y)
            .build()
        )
        return y

    def dropout_mask(
        self, y: fe.Tensor, keep: float, seed: int | fe.Tensor, offset: fe.Tensor | None = None
    ) -> fe.Tensor:
        """Add an RNG operation that fills `y` with ones, each with probability `keep`."""
        descriptor = (
            fe.RngDescBuilder()
            .setRngDistribution(fe.CUDNN_RNG_DISTRIBUTION_BERNOULLI)
            .setBernoulliDistProbability(keep)
            .build()
        )
        builder = (
            fe.OperationBuilder(fe.CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
            .setyDesc(y)
            .setRngDesc(descriptor)
        )
        if isinstance(seed, int):
            builder.setSeed(seed)
        else:
            builder.setSeedDesc(seed)
        if offset is not None:
            builder.setOffsetDesc(offset)
        self.operations.append(builder.build())
        return y

    def graph(self, target: Target) -> fe.OperationGraph:
        """Build the graph of all that was added."""
        return (
            fe.OperationGraphBuilder().setHandle(target).setOperationGraph(self.operations).build()
        )
