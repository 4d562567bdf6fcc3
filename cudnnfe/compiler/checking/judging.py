"""Run a graph's engines against the reference, in a process that may not survive it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import cache
from typing import NamedTuple

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.engines.presence import Presence, presence
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.operations.graph import OperationGraph_v8
from ...model.abi.errors import cudnnException
from ...quirks.catalogue import catalogue_matches
from ...runtime.checking import CRASHED, LOST
from ...runtime.child import Child, Died
from ...runtime.devices.handle import Handle
from ...runtime.native.library import library_path
from ...runtime.native.loader import VARIABLE
from ..planning.search import Search, aimed_at, plan_from
from .verdicts import verdict_on, verified
from .verification import Verification

_TRYING = "trying"  # in place of a verdict, before an engine runs
PATIENCE_SECONDS = 30


class Outcome(NamedTuple):
    """What came of one engine. Its index is None for what happened before any was chosen."""

    engine: int | None
    knobs: dict[int, int]
    verdict: str
    detail: str = ""
    known: tuple[str, ...] = ()  # the catalogue's faults that it may have
    refusal: str = ""  # why the builder did not give the plan out
    checked: bool | None = None  # of a plan or a program that was given out


# What `judge` has a child do. It is given a graph file's text, the engines that are done, the only
# engine to try if there is one, and the GPU's number.
Job = Callable[[str, Collection[int], int | None, int | None], Iterator[Outcome]]


@cache
def handle_on(device: int | None) -> Handle:
    """Return this process's handle."""
    return Handle(device)


def child_on_our_cudnn() -> closing[Child]:
    """Give a child for a `with` block."""
    return closing(Child({VARIABLE: library_path()}))


def tried(
    config: EngineConfig_v8,
    handle: Handle,
    plan: ExecutionPlan_v8 | None = None,
    how: Callable[..., Verification] = verified,
) -> Iterator[Outcome]:
    """Announce a config, in case it ends the process. Then, if it builds, give its outcome."""
    (engine, knobs), graph = config._choice(), config._graph
    known = tuple(
        fault.name
        for fault in catalogue_matches(graph._plain)
        if presence(fault, engine, graph._target) is not Presence.ABSENT
    )
    yield Outcome(engine, knobs, _TRYING, "", known)
    try:
        plan = plan or plan_from(config)
    except cudnnException:
        return
    yield Outcome(engine, knobs, *verdict_on(plan, handle, how), known)


def every_engine(
    text: str, done: Collection[int], only: int | None, device: int | None
) -> Iterator[Outcome]:
    """Try the first config of each engine that builds, in the order of the heuristics."""
    handle, seen = handle_on(device), set(done)
    try:
        graph = aimed_at(OperationGraph_v8.from_json(text, handle), None, "a sweep")
    except cudnnException:
        return
    for config in Search(graph):
        if (engine := config._choice()[0]) not in seen and only in (None, engine):
            for outcome in tried(config, handle):
                if outcome.verdict != _TRYING:
                    seen.add(engine)
                yield outcome


def judge(
    child: Child,
    text: str,
    only: int | None = None,
    *,
    job: Job = every_engine,
    device: int | None = None,
    timeout: float = PATIENCE_SECONDS,
) -> list[Outcome]:
    """Run each engine of a graph file, or `only` one. After a death, a new process goes on."""
    outcomes: list[Outcome] = []
    while True:
        running = no_engine = Outcome(None, {}, _TRYING)
        done = [outcome.engine for outcome in outcomes]
        try:
            for outcome in child.run(job, text, done, only, device, timeout=timeout):
                if outcome.verdict == _TRYING:
                    running = outcome
                    continue
                running = no_engine
                outcomes.append(outcome)
                if outcome.detail.startswith(LOST):
                    child.close()
                    break
            else:
                return outcomes
        except Died as error:
            outcomes.append(running._replace(verdict=CRASHED, detail=str(error)))
        # With no engine, a new process would end the same way.
        if outcomes[-1].engine is None or outcomes[-1].checked is not None:
            return outcomes
