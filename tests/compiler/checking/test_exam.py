"""What the check sees, with its kernels in the simulator and NumPy in the place of a plan."""

from unittest import mock

import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking import oracle
from cudnnfe.compiler.checking.bench import PROBES
from cudnnfe.model.kinds.pointwise import Pointwise
from cudnnfe.model.node import Product
from cudnnfe.model.reference.folding import Folding, work_of
from cudnnfe.runtime.gpu.kernels import compiled
from cudnnfe.tooling.sweep.graphs import drawn
from tests.compiler.checking.emulation import as_a_gpu, results_of
from tests.compiler.checking.host import Host, as_if_large, examined, poke
from tests.compiler.checking.networks import network

HALF, BFLOAT16 = fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_BFLOAT16
Wrong = fe.testing.VerificationError


@pytest.fixture(params=["NumPy", "the plain program"])
def either_reference(request):
    with as_if_large(in_numpy=request.param == "NumPy"):
        yield


def linear(**relu):
    """Each row of y is followed by a gap of 8 elements."""
    s = fe.Sketch()
    y = s.input("x", [1, 40, 256], HALF) @ s.input("w", [1, 256, 24], HALF)
    y = s.relu(y + s.input("b", [1, 1, 24], HALF), **relu)
    s.output("y", y, HALF, strides=[40 * 32, 32, 1])
    return s


def changing(change):
    def results(graph, inputs):
        return {uid: change(x.copy()) for uid, x in results_of(graph, inputs).items()}

    return results


def computing(compute):
    return lambda graph, inputs: results_of(graph, inputs, compute)


def test_a_right_plan_has_every_element_compared(either_reference):
    found = examined(linear())
    assert not found.unchecked and [each.compared for each in found.comparisons] == [40 * 24]


@pytest.mark.parametrize("value", [1000, np.nan], ids=["wrong", "unwritten"])
def test_one_element_beyond_the_folded_graph_is_found(either_reference, value):
    def spoil(y):
        y[0, 38, 22] = value
        return y

    with pytest.raises(Wrong, match=r"'y'.*1 of 960 elements wrong; the worst, at \[0, 38, 22\]"):
        examined(linear(), results=changing(spoil))


@pytest.mark.parametrize(
    "change",
    [lambda y: y * 1.05, np.zeros_like, lambda y: np.roll(y, 16, 1), lambda y: np.roll(y, 8, 2)],
    ids=["5%", "zeros", "rows a tile off", "columns a tile off"],
)
def test_a_wrong_result_is_found(either_reference, change):
    with pytest.raises(Wrong):
        examined(linear(), results=changing(change))


@pytest.mark.parametrize(
    ("name", "offset", "words"),
    [
        ("y", 48, "wrote between the elements of tensor 'y' .*, 48 bytes in"),
        ("y", 2 * (39 * 32 + 24) + 6, "wrote 6 bytes past the end of tensor 'y'"),
        ("y", -2, "wrote 2 bytes before tensor 'y'"),
        ("w", 1001, "changed its input, tensor 'w' .*, 1,001 bytes in"),
        ("workspace", 100, "wrote 0 bytes past the end of its workspace"),
    ],
)
def test_a_stray_write_is_found(name, offset, words):
    with as_if_large(in_numpy=True), pytest.raises(Wrong, match=words):
        examined(linear(), afterwards=lambda addresses: poke(addresses[name] + offset))


def test_the_workspace_is_the_plans_own():
    assert examined(linear(), afterwards=lambda addresses: poke(addresses["workspace"] + 99)).passed


def test_sums_in_16_bits_are_found(either_reference):
    def in_halves(node, values):
        if not isinstance(node, Product):
            return as_a_gpu(node, values)
        terms = values["a"][..., None] * values["b"][:, None]
        return {"c": terms.astype("f2").cumsum(2, dtype="f2")[:, :, -1].astype(float)}

    with pytest.raises(Wrong):
        examined(linear(), results=computing(in_halves))


@pytest.mark.parametrize("gather", ["sum", "genstats", "pooling"])
def test_a_sum_may_gather_the_bits_that_each_term_lost_of_one_bias(either_reference, gather):
    s = fe.Sketch()
    y = s.cast(s.input("x", [2, 1, 192, 192], BFLOAT16) + 0.0112, BFLOAT16)
    sums = {
        "sum": lambda: [s.sum(y, [0, 2, 3])],
        "genstats": lambda: s.genstats(y),
        "pooling": lambda: [s.resample(y, fe.CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING, 96)],
    }
    for number, each in enumerate(sums[gather]()):
        s.output(f"sum{number}", each, fe.CUDNN_DATA_FLOAT)
    assert examined(s).passed
    with pytest.raises(Wrong):
        examined(s, results=changing(lambda y: y * 1.05))


@pytest.mark.parametrize("clip", [6, 100])
def test_the_far_side_of_a_clip_is_reached(either_reference, clip):
    s = fe.Sketch()
    s.output("y", s.relu(s.input("x", [4, 8, 16], HALF), upper=clip))

    def unclipped(node, values):
        return {"y": np.maximum(values["x"], 0)}

    assert examined(s).passed
    with pytest.raises(Wrong):
        examined(s, results=computing(unclipped))


def attention(goes_back=False):
    s = fe.Sketch()
    q = s.input("q", [4, 8, 40, 16], BFLOAT16)
    k, v = (s.input(name, [4, 4, 40, 16], BFLOAT16) for name in "kv")
    with fe.testing.assume_version(91900):
        if not goes_back:
            s.output("o", s.attention(q, k, v, causal=True, stats="stats"))
            return s
        do, o, stats = s.input("do", like=q), s.input("o", like=q), s.input("stats", [4, 8, 40, 1])
        gradients = s.attention_backward(do, q, k, v, o, stats, causal=True)
    for name, gradient in zip(("dq", "dk", "dv"), gradients, strict=True):
        s.output(name, gradient)
    return s


@pytest.mark.cudnn(">=9.19")
@pytest.mark.parametrize("goes_back", [False, True])
def test_a_causal_mask_that_is_one_key_off_is_found(either_reference, goes_back):
    def one_off(node, values):
        compares = isinstance(node, Pointwise) and node.mode == "CMP_GE"
        return as_a_gpu(node, values | {"x": values["x"] + 1} if compares else values)

    assert not examined(attention(goes_back)).blind
    with pytest.raises(Wrong):
        examined(attention(goes_back), results=computing(one_off))


@pytest.mark.cudnn(">=9.19")
def test_what_would_not_fit_is_computed_in_pieces():
    def spoil(x):
        x[3, 7] = x[3, 6]
        return x

    with as_if_large(in_numpy=False), mock.patch.object(oracle, "_MOST_WORKSPACE", 0):
        assert len(Folding(attention(True)._plain).pieces()[1]) == 9
        assert not examined(attention(True)).blind
        with pytest.raises(Wrong):
            examined(attention(), results=changing(spoil))


@pytest.mark.parametrize("name", ["GELU", "residual"])
def test_a_deep_graph_is_checked_to_5_percent(name):
    with as_if_large(in_numpy=False):
        assert not examined(network(name, HALF)).blind
        with pytest.raises(Wrong):
            examined(network(name, HALF), results=changing(lambda y: y * 1.05))


def test_a_maximum_of_nothing_but_padding_may_be_the_lowest_number(either_reference):
    s = fe.Sketch()
    x = s.input("x", [4, 8, 6, 6], HALF, channels_last=True)
    s.output("y", s.resample(x, fe.CUDNN_RESAMPLE_MAXPOOL, 2, padding=2))
    found = examined(s, results=changing(lambda y: np.maximum(y, -65504)))
    assert found.comparisons[0].compared == 4 * 8 * 3 * 3


def test_a_sum_that_saturates_may_err_as_much_as_one_that_does_not():
    s = fe.Sketch()
    y = s.input("x", [1, 64, 512], HALF) @ s.input("w", [1, 512, 64], HALF)
    s.output("y", (s.cast(y, BFLOAT16) - s.cast(y * 1.01, BFLOAT16)) * 1e5, fe.CUDNN_DATA_FP8_E4M3)
    with as_if_large(in_numpy=False):
        assert examined(s).passed


def test_what_zeros_would_pass_is_not_called_checked(either_reference):
    s = fe.Sketch()
    x, w = s.input("x", [1, 8, 16]), s.input("w", [1, 16, 8])
    s.output("y", x @ w - x @ w)
    assert [each.blind for each in examined(s).blind] == ["zeros"]


def test_a_rare_element_is_spared_only_just_outside_a_sampled_margin():
    s = fe.Sketch()
    s.output("y", s.input("x", [1, 256, 256], HALF) * 1.5)

    def off_by(steps):
        def spoil(y):
            y[0, 1, 1] += steps * np.spacing(np.float16(y[0, 1, 1]))
            return y

        return changing(spoil)

    with as_if_large(in_numpy=False):
        assert examined(s, results=off_by(1)).passed
        with pytest.raises(Wrong):
            examined(s, results=off_by(3))


@pytest.mark.parametrize(("in_numpy", "seeds"), [(True, range(400)), (False, range(40))])
def test_right_results_of_drawn_graphs_pass(in_numpy, seeds):
    graphs = [graph for graph in map(drawn, seeds) if work_of(graph) < 30_000]
    with as_if_large(in_numpy):
        assert sum(work_of(Folding(x).graph) < work_of(x) for x in graphs) > len(graphs) / 2
        assert sum(bool(examined(graph).blind) for graph in graphs) <= len(graphs) / 50


def test_a_layer_folds_to_what_numpy_does_quickly():
    s = fe.Sketch()
    y = s.input("x", [1, 8192, 1024], HALF) @ s.input("w", [1, 1024, 4096], HALF)
    s.output("y", s.gelu(y + s.input("b", [1, 1, 4096], HALF)))
    assert Folding(s._plain).graph.tensors[s["y"].uid].dims == (1, 61, 61)
    assert Folding(s._plain, [s["b"].uid]).graph.tensors[s["y"].uid].dims[2] == 4096


@pytest.mark.parametrize("capability", [75, 90, 120])
def test_the_probes_compile(capability):
    assert compiled(PROBES.text(), capability)


def test_the_plain_program_computes_a_product_once():
    s = fe.Sketch()
    y = s.input("x", [1, 512, 256], HALF) @ s.input("w", [1, 256, 128], HALF)
    s.output("largest", s.reduce(s.output("y", y, HALF), fe.CUDNN_REDUCE_TENSOR_AMAX, (1, 2)))
    graph = s._plain
    wanted = [each.uid for each in graph.stored if each.uid in graph.written]
    plain = oracle.Oracle(Host(), Folding(graph), graph.tensors, wanted, [], {})
    assert sum("<= 255;" in each.source.generated for each in plain.steps.launches) == 1
