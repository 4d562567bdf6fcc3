"""Convolutions that stand alone. Most have several engines, and lose only one or two."""

from math import prod

from ...model.abi import enums as c
from ...model.abi.dtypes import ELEMENTS
from ...model.kinds.convolution import (
    Convolution,
    ConvolutionBackwardData,
    ConvolutionBackwardFilter,
    ConvolutionForward,
)
from ...model.numeric import FP8
from ...model.tensor import Tensor
from ..fault import Suspect, fault
from ..strides import has_usual_layout, is_channels_last, is_gapless, is_transposed_fp8


def is_plain(node: Convolution) -> bool:
    """Tell whether a convolution's tensors have no vectors, and no axis for the groups."""
    rank = node.conv.spatial_dims + 2
    return all(t.rank == rank and t.vector_count == 1 for t in node.tensors.values())


def filter_of(node: Convolution) -> Tensor:
    """Return the filter, or its gradient."""
    return node.tensors[node.NAMES[1]]


def is_scaled(node: Convolution) -> bool:
    """Tell whether a convolution has an alpha or a beta."""
    return (node.ports.get("alpha", 1), node.ports.get("beta", 0)) != (1, 0)


def has_stride(node: Convolution) -> bool:
    """Tell whether the filter moves by more than one pixel along some axis."""
    return max(node.conv.filter_strides) > 1


def _alone(graph: Suspect[Convolution]) -> bool:
    return not graph.fused and is_plain(graph.main)


def _unevenly_padded(graph: Suspect[Convolution]) -> bool:
    return _alone(graph) and graph.main.conv.pre_paddings != graph.main.conv.post_paddings


def _has_gaps(graph: Suspect[Convolution]) -> bool:
    return not all(map(has_usual_layout, graph.stored))


def _reorders_fp8(graph: Suspect[Convolution]) -> bool:
    images = (t for port, t in graph.main.tensors.items() if port not in ("w", "dw"))
    in_fp8 = graph.main.reads["dy"].dtype in FP8
    return _alone(graph) and in_fp8 and not all(map(is_channels_last, images))


def _narrow_result(graph: Suspect[Convolution]) -> bool:
    narrow = (t for t in graph.outputs if ELEMENTS[t.dtype].bits == 16)
    return not graph.fused and any(t.dtype is not graph.main.compute_type for t in narrow)


@fault(Convolution)
def permuted_filter(graph: Suspect[Convolution]) -> bool:
    """A filter, or its gradient, that is neither KCRS nor KRSC is taken for one of the two.

    Make the filter row-major or channels last.
    """
    w = filter_of(graph.main)
    if "dx" in graph.main.ports and is_transposed_fp8(w):
        return False
    return is_plain(graph.main) and not w.virtual and not has_usual_layout(w)


@fault(Convolution)
def filter_with_a_stray_last_stride(graph: Suspect[Convolution]) -> bool:
    """A filter is taken for row-major if its last stride is 1, even on an axis of size 1.

    Give that axis a stride of 1 in a row-major filter, and of C in one that is channels last.
    """
    w = filter_of(graph.main)
    one_layout = is_plain(graph.main) and not w.virtual and w.is_dense() != is_channels_last(w)
    return one_layout and w.is_dense() != (w.strides[-1] == 1)


@fault(ConvolutionForward, 7, 71)
def convolution_with_gaps(graph: Suspect[Convolution]) -> bool:
    """A forward convolution takes images that have gaps or permuted axes for dense.

    Make them row-major or channels last.
    """
    return _alone(graph) and _has_gaps(graph)


@fault(ConvolutionForward, 2, 4, 7, 71, 72)
def convolution_in_nchw_by_way_of_nhwc(graph: Suspect[Convolution]) -> bool:
    """A convolution that reorders NCHW tensors first skips some: 8-bit, flat or mixed with NHWC.

    Make all three channels last.
    """
    others = [t for t in graph.stored if not is_channels_last(t)]
    odd = any(ELEMENTS[t.dtype].bits == 8 or 1 in t.dims[1:] for t in others)
    return _alone(graph) and bool(others) and (odd or not all(t.is_dense() for t in graph.stored))


@fault(ConvolutionForward, 71)
def convolution_over_one_axis_with_factors(graph: Suspect[Convolution]) -> bool:
    """A convolution over one axis ignores alpha and beta.

    Give it a second axis, of size 1.
    """
    return _alone(graph) and graph.main.conv.spatial_dims == 1 and is_scaled(graph.main)


@fault(ConvolutionForward, 0, 28, 71)
def int8_convolution_to_int32(graph: Suspect[ConvolutionForward]) -> bool:
    """An INT8 convolution with an INT32 output gives numbers near 10⁹, or zeros.

    Make the output FLOAT or INT8.
    """
    return not graph.fused and graph.main.y.dtype is c.CUDNN_DATA_INT32


@fault(ConvolutionBackwardData, 4)
def data_gradient_of_fp8_in_nchw(graph: Suspect[Convolution]) -> bool:
    """An FP8 data gradient whose images are not channels last is wrong for some sizes.

    Make them so.
    """
    return _reorders_fp8(graph)


@fault(ConvolutionBackwardData, 78)
def data_gradient_with_steps(graph: Suspect[Convolution]) -> bool:
    """A data gradient with a stride does not write the elements that no tap of the filter reaches.

    Use another engine.
    """
    return _alone(graph) and has_stride(graph.main)


@fault(ConvolutionBackwardData, 78)
def data_gradient_with_gaps_or_factors(graph: Suspect[Convolution]) -> bool:
    """A data gradient ignores alpha and beta, and takes dx and dy for dense.

    Leave alpha at 1 and beta at 0, and make the tensors dense.
    """
    return _alone(graph) and (_has_gaps(graph) or is_scaled(graph.main))


@fault(ConvolutionForward, 58, elusive=True)
def unaligned_convolution_summed_in_16_bits(graph: Suspect[Convolution]) -> bool:
    """A 16-bit convolution of 1 by 1 whose rows are not aligned loses its last bits, with no note.

    Make the tensors channels last, with multiples of 8 channels.
    """
    rows = (t.dims[1] if is_channels_last(t) else prod(t.dims[2:]) for t in graph.stored)
    return _narrow_result(graph) and any(each % 8 for each in rows)


@fault(ConvolutionForward, 5)
def depthwise_convolution_with_uneven_padding(graph: Suspect[Convolution]) -> bool:
    """A depthwise convolution with more padding at one end than at the other is wrong.

    Pad both ends alike, or use `build_program`.
    """
    return _unevenly_padded(graph)


@fault(ConvolutionBackwardData, 6, 50)
def data_gradient_with_uneven_padding(graph: Suspect[Convolution]) -> bool:
    """A data gradient with more padding at one end than at the other is wrong.

    Pad both ends alike.
    """
    return _unevenly_padded(graph)


@fault(ConvolutionBackwardData, 2, elusive=True)
def data_gradient_summed_in_16_bits(graph: Suspect[Convolution]) -> bool:
    """A 16-bit data gradient is summed in its own type, whatever the compute type, with no note.

    Use another engine.
    """
    return _narrow_result(graph)


@fault(ConvolutionBackwardFilter, 4)
def filter_gradient_of_fp8_in_nchw(graph: Suspect[Convolution]) -> bool:
    """An FP8 filter gradient whose images are not channels last is wrong for some sizes.

    Make them so.
    """
    return _reorders_fp8(graph)


@fault(ConvolutionBackwardFilter, 1, 18, 20)
def filter_gradient_with_uneven_padding(graph: Suspect[Convolution]) -> bool:
    """A filter gradient with more padding at one end than at the other is wrong.

    Pad both ends alike.
    """
    return _unevenly_padded(graph)


@fault(ConvolutionBackwardFilter, 37, 47, 62, elusive=True)
def filter_gradient_summed_in_16_bits(graph: Suspect[Convolution]) -> bool:
    """A 16-bit filter gradient is summed in its own type, whatever the compute type, with no note.

    Use another engine.
    """
    return _narrow_result(graph)


@fault(ConvolutionBackwardFilter, 61, elusive=True)
def depthwise_filter_gradient_in_16_bits(graph: Suspect[Convolution]) -> bool:
    """A 16-bit depthwise filter gradient can be off by tens of its last place, with no note.

    Use another engine.
    """
    return _narrow_result(graph)


@fault(ConvolutionBackwardFilter, 17, tags=["ConvBwdFilter"], elusive=True)
def filter_gradient_by_transform(graph: Suspect[Convolution]) -> bool:
    """A filter gradient loses digits as Winograd's does, with no note, and on thin images is wrong.

    Use another engine.
    """
    return not graph.fused


@fault(ConvolutionBackwardFilter, 70)
def filter_gradient_with_gaps_or_steps(graph: Suspect[ConvolutionBackwardFilter]) -> bool:
    """A filter gradient is wrong if its tensors have gaps, or it has a stride and NCHW images.

    Make the tensors dense and channels last.
    """
    stepped = has_stride(graph.main) and not is_channels_last(graph.main.x)
    return _alone(graph) and (_has_gaps(graph) or stepped or not is_gapless(graph.main.dy))
