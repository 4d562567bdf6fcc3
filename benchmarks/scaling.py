"""How the time to describe a graph grows with its operations."""

from collections.abc import Iterator
from functools import partial

import cudnnfe as fe

from .figures import PROCESS, Figure
from .timing import compare
from .workloads import Y_DIM, Y_STRIDE

FEW, MANY = 100, 1000
ROUNDS = 100


def _tensor(uid: int, virtual: bool) -> fe.Tensor_v8:
    builder = fe.TensorBuilder().setDim(4, Y_DIM).setStride(4, Y_STRIDE).setId(uid)
    return builder.setAlignment(16).setDataType(fe.DataType_t.FLOAT).setVirtual(virtual).build()


def _describe_chain(length: int, calls: int) -> None:
    """Stop short of the graph's `build`, whose time is cuDNN's analysis of the graph."""
    for _ in range(calls):
        operations = []
        first = last = _tensor(0, virtual=False)
        for uid in range(1, length + 1):
            total = _tensor(uid, virtual=uid < length)
            add = fe.PointWiseDescBuilder().setMode(fe.PointwiseMode_t.ADD)
            operations.append(
                fe.OperationBuilder(fe.DescriptorType_t.OPERATION_POINTWISE_DESCRIPTOR)
                .setxDesc(last)
                .setbDesc(first)
                .setyDesc(total)
                .setpwDesc(add.setComputeType(fe.DataType_t.FLOAT).build())
                .build()
            )
            last = total
        fe.OperationGraphBuilder().setOperationGraph(operations)


def scaling() -> Iterator[Figure]:
    """Describe a long and a short chain of additions."""
    many, few = partial(_describe_chain, MANY), partial(_describe_chain, FEW)
    result = compare(many, few, ROUNDS, calls=3)._asdict()
    title = f"describe {MANY:,} operations"
    yield Figure(PROCESS, title, "µs", against=f"{FEW} operations", target=12, **result)
