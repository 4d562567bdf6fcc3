import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking.verification import compare
from cudnnfe.model.conversion import as_graph
from cudnnfe.model.node import Graph
from cudnnfe.model.reference.evaluation import Schedule, computed
from cudnnfe.model.reference.inputs import complete
from cudnnfe.model.reference.tolerance import Estimate, _through_pointwise, estimate
from tests.graphs import FLOAT, HALF
from tests.model.reference.oracle import Type, add, geometry

torch = pytest.importorskip("torch")
F = torch.nn.functional
TYPES = {FLOAT: torch.float32, HALF: torch.float16, Type.BFLOAT16: torch.bfloat16}


def schedule_of(s):
    return Schedule(as_graph(s, "the test"))


def estimated(s, inputs, tensor):
    return estimate(schedule_of(s), inputs)[tensor.uid]


# Each stores "y", and gives the same computation as a function of its inputs, in their order.
def matmul(s, dtype):
    s.output("y", s.input("a", [1, 256, 256], dtype) @ s.input("b", [1, 256, 256], dtype))
    return torch.matmul


def fused_convolution(s, dtype):
    x, w = (s.input(name, [8, 16, 5, 5], dtype, channels_last=True) for name in "xw")
    s.output("y", s.relu(s.conv(x, w, padding=2) + s.input("b", [1, 8, 1, 1], dtype)))
    return lambda x, w, bias: F.relu(F.conv2d(x, w, padding=2) + bias)


def gelu_gradient(s, dtype):
    x, dy = (s.input(name, [4, 8, 32], dtype) for name in ("x", "dy"))
    s.output("y", s.gelu_backward(dy, x))
    return lambda x, dy: torch.ops.aten.gelu_backward(dy, x)


def layer_norm(s, dtype):
    x = s.input("x", [8, 64, 1, 1], dtype)
    s.output("y", s.layer_norm(x, *(s.input(name, [1, 64, 1, 1]) for name in "sb")))
    return lambda x, s, b, epsilon: F.layer_norm(x, x.shape[1:], s[0], b[0], epsilon.item())


def judge(case, dtype, spoiled=lambda function: function):
    s = fe.Sketch()
    function = spoiled(case(s, dtype))
    inputs = complete(schedule_of(s), {}, 0)
    ordered = (inputs[each.uid] for each in s.tensors if each.uid in inputs)
    actual = function(*(torch.tensor(each.astype(np.float32)) for each in ordered))
    actual = actual.to(TYPES[dtype]).double().numpy()
    expected, everywhere = estimated(s, inputs, s["y"]), np.ones(actual.shape, bool)
    return compare(s["y"], actual, expected, everywhere), actual.size


@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize("case", [matmul, fused_convolution, gelu_gradient, layer_norm])
class TestTolerance:
    def test_float32_arithmetic_lies_within_it(self, case, data_type):
        comparison, size = judge(case, data_type)
        assert (comparison.wrong, comparison.compared) == (0, size)

    def test_an_error_of_3_percent_does_not(self, case, data_type):
        comparison, _ = judge(case, data_type, lambda f: lambda *inputs: 1.03 * f(*inputs))
        assert comparison.wrong > 0.4 * comparison.compared

    def test_swapped_inputs_do_not(self, case, data_type):
        first = int(case is layer_norm)

        def swapped(function):
            return lambda *x: function(*x[:first], x[first + 1], x[first], *x[first + 2 :])

        comparison, _ = judge(case, data_type, swapped)
        assert comparison.wrong > 0.4 * comparison.compared


def test_the_root_of_a_magnitude_near_0_has_a_tolerance():
    s = fe.Sketch()
    a, b = s.input("a", [1, 1, 2], HALF), s.input("b", [1, 2, 1], HALF)
    y = s.output("y", s.sqrt(abs(a @ b)))
    assert 0 < estimated(s, {a: [1, 1], b: [1, -1]}, y).margin < 0.01


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 2.5])
def test_the_report_shows_the_worst_element(wrong):
    s = fe.Sketch()
    y = s.output("y", -s.input("x", [1, 1, 3]))
    expected = estimated(s, {"x": [-1, -2, -3]}, y)
    text = str(compare(y, np.array([[[1, wrong, 3]]]), expected, np.ones((1, 1, 3), bool)))
    assert f"1 of 3 elements wrong; the worst, at [0, 0, 1], is {wrong} where 2 ± 0" in text


def test_a_margin_that_spans_a_jump_or_a_pole_covers_it():
    s = fe.Sketch()
    c = s.input("a", [1, 1, 2]) @ s.input("b", [1, 2, 2])
    rest, inverse = s.output("rest", s.mod(c, 2)), s.output("inverse", s.reciprocal(c))
    inputs = {"a": [1, 1], "b": [[1, 1], [1.0001, -0.9999]]}
    assert (estimated(s, inputs, rest).margin >= 2).ravel().tolist() == [True, False]
    assert np.isinf(estimated(s, inputs, inverse).margin).ravel().tolist() == [False, True]


def test_a_product_may_be_rounded_before_beta_blends_it():
    s, near_1 = fe.Sketch(), 1 + 2**-7
    x, w, y = (s.input(name, [1, 1, 1, 1], Type.BFLOAT16) for name in "xwy")
    add(s, "CONVOLUTION_FORWARD", x=x, w=w, y=y, conv=geometry(), beta=1)
    expected = estimated(s, {x: near_1, w: near_1, y: -1 - 2**-6}, y)
    assert 0 < expected.distance(np.zeros(1)) <= expected.margin


def test_the_old_values_may_be_scaled_and_rounded_before_the_product_is_added():
    s, near_1 = fe.Sketch(), 1 + 2**-7
    x, w, y = (s.input(name, [1, 1, 1, 1], Type.BFLOAT16) for name in "xwy")
    add(s, "CONVOLUTION_FORWARD", x=x, w=w, y=y, conv=geometry(), beta=1.5)
    expected = estimated(s, {x: -0.75, w: 1, y: near_1}, y)
    scaled = 1.5 + 2**-6  # 1.5 + 1.5 / 128, rounded to even
    assert 0 < expected.distance(np.array(scaled - 0.75)) <= expected.margin < 2**-6


def test_a_product_may_be_rounded_before_alpha_scales_it():
    s, near_1 = fe.Sketch(), 1 + 2**-7
    x, w, y = (s.input(name, [1, 1, 1, 1], Type.BFLOAT16) for name in "xwy")
    add(s, "CONVOLUTION_FORWARD", x=x, w=w, y=y, conv=geometry(), alpha=1.5)
    expected = estimated(s, {x: 1.5, w: near_1}, y)
    twice = 2.28125  # 1.5 * near_1 goes up to 1.515625, and 1.5 times that goes up again
    assert 2**-7 < expected.distance(np.array(twice)) <= expected.margin < 2**-5


def test_a_factors_rounding_adds_up_over_the_rows_of_a_product():
    s = fe.Sketch()
    a, b = s.input("a", [1, 4096, 1], HALF), s.input("b", [1, 1, 1])
    signs = s.input("signs", [1, 4096, 1])  # so that the terms lean no way
    total = s.output("total", s.sum(a @ s.cast(b * 1.0, HALF) + signs, 1), FLOAT)
    inputs = {a: np.ones(4096), b: 1 + 0.9 * 2**-11, signs: np.resize([4.0, -4.0], 4096)}
    expected = estimated(
        s, complete(schedule_of(s), {}, 0) | {t.uid: x for t, x in inputs.items()}, total
    )
    assert 1 < expected.distance(np.array(4096.0)) <= expected.margin < 4


def test_alike_values_round_the_same_way_throughout_a_sum():
    s = fe.Sketch()
    x, b = s.input("x", [1, 1, 4096]), s.input("b", [1, 4096, 1], HALF)
    c = s.output("c", s.cast(x, Type.FP8_E5M2) @ b, FLOAT)
    expected = estimated(s, {x: np.full(4096, 1.1), b: np.ones(4096)}, c)
    assert expected.distance(np.array(4096.0)) <= expected.margin


@pytest.mark.parametrize("mode", ["ADD", "MIN", "MAX", "AMAX"])
def test_a_huge_row_does_not_widen_the_margin_of_another(mode):
    s = fe.Sketch()
    x = s.input("x", [1, 2, 8])
    y = s.output("y", s.reduce(x * x, fe.ReductionMode_t[mode], 2))
    expected = estimated(s, {x: np.repeat([[1], [1e10]], 8, 1)}, y)
    assert (expected.margin > 0).all()
    assert (expected.margin < 1e-5 * expected.value).all()


def margin_of(function, x):
    """Give the value and the margin of a function of a product, which has a margin of its own."""
    s = fe.Sketch()
    y = s.output("y", function(s, s.input("a", [1, 1, 2]) @ s.input("b", [1, 2, 1])))
    found = estimated(s, {"a": [x + 100, -100], "b": [1, 1]}, y)
    return found.value.item(), np.asarray(found.margin).item()


def test_a_sine_may_be_anywhere_if_its_argument_is_that_unsure():
    assert margin_of(lambda s, x: s.sin(x * 1000), 1)[1] >= 2


@pytest.mark.parametrize("factor", [1, -2])
@pytest.mark.parametrize(
    "name",
    [f"{x}{y}" for x in ("gelu", "gelu_approx_tanh", "swish") for y in ("", "_backward")]
    + ["sigmoid_backward", "tanh_backward"],
)
def test_a_margin_holds_the_turns_of_a_function(name, factor):
    """The function at any point within its input's margin is within the result's."""
    s, middles = fe.Sketch(), np.linspace(-6, 6, 97)
    x = s.input("x", [97])
    operands = [s.input("dy", [97]), x] if "backward" in name else [x]
    s.output("y", getattr(s, name)(*operands, **{"beta": 0.5} if "swish" in name else {}))
    node = s._plain.nodes[0].replace(alpha1=factor)
    given = {"dy": Estimate(np.ones(97), 0)} if "backward" in name else {}
    (found,) = _through_pointwise(node, given | {"x": Estimate(middles, 2.0)}).values()
    for shift in np.linspace(-2, 2, 201):
        (y,) = computed(node, {"x": middles + shift, "dy": np.ones(97)}).values()
        assert (found.distance(y) <= found.margin).all()


def test_elus_slope_may_take_its_largest_value_beside_the_jump():
    value, margin = margin_of(lambda s, x: s.elu_backward(x * 0 + 1, x, 2.0), 0.01)
    assert value == 1 and value + margin >= 2


def test_the_error_of_exp_grows_with_its_argument():
    s = fe.Sketch()
    y = s.output("y", s.exp(x := s.input("x", [1], Type.INT32), compute=FLOAT), FLOAT)
    expected = estimated(s, {x: -84}, y)
    assert expected.distance(np.array(3.305712e-37)) <= expected.margin < 2e-5 * expected.value


def test_a_relus_gradient_at_a_nan_is_not_compared():
    s = fe.Sketch()
    x, dy = s.input("x", [2]), s.input("dy", [2])
    expected = estimated(s, {x: [np.nan, -1], dy: [1, 1]}, s.output("dx", s.relu_backward(dy, x)))
    assert expected.margin.tolist() == [np.inf, 0]


def test_a_long_sum_may_be_cut_short_at_each_step():
    s, random = fe.Sketch(), np.random.default_rng(0)
    a, b = s.input("a", [1, 64, 70_000], HALF), s.input("b", [1, 70_000, 1], HALF)
    inputs = {t: random.standard_normal(t.dims).astype("f2").astype(float) for t in (a, b)}
    expected, total = estimated(s, inputs, s.output("c", a @ b, FLOAT)), np.zeros(64)
    for block in (inputs[a][0] * inputs[b][0].T).reshape(64, -1, 16).sum(2).T:
        fraction, exponent = np.frexp(total + block)
        total = np.ldexp(np.trunc(fraction * 2**24), exponent - 24)
    assert np.median(expected.distance(total[None, :, None]) / expected.margin) < 0.5


@pytest.mark.parametrize("compute", [HALF, FLOAT])
def test_experts_may_sum_in_half_only_if_they_are_asked_to(compute):
    s, random = fe.Sketch(), np.random.default_rng(0)
    a, b = s.input("a", [1, 64, 512], HALF), s.input("b", [1, 512, 64], HALF)
    offsets = s.input("offsets", [1, 1, 1], fe.CUDNN_DATA_INT32)
    y = s.output("y", s.moe_matmul(a, b, offsets))
    graph = Graph(tuple(node.replace(math_prec=compute) for node in s._plain.nodes))
    x, w = (random.standard_normal(t.dims).astype("f2").astype(float) for t in (a, b))
    expected = estimate(Schedule(graph), {"a": x, "b": w, "offsets": np.zeros([1, 1, 1])})[y.uid]
    blocks = [(x[..., k : k + 128] @ w[:, k : k + 128]).astype("f2") for k in range(0, 512, 128)]
    assert (expected.distance(sum(blocks)) <= expected.margin).all() == (compute is HALF)
    assert (expected.distance(x[..., 1:] @ w[:, 1:]) > expected.margin).any()


def test_a_subnormal_float_may_be_taken_for_zero():
    s = fe.Sketch()
    y = s.output("y", s.exp(s.input("x", [3])))
    value, margin, _ = estimated(s, {"x": [-90, -87.4, -80]}, y)
    assert list(margin >= value) == [True, True, False]


def test_a_product_of_integers_is_blended_in_floats():
    s = fe.Sketch()
    x, w = (s.input(name, [1, 1, 1, 1], Type.INT8) for name in "xw")
    y, old = s.input("y", [1, 1, 1, 1]), np.float32(8.3)
    conv = geometry() | {"comp_type": Type.INT32}
    add(s, "CONVOLUTION_FORWARD", x=x, w=w, y=y, conv=conv, beta=-1.5)
    expected = estimated(s, {x: 3, w: 4, y: old}, y)
    assert 0 < expected.distance(12 + np.float32(-1.5) * old) <= expected.margin < 1e-5


def test_a_norms_integer_scale_is_applied_in_floats():
    s = fe.Sketch()
    scale, bias = (s.input(name, [1, 1, 1], Type.INT8) for name in "wb")
    y = s.output("y", s.rms_norm(s.input("x", [1, 1, 1]), scale, bias), FLOAT)
    value, margin, _ = estimated(s, {"x": 1.5, scale: 3, bias: -1}, y)
    assert 2 * np.spacing(np.float32(value)) < margin < 1e-4


def test_what_follows_a_maximum_with_a_nan_is_not_compared():
    s = fe.Sketch()
    y = s.output("y", s.max(s.sqrt(s.input("x", [2])), 0.5) * 2)
    assert list(np.isinf(estimated(s, {"x": [-1, 1]}, y).margin)) == [True, False]


def test_a_logarithm_that_may_be_nan_is_not_judged_after_a_bound_but_its_neighbour_is():
    s = fe.Sketch()
    y = s.output("y", s.sigmoid(s.log(s.input("a", [1, 2, 1]) @ s.input("b", [1, 1, 1]) - 1)))
    inputs = {"a": [[[1.0001], [3]]], "b": [[[1]]]}
    near_zero, other = np.ravel(estimated(s, inputs, y).margin)
    assert near_zero == np.inf and other < 0.01


def test_only_the_rows_whose_factor_may_overflow_in_the_multiplier_are_given_up():
    s = fe.Sketch()
    c = s.output("c", s.input("a", [1, 2, 2]) @ s.input("b", [1, 2, 1], HALF), FLOAT)
    inputs = {"a": [[70_000, 1], [60_000, 1]], "b": [0.5, 1]}
    beyond, within = np.ravel(estimated(s, inputs, c).margin)
    assert beyond == np.inf and within < 0.01 * 30_000


def test_a_result_just_within_its_types_range_may_overflow():
    s = fe.Sketch()
    c = s.output("c", s.input("a", [1, 2, 1]) @ s.input("b", [1, 1, 1]), HALF)
    edge, within = np.ravel(estimated(s, {"a": [65_500, 60_000], "b": 1}, c).margin)
    assert edge == np.inf and within < 0.01 * 60_000
