"""Graphs that cuDNN must never be asked to finalize, or to find engines for."""

from collections.abc import Callable, Iterable
from math import inf, prod
from typing import Any

from ..model.abi import enums as c
from ..model.abi.dtypes import ELEMENTS
from ..model.abi.errors import NotSupportedError
from ..model.abi.versions import NEEDS, format_version
from ..model.attention.limits import gpu_limits, outline_of
from ..model.attention.pattern import attention_in, behind, roles_in
from ..model.kinds.batch_norm import BackwardWeights, Finalize, GenStats
from ..model.kinds.concat import Concat
from ..model.kinds.convolution import (
    Convolution,
    ConvolutionBackwardData,
    ConvolutionBackwardFilter,
)
from ..model.kinds.matmul import Matmul
from ..model.kinds.normalization import NormBackward, NormForward
from ..model.kinds.pointwise import Pointwise
from ..model.kinds.resample import Resample, ResampleBackward
from ..model.kinds.rng import Rng
from ..model.kinds.sdpa import Attention, AttentionBackward
from ..model.node import Graph, N, Node, Product
from ..model.numeric import FP8
from ..model.queries import with_mode
from ..model.tensor import Tensor

FEW_OPERATIONS = 8  # a graph of no more, with tensors under 2**31 elements, is safe to finalize
HANGS_UNTIL = 90500  # before this version, some small pointwise graphs are not
# Finalizing takes three times as long with each start, and twice with each branch. At these limits
# it takes half a minute.
_MAX_STARTS, _MAX_BRANCHES, _SLOW_SINCE = 15, 24, 90200
_QUICK_STARTS, _QUICK_BRANCHES = 10, 16  # a fifth of a second
# Sizes that wrap to zero in the 32 bits of cuDNN's heuristics, which then divide by them.
_MAX_AXIS = 2**31 - 1
_MAX_PIXELS = 4_000_000_000  # short of 2**32, as cuDNN first rounds up to whole tiles
_MAX_STORED = 2**40  # elements: more than a GPU holds, and 2**32 tiles of a matmul
# The engines that came with this version crash on a second plan from one config, and on a virtual
# tensor that nothing writes.
TENSOR_IR_SINCE = 92100
_TURING, _NEEDS_TURING_SINCE = 75, 91100


class Barred(NotSupportedError):
    """The graph is kept from cuDNN."""


def _oversize(node: Node, tensor: Tensor, fused: bool) -> str | None:
    dims = tensor.dims
    stored_whole = not tensor.virtual and tensor.offsets is None and all(tensor.strides)
    if prod(dims) > _MAX_STORED and stored_whole:
        return f"more than {_MAX_STORED:,} elements"
    if isinstance(node, (Finalize, Resample)) and max(dims) > _MAX_AXIS:
        return f"an axis of more than {_MAX_AXIS:,}"
    # A lone forward convolution or filter gradient does not crash, so cuDNN may judge it.
    wraps = isinstance(node, Convolution if fused else ConvolutionBackwardData)
    if wraps and dims[0] * prod(dims[2:]) > _MAX_PIXELS:
        return f"more than {_MAX_PIXELS:,} pixels in a batch"
    return None


def _widths(graph: Graph) -> tuple[int, int]:
    """Count the starts, which read only inputs, and the most readers that one operation has."""
    starts = sum(not any(t.uid in graph.writers for t in n.reads.values()) for n in graph.nodes)
    readers = (
        {x for t in node.writes.values() for x in graph.readers[t.uid]} for node in graph.nodes
    )
    return starts, max(map(len, readers), default=0)


def is_slow_to_finalize(graph: Graph) -> bool:
    """Tell whether a graph is too wide to be worth trying as one guess among many."""
    starts, branches = _widths(graph)
    return starts > _QUICK_STARTS or branches > _QUICK_BRANCHES


def _refuse_wide(graph: Graph) -> None:
    starts, branches = _widths(graph)
    for count, most, what in (
        (starts, _MAX_STARTS, "read only the graph's inputs"),
        (branches, _MAX_BRANCHES, "read one operation's results"),
    ):
        if count > most:
            raise Barred(
                f"{count} operations {what}. With more than {most}, cuDNN takes minutes or runs "
                "out of memory as it finalizes the graph: cut it into narrower ones, or give its "
                "Sketch or operations to fe.build_program"
            )


def _scales_into_nothing(graph: Graph) -> bool:
    modes = sorted(each.mode if isinstance(each, Pointwise) else "" for each in graph.nodes)
    hanging = modes in (["ADD"], ["MUL"], ["ADD", "ADD"], ["ADD", "MUL"], ["ADD", "ADD", "MUL"])
    return hanging and all(graph.tensors[uid].virtual for uid in graph.written)


def before_finalizing(graph: Graph, version: int) -> None:
    """Raise Barred for a graph that hangs cuDNN, or is too wide or too large for it."""
    if version >= _SLOW_SINCE:
        _refuse_wide(graph)
    if version < HANGS_UNTIL and _scales_into_nothing(graph):
        raise Barred("this cuDNN hangs on an ADD or a MUL that stores nothing: store a result")
    for node in graph.nodes:
        for port, tensor in node.tensors.items():
            if problem := _oversize(node, tensor, len(graph.nodes) > 1):
                raise Barred(
                    f"the {port} of a {node.title} has dims {list(tensor.dims)}, and cuDNN can "
                    f"crash on {problem}: split the work"
                )


_Test = Callable[[N, Graph], bool]
_HAZARDS: list[tuple[type[Node], _Test[Any], str, float]] = []


def _hazard(kind: type[N], text: str, until: float = inf) -> Callable[[_Test[N]], None]:
    """Enter a test for each operation of a kind. From version `until` on, the heuristics differ."""
    return lambda applies: _HAZARDS.append((kind, applies, text, until))


@_hazard(
    Pointwise, "crashes on attention whose mask has a number as its x: make the scores its x", 92900
)
def _selects_the_fill_first(node: Pointwise, graph: Graph) -> bool:
    return node.mode == "BINARY_SELECT" and node.x.by_value and roles_in(graph) is not None


@_hazard(
    Matmul,
    "crashes on attention whose features are not dense: give their axis a stride of 1",
    92900,
)
def _with_spaced_features(matmul: Matmul, graph: Graph) -> bool:
    return (roles := roles_in(graph)) is not None and roles.has_spaced_features


@_hazard(Matmul, "can crash on attention in FP8 with a bias", 92900)
def _with_a_bias_in_fp8(matmul: Matmul, graph: Graph) -> bool:
    later = graph.after(matmul) if matmul.a.dtype in FP8 and matmul.a.rank == 4 else []
    biased = (add for add in with_mode(later, "ADD") if not add.b.virtual and add.b.dims[-1] > 1)
    return any(isinstance(node, Matmul) for add in biased for node in graph.after(add))


_NARROW = "crashes on attention with a tensor of so few bits: give it HALF or FLOAT"


def _any_narrower(bits: int, tensors: Iterable[Tensor]) -> bool:
    """The forward loads a whole mask or bias in 16 bits or more, and the backward anything in 8."""
    return any(ELEMENTS[t.dtype].bits < bits for t in tensors if not t.virtual and not t.by_value)


@_hazard(Matmul, _NARROW)
def _with_a_narrow_matrix(matmul: Matmul, graph: Graph) -> bool:
    if not (wiring := attention_in(graph)) or not (scores := wiring.scores):
        return False
    if wiring.is_backward:
        return _any_narrower(8, graph.stored)
    nodes = behind(graph, matmul.a) if matmul not in behind(graph, scores) else []
    read = (t for node in nodes if isinstance(node, Pointwise) for t in node.reads.values())
    return _any_narrower(16, (t for t in read if t.dims[2:] == scores.dims[2:]))


@_hazard(Attention, _NARROW)
def _operation_with_a_narrow_matrix(node: Attention, graph: Graph) -> bool:
    if isinstance(node, AttentionBackward):
        return _any_narrower(8, node.tensors.values())
    inner = node.subgraph.tensors if node.subgraph else {}
    if not (scores := inner.get(node.subgraph_input_uid)):
        return False
    return _any_narrower(16, (t for t in inner.values() if t.dims[2:] == scores.dims[2:]))


@_hazard(Convolution, "crashes on a convolution between two concats")
def _on_both_sides(convolution: Convolution, graph: Graph) -> bool:
    later = graph.after(convolution)
    return len({concat in later for concat in graph.every(Concat)}) > 1


@_hazard(Concat, "crashes on a concat fused with a filter gradient")
def _with_a_filter_gradient(concat: Concat, graph: Graph) -> bool:
    return bool(graph.every(ConvolutionBackwardFilter))


@_hazard(Resample, "crashes on this resampling over one axis: add an axis of 1")
def _over_one_axis(node: Resample, graph: Graph) -> bool:
    backward_max = node.mode == "MAXPOOL" and "dx" in node.ports
    upsamples = node.mode in ("BILINEAR", "NEAREST")
    return len(node.desc.window_dims) == 1 and (backward_max or upsamples)


@_hazard(
    ResampleBackward,
    "crashes on the gradient of a channels-last max pooling with no index: give it the index",
    92900,
)
def _without_index(node: ResampleBackward, graph: Graph) -> bool:
    return node.mode == "MAXPOOL" and node.idx is None and node.dx.strides[1:2] == (1,)


@_hazard(Rng, "crashes on an RNG operation beside two independent matmuls")
def _half_of_a_backward(rng: Rng, graph: Graph) -> bool:
    matmuls = graph.every(Matmul)
    return len(matmuls) == 2 and not any(b in graph.after(a) for a, b in (matmuls, matmuls[::-1]))


@_hazard(NormForward, "crashes on a forward norm fused with a backward pointwise mode", 92300)
def _with_backward_mode(norm: NormForward, graph: Graph) -> bool:
    has_backward = any("dy" in node.ports for node in graph.every(Pointwise))
    return norm.mode is not c.CUDNN_BATCH_NORM and has_backward


@_hazard(
    NormBackward,
    "would run a backward norm whose x or dx is virtual, and use memory that is not there",
    92900,
)
def _with_virtual_ends(norm: NormBackward, graph: Graph) -> bool:
    has_virtual_end = norm.x.virtual or norm.dx.virtual
    return norm.mode is not c.CUDNN_BATCH_NORM and len(graph.nodes) > 1 and has_virtual_end


@_hazard(GenStats, "can crash on genstats fused with resampling")
def _with_resampling(genstats: GenStats, graph: Graph) -> bool:
    return bool(graph.every(Resample))


@_hazard(GenStats, "can crash on a fusion that reads the sums of its genstats")
def _with_sums_read(genstats: GenStats, graph: Graph) -> bool:
    are_read = any(graph.readers[sums.uid] for sums in genstats.writes.values())
    return are_read and bool(graph.every(Product))


@_hazard(
    BackwardWeights,
    "can crash on BN backward weights that lacks a port, and has an engine for it only after a "
    "convolution's data gradient",
)
def _alone_and_lacking_a_port(node: BackwardWeights, graph: Graph) -> bool:
    is_whole = len(node.writes) == 5 and "bn_scale" in node.ports
    return not (is_whole or graph.every(ConvolutionBackwardData))


def _never_written(graph: Graph) -> list[Tensor]:
    """A convolution's engines overlook that, and older attention has such lengths."""
    readers = (node for node in graph.nodes if not isinstance(node, Convolution))
    read = (t for node in readers for t in node.reads.values())
    ports = (each for node in graph.every(Matmul) for each in node.reads.items())
    lengths = [t for port, t in ports if port.endswith("override")]
    return [t for t in read if t.virtual and t.uid not in graph.writers and t not in lengths]


def before_engines(graph: Graph, version: int, has_gpu: Callable[[], object]) -> None:
    """Raise Barred for a graph that a cuDNN finalizes, and that its engines must not see."""
    if version < NEEDS["CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR"] and not has_gpu():
        raise Barred("this cuDNN takes no profile, and its engines can crash with no GPU")
    for kind, applies, text, until in _HAZARDS:
        if version < until and any(applies(node, graph) for node in graph.every(kind)):
            raise Barred(f"this cuDNN {text}")
    for tensor in _never_written(graph) if version >= TENSOR_IR_SINCE else ():
        raise Barred(f"this cuDNN can crash on {tensor}, which is virtual though nothing writes it")


def before_profile(version: int, capability: int) -> None:
    """Raise Barred for a GPU that cuDNN has dropped, as its heuristics still offer engines."""
    if capability < _TURING and version >= _NEEDS_TURING_SINCE:
        raise Barred(
            f"this cuDNN, {format_version(version)}, does not support compute capability "
            f"{capability / 10}: use 9.10, the last release for GPUs before 7.5"
        )


def before_attention(graph: Graph, version: int, capability: Callable[[], int]) -> None:
    """Raise Barred for attention that is beyond the limits of a GPU."""
    if outline := outline_of(graph):
        gpu, what = capability(), "attention backward" if outline.is_backward else "attention"
        for problem in gpu_limits(graph, outline, version, gpu):
            raise Barred(
                f"on compute capability {gpu / 10}, the fused {what} of cuDNN "
                f"{format_version(version)} does not take {problem}"
            )
