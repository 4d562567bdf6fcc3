"""The known faults of cuDNN, a file for each family of operations."""

from collections.abc import Collection, Iterable
from importlib import import_module
from pkgutil import iter_modules

from ...model.attention.pattern import roles_in
from ...model.checks import mistakes
from ...model.node import Graph, Node
from ...model.numeric import Array, stored
from ...model.queries import OncePerGraph
from ..fault import CATALOGUE, KnownFault, Revealing, Suspect

__all__ = ["CATALOGUE", "catalogue_matches", "revealers", "with_revealing"]

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)


def _matching(graph: Suspect[Node]) -> list[KnownFault]:
    entries = (entry for entry in CATALOGUE if isinstance(graph.main, entry._kind))
    return [entry for entry in entries if entry._applies(graph)]


def _is_valid(graph: Graph) -> bool:
    """Pass over the MAX of attention's sink, which C++ gives dims that cuDNN does not read."""
    blamed = [[graph.nodes[place].tag for place in each.operations] for each in mistakes(graph)]
    return bool(graph.nodes) and (not blamed or (blamed == [["MAX"]] and bool(roles_in(graph))))


@OncePerGraph
def catalogue_matches(graph: Graph) -> list[KnownFault]:
    """List the entries that a graph matches, for whichever engines. An invalid one has none."""
    return _matching(Suspect(graph)) if _is_valid(graph) else []


def revealers(graph: Graph) -> list[Revealing]:
    """List what gives the inputs on which a graph's faults show, where seeded ones hide them."""
    return [*dict.fromkeys(x._shown_by for x in catalogue_matches(graph) if x._shown_by)]


def with_revealing(
    graph: Graph, inputs: dict[int, Array], given: Collection[int], ways: Iterable[Revealing]
) -> dict[int, Array]:
    """Change seeded inputs in those ways. Some were `given`, and stay."""
    for reveal in ways:
        if (changed := reveal(graph, inputs)).keys().isdisjoint(given):
            rounded = {uid: stored(x, graph.tensors[uid].dtype) for uid, x in changed.items()}
            inputs = inputs | rounded
    return inputs
