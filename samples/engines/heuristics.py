"""Letting cuDNN's heuristics choose."""

from typing import Any

import cudnnfe as fe

from ..harness import Run, sample
from .convolution import BACKWARD_DATA, convolution_graph
from .finding import MEDIAN_OF_THREE


def _varies_or_rounds(config: Any) -> bool:
    varies = fe.hasNumericalNote[fe.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC]
    rounds = fe.hasNumericalNote[fe.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS]
    return varies(config) or rounds(config)


def _time_and_cache(run: Run, mode: fe.cudnnBackendHeurMode_t) -> None:
    graph = convolution_graph(run.target)
    run.described(graph)

    heuristics = fe.EngineHeuristicsBuilder().setOperationGraph(graph).setHeurMode(mode).build()
    configs = heuristics.getEngineConfig(heuristics.getEngineConfigCount())
    wanted = fe.EngineConfigList()
    fe.filter(configs, wanted, _varies_or_rounds)
    plans = fe.EngineConfigGenerator([lambda _: wanted]).cudnnGetPlan(run.target, graph, 8)

    if isinstance(run.target, fe.Handle):
        workspace = max(plan.getWorkspaceSize() for plan in plans)
        pack = run.pack(fe.testing.Trial(graph, run.handle).values, workspace)
        plans = fe.time_sorted_plan[MEDIAN_OF_THREE](run.handle, plans, pack)
    cache = fe.ExecutionPlanCache("fastest")
    cache.add_plan_to_cache(graph, plans[0])
    if cached := cache.get_plan_from_cache(graph):
        run.check_as_in_cpp(graph, run.chose(cached))


@sample
def heuristics_instant(run: Run) -> None:
    """Filter the instant heuristics' configs, time them, cache."""
    _time_and_cache(run, fe.CUDNN_HEUR_MODE_INSTANT)


@sample
def heuristics_mode_b(run: Run) -> None:
    """The same with mode B, which thinks longer and ranks better."""
    _time_and_cache(run, fe.CUDNN_HEUR_MODE_B)


@sample
def fallback_engines(run: Run) -> None:
    """A data gradient, with the fallback engines in reserve."""
    graph = convolution_graph(run.target, BACKWARD_DATA, batch=1)
    run.described(graph)

    configs = fe.EngineConfigList()
    modes = ["heuristics_instant", "heuristics_fallback"]
    statuses = fe.get_heuristics_list[2](modes, graph, fe.AllowAll, configs)
    for config in configs:
        try:
            builder = fe.ExecutionPlanBuilder().setHandle(run.target)
            plan = builder.setEngineConfig(config, graph.getTag()).build()
        except fe.cudnnException:
            continue
        run.check_as_in_cpp(graph, run.chose(plan))
        return
    raise fe.NotSupportedError(f"no config built: {', '.join(map(fe.to_string, statuses))}")
