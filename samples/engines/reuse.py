"""Not building the same plan twice."""

import cudnnfe as fe

from ..convolution.bias import conv_bias_scale_relu_graph
from ..harness import Run, sample
from .convolution import convolution_graph


@sample
def plan_cache(run: Run) -> None:
    """Describe a graph again, and take its plan from a cache."""
    cache, graph = fe.ExecutionPlanCache("convolutions"), convolution_graph(run.target)
    (plan,) = run.plan(graph)
    cache.add_plan_to_cache(graph, plan)

    again, other = convolution_graph(run.target), convolution_graph(run.target, batch=2)
    if cache.get_plan_from_cache(again) is not plan or cache.get_plan_from_cache(other):
        raise AssertionError("the cache must know a graph by its contents")
    run.check_as_in_cpp(again, plan)


def _through_json(run: Run, plan: fe.ExecutionPlan) -> fe.ExecutionPlan:
    text = plan.getJsonRepresentation()
    return fe.ExecutionPlanBuilder().setHandle(run.target).loadFromJson(text)


@sample
def plan_serialization(run: Run) -> None:
    """Save a compiled plan as JSON, load it, and run that.

    The text holds the kernel, so loading takes milliseconds where compiling takes a second.
    """
    graph = conv_bias_scale_relu_graph(run.target)
    run.execute(graph, _through_json(run, run.plan(graph)[0]))
    small = conv_bias_scale_relu_graph(run.handle, size=32)
    run.check(small, _through_json(run, fe.build_plan(small)))
