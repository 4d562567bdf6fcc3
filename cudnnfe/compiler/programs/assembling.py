"""Choose a graph's steps, and join them into a Program."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...frontend.execution.parameters import parameters_of
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.signature import Signature
from ...model.abi.dtypes import ELEMENTS
from ...model.abi.errors import NotSupportedError
from ...model.files.writer import digest
from ...model.kinds.block_scale import Dequantize
from ...model.kinds.matmul import Matmul
from ...model.kinds.reduction import Reduction
from ...model.kinds.softmax import Softmax
from ...model.node import Graph
from ...model.tensor import Tensor
from ...runtime.devices.targets import multiprocessors
from ..kernels.fusion import Group
from ..kernels.writer import written
from ..planning.notes import numerical_notes_of
from .in_place import reuses_in_steps
from .linking import linked
from .lowering import lowered
from .parts import Parts
from .program import Program, Step
from .steps import Argument, Kernel, Number, Place, Planned, Steps
from .values import Piece, PlanStep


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


def launches_of(
    pieces: Sequence[Piece], uids: Sequence[int], units: int, plans: Mapping[str, ExecutionPlan_v8]
) -> Steps:
    """Write the kernels. The tensors with the `uids` get the slots, and the others are scratch."""
    steps, slots = Steps(), {uid: slot for slot, uid in enumerate(uids)}

    def argument(tensor: Tensor, start: int = 0) -> Argument:
        if tensor.uid not in slots:
            slots[tensor.uid] = steps.buffer(tensor.layout.nbytes)
        slot, offset = slots[tensor.uid], start * ELEMENTS[tensor.dtype].bits // 8
        return Number(slot) if tensor.by_value else Place(slot, offset)

    for piece in pieces:
        if isinstance(piece, Group):
            source, blocks, threads, tensors = written(piece, units)
            launch = Kernel(source, "generated", blocks, threads, tuple(map(argument, tensors)))
            steps.launches.append(launch)
        else:
            plan, places = plans.get(digest(piece.graph)), piece.places
            arguments = tuple(argument(*each) for each in places.values())
            steps.launches.append(Planned(piece.graph, plan, tuple(places), arguments))
    return steps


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
