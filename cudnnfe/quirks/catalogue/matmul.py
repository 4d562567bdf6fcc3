"""Matrix products, alone and fused, and those of a mixture of experts."""

from math import prod

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS
from ...model.kinds.block_scale import Dequantize
from ...model.kinds.matmul import Matmul
from ...model.kinds.moe import Experts
from ...model.kinds.pointwise import Pointwise
from ...model.kinds.reduction import Reduction
from ...model.node import Product
from ...model.tensor import Tensor
from ..fault import MAX_GRID, Suspect, fault, has_altered_relu, has_factor, reads_a_number
from ..strides import is_gapless, long_axes
from ..uncompiled import chained_factors


def _matrix_steps(tensor: Tensor) -> list[int]:
    """List the strides of the rows and of the columns, where there are several."""
    axes = zip(tensor.dims[-2:], tensor.strides[-2:], strict=True)
    return [step for size, step in axes if size > 1]


@fault(Matmul, 0)
def matmul_with_an_altered_relu(graph: Suspect[Matmul]) -> bool:
    """A ReLU after a matmul ignores its clips and its slope.

    Use another engine, or write the clips as MIN and MAX.
    """
    return graph.one_matmul and has_altered_relu(graph.nodes)


@fault(Matmul, 0)
def matmul_with_pointwise_factors(graph: Suspect[Matmul]) -> bool:
    """A pointwise operation after a matmul ignores its alphas.

    Use another engine, or scale with an operation of its own.
    """
    return graph.one_matmul and any(map(has_factor, graph.every(Pointwise)))


@fault(Matmul, 0)
def matmul_with_a_narrower_result(graph: Suspect[Matmul]) -> bool:
    """A FLOAT matmul that is stored in another type gives NaN, or skips its activation.

    Store the result as FLOAT.
    """
    narrows = any(t.dtype is not c.CUDNN_DATA_FLOAT for t in graph.outputs)
    return graph.one_matmul and graph.main.a.dtype is c.CUDNN_DATA_FLOAT and narrows


@fault(Matmul, 0, seen_on=("9.14",), absent_on=("9.19",))
def matmul_with_a_shared_matrix(graph: Suspect[Matmul]) -> bool:
    """If B has a batch of 1 and A a larger one, every product but the first is NaN.

    Fold A's batch into its rows.
    """
    return not graph.fused and graph.main.b.rank > 2 and graph.main.b.dims[0] < graph.main.a.dims[0]


@fault(Matmul, 0, elusive=True)
def thin_matmul_summed_in_16_bits(graph: Suspect[Matmul]) -> bool:
    """A thin matmul of over 512 terms, with unaligned rows, adds parts of its sums in 16 bits.

    Make the matrices' strides multiples of 8, or store the result as FLOAT.
    """
    steps = (step for t in graph.main.tensors.values() for step in _matrix_steps(t))
    unaligned = any(step > 1 and step % 8 for step in steps)
    narrow = any(ELEMENTS[t.dtype].bits == 16 for t in graph.outputs)
    thin = graph.main.terms > 512 and min(graph.main.c.dims[-2:]) < 256
    return graph.one_matmul and narrow and unaligned and thin


@fault(Matmul, 0)
def one_column_with_a_number(graph: Suspect[Matmul]) -> bool:
    """With one column, a by-value number is taken for a bias on the GPU, which ends the context.

    Put the number in the GPU's memory.
    """
    return graph.one_matmul and graph.main.c.dims[-1] == 1 and reads_a_number(graph.epilogue)


@fault(Matmul, 7)
def one_column_with_spare_scales(graph: Suspect[Matmul]) -> bool:
    """A matmul of one dequantized column is wrong if that has more scales than blocks.

    Give it one scale for each block.
    """
    columns = (node for node in graph.every(Dequantize) if node.x.dims[-1] == 1)
    return any((node.scale.size - 1) * prod(node.blocks) >= node.x.size for node in columns)


@fault(Matmul, 4, 7)
def matmul_with_a_reduction_of_nothing(graph: Suspect[Matmul]) -> bool:
    """A reduction after a matmul that leaves every axis as it is gives wrong numbers.

    Leave the reduction out.
    """
    reductions = (node for node in graph.every(Reduction) if node.operator)
    return graph.one_matmul and any(node.x.size == node.y.size for node in reductions)


@fault(Matmul, 1, 2, 4, 7)
def matmul_with_steps_along_rows(graph: Suspect[Matmul]) -> bool:
    """A matmul takes a tensor with gaps between all its elements for dense.

    Give its rows or its columns a stride of 1.
    """
    matrices = map(_matrix_steps, graph.stored)
    return graph.one_matmul and any(steps and 1 not in steps for steps in matrices)


@fault(Matmul, 1, 2, 4, 7)
def fused_matmul_with_a_permuted_vector(graph: Suspect[Matmul]) -> bool:
    """A fused matmul takes a reduction's result, or a vector for each entry, for row-major.

    Make it so.
    """
    smaller = (t for t in graph.operands(graph.nodes) if t.size < graph.main.c.size)
    vectors = (t for t in smaller if 1 in t.dims[-2:])
    sums = (y for node in graph.every(Reduction) for y in node.writes.values())
    orders = map(long_axes, (*vectors, *sums))
    return graph.one_matmul and any(list(order) != sorted(order) for order in orders)


@fault(Matmul, 4)
def matmul_of_a_vector_after_pointwise(graph: Suspect[Matmul]) -> bool:
    """After pointwise operations, a matmul that has one row or one column is wrong.

    Use another engine.
    """
    return graph.one_matmul and bool(graph.prologue) and 1 in graph.main.c.dims[-2:]


@fault(Matmul, 4, 7)
def matmul_after_pointwise_with_an_odd_matrix(graph: Suspect[Matmul]) -> bool:
    """Pointwise operations before a matmul misread a matrix whose batch is not outermost.

    Make the matrices row-major or column-major.
    """
    batched = (t for t in graph.operands(graph.prologue) if t.dims[0] > 1)
    return graph.one_matmul and any(t.order[0] != 0 for t in batched)


@fault(Matmul, 1, 2)
def fused_matmul_with_an_inner_batch(graph: Suspect[Matmul]) -> bool:
    """A fused matmul misreads a matrix whose batch is its innermost axis.

    Make the matrices row-major or column-major.
    """
    batched = (t for t in (graph.main.a, graph.main.b) if t.rank == 3 and t.dims[0] > 1)
    return graph.fused and graph.one_matmul and any(t.strides[0] == 1 for t in batched)


@fault(Matmul, 4)
def matmul_with_a_column_major_column(graph: Suspect[Matmul]) -> bool:
    """A result with one column is wrong if its strides are column-major.

    Give its last axis a stride of 1.
    """
    one_column = graph.one_matmul and graph.main.c.dims[-1] == 1
    return one_column and any(t.strides[-1] != 1 for t in graph.outputs)


@fault(Matmul, 1, 2)
def matmul_with_a_large_batch(graph: Suspect[Matmul]) -> bool:
    """With a batch of more than 65,535, the launch fails.

    Split the batch.
    """
    return graph.one_matmul and prod(graph.main.c.dims[:-2]) > MAX_GRID


@fault(Matmul, 4, 7, elusive=True)
def matmul_of_four_bit_integers(graph: Suspect[Matmul]) -> bool:
    """A matmul of UINT4, or of INT4 that a pointwise operation widens, hangs or ends the context.

    Use INT4, with a block scale dequantize.
    """
    unsigned = any(t.dtype is c.CUDNN_DATA_UINT4 for t in graph.stored)
    return unsigned or any(ELEMENTS[t.dtype].bits == 4 for t in graph.operands(graph.prologue))


@fault(Matmul, 4)
def matmul_of_a_matmul(graph: Suspect[Matmul]) -> bool:
    """A matmul of three axes that reads another's result in 16 bits gives wrong numbers.

    Store the first product, and run the two apart.
    """
    return any(t.rank == 3 and ELEMENTS[t.dtype].bits == 16 for t in chained_factors(graph))


@fault(Product)
def product_into_double(graph: Suspect[Product]) -> bool:
    """A matmul or a convolution of narrower factors with a DOUBLE result gives zeros.

    Make the factors DOUBLE too, or the result FLOAT.
    """
    factors = {graph.main.ports[name].dtype for name in graph.main.FACTORS}
    results = {t.dtype for t in graph.main.writes.values()}
    return c.CUDNN_DATA_DOUBLE in results - factors


@fault(Experts)
def experts_with_spaced_offsets(graph: Suspect[Experts]) -> bool:
    """A mixture of experts takes its offsets and indices for dense.

    Make them so.
    """
    indices = (t for port, t in graph.main.reads.items() if port not in graph.main.FACTORS)
    return not all(map(is_gapless, indices))


@fault(Experts, 7, elusive=True)
def experts_that_gather(graph: Suspect[Experts]) -> bool:
    """A mixture of experts in GATHER mode can end the CUDA context.

    Gather the tokens first.
    """
    return "token_index" in graph.main.ports
