"""Ask cuDNN which engine it has for a graph: here for a handle, and in a child for a profile."""

from typing import NamedTuple

from ...frontend.execution.vetting import engine_faults
from ...frontend.operations.graph import build_graph
from ...model.abi.errors import ExecutionError, LibraryError, NotSupportedError, cudnnException
from ...model.node import Graph
from ...quirks.causes import NOT_COMPILED
from ...quirks.reasons import Refusal
from ...quirks.uncompiled import chained_factors, uncompiled
from ...runtime.child import Died
from ...runtime.devices.properties import DeviceProperties
from ...runtime.devices.targets import NativeTarget
from ...runtime.native.library import cudnnGetVersion
from .faults import Screen
from .inert import in_child
from .notes import excluded_from
from .search import LONG_GRAPH, plan_from, with_enough_axes

# cuDNN knows no long pattern in which one product feeds another, and is slow to say so.
_UNASKED = Refusal(None, "CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN", "")


class Answer(NamedTuple):
    """The first engine that is not known to be wrong, if there is one."""

    engine: str | None  # as a plan's tag ends: "eng28_k2=4"
    choice: tuple[int, dict[int, int]] | None = None  # its index and its knobs
    faults: tuple[str, ...] = ()  # the known faults that kept engines out


class Findings(NamedTuple):
    """An answer, and if it has no engine, all that is known of why."""

    answer: Answer = Answer(None)
    refusals: tuple[Refusal, ...] = ()
    objections: tuple[tuple[str, tuple[int, ...]], ...] = ()  # known faults, with their engines
    error: cudnnException | None = None  # why the graph does not build, or cannot be judged
    undecided: bool = False


def _find(
    graph: Graph,
    target: NativeTarget,
    thorough: bool,
    allow: bool,
    excluded: frozenset[str],
    check: bool | None,
) -> Findings:
    if len(graph.nodes) > LONG_GRAPH and any(chained_factors(graph)):
        return Findings(refusals=(_UNASKED,))
    try:
        built = build_graph(graph, target)
        search = Screen(with_enough_axes(built) if thorough else built, allow, check=check)
    except (ExecutionError, LibraryError):  # about the machine, and not about the graph
        raise
    except cudnnException as error:
        return Findings(error=error)
    compiles = thorough and not isinstance(target, DeviceProperties)
    # The engines whose kernels are known not to compile. None stands for all.
    hopeless = {kind.engine for kind, _ in uncompiled(graph, cudnnGetVersion()) if not compiles}
    for config in (each for each in search if not excluded_from(each, excluded)):
        if hopeless & {None, (choice := config._choice())[0]}:
            search.refusals[Refusal(choice[0], NOT_COMPILED, "")] = None
            if None in hopeless:
                break
            continue
        try:
            if not compiles or search.admits(plan_from(config)):
                return Findings(Answer(config._name(), choice))
        except cudnnException as error:
            search.note(error)
    answer = Answer(None, None, search.faults)
    if not thorough:
        return Findings(answer)
    undecided = search.undecided and not search.blocked
    why = tuple(search.refusals), tuple(search.objections().items())
    return Findings(answer, *why, search.failure() if undecided else None, undecided)


def examine(
    graph: Graph,
    target: NativeTarget,
    *,
    thorough: bool = True,
    allow: bool = False,
    excluded: frozenset[str] = frozenset(),
    check: bool | None = None,
) -> Findings:
    """Ask about a valid graph. `allow` lets faults pass, and `excluded` names notes that do not.

    To be `thorough` is to do as `build_plan` does: add the axes that a pointwise graph lacks, keep
    the reasons, and on a real GPU build the plan and check it.
    """
    if not isinstance(target, DeviceProperties):
        return _find(graph, target, thorough, allow, excluded, check)
    try:
        return in_child(_find, graph, target, thorough, allow, excluded, check)
    except Died as death:
        what = "hung on" if death.hung else "crashed on"
        text = f"cuDNN {what} this graph in a child process ({death}), and may do so in build_plan"
        return Findings(error=NotSupportedError(text))


def ask(
    graph: Graph,
    target: NativeTarget,
    excluded: frozenset[str] = frozenset(),
    check: bool | None = None,
) -> Answer:
    """Ask about a valid graph as it stands, and compile nothing. A profile's doubts count too."""
    answer = examine(graph, target, thorough=False, excluded=excluded, check=check).answer
    if answer.choice is None or not isinstance(target, DeviceProperties):
        return answer
    doubts = engine_faults(graph, answer.choice[0], target)
    return Answer(None, None, tuple(each.name for each in doubts)) if doubts else answer
