"""`verify` sees gross errors in deep graphs and behind clips, or says that it has not checked."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking import trial, verdicts
from cudnnfe.model.conversion import as_graph
from cudnnfe.model.node import Product
from cudnnfe.model.reference.evaluation import Schedule
from cudnnfe.model.reference.inputs import complete
from cudnnfe.model.reference.tolerance import estimate, noticeable
from cudnnfe.runtime.checking import UNJUDGED
from tests import simulation
from tests.compiler.checking.emulation import PLAN, as_a_gpu, results_of, tried, verified, verify
from tests.compiler.checking.networks import LAYERS, network

FLOAT, HALF, BFLOAT16 = TYPES = fe.CUDNN_DATA_FLOAT, fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_BFLOAT16
each_type = pytest.mark.parametrize("dtype", TYPES, ids=lambda each: each.name)


def times(factor):
    def results(graph, inputs):
        right = results_of(graph, inputs).items()
        return {uid: factor * x if factor else np.zeros_like(x) for uid, x in right}

    return results


def spoiling(wanted, spoiled):
    """Compute the operations that `wanted` takes with `spoiled`, and the others right."""

    def compute(node, values):
        return spoiled(node, values) if wanted(node) else as_a_gpu(node, values)

    return lambda graph, inputs: results_of(graph, inputs, compute)


def sketched(function, dtype=FLOAT, dims=(1, 32, 32), result=None):
    s = fe.Sketch()
    s.output("y", function(s, s.input("x", dims, dtype), s.input("b", dims, dtype)), result)
    return s


@each_type
@pytest.mark.parametrize("name", LAYERS)
def test_in_a_deep_graph_rounding_passes_and_gross_errors_do_not(name, dtype):
    graph = network(name, dtype)
    assert not verify(graph).unchecked
    for factor in 0, 1.05:
        with pytest.raises(fe.testing.VerificationError):
            verify(graph, times(factor))


@pytest.mark.parametrize("layer", range(5))
def test_an_error_of_5_percent_in_any_one_layer_shows(layer):
    graph = network("ReLU", HALF)._plain
    wrong = graph.every(Product)[layer]
    results = spoiling(lambda x: x is wrong, lambda *x: {"c": 1.05 * as_a_gpu(*x)["c"]})
    with pytest.raises(fe.testing.VerificationError):
        verify(graph, results)


def test_a_lost_bias_in_the_last_layer_shows():
    graph = network("ReLU", BFLOAT16)._plain
    results = spoiling(lambda x: x is graph.nodes[-2], lambda _, values: {"y": values["x"]})
    with pytest.raises(fe.testing.VerificationError):
        verify(graph, results)


@pytest.mark.parametrize("dtype", [HALF, BFLOAT16], ids=lambda each: each.name)
def test_pytorchs_own_arithmetic_passes(dtype):
    torch, s = pytest.importorskip("torch"), fe.Sketch()
    x = s.input("x", [1, 32, 96], dtype)
    for n in range(6):
        x = s.cast(s.relu(x @ s.input(f"w{n}", [1, 96, 96], dtype)), dtype)
    y = s.output("y", x)

    def results(graph, inputs):
        own = torch.half if dtype is HALF else torch.bfloat16
        arrays = (inputs[s[name].uid] for name in ("x", *(f"w{n}" for n in range(6))))
        x, *weights = (torch.tensor(each.astype("f4")).to(own) for each in arrays)
        for w in weights:
            x = (x @ w).relu()
        return {y.uid: x.double().numpy()}

    assert not verify(s, results).unchecked


@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize("name", ["GELU", "residual"])
def test_generated_kernels_pass(name, h200):
    program = fe.build_program(network(name, BFLOAT16), h200, plans=False)
    assert not verified(
        program, program._graph, lambda own: simulation.simulated(program, own)
    ).unchecked


@pytest.mark.gpu
@pytest.mark.cudnn(">=9.10")
@each_type
@pytest.mark.parametrize("name", LAYERS)
def test_a_deep_program_passes_on_a_gpu(name, dtype, handle):
    assert not fe.testing.verify(fe.build_program(network(name, dtype), handle), handle).unchecked


def test_a_graph_that_the_usual_inputs_check_runs_once_with_the_usual_margins():
    s, runs = network("ReLU", HALF, 1), []
    found = verify(s, lambda graph, inputs: runs.append(inputs) or results_of(graph, inputs))
    usual = complete(schedule := Schedule(s._plain), {}, 0)
    ((inputs,), (worst,)) = runs, found.comparisons
    assert all(np.array_equal(inputs[uid], usual[uid]) for uid in usual)
    assert worst.tolerance == estimate(schedule, usual)[worst.uid].margin[worst.index]


def test_given_inputs_stay_in_every_run():
    s, runs = network("ReLU", BFLOAT16), []
    weights = np.eye(64)[None]
    verify(s, lambda g, inputs: runs.append(inputs) or results_of(g, inputs), {"p0": weights})
    assert len(runs) > 1 and all(np.array_equal(each[s["p0"].uid], weights) for each in runs)


# Each is a function, and what a wrong kernel computes that lacks its rare side.
RARE_SIDES = {
    "ReLU6": (lambda s, x, b: s.relu(x, upper=6), lambda x: x["x"].clip(0)),
    "a far clip": (lambda s, x, b: s.relu(x @ b, upper=448), lambda x: x["x"].clip(0)),
    "a lower clip": (lambda s, x, b: s.relu(x, lower=-20), lambda x: x["x"]),
    "a gradient's clip": (
        lambda s, x, b: s.relu_backward(b, x, upper=6),
        lambda x: x["dy"] * (x["x"] > 0),
    ),
    "a minimum": (lambda s, x, b: s.min(x, 10), lambda x: x["x"]),
    "a mask": (lambda s, x, b: s.binary_select(b, x, x > 8), lambda x: x["b"]),
    "a tie": (lambda s, x, b: s.binary_select(-x, x, s.cmp_eq(x, b)), lambda x: x["b"]),
}


@pytest.mark.parametrize("name", RARE_SIDES)
def test_both_sides_of_a_clip_or_a_mask_are_reached(name):
    function, lacking = RARE_SIDES[name]
    graph = sketched(function)._plain
    wrong = spoiling(
        lambda node: node is graph.nodes[-1], lambda node, x: dict.fromkeys(node.writes, lacking(x))
    )
    assert not verify(graph).unchecked
    assert tried(graph, None, wrong).check(PLAN).passed  # on the usual inputs
    with pytest.raises(fe.testing.VerificationError):
        verify(graph, wrong)


def test_a_clip_that_only_a_blind_run_reached_is_reached_again():
    s = fe.Sketch()
    x = s.input("x", [1, 16, 64], BFLOAT16)
    for n in range(6):
        x = x @ s.input(f"w{n}", [1, 64, 64], BFLOAT16)
        x = s.relu(x, upper=20) if n == 0 else x
    s.output("y", x)
    wrong = spoiling(lambda node: node.tag == "RELU_FWD", lambda _, x: {"y": x["x"].clip(0)})
    assert not verify(s).unchecked
    with pytest.raises(fe.testing.VerificationError):
        verify(s, wrong)


def test_a_length_does_not_mask_everything():
    def masked(s, x, b):
        length = s.input("length", [1, 1, 1], fe.CUDNN_DATA_INT32)
        return s.binary_select(x, 0, s.gen_index(x, 2) < length)

    for seed in range(6):
        with pytest.raises(fe.testing.VerificationError):
            verify(sketched(masked), times(0), seed=seed)


def test_jumps_after_sums_keep_their_wide_margins():
    s = fe.Sketch()
    x = s.input("x", [1, 64, 32], BFLOAT16)
    for n in range(4):
        z = x @ s.input(f"w{n}", [1, 32, 32], BFLOAT16)
        x = s.relu_backward(z, z @ s.input(f"v{n}", [1, 32, 32], BFLOAT16)) if n == 1 else z
    s.output("y", x)
    assert verify(s).passed


@pytest.fixture
def emulated():
    """Let what takes a plan and a handle run a graph in NumPy."""

    def running(made, plan, handle):
        for uid, x in results_of(plan._graph, made.inputs).items():
            made._buffers[uid].write(x.astype("f4"))

    handle = SimpleNamespace(device=0, synchronize=lambda: None)
    names = {"DeviceArray": simulation.HostArray, "Handle": SimpleNamespace}
    with mock.patch.multiple(trial, **names), mock.patch.object(trial.Trial, "_run", running):
        yield handle


@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize(
    ("function", "passing"),
    [
        (lambda s, x, b: x @ b - x @ b, "zeros"),
        (lambda s, x, b: s.cast(s.tanh(x) + 20, BFLOAT16) - 20 + b * 0, "an error of 5%"),
    ],
)
def test_what_is_not_checked_is_never_called_checked(function, passing, emulated, h200):
    program = fe.build_program(s := sketched(function), h200, plans=False)
    words = f"tensor 'y' .*, {passing} would pass"
    with pytest.raises(fe.NotSupportedError, match=words):
        fe.testing.verify(program, emulated)
    assert verdicts.verdict_on(program, emulated).verdict == UNJUDGED
    found = tried(s).check(PLAN)
    assert found.unchecked == (s["y"].uid,) and f"not checked, as {passing}" in str(found)


def test_a_result_in_fp8_is_held_to_what_its_type_can_show():
    s = sketched(lambda s, x, b: x @ b, HALF, result=fe.CUDNN_DATA_FP8_E5M2)
    assert not verify(s).unchecked
    with pytest.raises(fe.testing.VerificationError):
        verify(s, times(0))


def test_a_graph_of_one_tensor_has_a_noticeable_error():
    s = fe.Sketch()
    s.output("y", s.rng([1, 4, 8], bernoulli=0.5))
    assert noticeable(Schedule(as_graph(s, "the test")), ()) == 0.05
