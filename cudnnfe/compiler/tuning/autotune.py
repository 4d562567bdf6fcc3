"""Find the fastest plan for a graph by building and timing every candidate."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import as_completed
from functools import partial
from math import inf
from statistics import median
from typing import TYPE_CHECKING, Any

from ...frontend.engines.config import EngineConfig_v8, config_of
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.timing import Stopwatch, stopwatch
from ...frontend.operations.graph import OperationGraph_v8
from ...frontend.sketch import Sketch
from ...model.abi.errors import NotSupportedError, cudnnException, throwing
from ...quirks.varying import why_varying
from ...runtime.devices.handle import Handle
from ...runtime.gpu.cuda import pause
from ...runtime.gpu.driver import DeviceMemory
from ..planning.faults import Screen
from ..planning.notes import VARIES, Note
from ..planning.search import aimed_at, plan_from
from ..planning.threads import compiling_pool
from ..store.plans import PlanStore
from .candidates import Candidate, Limits
from .display import Advance, print_table, progress_bar

if TYPE_CHECKING:  # NumPy is imported only once there is something to time
    from numpy.typing import ArrayLike


Admits = Callable[[ExecutionPlan_v8], bool]
_COMPILING_SHARE = 0.7  # of a time budget; timing gets the rest
_BURST_MILLISECONDS, _MAX_BURST = 0.5, 32  # runs are timed in bursts, which hide the events' cost
_LAUNCH_MICROSECONDS = 40  # ample for one run on a slow host
_FINALISTS, _FINAL_MARGIN, _FINAL_ROUNDS, _BRIEF_ROUNDS = 8, 1.25, 9, 2


class Contest:
    """The candidates for one graph, on their way from configs to a winner."""

    def __init__(self, candidates: list[Candidate], handle: Handle, limits: Limits) -> None:
        self.candidates, self.handle, self.limits = candidates, handle, limits
        self.start = time.monotonic()

    def _running(self) -> list[Candidate]:
        return [each for each in self.candidates if not each.remark]

    def _past(self, share: float) -> bool:
        budget = inf if self.limits.time_budget is None else self.limits.time_budget
        return time.monotonic() - self.start > share * budget

    def _build(self, candidate: Candidate, admits: Admits) -> None:
        if self._past(_COMPILING_SHARE) and any(each.plan for each in self._running()):
            candidate.remark = "not built: out of time"
            return
        try:
            plan = plan_from(candidate.config)
        except cudnnException as error:
            candidate.remark = f"did not build: {error.status.name}"
            return
        candidate.admit(plan, self.limits)
        if not candidate.remark and not admits(plan):
            candidate.remark = "wrong results"

    def compile(self, advance: Advance, admits: Admits = bool) -> None:
        """Build the plans in threads, and check each before this process runs it."""
        waiting = self._running()
        with compiling_pool() as pool:
            futures = [pool.submit(self._build, candidate, admits) for candidate in waiting]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                advance("compiling", done, len(waiting))

    def _sample(
        self, candidate: Candidate, values: Mapping[int, object], measure: Stopwatch
    ) -> None:
        """Add one time. The workspace lives only that long, as some engines want gigabytes."""
        assert candidate.plan is not None
        try:
            memory = DeviceMemory(self.handle._native.context, candidate.plan.getWorkspaceSize())
            run = candidate.plan.bind(self.handle, values, memory.address)
            if not candidate.burst:
                run()
                candidate.burst = max(1, min(_MAX_BURST, int(_BURST_MILLISECONDS / measure(run))))
            if candidate.burst > 1:  # the host may launch such a short run more slowly than it runs
                pause(self.handle._stream_in_use, candidate.burst * _LAUNCH_MICROSECONDS)
            run()  # so that the first event finds the GPU busy, as in real use
            milliseconds = measure(partial(_repeat, run, candidate.burst))
            candidate.times.append(milliseconds / candidate.burst)
        except cudnnException as error:
            candidate.remark = f"did not run: {error.status.name}"

    def race(
        self, values: Mapping[int, object], advance: Advance, brief: bool = False
    ) -> list[Candidate]:
        """Time each plan once, then the leaders in turns, so that drift hits all alike."""
        with stopwatch(self.handle) as measure:
            field = self._running()
            for done, candidate in enumerate(field, 1):
                if self._past(1) and any(each.times for each in self._running()):
                    candidate.remark = "not timed: out of time"
                else:
                    self._sample(candidate, values, measure)
                advance("timing", done, len(field))
            ranked = sorted(self._running(), key=lambda each: each.times[0])
            leaders = [
                c for c in ranked[:_FINALISTS] if c.times[0] <= _FINAL_MARGIN * ranked[0].times[0]
            ]
            for _ in range(_BRIEF_ROUNDS if brief else _FINAL_ROUNDS * (len(leaders) > 1)):
                if self._past(1):
                    break
                for candidate in leaders:
                    self._sample(candidate, values, measure)
        return sorted(self._running(), key=lambda each: median(each.times))


def _repeat(run: Callable[[], object], count: int) -> None:
    for _ in range(count):
        run()


@throwing()
def autotune(
    graph: OperationGraph_v8 | Sketch,
    handle: Handle,
    /,
    *,
    store: PlanStore | None = None,
    configs: Iterable[EngineConfig_v8] | None = None,
    max_workspace: int | None = None,
    deterministic: bool = False,
    exclude_notes: Iterable[Note] = (),
    time_budget: float | None = None,
    check: bool | None = None,
    inputs: Mapping[Any, ArrayLike] | None = None,
    progress: bool | None = None,
    table: bool = False,
    allow_known_faults: bool = False,
) -> ExecutionPlan_v8:
    """Return the plan that runs a graph fastest on a handle's GPU. It uses its own buffers.

    store: where to look first, and to keep the winner.
    configs: the candidates, in place of those of every heuristic mode.
    max_workspace: in bytes.
    deterministic: leave out engines whose results vary from run to run.
    exclude_notes: leave out engines with any of these numerical or behaviour notes.
    time_budget: seconds, after which no more is started once one plan works.
    check: as for `build_plan`. Each plan is checked before it is timed.
    inputs: contents for tensors that random ones will not do for, by tensor or uid.
    progress: show a bar. By default, only when standard error is a terminal.
    table: print every candidate's time, or why it was left out.
    allow_known_faults: let engines with a known fault take part.
    """
    if not isinstance(handle, Handle):
        raise TypeError(f"autotune runs plans, so it wants a Handle, not {type(handle).__name__}")
    if store is not None and not isinstance(store, PlanStore):
        raise TypeError(f"store must be a PlanStore, not {type(store).__name__}")
    graph = aimed_at(graph, handle, "autotune")
    given = None if configs is None else [config_of(each, "configs") for each in configs]
    limits = Limits.of(
        graph, given, max_workspace, deterministic, exclude_notes, time_budget, check
    )
    if store is not None:
        stored = store.load(
            graph, handle, limits.label, allow_known_faults=allow_known_faults, check=check
        )
        if stored and limits.excluded.isdisjoint(note.name for note in stored.getAllNumericNotes()):
            if table:
                print(f"{stored.getTag()} comes from {store.path}: nothing was timed")
            return stored

    from ..checking.trial import Trial

    search = Screen(graph, allow_known_faults, given, check)
    candidates = [Candidate.of(each, limits) for each in search]
    if not candidates:
        raise search.failure()
    contest, trial = Contest(candidates, handle, limits), Trial(graph, handle, inputs)
    with progress_bar(progress) as advance:
        contest.compile(advance, partial(search.admits, inputs=inputs))
        ranked = contest.race(trial.values, advance)
    winner = next(iter(ranked), None)
    if table:
        print_table(candidates, winner)
        for objection in search.objections():
            print(objection)
    if winner is None or winner.plan is None:
        if search.blocked:
            raise search.failure()
        remarks = sorted({each.remark for each in candidates})
        if VARIES in limits.excluded and (why := why_varying(graph._plain)):
            remarks = [why]
        raise NotSupportedError(f"no candidate for {graph.getTag()} is left: {'; '.join(remarks)}")
    winner.plan.setExecutionTime(median(winner.times))
    plan = search.chosen(winner.plan)
    if store is not None:
        store._keep(plan, limits.label)
    return plan
