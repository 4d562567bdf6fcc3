"""What a plan needs to know of each of its arguments."""

from typing import Any, NamedTuple

from ..kinds.batch_norm import GenStats
from ..model.layout import Layout
from ..model.node import Graph
from ..quirks.alignment import NEEDED, underaligned


class Parameter(NamedTuple):
    """A tensor that each execution must be given, unless it has a default."""

    uid: int
    layout: Layout
    alignment: int
    by_value: bool
    ragged: bool  # its size is known only to the offsets, which are on the GPU
    written: bool
    name: str | None = None
    default: Any = None


def _genstats_layouts(graph: Graph) -> dict[int, Layout]:
    """Size genstats' sums as cuDNN writes them: one for each channel, whatever their dims say."""
    layouts = {}
    for node in (each for each in graph.nodes if isinstance(each, GenStats)):
        channels = (*node.x.dims, 1)[1]
        for tensor in (each for each in node.writes.values() if each._size < channels):
            layouts[tensor.uid] = Layout(tensor.dtype, (channels,), (1,))
    return layouts


def parameters_of(graph: Graph, engine: int | None = None) -> list[Parameter]:
    """List a graph's tensors that are neither virtual nor constant, as an engine needs them."""
    widened = _genstats_layouts(graph)
    strict = () if engine is None else underaligned(graph, engine)
    return [
        Parameter(
            uid,
            widened.get(uid) or tensor._layout,
            NEEDED if uid in strict else tensor.alignment,
            tensor.by_value,
            tensor._offsets is not None,
            uid in graph.written,
            tensor.name,
            tensor._default,
        )
        for uid, tensor in graph.tensors.items()
        if not tensor.virtual and tensor._constant is None
    ]
