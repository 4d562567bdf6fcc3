"""Choosing an engine and its knobs by hand."""

import cudnnfe as fe

from ..harness import Run, sample
from .convolution import BACKWARD_FILTER, convolution_graph


@sample
def engine_by_index(run: Run) -> None:
    """A filter gradient on engine 0, run through a variant pack."""
    graph = convolution_graph(run.target, BACKWARD_FILTER, batch=1)
    run.described(graph)

    engine = fe.EngineBuilder().setGlobalEngineIdx(0).setOperationGraph(graph).build()
    for knob in engine.getSupportedKnobs():
        print(knob.describe())
    config = fe.EngineConfigBuilder().setEngine(engine).build()
    plan = run.chose(
        fe.ExecutionPlanBuilder().setHandle(run.target).setEngineConfig(config).build()
    )
    run.check_as_in_cpp(graph, plan)


ERRATA = {
    "version": 1,
    "rules": [
        {"rule_id": "every version", "operation": "ConvBwdFilter", "engine": 20, "knob": ["k2=0"]},
        {"rule_id": "fixed", "operation": "ConvBwdFilter", "engine": 0, "cudnn_version_end": 8100},
    ],
}


@sample
def errata_filter(run: Run) -> None:
    """Set an engine's knobs, and ask errata rules about it.

    A rule names an operation, an engine and knobs, and blocks every plan whose tag has them.
    """
    graph = convolution_graph(run.target, BACKWARD_FILTER, batch=1, size=128, window=3)
    run.described(graph)

    def plan_with(engine: fe.Engine) -> fe.ExecutionPlan:
        config = fe.EngineConfigBuilder().setEngine(engine).build()
        return fe.ExecutionPlanBuilder().setHandle(run.target).setEngineConfig(config).build()

    engine = fe.EngineBuilder().setGlobalEngineIdx(20).setOperationGraph(graph).build()
    for knob in engine.getSupportedKnobs():
        knob.setChoice(knob.getMinValue())
    suspect = run.chose(plan_with(engine))
    spare = plan_with(fe.EngineBuilder().setGlobalEngineIdx(0).setOperationGraph(graph).build())

    blocked = [
        fe.check_errata(ERRATA, plan.getTag(), run.target, graph, lambda: True)
        for plan in (suspect, spare)
    ]
    run.expect(blocked, [True, False])
    run.check_as_in_cpp(graph, suspect)  # the rule is made up: the engine is sound
