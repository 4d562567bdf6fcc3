"""A Graph's list of engine configs, its filters, and the plans that were built."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

from ... import _hooks
from ...model.abi import enums as c
from ...model.abi.errors import cudnnException
from ...model.abi.frontend_enums import (
    BehaviorNote_t,
    CudaGraphRetention_t,
    HeurMode_t,
    KnobType_t,
    NumericalNote_t,
)
from ...model.attention.limits import outline_of
from ...model.graph_api.errors import BACKEND, INVALID, NO_ENGINE, NO_PLAN, NO_RUN, failure
from ...model.graph_api.lowering import Lowered
from ...model.kinds import ROWS
from ...quirks.causes import causes_of
from ...quirks.reasons import Refusal, parse_refusals
from ...runtime.devices.properties import DeviceProperties
from ...runtime.gpu.cuda import has_driver
from ...runtime.native.library import cudnnGetVersion, get_backend_version
from ..engines.config import EngineConfig_v8, EngineConfigBuilder_v8
from ..engines.engine import Engine_v8, EngineBuilder_v8
from ..engines.heuristics import EngineHeuristicsBuilder_v8
from ..execution import dry_runs
from ..execution.kernel_cache import KernelCache
from ..execution.plan import ExecutionPlan_v8
from ..execution.plan_builder import ExecutionPlanBuilder_v8
from ..execution.vetting import Vetting
from ..operations.graph import OperationGraph_v8
from ..scripting.reading import read_plain
from .running import Run

_SIZES_SINCE, _LIMIT_SINCE = 90200, 92800  # a config tells its memory; the heuristics take a limit
_REASONS_SHOWN = 4


@dataclass
class Knob:
    """One of an engine's settings, and the values that it takes."""

    type: KnobType_t
    maxValue: int
    minValue: int
    stride: int


def _members(enum: Any, constants: Iterable[int]) -> list[Any]:
    known = {each._constant: each for each in enum}
    return [known.get(each, enum.NOT_SET) for each in constants]


class Candidate:
    """One config. It is None for an engine that cuDNN would offer if this machine had a driver."""

    def __init__(self, config: EngineConfig_v8 | None, choice: Any = None) -> None:
        self.config, self._choice = config, choice
        self.why_barred = ""
        self.run: Run | None = None

    @cached_property
    def choice(self) -> tuple[int, dict[int, int]]:
        """The engine's index, and the value of each knob by cuDNN's number for it."""
        return self.config._choice() if self.config else self._choice

    @property
    def name(self) -> str:
        """The two as text, such as "eng28_k2=4"."""
        return f"eng{self.choice[0]}" + "".join(f"_k{k}={v}" for k, v in self.choice[1].items())

    @property
    def knobs(self) -> dict[KnobType_t, int]:
        """The knobs by the frontend's names."""
        return dict(zip(_members(KnobType_t, self.choice[1]), self.choice[1].values(), strict=True))

    @cached_property
    def numerical_notes(self) -> list[NumericalNote_t]:
        """The engine's."""
        if self.run and self.run.plan:
            return _members(NumericalNote_t, self.run.plan.getAllNumericNotes())
        return _members(NumericalNote_t, self.config._numerical_notes() if self.config else ())

    @cached_property
    def behavior_notes(self) -> list[BehaviorNote_t]:
        """The engine's."""
        if self.config is None:
            return [BehaviorNote_t.RUNTIME_COMPILATION]
        return _members(BehaviorNote_t, self.config._behavior_notes())

    def size(self, attribute: c.cudnnBackendAttributeName_t) -> int:
        """Ask the config for its bytes of workspace or of shared memory."""
        if self.config is None or get_backend_version() < _SIZES_SINCE:
            return 0
        try:
            return int(read_plain(self.config, ROWS[attribute], ROWS[attribute].elements[0])[0])
        except cudnnException:  # the plan will tell, if it builds
            return 0


class Plans:
    """The candidates for one built graph, best first, and which of them `execute` runs."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []
        self.chosen = -1
        self.most_workspace: float = inf
        self.most_shared_memory: float = inf
        self.barred_names: tuple[str, ...] = ()
        self.kernel_cache: KernelCache | None = None
        self.retention: CudaGraphRetention_t | None = None

    def start(self, lowered: Lowered, graph: OperationGraph_v8) -> None:
        """Forget the candidates of any earlier graph."""
        self.lowered, self.graph, self.candidates, self.chosen = lowered, graph, [], -1

    def at(self, index: int) -> Candidate:
        """Return a candidate."""
        if not 0 <= index < len(self.candidates):
            have = f"the graph has {len(self.candidates)}"
            problem = (
                "call build_plans first" if index == -1 else f"there is no plan {index}: {have}"
            )
            raise failure(NO_RUN, problem)
        return self.candidates[index]

    def run_at(self, index: int) -> Run:
        """Return one that was built."""
        if (run := self.at(index).run) is None:
            raise failure(NO_RUN, f"plan {index} is not built: call build_plan_at_index")
        return run

    # Finding them

    def engine(self, index: int) -> Engine_v8:
        """Build one of the graph's engines."""
        return EngineBuilder_v8().setGlobalEngineIdx(index).setOperationGraph(self.graph).build()

    def knobs_of(self, index: int) -> list[Knob]:
        """List an engine's knobs."""
        knobs = self.engine(index).getSupportedKnobs()
        types = _members(KnobType_t, (each.getKnobType() for each in knobs))
        pairs = zip(types, knobs, strict=True)
        return [Knob(kind, x.getMaxValue(), x.getMinValue(), x.getStride()) for kind, x in pairs]

    def add(self, index: int, knobs: Mapping[KnobType_t, int]) -> None:
        """Add an engine with some knobs."""
        if not 0 <= index < (count := self.graph.getEngineCount()):
            raise failure(INVALID, f"there is no engine {index}: the graph has {count}")
        if KnobType_t.NOT_SET in knobs:
            raise failure(BACKEND, "NOT_SET is no knob")
        chosen: Any = {kind._constant: value for kind, value in knobs.items()}
        config = EngineConfigBuilder_v8().setEngine(self.engine(index))._choose(chosen).build()
        self.candidates.append(Candidate(config))

    def ask(
        self, modes: Iterable[HeurMode_t], sm_count: int, device: DeviceProperties | None
    ) -> None:
        """Add what the heuristics offer, or raise with the reasons why they offer nothing."""
        found: list[Candidate] = []
        refusals: list[Refusal] = []
        has_limit = self.most_shared_memory < inf and get_backend_version() >= _LIMIT_SINCE
        builder = EngineHeuristicsBuilder_v8().setOperationGraph(self.graph).setSMCount(sm_count)
        builder.setSharedMemoryLimit(int(self.most_shared_memory) if has_limit else -1)
        for mode in modes:
            try:
                heuristics = builder.setDeviceProperties(device).setHeurMode(mode).build()
                found += map(
                    Candidate, heuristics.getEngineConfig(heuristics.getEngineConfigCount())
                )
            except cudnnException as error:
                refusals.append(Refusal(None, error.status.name, error.args[0]))
                continue
            if heuristics._hazard:
                refusals.append(Refusal(None, "CUDNN_STATUS_NOT_SUPPORTED", heuristics._hazard))
            refusals += parse_refusals(heuristics._remarks or "")
        self.candidates += found or [self._stand_in(refusals)]

    def _stand_in(self, refusals: list[Refusal]) -> Candidate:
        """Give the engine that only the lack of a driver hides, or raise with the causes."""
        if self._lacks_driver and not any("sm_count" in each.reason for each in refusals):
            findings = _hooks.examine(self.lowered.graph, self.graph._target)
            if findings.answer.choice:
                return Candidate(None, findings.answer.choice)
            refusals = [*findings.refusals] or refusals
            for text, _ in findings.objections:
                refusals = [Refusal(None, "CUDNN_STATUS_NOT_SUPPORTED", text)]
        causes = causes_of(self.lowered.graph, refusals, cudnnGetVersion())
        raise failure(NO_ENGINE, self._refusal(map(str, causes)))

    @property
    def _lacks_driver(self) -> bool:
        return isinstance(self.graph._target, DeviceProperties) and not has_driver()

    def _refusal(self, reasons: Iterable[str]) -> str:
        lines = [f"{each:.600}" for each in dict.fromkeys(reasons)][:_REASONS_SHOWN]
        hint = (
            "fe.explain(graph) says more, and fe.build_program(graph) runs it without such a plan"
        )
        return "\n  ".join([f"no engine runs {self.lowered.graph.tag:.200}", *lines, hint])

    # Choosing among them

    def bar(self, is_barred: Callable[[Candidate], bool], why: str) -> None:
        """Leave out some of those that are there now."""
        for each in (x for x in self.candidates if x.config and is_barred(x)):
            each.why_barred = each.why_barred or why

    def ignores_overrides(self, candidate: Candidate) -> bool:
        """Tell whether it is the kernel for one query that keeps the shapes it was built for."""
        if candidate.choice[0] != 8:
            return False
        knobs, outline = candidate.knobs, outline_of(self.lowered.graph)
        streams = knobs.get(KnobType_t.KERNEL_CFG) == 35 and get_backend_version() < 92300
        decodes = outline is not None and outline.queries == 1 and not outline.is_backward
        return decodes and (streams or bool(knobs.get(KnobType_t.STREAM_K)))

    def _check(self, candidate: Candidate) -> None:
        workspace = candidate.size(c.CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)
        shared = candidate.size(c.CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED)
        why = candidate.why_barred
        if any(name in self.graph.getTag() + candidate.name for name in self.barred_names):
            why = "deselect_engines names it"
        elif workspace > self.most_workspace or shared > self.most_shared_memory:
            why = f"it takes {workspace:,} bytes of workspace and {shared:,} of shared memory"
        elif "override_shape" in self.lowered.graph.flags and self.ignores_overrides(candidate):
            why = "it ignores shape overrides"
        if why:
            raise failure(NO_PLAN, f"engine {candidate.choice[0]} is left out, as {why}")
        if candidate.config and not candidate.run:
            vetting = Vetting(self.graph._plain, candidate.config, self.graph._target)
            vetting.refuse(vetting.before_building())

    def _first(self, attempt: Callable[[int], None], every: bool = False) -> int:
        """Try the candidates in turn, and return the first for which something succeeds."""
        good, reasons = [], []
        for index in range(len(self.candidates)):
            try:
                attempt(index)
            except cudnnException as error:
                reasons.append(error.args[0])
                continue
            good.append(index)
            if not every:
                break
        if not good:
            raise failure(NO_PLAN, self._refusal(reasons or ["call create_execution_plans first"]))
        return good[0]

    def check_support(self) -> None:
        """Raise unless a candidate passes the filters and is not known to be wrong."""
        self._first(lambda index: self._check(self.candidates[index]))

    def build_all(self, every: bool) -> None:
        """Build the first that works, or all. A choice that was made stays."""
        if (earlier := self.chosen) == -1 or every:
            first = self._first(self.build, every)
            self.chosen = first if earlier == -1 else earlier

    def build(self, index: int) -> None:
        """Build one, and choose it."""
        self._check(candidate := self.at(index))
        if candidate.run is None:
            plan = self._plan(candidate)
            if plan and (size := plan.getWorkspaceSize()) > self.most_workspace:
                raise failure(NO_PLAN, f"{candidate.name} takes {size:,} bytes of workspace")
            candidate.run = self.run_of(plan)
        self.chosen = index

    def _plan(self, candidate: Candidate) -> ExecutionPlan_v8 | None:
        if candidate.config is None:
            if dry_runs.OPEN:
                return None
            needs = "compiles its kernels, which takes NVIDIA's driver, or `fe.testing.dry_run()`"
            raise failure(NO_PLAN, f"{candidate.name} takes the graph, but it {needs}")
        builder = ExecutionPlanBuilder_v8().setEngineConfig(candidate.config, self.graph.getTag())
        return (
            builder.setKernelCache(self.kernel_cache).setCudaGraphRetention(self.retention).build()
        )

    def run_of(self, plan: ExecutionPlan_v8 | None) -> Run:
        """Make a plan ready to run on the graph's GPU."""
        context = getattr(self.graph._target, "context", None)
        return Run(self.lowered, plan, context.device if context else None)
