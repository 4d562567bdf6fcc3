"""Collecting plans from several sources, and timing them."""

import cudnnfe as fe

from ..convolution.bias import conv_add_bias_relu_graph
from ..harness import Run, sample
from .convolution import FORWARD, convolution_graph

MEDIAN_OF_THREE = fe.CudnnFindSamplingTechnique.CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE
WORKSPACE_BYTES = 64 << 20


def from_heuristics(graph: fe.OperationGraph) -> fe.EngineConfigList:
    """Give the heuristics' eight favourites."""
    builder = fe.EngineHeuristicsBuilder().setOperationGraph(graph)
    return builder.setHeurMode(fe.CUDNN_HEUR_MODE_INSTANT).build().getEngineConfig(8)


def from_fallback(graph: fe.OperationGraph) -> fe.EngineConfigList:
    """Give the configs that are there to work rather than to be fast."""
    builder = fe.EngineFallbackListBuilder().setOperationGraph(graph).setOperation(FORWARD)
    return builder.build().getFallbackList()


def needs_too_much(plan: fe.ExecutionPlan) -> bool:
    """Flag a plan whose workspace would not fit."""
    return plan.getWorkspaceSize() > WORKSPACE_BYTES


def find_fastest(run: Run, graph: fe.OperationGraph) -> fe.ExecutionPlan:
    """Time the plans of both sources on scratch data, and hand in the fastest."""
    generator = fe.EngineConfigGenerator(2, [from_heuristics, from_fallback])
    if not isinstance(run.target, fe.Handle):  # nothing can be timed
        return run.chose(fe.build_plan(graph))
    pack = run.pack(fe.testing.Trial(graph, run.handle).values, WORKSPACE_BYTES)
    plans = generator.cudnnFindPlan[MEDIAN_OF_THREE](run.handle, graph, pack, needs_too_much)
    if not plans:
        raise fe.NotSupportedError(f"no plan for {graph.getTag()} ran")
    return run.chose(plans[0])


@sample
def get_plan(run: Run) -> None:
    """Collect the plans that need no workspace."""
    graph = convolution_graph(run.target)
    run.described(graph)
    generator = fe.EngineConfigGenerator(2, [from_heuristics, from_fallback])
    plans = generator.cudnnGetPlan(run.target, graph, lambda plan: plan.getWorkspaceSize() > 0)
    run.check_as_in_cpp(graph, run.chose(plans[0]))


@sample
def find_plan(run: Run) -> None:
    """Time every plan of a convolution, and keep the fastest."""
    graph = convolution_graph(run.target)
    run.described(graph)
    run.check_as_in_cpp(graph, find_fastest(run, graph))


@sample
def conv_add_bias_relu_find_plan(run: Run) -> None:
    """The same for a convolution fused with three more operations."""
    graph = conv_add_bias_relu_graph(run.target, fe.CUDNN_DATA_HALF)
    run.described(graph)
    run.check_as_in_cpp(graph, find_fastest(run, graph))
