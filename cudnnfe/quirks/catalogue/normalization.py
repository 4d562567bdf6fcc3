"""The norms."""

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS, is_whole
from ...model.kinds.normalization import Norm, NormBackward, NormForward
from ...model.kinds.pointwise import Pointwise
from ...model.numeric import FP8
from ...model.tensor import Tensor
from ..fault import Suspect, fault, has_factor
from ..strides import is_channels_last


def _statistics(graph: Suspect[Norm]) -> list[Tensor]:
    return [t for port, t in graph.main.tensors.items() if port in ("mean", "inv_variance")]


def _by_rows(graph: Suspect[Norm]) -> bool:
    """Tell a layer or RMS norm from a norm of images."""
    return graph.main.mode not in (c.CUDNN_BATCH_NORM, c.CUDNN_INSTANCE_NORM)


@fault(NormForward, 1, 3, 4, 5, 6)
def norm_with_two_types_of_parameters(graph: Suspect[NormForward]) -> bool:
    """A layer or RMS norm reads its bias in the type of its scale.

    Give the two one type.
    """
    return _by_rows(graph) and len({t.dtype for t in (graph.main.scale, graph.main.bias) if t}) > 1


@fault(NormForward, 0, 2, 3)
def norm_of_images_without_a_bias(graph: Suspect[NormForward]) -> bool:
    """A batch or instance norm with no bias is planned, and refused at execution.

    Give it a bias of zeros.
    """
    return not _by_rows(graph) and graph.main.bias is None


@fault(Norm)
def norm_of_8_bit_images(graph: Suspect[Norm]) -> bool:
    """A batch or instance norm of INT8 or FP8 is planned, and refused at execution.

    Convert to HALF first.
    """
    return not _by_rows(graph) and ELEMENTS[graph.main.x.dtype].bits == 8


@fault(Norm)
def norm_with_permuted_statistics(graph: Suspect[Norm]) -> bool:
    """A norm takes its statistics for dense and row-major.

    Make them so.
    """
    return not all(t.is_dense() for t in _statistics(graph))


@fault(NormForward, 4, 5)
def norm_then_operand_first(graph: Suspect[NormForward]) -> bool:
    """After a norm, an ADD or MUL that has the norm's result as its b ends the CUDA context.

    Make the norm's result the operation's x.
    """
    binary = (node for node in graph.epilogue if isinstance(node, Pointwise) and node.b)
    return any(node.b.uid == graph.main.y.uid and node.x.size == node.b.size for node in binary)


@fault(NormForward)
def norm_with_pointwise_factors(graph: Suspect[NormForward]) -> bool:
    """A pointwise operation fused with a norm ignores its alphas.

    Scale with an operation of its own.
    """
    return any(map(has_factor, graph.every(Pointwise)))


@fault(NormBackward)
def norm_gradient_after_pointwise(graph: Suspect[NormBackward]) -> bool:
    """A backward norm whose dy is virtual is planned, and refused at execution.

    Give dy memory.
    """
    return _by_rows(graph) and graph.main.dy.virtual


@fault(Norm, 3, 4, 5)
def norm_with_narrow_statistics(graph: Suspect[Norm]) -> bool:
    """A layer or RMS norm takes its statistics for FLOAT.

    Make them so.
    """
    return _by_rows(graph) and any(t.dtype is not c.CUDNN_DATA_FLOAT for t in _statistics(graph))


@fault(Norm)
def norm_with_a_permuted_scale(graph: Suspect[Norm]) -> bool:
    """A layer or RMS norm takes its scale and its bias to lie as a row of x does.

    Give their axes the order of x's.
    """
    ports = (graph.main.ports.get(name) for name in ("scale", "bias", "dscale", "dbias"))
    x = graph.main.x
    return _by_rows(graph) and not all(t.is_dense(x.order) for t in ports if t and t.rank == x.rank)


@fault(Norm)
def norm_of_images_in_two_types(graph: Suspect[Norm]) -> bool:
    """A batch or instance norm reads and writes all its images in one type.

    Give x, y and their gradients one type.
    """
    images = (graph.main.ports.get(name) for name in ("x", "y", "dx", "dy"))
    return not _by_rows(graph) and len({t.dtype for t in images if t and not t.virtual}) > 1


@fault(NormBackward, 0, elusive=True)
def instance_norm_gradient_with_a_stray_stride(graph: Suspect[NormBackward]) -> bool:
    """An instance norm places dscale and dbias by their first stride, and can end the context.

    Make that stride the number of channels.
    """
    sums = filter(None, (graph.main.dscale, graph.main.dbias))
    return graph.main.mode is c.CUDNN_INSTANCE_NORM and any(t.strides[0] != t.size for t in sums)


@fault(NormForward)
def norm_of_images_with_a_residual(graph: Suspect[NormForward]) -> bool:
    """With an ADD, only a channels-last batch norm runs. The others are refused at execution.

    Run the ADD as a graph of its own.
    """
    operands = graph.operands(graph.epilogue)
    channels_last = all(map(is_channels_last, [graph.main.x, *operands]))
    runs = graph.main.mode is c.CUDNN_BATCH_NORM and channels_last
    return not _by_rows(graph) and bool(operands) and not runs


@fault(NormForward, 0)
def norm_of_images_with_a_broadcast_residual(graph: Suspect[NormForward]) -> bool:
    """A batch norm reads what is added to it as if it had all its dims.

    Run the ADD as a graph of its own.
    """
    operands = graph.operands(graph.epilogue)
    return not _by_rows(graph) and any(t.dims != graph.main.x.dims for t in operands)


@fault(NormForward)
def fused_norm_into_fp8(graph: Suspect[NormForward]) -> bool:
    """Any operation between a layer or RMS norm and an FP8 result is taken for a MUL by a scale.

    Have only that MUL, with its one number in the GPU's memory.
    """
    after = [node for node in graph.epilogue if isinstance(node, Pointwise)]
    modes, sizes = [node.mode for node in after], [t.size for t in graph.operands(after)]
    only_scales = modes == ["MUL"] and sizes == [1]
    into_fp8 = any(t.dtype in FP8 for t in graph.outputs)
    return _by_rows(graph) and into_fp8 and bool(after) and not only_scales


@fault(NormForward, 5)
def fused_norm_into_integers(graph: Suspect[NormForward]) -> bool:
    """A fused layer or RMS norm rounds an integer result towards zero.

    Store the result as FLOAT.
    """
    types = (t.dtype for t in graph.outputs if "BOOLEAN" not in t.dtype.name)
    return _by_rows(graph) and graph.fused and any(map(is_whole, types))
