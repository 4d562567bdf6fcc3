"""What cuDNN and NVRTC make for a program's steps, each under a digest of what it is for."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.execution.device_array import DeviceArray
from ...frontend.execution.parameters import parameters_of
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.plan_builder import load_for
from ...frontend.execution.vetting import Vetting, why_unchecked
from ...frontend.operations.graph import build_graph
from ...model.abi import enums as c
from ...model.abi.errors import ExecutionError, InternalError, LibraryError, cudnnException
from ...model.attention.pattern import roles_in
from ...model.files.writer import digest
from ...model.kinds.block_scale import Dequantize
from ...model.kinds.convolution import Convolution
from ...model.node import Graph
from ...quirks.alignment import underaligned
from ...runtime.checking import is_checking
from ...runtime.devices.handle import Handle
from ...runtime.devices.targets import NativeTarget, has_room
from ..kernels.sources import Source
from ..planning.asking import ask
from ..planning.faults import Screen
from ..planning.notes import excluded_from
from ..planning.search import plan_from
from ..planning.threads import compiling_pool
from ..store.cache import machine_code
from ..tuning.autotune import Contest
from ..tuning.candidates import Candidate, Limits

_FIRST_CONFIGS, _MOST_CONFIGS, _MOST_COMPILED = 4, 8, 2
_SPARE_WORKSPACE = 1 << 26  # bytes, beyond four times a step's tensors


class Options(NamedTuple):
    """Those of `build_program`."""

    tune: bool = False
    check: bool | None = None
    excluded: frozenset[str] = frozenset()  # the names of notes
    plans: bool = True


class Parts:
    """The plans and the kernels of one program. With a profile there are only engines' names.

    `saved` is what an earlier `save` gave for this cuDNN, this GPU and these options.
    """

    def __init__(
        self,
        target: NativeTarget,
        handle: Handle | None,
        options: Options,
        saved: Mapping[str, str | None],
    ) -> None:
        self.target, self.handle, self.options, self._saved = target, handle, options, saved
        self.engines: dict[str, str | None] = {}
        self.plans: dict[str, ExecutionPlan_v8] = {}
        self.faults: dict[str, tuple[str, ...]] = {}  # those that kept a graph from running
        self._times: dict[str, float] = {}
        self._waiting: dict[str, tuple[Graph, bool]] = {}  # each with whether to time it
        self._made: dict[str, bytes] = {}  # machine code, and the loaded plans' texts
        self._is_wary = is_checking() if options.check is None else options.check

    def time_of(self, graph: Graph, timed: bool) -> float | None:
        """Give a graph's milliseconds, or 0 if they are not known, or None if it has no engine.

        A graph that has an engine and no plan yet gets one from the next `settle`.
        """
        if (key := digest(graph)) not in self.engines:
            self.engines[key] = self._loaded(key, graph) or self._offered(key, graph)
            if self.handle and self.engines[key] and key not in self.plans:
                self._waiting[key] = graph, timed or self.options.tune
        return self._times.get(key, 0.0) if self.engines[key] else None

    def why_unchecked(self, plans: Iterable[ExecutionPlan_v8]) -> str:
        """Say why a program with some of the plans was not checked, if it was not."""
        own = (
            f"for {each.getTag():.60}, {each._why_unchecked}" for each in plans if not each.checked
        )
        return why_unchecked(self.target, self.options.check) or next(own, "")

    def _suits(self, graph: Graph, config: EngineConfig_v8) -> bool:
        unfit = underaligned(graph, config._choice()[0])
        return not unfit and not excluded_from(config, self.options.excluded)

    def _trusts(self, graph: Graph, is_checked: bool) -> bool:
        """Most of cuDNN's faults are in fusions, so only the check vouches for one."""
        is_bare = len(graph.nodes) == 1 or roles_in(graph) or graph.every(Dequantize)
        return is_checked or bool(is_bare) or not self._is_wary

    def _loaded(self, key: str, graph: Graph) -> str | None:
        if self.handle and (saved := self._saved.get(key)):
            with suppress(cudnnException):
                plan = load_for(build_graph(graph, self.target), text := b64decode(saved))
                vetting = Vetting(graph, plan._config, self.target, self.options.check)
                usable = self._suits(graph, plan._config) and not vetting.once_built(plan, text)
                if usable and self._trusts(graph, plan.checked):
                    self._times[key] = float(self._saved.get(f"{key} ms") or 0)
                    self.plans[key], self._made[key] = plan, text
                    return self._saved.get(f"{key} engine") or str(plan._config._name())
        return None

    def _offered(self, key: str, graph: Graph) -> str | None:
        was_refused = key in self._saved and self._saved[key] is None
        if was_refused or not self._trusts(graph, bool(self.handle)):
            return None
        answer = ask(graph, self.target, self.options.excluded, self.options.check)
        self.faults[key] = answer.faults
        return None if answer.choice and underaligned(graph, answer.choice[0]) else answer.engine

    def _compiled(self, graph: Graph, timed: bool) -> list[Candidate]:
        """Build and check a graph's first plan, or else those that are worth timing."""
        search = Screen(build_graph(graph, self.target), check=self.options.check)
        configs = (each for each in search if self._suits(graph, each))
        found: list[Candidate] = []
        if timed:
            assert self.handle is not None
            chosen = configs if self.options.tune else _few(configs, graph)
            size = sum(each.layout.nbytes for each in parameters_of(graph))
            limits = Limits(
                None if self.options.tune else 4 * size + _SPARE_WORKSPACE, frozenset(), None, ""
            )
            contest = Contest([Candidate(each, []) for each in chosen], self.handle, limits)
            contest.compile(lambda *_: None, search.admits)
            found = [each for each in contest.candidates if not each.remark]
            configs = (each for each in search if self._suits(graph, each))
        for config in () if found else configs:
            with suppress(cudnnException):
                plan = plan_from(config)
                if has_room(self.target, plan.getWorkspaceSize()) and search.admits(plan):
                    found = [Candidate(config, [], plan=plan)]
                    break
        self.faults[digest(graph)] = () if found else search.faults
        return [each for each in found if each.plan and self._trusts(graph, each.plan.checked)]

    def _ranked(self, graph: Graph, candidates: list[Candidate]) -> list[Candidate]:
        """Time some plans on zeros. Where the GPU has no room for that, they keep their order."""
        assert self.handle is not None
        try:
            zeros = {
                x.uid: 0
                if x.by_value
                else DeviceArray(x.layout.nbytes, "uint8", device=self.handle.device)
                for x in parameters_of(graph)
            }
        except InternalError:
            return candidates
        contest = Contest(candidates, self.handle, Limits(None, frozenset(), None, ""))
        return contest.race(zeros, lambda *_: None, brief=not self.options.tune)

    def settle(self) -> bool:
        """Build and time the plans that wait. Tell whether all that `time_of` said still holds."""
        waiting, self._waiting = self._waiting, {}

        def compiled(job: tuple[Graph, bool]) -> list[Candidate]:
            try:
                return self._compiled(*job)
            except (ExecutionError, LibraryError):  # about the machine, and not about the graph
                raise
            except cudnnException:
                return []

        with compiling_pool() as pool:
            fields = [*pool.map(compiled, waiting.values())]
        for (key, (graph, timed)), field in zip(waiting.items(), fields, strict=True):
            ranked = self._ranked(graph, field) if timed and field else field
            best = next(iter(ranked), None)
            self.engines[key] = best.config._name() if best else None
            if best and best.plan:
                self.plans[key], self._times[key] = best.plan, min(best.times, default=0.0)
        return all(self.engines[key] and not self._times[key] for key in waiting)

    def code(self, source: Source) -> bytes:
        """Return a kernel's machine code."""
        text = source.text()
        if (key := sha256(text.encode()).hexdigest()) not in self._made:
            saved = self._saved.get(key)
            self._made[key] = b64decode(saved) if saved else machine_code(text, self.target)
        return self._made[key]

    def compile(self, sources: Iterable[Source]) -> None:
        """Compile kernels side by side."""
        with compiling_pool() as pool:
            list(pool.map(self.code, set(sources)))

    def save(self) -> dict[str, str | None]:
        """Return all that was made or timed as text, and None for each graph that had no engine."""
        made = dict(self._made)
        for key, plan in self.plans.items():
            with suppress(cudnnException):  # an engine that cannot be saved is built again
                made[key] = made.get(key) or plan._cudnn_text()
        refused = dict.fromkeys(key for key, engine in self.engines.items() if engine is None)
        times = {f"{key} ms": repr(time) for key, time in self._times.items() if time}
        names = {f"{key} engine": self.engines[key] for key in self.plans}  # which loading alters
        return refused | times | names | {key: b64encode(x).decode() for key, x in made.items()}


def _few(configs: Iterator[EngineConfig_v8], graph: Graph) -> list[EngineConfig_v8]:
    """Pick the heuristics' first configs, and none that compiles after one that is ready.

    For a convolution with groups they guess badly, so each other engine has a try too.
    """
    grouped = any(node.groups > 1 for node in graph.every(Convolution))
    engines: set[int] = set()
    ready: list[EngineConfig_v8] = []
    compiling: list[EngineConfig_v8] = []
    for place, config in enumerate(
        islice(configs, 4 * _MOST_CONFIGS if grouped else _FIRST_CONFIGS)
    ):
        if place < _FIRST_CONFIGS or config._choice()[0] not in engines:
            engines.add(config._choice()[0])
            compiles = c.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION in config._behavior_notes()
            if not compiles or not ready:
                (compiling if compiles else ready).append(config)
    return compiling[:_MOST_COMPILED] + ready[:_MOST_CONFIGS]
