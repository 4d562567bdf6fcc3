"""What cudnnfe frees or compiles must not spoil a CUDA graph that is being captured."""

import gc
import time
import weakref

import pytest

import cudnnfe as fe
from cudnnfe.compiler.planning.threads import compiling_pool
from cudnnfe.runtime.gpu.cuda import call
from cudnnfe.runtime.gpu.driver import context_for, entered
from samples.graph_api.norms import graph_layer_norm_dynamic_shapes
from samples.harness.run import Run
from tests.frontend.execution.runs import negation, runner

pytestmark = pytest.mark.gpu


def assert_a_capture_survives(torch, meanwhile):
    x = torch.zeros(8, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x += 1
        meanwhile()
        x += 2
    graph.replay()
    assert x.tolist() == [3] * 8


def a_captured_run():
    handle, values = fe.Handle(), {name: fe.DeviceArray(8) for name in "xy"}
    run = runner("capture", negation(handle, [1, 8, 1, 1], fe.DataType_t.FLOAT), handle, values)
    run()
    return run


def a_plan(handle=None):
    handle = handle or fe.Handle()
    plan = negation(handle, [1, 8, 1, 1], fe.DataType_t.FLOAT)
    plan.execute(handle, {name: fe.DeviceArray(8) for name in "xy"})
    assert plan.needs_cuda_graph_retention()
    return plan


def a_program_with_a_pooled_workspace():
    s, handle = fe.Sketch(), fe.Handle()
    y = s.input("x", [1, 2048, 64]) @ s.input("w", [1, 64, 2048])
    s.output("y", s.softmax(y))
    program = fe.build_program(s, handle)
    assert program.getWorkspaceSize() > 4 << 20
    program.execute(handle, (trial := fe.testing.Trial(s, handle)).values)
    return program, trial


def plans_that_share_kernels():
    if fe.cudnnGetVersion() < 91000:
        pytest.skip("needs cuDNN 9.10")
    graph_layer_norm_dynamic_shapes(run := Run(fe.Handle(), dry=False))
    return run


OWNERS = {
    "an array": lambda: fe.DeviceArray(1 << 22),
    "a handle": fe.Handle,
    "a plan": a_plan,
    "a captured run": a_captured_run,
    "a program": a_program_with_a_pooled_workspace,
    "a kernel cache": plans_that_share_kernels,
}


@pytest.mark.parametrize("owner", OWNERS)
def test_the_collector_may_drop(torch, owner):
    kept = [OWNERS[owner]()]
    assert_a_capture_survives(torch, lambda: (kept.clear(), gc.collect()))


@pytest.mark.parametrize("where", ["the capturing thread", "a compiling thread"])
def test_a_plan_that_is_dropped_in_a_capture_goes_at_the_next_run_outside_one(torch, where):
    handle = fe.Handle()
    kept, other = [a_plan(handle)], a_plan(handle)
    watch, values = weakref.ref(kept[0]._config), {x: torch.zeros(8, device="cuda") for x in "xy"}
    with compiling_pool() as pool:
        here = where == "the capturing thread"
        assert_a_capture_survives(
            torch, kept.clear if here else lambda: pool.submit(kept.clear).result()
        )
    assert watch() is not None
    other.execute(handle, values)
    assert watch() is None


def test_a_plan_may_be_dropped_in_cupys_capture(handle):
    cupy = pytest.importorskip("cupy")
    kept, x = [a_plan(handle)], cupy.zeros(8) + 1
    x += 1  # compiles
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kept.clear()
        x += 1
        stream.end_capture().launch()
        assert x.tolist() == [3] * 8


def test_a_plan_that_is_dropped_outside_a_capture_goes_at_once(torch):
    plan = a_plan()
    watch = weakref.ref(plan._config)
    del plan
    assert watch() is None


def test_a_plan_that_only_a_dead_graph_holds_goes_at_the_next_run_outside_a_capture(torch):
    handle = fe.Handle()
    plan, other = (negation(handle, [1, 8, 1, 1], fe.DataType_t.FLOAT) for _ in range(2))
    values = {name: torch.zeros(8, device="cuda") for name in "xy"}
    other.execute(handle, values)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        plan.execute(handle, values)
    watch = weakref.ref(plan)
    del plan, graph
    gc.collect()
    time.sleep(0.5)  # CUDA tells of a graph's end on its own thread

    assert_a_capture_survives(torch, lambda: other.execute(handle, values))
    assert watch() is not None
    other.execute(handle, values)
    assert watch() is None


def test_a_compiling_thread_may_allocate_and_free(torch):
    context = context_for(0)

    def as_any_library_may():
        with entered(context):
            call("cuMemFree", call("cuMemAlloc", 1 << 22))

    with compiling_pool() as pool:
        assert_a_capture_survives(torch, lambda: pool.submit(as_any_library_may).result())
