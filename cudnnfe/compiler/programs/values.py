"""What each of a graph's tensors holds so far, while the graph becomes steps."""

from collections.abc import Callable
from dataclasses import replace

from ...model.abi import enums as c
from ...model.kinds.batch_norm import GenStats
from ...model.layout import packed_strides
from ...model.node import Graph, Node
from ...model.tensor import Tensor
from ..kernels.recording import Recording
from ..kernels.traced import Traced


def _home(tensor: Tensor, graph: Graph) -> Tensor:
    """Say how a stored tensor really lies."""
    writer = graph.writers.get(tensor.uid)
    if isinstance(writer, GenStats) and tensor.size < (channels := writer.x.dims[1]):
        dims = 1, channels, *[1] * (writer.x.rank - 2)  # as cuDNN writes them
        return replace(tensor, dims=dims, strides=packed_strides(dims))
    # Attention's backward keeps sums in its kernel's order, and reads them back. Any order does.
    own = tensor.reordering is c.CUDNN_TENSOR_REORDERING_F16x16
    passing = own and tensor.dtype is c.CUDNN_DATA_FLOAT and writer and graph.readers[tensor.uid]
    return replace(tensor, reordering=c.CUDNN_TENSOR_REORDERING_NONE) if passing else tensor


class Values:
    """`homes` has the tensors with memory, and `results` the arrays that operations have given."""

    def __init__(
        self, graph: Graph, units: int, matmul: Callable[[Traced, Traced], Traced | None]
    ) -> None:
        self.graph, self.memory = graph, Recording(units, matmul)
        self.homes = {uid: _home(t, graph) for uid, t in graph.tensors.items() if not t.virtual}
        self.results: dict[int, Traced] = {}
        self.fused: list[Node] = []  # the operations that a plan did before their turn

    def of(self, tensor: Tensor) -> Traced:
        """Return a tensor's array."""
        if tensor.uid in self.results:
            return self.results[tensor.uid]
        return self.memory.reading(self.homes[tensor.uid])

    def is_ready(self, tensor: Tensor) -> bool:
        """Tell whether it has one yet."""
        return tensor.uid in self.results or tensor.uid not in self.graph.writers

    def settle(self, tensor: Tensor, x: Traced) -> None:
        """Give a result its array, and store it if it has memory."""
        x = x.rounded(tensor.dtype)
        if tensor.virtual:
            self.results[tensor.uid] = x.bounded()
        else:
            self.memory.store(x, self.homes[tensor.uid])
            self.results[tensor.uid] = self.memory.reading(self.homes[tensor.uid])
