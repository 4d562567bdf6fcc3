"""Find attention in a graph of ordinary operations, as the engines that fuse it do."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from ...abi import enums as c
from ...abi.dtypes import is_whole
from ...kinds.matmul import Matmul
from ...kinds.pointwise import Pointwise
from ...kinds.reshape import Reshape
from ...model.node import Graph, Node
from ...model.numeric import FP8
from ...model.tensor import Tensor

_FUSED_TYPES = (c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8)
_FORWARD_MATMULS, _BACKWARD_MATMULS = 2, 5


def is_attention(nodes: Sequence[Node]) -> bool:
    """Tell whether some operations are attention's forward or its backward."""
    matmuls = [node for node in nodes if isinstance(node, Matmul)]
    modes = {node.mode for node in nodes if isinstance(node, Pointwise)}
    # The forward engines know a softmax by the logarithm in its statistics.
    wanted = _FORWARD_MATMULS if "LOG" in modes else _BACKWARD_MATMULS
    fit = all(node.c._rank == 4 for node in matmuls)
    fit = fit and any(node.b.dtype in _FUSED_TYPES for node in matmuls)
    return len(matmuls) == wanted and fit and {"SUB", "EXP"} <= modes


class Roles:
    """What the operations and tensors of such a graph are.

    first: the matmuls that give a number for each query and key.
    on_scores: the operations between those and the other matmuls.
    matrices: q, k, v, o and their gradients, each with the axis of its features.
    """

    def __init__(self, graph: Graph) -> None:
        matmuls = [node for node in graph.nodes if isinstance(node, Matmul)]
        after = {node: set(graph.after(node)) for node in matmuls}
        later = set().union(*after.values())
        self.first = [node for node in matmuls if node not in later]
        last = (after[node] | {node} for node in matmuls if node in later)
        between = later.difference(*last)
        self.on_scores: list[Any] = [node for node in graph.nodes if node in between]
        pointwise = (node for node in self.on_scores if not isinstance(node, Reshape))
        others = {t.uid for node in pointwise for t in node.tensors.values()}
        stored = (t for t in graph.tensors.values() if not t.virtual and not t.by_value)
        turned = {node.b.uid for node in self.first}
        self.matrices: dict[Tensor, int] = {
            t: 3 - (t.uid in turned)
            for t in stored
            if t.uid not in others and t._rank == 4 and t._size > 1 and not is_whole(t.dtype)
        }

    @property
    def has_spaced_features(self) -> bool:
        """Whether a matrix has a stride other than 1 along them."""
        return any(t.dims[axis] > 1 != t.strides[axis] for t, axis in self.matrices.items())


_roles: WeakKeyDictionary[Graph, Roles | None] = WeakKeyDictionary()


def roles_in(graph: Graph) -> Roles | None:
    """Return the roles if a graph is attention. Each known fault and each guard asks this."""
    if graph not in _roles:
        _roles[graph] = Roles(graph) if is_attention(graph.nodes) else None
    return _roles[graph]
