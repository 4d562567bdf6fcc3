"""Collect a graph's engine configs from several heuristic modes, with cuDNN's objections."""

from collections.abc import Iterator

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.engines.heuristics import EngineHeuristicsBuilder_v8
from ...frontend.execution.kernel_cache import KernelCache
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.plan_builder import ExecutionPlanBuilder_v8
from ...frontend.operations.graph import OperationGraph_v8, build_graph
from ...frontend.sketch import Sketch
from ...model.abi.enums import cudnnBackendHeurMode_t, cudnnStatus_t
from ...model.abi.errors import BadParamError, ExecutionError, NotSupportedError, cudnnException
from ...model.checks import hint, mistakes
from ...model.kinds.pointwise import Pointwise
from ...quirks.causes import causes_of
from ...quirks.reasons import NO_REASON, Refusal, parse_refusals
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.gpu.cuda import has_driver
from ...runtime.native.library import cudnnGetVersion
from .explanation import short_tag
from .repairs import three_axes

_MODES = (
    cudnnBackendHeurMode_t.CUDNN_HEUR_MODE_A,
    cudnnBackendHeurMode_t.CUDNN_HEUR_MODE_B,
    cudnnBackendHeurMode_t.CUDNN_HEUR_MODE_FALLBACK,
)
LONG_GRAPH = 250  # operations. The time that the heuristics take grows with their square.
_REASONS_SHOWN = 4
_SKIPS_REFUSALS_SINCE = 91900  # from here, no first config is known to mean no config


def with_enough_axes(graph: OperationGraph_v8) -> OperationGraph_v8:
    """Return a graph, built anew if it is pointwise and has too few axes."""
    change = three_axes(graph._plain)
    return build_graph(change.graph, graph._target) if change else graph


def aimed_at(
    graph: OperationGraph_v8 | Sketch, target: Handle | DeviceProperties | None, where: str
) -> OperationGraph_v8:
    """Return the graph as finalized for a GPU: the one given, or else its own."""
    graph = graph.build(target) if isinstance(graph, Sketch) else graph
    if not isinstance(graph, OperationGraph_v8):
        kind = type(graph).__name__
        raise TypeError(f"{where} wants an OperationGraph_v8 or a Sketch, not {kind}")
    graph = graph._for(read_target(target, where))
    if graph._target is None:
        raise BadParamError(
            f'{where} needs a GPU to plan for: pass a Handle, or DeviceProperties.named("H200")'
        )
    # Some engines would take such a graph, and read memory that is not the graph's.
    if texts := [each.text for each in mistakes(graph._plain)]:
        raise NotSupportedError(f"no engine can run {short_tag(graph._plain)}{hint(texts)}")
    return with_enough_axes(graph)


def plan_from(config: EngineConfig_v8, kernels: KernelCache | None = None) -> ExecutionPlan_v8:
    """Build a config's plan, tagged with its graph. Checking it is the caller's business."""
    builder: ExecutionPlanBuilder_v8 = ExecutionPlanBuilder_v8()._leniently()
    return builder.setEngineConfig(config, config._graph.getTag()).setKernelCache(kernels).build()


class Search:
    """Iterate for each distinct config, best first. A mode is asked only when it is reached."""

    def __init__(self, graph: OperationGraph_v8) -> None:
        self.graph = graph
        self.refusals: dict[Refusal, None] = {}  # an ordered set
        self._barred = False  # the graph is kept from the engines on every machine

    def __iter__(self) -> Iterator[EngineConfig_v8]:
        seen = set()
        # The modes share their engines for a long pointwise graph, and each takes seconds over it.
        long = self.graph.getOpCount() > LONG_GRAPH and all(
            isinstance(node, Pointwise) for node in self.graph._plain.nodes
        )
        for mode in _MODES[:1] if long else _MODES:
            for config in self._ask(mode):
                if (name := config._name()) not in seen:
                    seen.add(name)
                    yield config

    def _ask(self, mode: cudnnBackendHeurMode_t) -> Iterator[EngineConfig_v8]:
        """Fetch the best config alone at first: cuDNN checks each one, which takes a while."""
        yield from (first := self._fetch(mode, 1))
        if first or cudnnGetVersion() < _SKIPS_REFUSALS_SINCE:
            yield from self._fetch(mode, None)

    def _fetch(self, mode: cudnnBackendHeurMode_t, count: int | None) -> list[EngineConfig_v8]:
        builder = EngineHeuristicsBuilder_v8().setOperationGraph(self.graph).setHeurMode(mode)
        try:
            heuristics = builder.build()
            most = heuristics.getEngineConfigCount()
            configs = heuristics.getEngineConfig(min(count or most, most))
        except ExecutionError:  # about the GPU, as after a fork, and not about the graph
            raise
        except cudnnException as error:
            self.note(error)
            return []
        if heuristics._hazard:
            self.note(NotSupportedError(heuristics._hazard))
            self._barred = True
        self.refusals |= dict.fromkeys(parse_refusals(heuristics._remarks))
        return configs

    def note(self, error: cudnnException) -> None:
        """Record a failure of the heuristics, or of a plan made from one of the configs."""
        self.refusals[Refusal(None, error.status.name, error.args[0].partition("\n")[0])] = None

    @property
    def undecided(self) -> bool:
        """Whether an engine might take the graph on a machine that has a driver and NVRTC."""
        if self._barred:
            return False
        # Older versions give no reasons, so there any refusal may be for want of the driver.
        silent = all(each.engine is None or each.reason == NO_REASON for each in self.refusals)
        return any(each.undecided for each in self.refusals) or (silent and not has_driver())

    def failure(self) -> NotSupportedError:
        """Make the error for a search in which nothing built."""
        tag = short_tag(self.graph._plain)
        if self.undecided:
            lacking = "NVRTC" if has_driver() else "NVIDIA's driver. fe.explain can tell without it"
            return NotSupportedError(
                f"cannot tell here whether an engine runs {tag}: those that might run it compile "
                f"their kernels at run time, which needs {lacking}",
                cudnnStatus_t.CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING,
            )
        causes = causes_of(self.graph._plain, self.refusals, cudnnGetVersion())
        lines = [f"no engine runs {tag}", *(f"{each!s:.480}" for each in causes[:_REASONS_SHOWN])]
        lines.append("fe.explain(graph) gives every reason, and looks for a nearby graph that runs")
        return NotSupportedError("\n  ".join(lines))
