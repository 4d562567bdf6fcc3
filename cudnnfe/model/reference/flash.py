"""Attention that is written as ordinary operations, as the engines that fuse it compute it.

Taken one by one, the operations give NaN for a row with every key masked, and the engines give
zeros. They also round to q's type in places where the graph does not.
"""

from math import sqrt

from ..abi import enums as c
from ..abi.dtypes import is_whole
from ..attention.pattern import roles_in, terms_of_sinks
from ..kinds.matmul import Matmul
from ..kinds.pointwise import Pointwise
from ..kinds.reduction import Reduction
from ..kinds.softmax import Softmax
from ..node import Graph, Node
from ..numeric import Array, Values, limits, np, unit_roundoff
from ..queries import with_mode

_SMALLEST_SCALE = 1 / 16  # that of the widest heads
_SLOPES = 2.0**-4, 2.0**-6, 2.0**-5  # ALiBi's. With negative ones, the backward would overflow.


class _OfScores(Pointwise):
    """A SUB after which a masked score stays masked, or a DIV of nothing by nothing that is 0."""

    def compute(self, values: Values) -> Values:
        """Apply the mode."""
        x, empty = values["x"], -np.inf if self.mode == "SUB" else 0
        return {"y": np.where((x == empty) & (values["b"] == x), x, super().compute(values)["y"])}


class _OfSinks(Pointwise):
    """The terms of the sinks' gradient, whose pattern leaves the sign to the engine."""

    def compute(self, values: Values) -> Values:
        """Apply the mode, and negate."""
        return {"y": -super().compute(values)["y"]}


def as_fused(nodes: list[Node]) -> list[Node]:
    """Return operations, in running order, that treat masked rows and sinks as those engines do."""
    if not (roles := roles_in(graph := Graph(tuple(nodes)))):
        return nodes
    changed: dict[Node | None, type[Pointwise]] = {
        roles.shift: _OfScores,
        roles.division: _OfScores,
    }
    changed |= dict.fromkeys(terms_of_sinks(graph, roles), _OfSinks)
    return [changed[node](**node.ports) if node in changed else node for node in nodes]


def usual_numbers(nodes: list[Node]) -> dict[int, Array]:
    """Choose test values, to be repeated, where those engines make assumptions about an input."""
    if not (roles := roles_in(graph := Graph(tuple(nodes)))):
        return {}
    numbers: dict[int, Array] = {}
    if any(getattr(node, "certain", None) == 1 for node in nodes):  # a dropout that keeps all
        factors = (node.b for node in with_mode(nodes, "MUL"))
        numbers = {t.uid: 1 for t in factors if t.by_value}
    scales = {node.c.uid: node.terms**-0.5 for node in roles.first}
    for node in with_mode(roles.on_scores, "BINARY_SELECT", "MUL"):
        if node.b.by_value and node.mode == "BINARY_SELECT":
            numbers[node.b.uid] = -np.inf
        elif node.b.by_value and node.x.uid in scales:
            numbers[node.b.uid] = scales[node.x.uid]
        elif node.mode == "MUL" and is_whole(node.x.dtype):
            numbers[node.b.uid] = _SLOPES
    # Beside a sink, a row past its length has statistics and a gradient, which the engines skip.
    has_sinks = with_mode(roles.on_scores, "MAX") or any(x.sink for x in graph.every(Softmax))
    if (has_sinks or any(terms_of_sinks(graph, roles))) and roles.first[0].gemm_m_override:
        numbers[roles.first[0].gemm_m_override.uid] = roles.scores.dims[2]
    return numbers


def narrowed(nodes: list[Node]) -> dict[Node, c.cudnnDataType_t]:
    """Find the operations whose first input those engines round, with the type."""
    if not (roles := roles_in(graph := Graph(tuple(nodes)))):
        return {}
    terms = {node.y.uid for node in with_mode(roles.on_scores, "EXP")}
    weights = (node for node in with_mode(roles.on_scores, "DIV") if node.x.uid in terms)
    sums = (node for node in roles.on_scores if isinstance(node, Reduction) and not node.y.virtual)
    sums = (node for node in sums if roles.is_backward or node.operator != "ADD")
    products = (node for node in graph.every(Matmul) if node not in roles.first)
    return dict.fromkeys((*weights, *sums, *products), roles.first[0].b.dtype)


def narrowing_error(node: Node, values: Values, dtype: c.cudnnDataType_t) -> tuple[str, Array]:
    """Return the port of such an input, and the error in it that stands for the rounding."""
    if isinstance(node, Matmul):  # whose tolerance has the rounding already, but not the overflow
        return "a", np.where(abs(values["a"]) > float(limits(dtype).max), np.inf, 0)
    size, roundoff = abs(values["x"]), unit_roundoff(dtype)
    if not isinstance(node, Reduction):
        # The weights are rounded before they are divided by their sum, and not after. Half a step
        # of the quotient is in the margin anyway, and that is at least the other half of this.
        return "x", roundoff / 2 * size
    if node.operator != "ADD":
        return "x", 0
    # The bias's gradient is rounded with the scale and again without, and is added up in its type.
    least = float(limits(dtype).smallest_normal) / _SMALLEST_SCALE
    return "x", roundoff * np.maximum(size, least) * 2 * (1 + sqrt(node.x.size / node.y.size))
