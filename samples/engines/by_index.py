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

    trial = fe.testing.Trial(graph, run.handle)
    pack = (
        fe.VariantPackBuilder()
        .setWorkspacePointer(fe.DeviceArray(plan.getWorkspaceSize(), "uint8"))
        .setDataPointers(3, list(trial.values.values()))
        .setUids(3, list(trial.values))
        .build()
    )
    status = fe.cudnnBackendExecute(run.handle, plan.get_raw_desc(), pack.get_raw_desc())
    fe.throw_if(status != fe.CUDNN_STATUS_SUCCESS, fe.cudnnGetLastErrorString(), status)
    run.compare(trial, plan)
