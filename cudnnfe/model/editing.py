"""Changed copies of graphs. A graph itself never changes."""

import io
import pickle
from collections.abc import Callable, Iterable
from dataclasses import fields as fields_of
from operator import attrgetter
from typing import Any

from .node import Graph, Node
from .tensor import Tensor

_FIELDS = [each.name for each in fields_of(Tensor)]
_WITHOUT_SKETCH = attrgetter(*(name for name in _FIELDS if name != "sketch"))


def with_tensors(
    graph: Graph, changes: Callable[[Any], dict[str, Any] | None], kind: type[Tensor] | None = None
) -> Graph:
    """Copy a graph, giving each tensor the fields that `changes` returns for it, and a class."""
    done: dict[Tensor, Tensor] = {}

    def copied(held: Any) -> Any:
        match held:
            case Tensor():
                if held not in done:
                    fields = {"offsets": copied(held.offsets)} | (changes(held) or {})
                    own = {name: vars(held)[name] for name in _FIELDS} if kind else vars(held)
                    done[held] = (kind or type(held))(**own | fields)
                return done[held]
            case Node():
                return held.replace(**{name: copied(each) for name, each in held.ports.items()})
            case Graph():
                return Graph(tuple(map(copied, held.nodes)), held.flags)
        return tuple(map(copied, held)) if type(held) is tuple else held

    result: Graph = copied(graph)
    return result


def changed_tensors(before: Graph, after: Graph) -> tuple[int, ...]:
    """List the uids of the tensors that differ between a graph and its copy."""
    return tuple(uid for uid, each in before.tensors.items() if not each.equals(after.tensors[uid]))


def part(graph: Graph, places: Iterable[int]) -> tuple[Graph, tuple[int, ...]]:
    """Take some operations out, and give memory to the virtual tensors they share with the rest."""
    inside = dict.fromkeys(places)
    taken = Graph(tuple(graph.nodes[place] for place in inside), graph.flags)
    rest = Graph(tuple(node for place, node in enumerate(graph.nodes) if place not in inside))
    shared = {uid: 0 for uid, each in taken.tensors.items() if each.virtual and uid in rest.tensors}
    stored = with_tensors(taken, lambda each: {"virtual": False} if each.uid in shared else None)
    return stored, tuple(shared)


def packed(graph: Graph) -> bytes:
    """Pickle a graph without the Sketch that its tensors belong to."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.dispatch_table = {Tensor: lambda tensor: (Tensor, _WITHOUT_SKETCH(tensor))}
    pickler.dump(Graph(graph.nodes, graph.flags))
    return stream.getvalue()
