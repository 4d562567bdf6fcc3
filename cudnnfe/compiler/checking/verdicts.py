"""`verify`, and the same for those who want to be told what came of it in place of an error."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ...frontend.execution.plan import ExecutionPlan_v8
from ...model.abi.errors import BadParamError, NotSupportedError, cudnnException, throwing
from ...model.conversion import as_graph, is_program
from ...model.reference.folding import products_in, work_of
from ...model.reference.further import further_inputs
from ...quirks.catalogue import revealers
from ...runtime.checking import FAILED, LOST, RIGHT, UNJUDGED, WRONG, Verdict
from ...runtime.child import deadline
from ...runtime.devices.handle import Handle
from .exam import MOST_IN_NUMPY, Exam, scratch_of
from .machine import Machine
from .trial import Trial, read_inputs, runnable, with_elements
from .verification import Verification, VerificationError, followed_up
from .work import Work

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ...frontend.graph_api.graph import Graph as ApiGraph
    from ...model.node import Graph
    from ...model.numeric import Array
    from ..programs.program import Program

_PATIENCE_SECONDS, _PRODUCTS_PER_SECOND = 10, 2e10  # of a plan that is slow, and has not hung
_LOADING_SECONDS = 50  # more for its launch, in which the driver may compile its kernels


def in_numpy(
    work: Work, handle: Handle, graph: Graph, inputs: Mapping[Any, ArrayLike], seed: int
) -> Verification:
    """Compare whole tensors on the host."""
    where = dict.fromkeys(scratch_of(graph), False)

    def compared(trial: Trial, deepens: bool) -> Verification:
        trial._run(work, handle)
        return trial._compared(work, where, deepens)

    def again(turn: int, further: dict[int, Array]) -> Verification:
        return compared(Trial(graph, handle, further, seed=seed), deepens=True)

    first = Trial(graph, handle, inputs, seed=seed)
    found, schedule, drawn = compared(first, deepens=False), first._schedule, first.inputs
    del first  # and its memory
    further = further_inputs(schedule, read_inputs(graph, inputs), seed)
    return with_elements(followed_up(found, schedule, drawn, further, again))


def verified(
    work: Work, handle: Handle, graph: Graph, inputs: Mapping[Any, ArrayLike], seed: int
) -> Verification:
    """Do that, or where NumPy would be slow, compare on the GPU."""
    given = read_inputs(graph, inputs) if work_of(graph) > MOST_IN_NUMPY else None
    if given is None or any(x.offsets and x.offsets.uid in given for x in graph.stored):
        return in_numpy(work, handle, graph, inputs, seed)
    return Exam(graph, Machine(handle), seed, revealers(graph), given).taken(work)


@throwing()
def verify(
    plan: ExecutionPlan_v8 | Program | ApiGraph,
    handle: Handle,
    /,
    *,
    inputs: Mapping[Any, ArrayLike] | None = None,
    seed: int = 0,
    graph: Any = None,
) -> Verification:
    """Run a plan, a program or a built Graph on seeded inputs, and compare it with the reference.

    That is NumPy's, or for a large graph the plain program's on the GPU. It raises
    `VerificationError`, an AssertionError that shows the worst element, if they differ by more
    than the types and the lengths of the sums allow. `graph` is what the plan should compute: by
    default its own, which a plan loaded from JSON does not have.

    If zeros or an error of 5% would pass too, on all the inputs that it tries, it has not checked,
    and raises NotSupportedError.
    """
    if not (isinstance(plan, ExecutionPlan_v8) or is_program(plan) or hasattr(plan, "_as_plan")):
        kind = type(plan).__name__
        raise TypeError(f"verify wants an ExecutionPlan_v8, a Program or a Graph, not {kind}")
    work = runnable(plan)
    if (graph := work._graph if graph is None else graph) is None:
        raise BadParamError("verify: this plan does not know its graph, so pass graph=")
    found = verified(work, handle, as_graph(graph, "verify"), inputs or {}, seed)
    if found.blind:
        raise NotSupportedError(found._doubt)
    return found


class _Failure(Exception):
    """A plan did not run."""


class _Watched:
    """A plan or a program whose own failures are told from those of the reference.

    One that hangs ends the process, as even freeing its memory would wait for it.
    """

    def __init__(self, work: Work, graph: Graph) -> None:
        self._work = work
        self._patience = _PATIENCE_SECONDS + products_in(graph) / _PRODUCTS_PER_SECOND

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def execute(self, handle: Handle, values: Mapping[int, object], workspace: object) -> None:
        try:
            with deadline(self._patience + _LOADING_SECONDS):
                self._work.execute(handle, values, workspace)
            with deadline(self._patience):
                handle.synchronize()
        except cudnnException as error:
            if "ALLOC" in error.status.name:
                raise NotSupportedError(str(error)) from None
            raise _Failure(f"{LOST}: {error}" if is_lost(handle) else str(error)) from None


def is_lost(handle: Handle) -> bool:
    """Tell whether an error has ended the CUDA context."""
    try:
        handle.synchronize()
    except cudnnException:
        return True
    return False


def verdict_from(compared: Callable[[Work], Verification], work: Work, graph: Graph) -> Verdict:
    """In a child, judge a plan or a program, given what runs one and compares its results."""
    try:
        found = compared(_Watched(work, graph))
    except _Failure as failure:
        return Verdict(FAILED, str(failure))
    except VerificationError as error:
        return Verdict(WRONG, error.verification._summary)
    except NotSupportedError as error:
        return Verdict(UNJUDGED, error.args[0])
    return Verdict(UNJUDGED, found._doubt) if found.blind else Verdict(RIGHT)


def verdict_on(
    work: ExecutionPlan_v8 | Program, handle: Handle, how: Callable[..., Verification] = verified
) -> Verdict:
    """Judge one as `verify` does, or else `in_numpy` whatever its size."""
    graph = as_graph(work._graph, "a verdict")
    return verdict_from(lambda watched: how(watched, handle, graph, {}, 0), work, graph)
