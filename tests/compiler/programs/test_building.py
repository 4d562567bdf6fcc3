"""build_program with a profile: the steps, and what they compute."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cudnnfe as fe
from cudnnfe.compiler.linking.linking import laid_out
from cudnnfe.compiler.linking.steps import Planned
from cudnnfe.frontend.execution.vetting import engine_faults
from tests import simulation
from tests.compiler.programs.tangles import small_graphs, tangle
from tests.faulty import AVOIDABLE, CRASHES, ENGINES, STUCK, example_of_fault, sketch_of

HALF = fe.CUDNN_DATA_HALF
DATA = Path(__file__).parents[2] / "data"


@pytest.fixture
def h100(h200):
    if fe.cudnnGetVersion() < 91900:
        pytest.skip("the steps that are expected are for cuDNN 9.19 and later")
    return fe.DeviceProperties.named("H100")


def tags(program):
    return [each.tag for each in program.steps]


def plans(program):
    return [each.tag for each in program.steps if each.engine != "kernel"]


def layers(count=2):
    s = fe.Sketch()
    x = s.input("x", [8, 64], HALF)
    for layer in range(count):
        x = s.tanh(x @ s.input(f"w{layer}", [64, 64], HALF) + s.input(f"b{layer}", [64], HALF))
    s.output("y", x)
    return s


def index_of(step):
    return int(step.engine[3:].partition("_")[0])


def assert_sound(graph, target):
    program = fe.build_program(graph, target)
    for step, shown in zip(program._steps.launches, program.steps, strict=True):
        if isinstance(step, Planned):
            assert not engine_faults(step.graph, index_of(shown), target)
    if program.steps[1:] or program.steps[0].engine == "kernel":
        simulation.verify(program)


def test_a_graph_with_a_sound_engine_is_one_step(h100):
    (step,) = fe.build_program(convolution([16, 16, 8, 8], [16, 16, 3, 3]), h100).steps
    assert (step.tag, step.why, step.operations) == ("ConvFwd", (), (0,))


def test_small_layers_take_a_plan_and_a_kernel_each(h100):
    program = fe.build_program(layers(), h100)
    assert [each.engine == "kernel" for each in program.steps] == [False, True] * 2
    assert [each.operations for each in program.steps] == [(0,), (1, 2), (3,), (4, 5)]


def test_evaluate_takes_a_program(h100):
    random, program = np.random.default_rng(0), fe.build_program(layers(), h100)
    shapes = {"x": (8, 64), "w0": (64, 64), "w1": (64, 64), "b0": (64,), "b1": (64,)}
    v = {name: random.standard_normal(shape).astype("f2") / 8 for name, shape in shapes.items()}
    expected = np.tanh(np.tanh(v["x"] @ v["w0"] + v["b0"]) @ v["w1"] + v["b1"])
    np.testing.assert_allclose(fe.testing.evaluate(program, v)["y"], expected, atol=2e-3)


def test_a_graph_and_a_list_of_operations_serve_too(h100):
    graph = layers().build(h100)
    assert tags(fe.build_program(graph)) == tags(fe.build_program(graph.getOps(), h100))


def test_buffers_are_used_again(h100):
    sizes = [fe.build_program(layers(count), h100).getWorkspaceSize() for count in (2, 3, 30)]
    assert sizes == [3072] * 3


@given(st.lists(st.dictionaries(st.integers(0, 9), st.integers(1, 2000), max_size=4)))
def test_buffers_that_live_together_do_not_overlap(needs):
    offsets, size = laid_out(needs)
    for step in range(len(needs)):
        live = set().union(*needs[: step + 1]) & set().union(*needs[step:])
        spans = sorted((offsets[x], offsets[x] + max(n.get(x, 0) for n in needs)) for x in live)
        ends = [end for span in spans for end in span]
        assert ends == sorted(ends) and max(ends, default=0) <= size


@pytest.mark.parametrize("name", sorted({*ENGINES, *CRASHES} - {"attention_backward_cut"}))
def test_a_graph_with_a_fault_runs_in_sound_steps(name, h100):
    assert_sound(sketch_of(name), h100)


@pytest.mark.parametrize("name", AVOIDABLE)
def test_the_example_of_a_fault_runs_in_sound_steps(name, h100):
    assert_sound(example_of_fault(name), h100)


@pytest.mark.parametrize("name", STUCK)
def test_an_example_that_nothing_runs_is_refused_with_the_cause(name, h100):
    with pytest.raises(fe.NotSupportedError, match=STUCK[name]):
        fe.build_program(example_of_fault(name), h100)


def test_attention_with_dropout_is_not_cut_into_steps_that_draw_other_numbers(h100):
    text = example_of_fault("fused_attention_backward_with_another_kept_fraction").to_json()
    dropping = fe.Sketch.from_json(text.replace('probability": 1.0', 'probability": 0.75'))
    with pytest.raises(fe.NotSupportedError, match="would draw other numbers"):
        fe.build_program(dropping, h100)


def test_drawn_graphs_run_in_sound_steps(h100):
    for graph in small_graphs(range(1000, 1100)):
        assert_sound(graph, h100)


def convolution(x_dims, w_dims, w_strides=None, **options):
    s = fe.Sketch()
    x = s.input("x", x_dims, HALF, channels_last=True)
    s.output(
        "y",
        s.conv(
            x, s.input("w", w_dims, HALF, strides=w_strides, channels_last=not w_strides), **options
        ),
    )
    return s


def test_a_convolution_of_patches_is_a_matmul(h100):
    program = fe.build_program(convolution([4, 3, 16, 16], [16, 3, 8, 8], stride=8), h100)
    assert plans(program) == ["Matmul"]
    simulation.verify(program)


def test_axes_of_one_get_the_usual_strides(h100):
    sketch = convolution([64, 96, 56, 56], [96, 1, 7, 7], [49, 49, 7, 1], padding=3)
    (step,) = fe.build_program(sketch, h100)._steps.launches
    assert step.graph.nodes[0].w.strides == (49, 1, 7, 1)


def test_a_convolution_keeps_its_genstats_inside_a_larger_graph(h100):
    s = fe.Sketch()
    x = s.exp(s.input("x", [16, 64, 32, 32], HALF, channels_last=True))
    y = s.output("y", s.conv(x, s.input("w", [64, 64, 3, 3], HALF, channels_last=True)))
    s.output("variance", s.genstats(y)[1] - 1)
    assert "ConvFwd_GenStats" in tags(fe.build_program(s, h100, check=False))
    assert plans(fe.build_program(s, h100)) == ["ConvFwd"]  # as no check vouches for the fusion


def test_excluded_notes_keep_engines_out(h100):
    s = fe.Sketch()
    s.output("y", s.input("a", [1, 64, 64]) @ s.input("b", [1, 64, 64]))
    notes = [fe.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS]
    assert tags(fe.build_program(s, h100)) == ["Matmul"]
    assert "ConvFwd" in tags(program := fe.build_program(s, h100, exclude_notes=notes))
    assert pickle.loads(pickle.dumps(program)).steps == program.steps


def test_a_large_batch_is_split(h100):
    s = fe.Sketch()
    s.output("c", s.input("a", [2, 40_000, 8, 8], HALF) @ s.input("b", [2, 40_000, 8, 8], HALF))
    assert plans(fe.build_program(s, h100)) == ["Matmul"] * 2


def test_print_and_the_picture_show_the_steps(h100):
    program = fe.build_program(layers(), h100)
    lines = str(program).splitlines()
    assert lines[0].endswith("4 steps, workspace 3,072 bytes>")
    assert not program.checked and lines[1].startswith("Not checked: it was made for a profile")
    assert lines[4].split()[:3] == ["2", "ADD_TANH_FWD", "kernel"]
    assert program._repr_svg_().count(">step 2<") == 2


def test_it_pickles(h100):
    program = fe.build_program(layers(), h100)
    assert pickle.loads(pickle.dumps(program)).steps == program.steps


def test_a_stored_program_of_version_1_opens(h100):
    program = pickle.loads((DATA / "program_v1.pickle").read_bytes())
    assert tags(program) == tags(fe.build_program(layers(), h100))


def test_a_later_version_is_refused(h100):
    function, (text, profile) = fe.build_program(layers(), h100).__reduce__()
    with pytest.raises(fe.BadParamError, match="from a later cudnnfe"):
        function(json.dumps(json.loads(text) | {"version": 2}).encode(), profile)


def test_an_error_names_the_operation_and_the_cause(h100):
    s = fe.Sketch()
    flag = s.input("flag", [1, 1], fe.CUDNN_DATA_INT64)
    s.output("y", s.wait(s.abs(s.input("x", [4, 8])), flag, 1))
    with pytest.raises(fe.NotSupportedError, match=r"operation 1 \(.*waits for a flag"):
        fe.build_program(s, h100)
    graph = layers()._plain
    graph.tensors[ord("x")].dims = 8, 63
    with pytest.raises(fe.BadParamError, match=r"not valid: operation 0 \(Matmul\).*63 columns"):
        fe.build_program(graph, h100)
    graph = layers()._plain
    graph.tensors[ord("y")].strides = 32, 1
    with pytest.raises(fe.BadParamError, match=r"'y' .* strides \[32, 1\] make it overlap"):
        fe.build_program(graph, h100)


def test_wrong_arguments_are_refused(h100):
    for options in {"tune": True}, {"check": True}, {"store": "plans"}:
        with pytest.raises(TypeError, match=r"Handle|PlanStore"):
            fe.build_program(layers(), h100, **options)
    with pytest.raises(fe.BadParamError, match="needs a GPU"):
        fe.build_program(layers())
    with pytest.raises(fe.BadParamError, match="empty"):
        fe.build_program([], h100)
    with pytest.raises(TypeError, match="comes from build_program"):
        fe.Program()


@pytest.mark.parametrize("first", range(100, 160, 20))
def test_tangled_graphs_run_in_sound_steps(first, h100):
    for seed in range(first, first + 20):
        assert_sound(tangle(seed), h100)
