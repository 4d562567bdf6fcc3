"""Find attention in a graph of ordinary operations, by how they are joined."""

from collections.abc import Iterator
from typing import NamedTuple

from ..abi import enums as c
from ..abi.dtypes import is_whole
from ..kinds.matmul import Matmul
from ..kinds.pointwise import Pointwise
from ..kinds.reduction import Reduction
from ..kinds.reshape import Reshape
from ..kinds.softmax import Softmax
from ..node import Graph, Node
from ..numeric import FP8
from ..queries import OncePerGraph, with_mode
from ..tensor import Tensor

_FUSED_TYPES = (c.CUDNN_DATA_HALF, c.CUDNN_DATA_BFLOAT16, *FP8)
_FORWARD_MATMULS, _BACKWARD_MATMULS = 2, 5  # a backward that is given the weights has one fewer


class Wiring(NamedTuple):
    """The softmax of a graph that is attention.

    scores: what goes into it. A backward that is given the weights has none.
    shift: the SUB that takes each row's maximum or statistic from those, unless the softmax is
        one operation.
    division: the DIV of the exponentials by their own sum, if there is one.
    has_statistics: whether the forward takes the logarithm of that sum or stores the maximum, or
        the backward computes the weights again.
    """

    is_backward: bool
    scores: Tensor | None
    shift: Pointwise | None
    division: Pointwise | None
    has_statistics: bool


def behind(graph: Graph, tensor: Tensor) -> list[Node]:
    """List the operations that a tensor comes from, back to the nearest matmuls."""
    found: dict[Node, None] = {}
    reached = [tensor]
    for each in reached:
        if (writer := graph.writers.get(each.uid)) and writer not in found:
            found[writer] = None
            if not isinstance(writer, Matmul):
                reached += writer.reads.values()
    return list(found)


def _is_by_row(small: Tensor, whole: Tensor) -> bool:
    return small.dims == (*whole.dims[:-1], 1)


def _reduces_rows(node: Node, operator: str, x: Tensor) -> bool:
    if not isinstance(node, Reduction) or node.operator != operator:
        return False
    # Beside a sink, C++ leaves the maximum with the dims of the scores.
    is_left_whole = operator == "MAX" and node.y.dims == x.dims
    return node.x.uid == x.uid and (_is_by_row(node.y, x) or is_left_whole)


def _centerings(graph: Graph) -> list[Pointwise]:
    """List the SUBs that take one number from each row of what a matmul gave."""
    by_row = (sub for sub in with_mode(graph.nodes, "SUB") if _is_by_row(sub.b, sub.x))
    of_floats = (sub for sub in by_row if not is_whole(sub.b.dtype))
    return [sub for sub in of_floats if any(isinstance(n, Matmul) for n in behind(graph, sub.x))]


def _exponentials(graph: Graph) -> Iterator[tuple[Pointwise, Pointwise]]:
    """Yield each such SUB with an EXP that it leads to."""
    for exp in with_mode(graph.nodes, "EXP"):
        earlier = behind(graph, exp.x)
        yield from ((shift, exp) for shift in _centerings(graph) if shift in earlier)


def _forward(graph: Graph, matmuls: list[Matmul]) -> Wiring | None:
    """Find a softmax over the rows of one matmul, which gives the other its first factor."""
    for softmax in graph.every(Softmax):
        is_scored = any(isinstance(node, Matmul) for node in behind(graph, softmax.x))
        if is_scored and any(softmax in behind(graph, matmul.a) for matmul in matmuls):
            return Wiring(False, softmax.x, None, None, len(softmax.writes) > 1)
    for shift, exp in _exponentials(graph):
        if not any(_reduces_rows(node, "MAX", shift.x) for node in behind(graph, shift.b)):
            continue
        weighing = (node for matmul in matmuls for node in behind(graph, matmul.a))
        if total := next((node for node in weighing if _reduces_rows(node, "ADD", exp.y)), None):
            operands = exp.y.uid, total.writes["y"].uid
            divisions = (n for n in with_mode(graph.nodes, "DIV") if (n.x.uid, n.b.uid) == operands)
            logs = (total in behind(graph, node.x) for node in with_mode(graph.nodes, "LOG"))
            has_statistics = any(logs) or not shift.b.virtual
            return Wiring(False, shift.x, shift, next(divisions, None), has_statistics)
    return None


def _backward(graph: Graph, matmuls: list[Matmul]) -> Wiring | None:
    """Find the softmax's gradient, which leads to dq and dk. The weights lead to dv too."""

    def fed_by(node: Node) -> int:
        return sum(node in behind(graph, matmul.a) for matmul in matmuls)

    if not any(fed_by(node) == 2 for node in _centerings(graph)):
        return None
    if len(matmuls) < _BACKWARD_MATMULS:
        return Wiring(True, None, None, None, False)
    shifts = (shift for shift, exp in _exponentials(graph) if fed_by(exp) == 3)
    return Wiring(True, shift.x, shift, None, True) if (shift := next(shifts, None)) else None


@OncePerGraph
def attention_in(graph: Graph) -> Wiring | None:
    """Recognize attention's forward or its backward."""
    matmuls = graph.every(Matmul)
    if len(matmuls) not in (_FORWARD_MATMULS, _BACKWARD_MATMULS - 1, _BACKWARD_MATMULS):
        return None
    if any(node.missing() for node in graph.nodes):
        return None
    return (_forward if len(matmuls) == _FORWARD_MATMULS else _backward)(graph, matmuls)


class Roles:
    """What the operations and tensors of flash attention are.

    is_backward, scores, shift, division, has_statistics: as in `Wiring`.
    first: the matmuls that give a number for each query and key.
    on_scores: the operations between those and the other matmuls.
    matrices: q, k, v, o and their gradients, each with the axis of its features.
    """

    def __init__(self, graph: Graph, wiring: Wiring) -> None:
        assert wiring.scores is not None
        self.is_backward, self.scores, self.shift = wiring.is_backward, wiring.scores, wiring.shift
        self.division, self.has_statistics = wiring.division, wiring.has_statistics
        matmuls = graph.every(Matmul)
        after = {node: set(graph.after(node)) for node in matmuls}
        later = set().union(*after.values())
        self.first = [node for node in matmuls if node not in later]
        last = (after[node] | {node} for node in matmuls if node in later)
        between = later.difference(*last)
        self.on_scores = [node for node in graph.nodes if node in between]
        pointwise = (node for node in self.on_scores if not isinstance(node, Reshape))
        others = {t.uid for node in pointwise for t in node.tensors.values()}
        transposed = {node.b.uid for node in self.first}
        self.matrices: dict[Tensor, int] = {
            t: 2 if t.uid in transposed else 3
            for t in graph.stored
            if t.uid not in others and t.rank == 4 and not is_whole(t.dtype)
            if t.dims[2:] != (1, 1)  # as a scale or a sink has
        }

    @property
    def has_spaced_features(self) -> bool:
        """Whether a matrix has a stride other than 1 along them."""
        return any(t.dims[a] > 1 and t.strides[a] != 1 for t, a in self.matrices.items())


def terms_of_sinks(graph: Graph, roles: Roles) -> Iterator[Node]:
    """Find the MULs of exp(sinks - stats) whose sum an engine negates, as the sinks' gradient."""
    stats = roles.shift.b.uid if roles.is_backward and roles.shift else None
    subs = (x for x in with_mode(graph.nodes, "SUB") if x.b.uid == stats and x is not roles.shift)
    for exp in (x for sub in subs for x in with_mode(graph.readers[sub.y.uid], "EXP")):
        for terms in with_mode(graph.readers[exp.y.uid], "MUL"):
            if any(isinstance(each, Reduction) for each in graph.readers[terms.y.uid]):
                yield terms


def _is_flash(graph: Graph, wiring: Wiring) -> bool:
    matmuls = graph.every(Matmul)
    fits = all(node.c.rank == 4 for node in matmuls)
    in_form = wiring.has_statistics or bool(wiring.scores and not wiring.shift)
    return in_form and fits and any(n.b.dtype in _FUSED_TYPES for n in matmuls)


@OncePerGraph
def roles_in(graph: Graph) -> Roles | None:
    """Return the roles if a graph is attention as the flash engines take it.

    That has statistics or the softmax operation, four axes and a narrow type. Each known fault
    and each guard asks this.
    """
    wiring = attention_in(graph)
    return Roles(graph, wiring) if wiring and _is_flash(graph, wiring) else None
