"""Convolutions with other operations before or after them."""

from ...model.abi import enums as c
from ...model.kinds.batch_norm import BackwardWeights, GenStats
from ...model.kinds.concat import Concat
from ...model.kinds.convolution import (
    Convolution,
    ConvolutionBackwardData,
    ConvolutionBackwardFilter,
    ConvolutionForward,
)
from ...model.kinds.pointwise import ACTIVATIONS, Pointwise
from ...model.kinds.reduction import Reduction
from ...model.kinds.resample import Resample
from ...model.layout import channels_last, packed_strides
from ...model.numeric import FP8
from ...model.queries import with_mode
from ...model.tensor import Tensor
from ..fault import Suspect, fault, has_altered_relu, reads_a_number, reduces_only_some
from ..strides import has_usual_layout, is_channels_last, is_transposed_fp8
from .convolution import has_stride, is_plain, is_scaled

_WRITES_IMAGES = ConvolutionForward, ConvolutionBackwardData
_BACKWARD_TAGS = [f"{op}_{name}_BWD" for op in ("ConvFwd", "ConvBwdData") for name in ACTIVATIONS]


def _result(graph: Suspect[Convolution]) -> Tensor:
    return next(iter(graph.main.writes.values()))


def _broadcast_axes(graph: Suspect[Convolution]) -> list[set[int]]:
    """For each operand after the convolution that is broadcast, give the axes that it has."""
    size = _result(graph).size
    operands = (t for t in graph.operands(graph.epilogue) if 1 < t.size < size)
    return [{axis for axis, n in enumerate(t.dims) if n > 1} for t in operands]


@fault(_WRITES_IMAGES, 1, 4, 7)
def convolution_with_a_partial_broadcast(graph: Suspect[Convolution]) -> bool:
    """After a convolution, an operand that is broadcast, and not by channel, is read out of place.

    Give the operand the result's dims, or [1, C, 1, 1].
    """
    return is_plain(graph.main) and any(axes != {1} for axes in _broadcast_axes(graph))


@fault(ConvolutionBackwardFilter, 4)
def filter_gradient_with_a_broadcast(graph: Suspect[Convolution]) -> bool:
    """After a filter gradient, an operand that is broadcast over the filters is read out of place.

    Give the operand the filter's dims.
    """
    return any(axes != {0} for axes in _broadcast_axes(graph))


@fault(Convolution, 1, 2, 3, 4, 7, 8)
def fused_convolution_that_is_not_channels_last(graph: Suspect[Convolution]) -> bool:
    """The engines that compile a fused convolution take its tensors for dense and channels last.

    Make them so.
    """
    others = (t for t in graph.stored if not ("dx" in graph.main.ports and is_transposed_fp8(t)))
    return graph.fused and is_plain(graph.main) and not all(map(is_channels_last, others))


@fault(Convolution)
def fused_convolution_with_gaps(graph: Suspect[Convolution]) -> bool:
    """A fused convolution takes an operand or a result with gaps or permuted axes for dense.

    Make each row-major or channels last.
    """
    tensors = *graph.operands(graph.epilogue), *graph.outputs
    return graph.fused and is_plain(graph.main) and not all(map(has_usual_layout, tensors))


@fault(Convolution, 1, 2, 3)
def fused_convolution_of_two_types(graph: Suspect[Convolution]) -> bool:
    """A fused convolution reads HALF for BFLOAT16 if its factors have one each.

    Give the two one type.
    """
    types = {t.dtype for name in graph.main.FACTORS if not (t := graph.main.ports[name]).virtual}
    return graph.fused and len(types) > 1 and types.isdisjoint(FP8)


@fault((ConvolutionBackwardFilter, ConvolutionBackwardData), 1, 2)
def gradient_with_genstats(graph: Suspect[Convolution]) -> bool:
    """Genstats after a filter gradient, or after a data gradient with a stride, sums a part.

    Run it as a graph of its own.
    """
    return bool(graph.every(GenStats)) and ("dw" in graph.main.ports or has_stride(graph.main))


@fault(Convolution)
def genstats_with_narrow_sums(graph: Suspect[Convolution]) -> bool:
    """Genstats writes its sums as FLOAT, whatever their type.

    Make them FLOAT.
    """
    sums = (t for node in graph.every(GenStats) for t in node.writes.values())
    return any(t.dtype is not c.CUDNN_DATA_FLOAT for t in sums)


@fault(Convolution, 1, 2)
def convolution_with_an_odd_reduction(graph: Suspect[Convolution]) -> bool:
    """A reduction after a filter gradient, or over only some of the pixels' axes, is wrong.

    Run it as a graph of its own.
    """
    reductions = (node for node in graph.every(Reduction) if node.operator)
    return any("dw" in graph.main.ports or reduces_only_some(node, but=(1,)) for node in reductions)


@fault(ConvolutionBackwardFilter, 2, elusive=True)
def fused_filter_gradient_of_tiny_images(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A fused filter gradient whose images are smaller than its filter can end the CUDA context.

    Run the gradient alone.
    """
    axes = zip(graph.main.x.dims[2:], graph.main.dw.dims[2:], strict=False)
    return graph.fused and any(pixels < taps for pixels, taps in axes)


@fault(ConvolutionBackwardFilter, 2, elusive=True)
def fused_filter_gradient_with_a_stray_stride(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A fused filter gradient uses the stride of an image's axis of 1, and can end the context.

    Give that axis the stride that it has in a larger image, channels last.
    """
    images = filter(is_channels_last, (graph.main.x, graph.main.dy) if graph.fused else ())
    return any(t.strides != packed_strides(t.dims, channels_last(t.rank)) for t in images)


@fault(ConvolutionBackwardFilter, 2)
def fused_filter_gradient_with_odd_channels(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A fused filter gradient is wrong unless the channels of x and dy are multiples of 8.

    Pad the channels.
    """
    return graph.fused and is_plain(graph.main) and any(size % 8 for size in graph.main.dw.dims[:2])


@fault(ConvolutionBackwardFilter, 1)
def fused_filter_gradient_with_pairs_of_channels(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A fused filter gradient is partly wrong unless the channels of x are a multiple of 4.

    Pad the channels.
    """
    return graph.fused and is_plain(graph.main) and graph.main.dw.dims[1] % 4 > 0


@fault(_WRITES_IMAGES, 4, 7)
def convolution_with_a_stray_last_stride(graph: Suspect[Convolution]) -> bool:
    """After a convolution, pixels are taken to lie a last stride apart, even if that axis is of 1.

    Give that axis a stride of C.
    """
    dims, tensors = _result(graph).dims, (*graph.operands(graph.epilogue), *graph.outputs)
    whole = (t for t in tensors if t.dims == dims and t.size > dims[1] > 1)
    return graph.fused and any(is_channels_last(t) and t.strides[-1] != dims[1] for t in whole)


@fault(ConvolutionForward, 0)
def fused_convolution_of_a_permuted_image(graph: Suspect[ConvolutionForward]) -> bool:
    """A fused convolution can misread an x that has gaps or permuted axes.

    Make it row-major or channels last.
    """
    return graph.fused and is_plain(graph.main) and not has_usual_layout(graph.main.x)


@fault(ConvolutionForward, 0, 52)
def convolution_with_a_stored_sum(graph: Suspect[Convolution]) -> bool:
    """A convolution that stores a result before its activation is refused at execution.

    Store only the last result.
    """
    return len(graph.outputs) > 1


@fault(_WRITES_IMAGES, 1, elusive=True)
def convolution_with_an_extreme_of_channels(graph: Suspect[Convolution]) -> bool:
    """A minimum or a maximum over a convolution's channels also takes in zeros that fill a tile.

    Run it as a graph of its own.
    """
    extremes = (node for node in graph.every(Reduction) if node.operator in ("MIN", "MAX"))
    return any(node.y.dims[1:2] != node.x.dims[1:2] for node in extremes)


@fault(Convolution)
def convolution_with_a_scaled_activation(graph: Suspect[Convolution]) -> bool:
    """An activation after a convolution ignores its alpha.

    Scale with an operation of its own.
    """
    return any(node.alpha1 != 1 and len(node.reads) == 1 for node in graph.every(Pointwise))


@fault(_WRITES_IMAGES, 8, tags=_BACKWARD_TAGS)
def convolution_with_a_backward_activation(graph: Suspect[Convolution]) -> bool:
    """A backward activation after a convolution takes its operand from the wrong pixels.

    Run the activation as a graph of its own.
    """
    return any("dy" in node.ports for node in graph.epilogue)


@fault(ConvolutionBackwardData, 1)
def batch_norm_gradient_with_an_altered_relu(graph: Suspect[Convolution]) -> bool:
    """Between a data gradient and BN backward weights, a ReLU ignores its slope and its clips.

    Run BN backward weights as a graph of its own.
    """
    return bool(graph.every(BackwardWeights)) and has_altered_relu(graph.epilogue, "RELU_BWD")


@fault(_WRITES_IMAGES, 8)
def convolution_with_a_selection(graph: Suspect[Convolution]) -> bool:
    """BINARY_SELECT after a convolution takes its operands from the wrong pixels.

    Use another engine.
    """
    return bool(with_mode(graph.epilogue, "BINARY_SELECT"))


@fault(_WRITES_IMAGES, 8)
def convolution_with_results_of_two_types(graph: Suspect[Convolution]) -> bool:
    """A fused convolution rounds each of its results to the type of the last.

    Give them one type.
    """
    return len({t.dtype for t in graph.outputs}) > 1


@fault(ConvolutionForward)
def one_filter_with_a_number(graph: Suspect[Convolution]) -> bool:
    """With one filter, a by-value number is taken for a bias on the GPU, which ends the context.

    Put the number in the GPU's memory.
    """
    return _result(graph).dims[1] == 1 and reads_a_number(graph.epilogue)


@fault(ConvolutionBackwardFilter, 1, 2)
def fused_filter_gradient_with_a_flip(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A fused filter gradient in CUDNN_CONVOLUTION mode is not flipped.

    Use CUDNN_CROSS_CORRELATION, or run the gradient alone.
    """
    flips = graph.main.conv.conv_mode is c.CUDNN_CONVOLUTION
    return graph.fused and flips and max(graph.main.dw.dims[2:]) > 1


@fault(Convolution, 2, 3)
def fused_convolution_with_a_factor(graph: Suspect[Convolution]) -> bool:
    """A convolution before genstats ignores its alpha and beta.

    Scale with a pointwise operation.
    """
    return graph.fused and is_scaled(graph.main)


@fault(Convolution, 1, tags=["ConvFwd_Resample_fwd", "ConvFwd_RELU_FWD_Resample_fwd"])
def convolution_with_pooling(graph: Suspect[Convolution]) -> bool:
    """A convolution fused with pooling writes nothing.

    Run the pooling as a graph of its own.
    """
    return bool(graph.every(Resample))


@fault(Convolution, 1, tags=["ConvFwd_CONCAT"])
def convolution_with_concat(graph: Suspect[Convolution]) -> bool:
    """A concat after a convolution is wrong. A virtual one before it ends the CUDA context.

    Put the concat first, and give its output memory.
    """
    return any(node in graph.epilogue or node.output.virtual for node in graph.every(Concat))
