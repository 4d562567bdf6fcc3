"""Run a whole graph in NumPy."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..abi.errors import BadParamError
from ..checks import running_order
from ..conversion import as_graph, is_program, uid_for
from ..node import Graph, Node
from ..numeric import Array, Values, cannot, np, rounded, stored
from ..queries import known_number
from ..shapes import problem_of
from ..tensor import Tensor
from .flash import as_fused
from .values import folded, read_values

_ROLES = {"drawn": "what the {} operation yields", "old": "the output that beta scales"}


def computed(node: Node, values: Values, how: Callable[[Values], Values] | None = None) -> Values:
    """Compute each output of an operation, unrounded, from what it `needs`, by default in NumPy."""
    try:
        with np.errstate(all="ignore"):
            results = (how or node.compute)(values)
            if node.blended:
                results[node.blended] = results[node.blended] + node.ports["beta"] * values["old"]
        results = {name: results[name] for name in node.writes}
    except KeyError as missing:
        raise cannot(f"{node.TITLE} with this set of ports (it stopped at {missing})") from None
    except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        raise BadParamError(f"the ports of a {node.TITLE} do not agree: {error}") from None
    for name, tensor in node.writes.items():
        if results[name].shape != tensor.shape:
            raise BadParamError(
                f"{node.TITLE} gives its {name} the shape {list(results[name].shape)}, but "
                f"tensor {tensor.label} has {list(tensor.shape)}"
            )
    return results


def rounded_results(node: Node, known: Mapping[int, Array]) -> dict[int, Array]:
    """Compute an operation from values by uid, and round each result to its tensor's type."""
    results = computed(node, {name: known[tensor.uid] for name, tensor in node.needs.items()})
    return {t.uid: rounded(results[name], t.dtype) for name, t in node.writes.items()}


class ByTensor(dict[int, Array]):
    """Arrays by uid. A tensor or its name also serves as a key."""

    def __init__(self, arrays: Mapping[int, Array], tensors: Mapping[int, Tensor]) -> None:
        super().__init__(arrays)
        self._tensors = tensors

    def _uid(self, key: object) -> Any:
        with suppress(BadParamError, TypeError):
            return uid_for(key, self._tensors, "a key")
        return key

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._uid(key))

    def __missing__(self, key: object) -> Array:
        if key not in self:
            raise KeyError(key)
        return self[self._uid(key)]

    def get(self, key: Any, default: Any = None) -> Array:
        """Return a tensor's array, or the default."""
        return super().get(self._uid(key), default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Schedule:
    """A graph's operations in running order, and the tensors that the caller must supply."""

    def __init__(self, graph: Graph) -> None:
        self.tensors = graph.tensors
        self.nodes = as_fused([graph.nodes[place] for place in running_order(graph.nodes)])
        self.sources: dict[int, tuple[Node, str]] = {}  # with the port that first reads each
        self.results: dict[int, Tensor] = {}
        self._last_use: dict[int, Node] = {}
        for node in self.nodes:
            if problem := problem_of(node):
                raise BadParamError(f"{node.title}: {problem.args[0]}")
            for name, tensor in node.needs.items():
                if tensor.uid not in self._last_use:
                    self.sources.setdefault(tensor.uid, (node, name))
            self._last_use |= {t.uid: node for t in (*node.needs.values(), *node.writes.values())}
            self.results |= {each.uid: each for each in node.writes.values() if not each.virtual}

    def implied(self, uid: int) -> Array | None:
        """Return the contents of a source that the graph itself gives."""
        tensor, (node, port) = self.tensors[uid], self.sources[uid]
        number = getattr(node, "certain", None) if port == "drawn" else known_number(tensor)
        return None if number is None else np.broadcast_to(number, tensor.shape)

    def by_uid(self, given: Mapping[Any, Any], where: str) -> dict[int, Any]:
        """Read a dict by tensor, uid or name."""
        if not isinstance(given, Mapping):
            raise TypeError(f"{where} must be a dict by tensor or uid, not {type(given).__name__}")
        found = {uid_for(key, self.tensors, where): value for key, value in given.items()}
        if len(found) != len(given):
            raise BadParamError(f"{where} give one tensor twice")
        return found

    def read_sources(self, inputs: Mapping[Any, Any]) -> dict[int, Array]:
        """Take the caller's values. Those for tensors that nothing depends on are ignored."""
        given, values = self.by_uid(inputs, "the inputs"), {}
        for uid, (node, port) in self.sources.items():
            if (value := given[uid] if uid in given else self.implied(uid)) is None:
                role = _ROLES.get(port, f"the {port} of {{}}").format(node.TITLE)
                raise BadParamError(f"the inputs lack tensor {self.tensors[uid].label}, {role}")
            values[uid] = read_values(value, self.tensors[uid])
        return values

    def finished_after(self, node: Node) -> Iterable[int]:
        """List the tensors that are no results, and that no later operation reads."""
        uids = {tensor.uid for tensor in (*node.needs.values(), *node.writes.values())}
        return (uid for uid in uids if self._last_use[uid] is node and uid not in self.results)


def evaluate(graph: Any, inputs: Mapping[Any, Any], /) -> dict[Any, Array]:
    """Compute a Sketch, a graph, a list of operations or a Program's graph on the CPU.

    `inputs` maps tensors, uids or names to arrays shaped like their dims; strides do not matter.
    It also holds what each RNG operation yields, and the old contents of an output whose beta is
    not 0. Each operation is computed in float64, and its result is rounded to its tensor's type.
    The stored results come back by uid, and a tensor or its name finds one too.
    """
    schedule = Schedule(graph._graph if is_program(graph) else as_graph(graph, "evaluate"))
    values = schedule.read_sources(inputs)
    for node in schedule.nodes:
        values |= rounded_results(node, values)
        for uid in schedule.finished_after(node):
            del values[uid]
    found = {uid: folded(stored(values[uid], t.dtype), t) for uid, t in schedule.results.items()}
    return ByTensor(found, schedule.tensors)
