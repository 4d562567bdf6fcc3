"""Choose a graph's steps, and join them into a Program."""

from collections.abc import Callable
from typing import Any

from ...frontend.execution.parameters import parameters_of
from ...frontend.execution.signature import Signature
from ...model.abi.errors import NotSupportedError
from ...model.files.writer import digest
from ...model.kinds.block_scale import Dequantize
from ...model.kinds.matmul import Matmul
from ...model.kinds.reduction import Reduction
from ...model.kinds.softmax import Softmax
from ...model.node import Graph
from ...runtime.devices.targets import multiprocessors
from ..linking.linking import linked
from ..linking.pieces import Piece, PlanStep, launches_of
from ..linking.steps import Kernel, Planned
from ..planning.notes import numerical_notes_of
from .in_place import reuses_in_steps
from .lowering import lowered
from .parts import Parts
from .program import Program, Step


def _may_be_one_plan(graph: Graph) -> bool:
    """Tell whether a graph is one of the patterns that cuDNN runs far faster than its parts."""
    products, others = graph.every(Matmul), graph.every(Reduction, Softmax)
    return bool(products and graph.every(Dequantize)) or (len(products) > 1 and bool(others))


def _whole(graph: Graph, parts: Parts) -> list[Piece]:
    """Return the graph as one plan, if it has one."""
    parts.time_of(graph, False)
    parts.settle()
    if parts.time_of(graph, False) is None:
        return []
    places = {each.uid: (graph.tensors[each.uid], 0) for each in parameters_of(graph)}
    return [PlanStep(graph, places, (), frozenset(range(len(graph.nodes))))]


def chosen(graph: Graph, parts: Parts, as_one: bool = False) -> list[Piece]:
    """Choose steps by what cuDNN offers, and again once those have been built and timed."""
    plans, units = parts.options.plans, multiprocessors(parts.target)
    if plans and (as_one or _may_be_one_plan(graph)) and (steps := _whole(graph, parts)):
        return steps
    try:
        while True:
            steps = lowered(graph, parts.time_of if plans else None, units)
            if parts.settle():
                return steps
    except NotSupportedError:
        if plans and (steps := _whole(graph, parts)):
            return steps
        raise


def shown(graph: Graph, piece: Piece, parts: Parts) -> Step:
    """Describe a step to the user."""
    if isinstance(piece, PlanStep):
        engine = parts.engines[digest(piece.graph)] or ""
        return Step(piece.graph.tag[:-1], engine, piece.why, tuple(sorted(piece.operations)))
    served = sorted(frozenset().union(*(each.operations for each in piece.stores)))
    return Step("_".join(graph.nodes[each].tag for each in served), "kernel", (), tuple(served))


def assembled(graph: Graph, parts: Parts, as_one: bool, saved: Callable[[], Any]) -> Program:
    """Choose, compile and link. `saved` gives what the program pickles as."""
    pieces = chosen(graph, parts, as_one)
    is_whole = isinstance(pieces[0], PlanStep) and pieces[0].graph is graph
    allowed = None if is_whole else reuses_in_steps(graph, pieces)
    signature = Signature(parameters_of(graph, allowed=allowed), graph.tensors)
    uids, handle = [each.uid for each in signature.parameters], parts.handle
    steps = launches_of(pieces, uids, multiprocessors(parts.target), parts.plans)
    plans = [(x.plan, x.graph) for x in steps.launches if isinstance(x, Planned) and x.plan]
    if handle:
        parts.compile(each.source for each in steps.launches if isinstance(each, Kernel))
    device = handle.device if handle else None
    faults = " and ".join(dict.fromkeys(name for each in parts.faults.values() for name in each))
    whole = plans[0][0] if is_whole and plans else None
    return Program._of(
        whole or linked(steps, parts.code, device, signature, graph.tag),
        graph=graph,
        made_for=parts.target,
        parameters=signature.parameters,
        steps=steps,
        shown=tuple(shown(graph, each, parts) for each in pieces),
        reason=faults and f"It avoids the known fault {faults}.",
        notes={note for plan, own in plans for note in numerical_notes_of(plan._config, own)},
        why_unchecked=parts.why_unchecked(plan for plan, _ in plans),
        saved=saved,
    )
