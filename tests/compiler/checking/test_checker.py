"""The check of each plan before it is given out. Those with `plant` have no real catalogue."""

import pickle
import subprocess
import sys
import time
from collections import defaultdict

import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking import checker
from cudnnfe.frontend.engines.config import config_for
from cudnnfe.quirks.catalogue import CATALOGUE
from cudnnfe.runtime.checking import UNJUDGED
from cudnnfe.runtime.storage.entries import user_cache
from tests.faulty import engine_of, offered, sketch_of
from tests.graphs import conv_graph

HALF = fe.CUDNN_DATA_HALF
on_a_gpu, on_9_19 = pytest.mark.gpu, pytest.mark.cudnn("==9.19")


@pytest.fixture
def own_child(monkeypatch):
    monkeypatch.setattr(checker, "_examiners", defaultdict(checker._Examiner))


def plan_of(config):
    return fe.ExecutionPlanBuilder().setEngineConfig(config).build()


def first_plan(graph):
    return plan_of(
        fe.EngineHeuristicsBuilder().setOperationGraph(graph).build().getEngineConfig(1)[0]
    )


def layer():
    s = fe.Sketch()
    x = s.input("x", [16, 64, 32, 32], HALF, channels_last=True)
    y = s.conv(x, s.input("w", [64, 64, 1, 1], HALF, channels_last=True))
    s.output("y", s.relu(y + s.input("b", [1, 64, 1, 1], HALF, channels_last=True)))
    return s


def test_a_plan_for_a_profile_says_why_it_is_not_checked(h200):
    plan = fe.build_plan(conv_graph(h200))
    assert not plan.checked and "Not checked: it was made for a profile" in str(plan)


def test_with_no_gpu_for_the_child_nothing_is_judged_and_none_is_started_again(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    examiner, question = checker._Examiner(), checker.Question(b"", b"", False, (0, {}), ())
    verdict = examiner.ask(question, None, None)
    assert verdict.verdict == UNJUDGED and "no second process can use the GPU" in verdict.detail
    examiner.prepare(question)
    assert examiner.ask(question, None, None) == verdict and examiner._child._process is None


@on_a_gpu
def test_every_route_gives_a_checked_plan(handle, no_verdicts):
    plan = first_plan(graph := conv_graph(handle))
    assert plan.checked and "checked" not in str(plan) and no_verdicts() == ["right"]
    loaded = fe.ExecutionPlanBuilder().setHandle(handle).loadFromJson(plan.getJsonRepresentation())
    tuned = fe.autotune(graph, handle, configs=[plan._config])
    others = fe.build_plan(graph), tuned, loaded, pickle.loads(pickle.dumps(plan))
    assert all(each.checked for each in (*others, fe.build_program(layer(), handle)))


@on_a_gpu
def test_it_can_be_turned_off(handle, no_verdicts, monkeypatch):
    graph = conv_graph(handle)
    found = [fe.build_plan(graph, check=False), fe.build_program(layer(), handle, check=False)]
    with fe.unchecked():
        found.append(first_plan(graph))
    monkeypatch.setenv("CUDNNFE_CHECK", "off")
    found.append(first_plan(graph))
    assert all(not x.checked and "Not checked: the check is off" in str(x) for x in found)
    assert no_verdicts() == [] and fe.build_plan(graph, check=True).checked


@on_a_gpu
@on_9_19
def test_a_wrong_plan_is_passed_over_with_no_catalogue(plant, handle):
    plan = fe.build_plan(sketch_of("matmul_clipped_relu"), handle)
    assert plan.checked and engine_of(plan) != 0
    with pytest.raises(fe.NotSupportedError, match=r"(?s)gets it wrong.*the worst, at \["):
        fe.build_plan(sketch_of("bias_add_three_axes"), handle)


@on_a_gpu
@on_9_19
def test_the_builder_names_the_element_and_the_entry(handle):
    config = config_for(sketch_of("int8_convolution_to_int32").build(handle), 28, {})
    words = r"failed the check.*the worst, at \[.*Known fault int8_convolution_to_int32"
    with pytest.raises(fe.NotSupportedError, match=words):
        plan_of(config)
    with fe.no_throw():
        assert plan_of(config).get_status() == fe.CUDNN_STATUS_NOT_SUPPORTED


@on_a_gpu
@on_9_19
def test_a_plan_that_ends_the_context_ends_only_the_childs(plant, handle):
    s = sketch_of("concat_then_convolution")
    with pytest.raises(fe.NotSupportedError, match="lost the context"):
        fe.build_plan(s, handle)
    program = fe.build_program(s, handle)
    assert program.checked and fe.testing.verify(program, handle).passed


@on_a_gpu
@pytest.mark.parametrize("seen", [True, False])
def test_the_check_outranks_an_entry_unless_that_is_elusive(plant, handle, seen):
    graph = conv_graph(handle)
    plant(seen=seen, elusive=False)
    assert first_plan(graph).checked and engine_of(fe.build_plan(graph)) == offered(graph)[0]
    CATALOGUE.clear()
    plant(seen=seen)
    with pytest.raises(fe.NotSupportedError, match="Known fault planted"):
        first_plan(graph)


@on_a_gpu
def test_where_it_cannot_be_done_the_catalogue_decides(plant, handle, own_child, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # which only the child reads
    plan, program = first_plan(graph := conv_graph(handle)), fe.build_program(layer(), handle)
    for each in plan, program:
        assert not each.checked and "no second process can use" in " ".join(str(each).split())
    assert [x.tag for x in program.steps if x.engine != "kernel"] in (["ConvFwd"], ["Matmul"])
    with pytest.raises(fe.NotSupportedError, match="no second process"):
        fe.build_plan(graph, check=True)
    plant(seen=False, elusive=False)
    with pytest.raises(fe.NotSupportedError, match="Known fault planted"):
        first_plan(graph)


@on_a_gpu
def test_a_second_process_starts_no_child(handle, no_verdicts):
    first_plan(conv_graph(handle)), fe.build_program(layer(), handle)
    code = f"""if True:
        import pickle, cudnnfe as fe
        from cudnnfe.compiler.checking import checker
        from tests.graphs import conv_graph

        handle, layer = fe.Handle(), fe.Sketch.from_json({layer().to_json()!r})
        assert fe.build_plan(conv_graph(handle)).checked and fe.build_program(layer, handle).checked
        assert not checker._examiners
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@on_a_gpu
def test_a_damaged_verdict_is_asked_for_again(handle, no_verdicts):
    first_plan(graph := conv_graph(handle))
    file = user_cache().path
    file.write_bytes(file.read_bytes().replace(b'["right"', b'["wrong"'))
    checker._verdicts.clear()
    assert first_plan(graph).checked


@on_a_gpu
def test_an_idle_child_ends_and_another_starts(handle, no_verdicts, own_child, monkeypatch):
    monkeypatch.setattr(checker, "IDLE_SECONDS", 0.5)
    assert first_plan(conv_graph(handle)).checked
    process = checker._examiners[handle.device]._child._process
    while process.poll() is None:
        time.sleep(0.05)
    assert first_plan(conv_graph(handle, batch=5)).checked


@on_a_gpu
def test_it_leaves_a_capture_and_the_random_states_alone(handle, no_verdicts):
    torch = pytest.importorskip("torch")
    graph, x, captured = conv_graph(handle), torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    states = torch.get_rng_state(), torch.cuda.get_rng_state()
    with fe.unchecked():
        first_plan(graph)  # cuDNN loads its kernels
    with torch.cuda.graph(captured):
        x += 1
        assert first_plan(graph).checked
    captured.replay()
    assert x.tolist() == [1] * 4
    assert all(map(torch.equal, states, (torch.get_rng_state(), torch.cuda.get_rng_state())))


@on_a_gpu
@pytest.mark.cudnn(">=9.10")
def test_plans_that_share_a_kernel_cache_are_checked_one_by_one(handle):
    from samples.graph_api.norms import graph_layer_norm_dynamic_shapes
    from samples.harness.run import Run

    graph_layer_norm_dynamic_shapes(run := Run(handle, dry=False))
    assert [each.checked for each in run.built] == [True] * 3


@on_a_gpu
def test_verify_checks_a_large_graph_on_the_gpu(handle):
    def layer(activation):
        s = fe.Sketch()
        y = s.input("x", [1, 4096, 1024], HALF) @ s.input("w", [1, 1024, 2048], HALF)
        s.output("y", activation(s, y))
        s.output("sums", s.reduce(y, fe.CUDNN_REDUCE_TENSOR_ADD, [1]))
        return s

    program = fe.build_program(layer(fe.Sketch.gelu), handle)
    assert fe.testing.verify(program, handle).comparisons[0].compared == 4096 * 2048
    with pytest.raises(fe.testing.VerificationError):
        fe.testing.verify(program, handle, graph=layer(fe.Sketch.swish))
