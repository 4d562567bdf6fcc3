import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.reference.evaluation import Program
from cudnnfe.reference.inputs import draw
from cudnnfe.reference.tolerance import estimate
from cudnnfe.tuning.verification import compare
from tests.graphs import FLOAT, HALF, Mode
from tests.reference.sketch import Norm, Sketch, Type

torch = pytest.importorskip("torch")
F = torch.nn.functional
TYPES = {FLOAT: torch.float32, HALF: torch.float16, Type.BFLOAT16: torch.bfloat16}


# Each gives the same computation as a function of its inputs, in the order of their uids.
def matmul(g):
    a, b = g.tensor([1, 256, 256]), g.tensor([1, 256, 256])
    g.matmul(a, b, g.tensor([1, 256, 256]))
    return torch.matmul


def fused_convolution(g):
    x, w, dims = g.tensor([8, 16, 5, 5]), g.tensor([8, 16, 5, 5]), [8, 8, 5, 5]
    y = g.convolution("y", x, w, g.tensor(dims, virtual=True), before=[2, 2], after=[2, 2])
    g.relu(g.pointwise(Mode.ADD, y, g.tensor([1, 8, 1, 1]), y=g.tensor(dims, virtual=True)))
    return lambda x, w, bias: F.relu(F.conv2d(x, w, padding=2) + bias)


def gelu_gradient(g):
    g.pointwise(Mode.GELU_BWD, g.tensor([4, 8, 32]), g.tensor([4, 8, 32]))
    return lambda x, dy: torch.ops.aten.gelu_backward(dy, x)


def layer_norm(g):
    g.norm(Norm.LAYER_NORM, g.tensor([8, 64, 1, 1]), g.tensor([8, 64, 1, 1]), training=False)
    return lambda x, s, b, epsilon: F.layer_norm(x, x.shape[1:], s[0], b[0], epsilon.item())


def judge(g, function):
    program = Program(g.operations)
    inputs = {uid: draw(program, uid, 0) for uid in sorted(program.sources)}
    ((uid, expected),) = estimate(program, inputs).items()
    actual = function(*(torch.tensor(each.astype(np.float32)) for each in inputs.values()))
    actual = actual.to(TYPES[g.data_type]).double().numpy()
    return compare(uid, actual, expected, np.ones(actual.shape, bool))


@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize("case", [matmul, fused_convolution, gelu_gradient, layer_norm])
class TestTolerance:
    def test_float32_arithmetic_lies_within_it(self, case, data_type):
        g = Sketch(data_type)
        comparison = judge(g, case(g))
        assert comparison.wrong == 0
        assert comparison.compared == g.tensors[comparison.uid - 1].getPackedElementCount()

    def test_an_error_of_3_percent_does_not(self, case, data_type):
        g = Sketch(data_type)
        function = case(g)
        comparison = judge(g, lambda *inputs: 1.03 * function(*inputs))
        assert comparison.wrong > 0.4 * comparison.compared

    def test_swapped_inputs_do_not(self, case, data_type):
        g = Sketch(data_type)
        function, first = case(g), int(case is layer_norm)

        def swapped(*inputs):
            return function(*inputs[:first], inputs[first + 1], inputs[first], *inputs[first + 2 :])

        comparison = judge(g, swapped)
        assert comparison.wrong > 0.4 * comparison.compared


def test_the_root_of_a_magnitude_near_0_has_a_tolerance():
    g = Sketch(HALF)
    a, b = g.tensor([1, 1, 2]), g.tensor([1, 2, 1])
    c = g.matmul(a, b, g.tensor([1, 1, 1], virtual=True))
    y = g.pointwise(Mode.SQRT, g.pointwise(Mode.ABS, c, y=g.tensor([1, 1, 1], virtual=True)))
    assert 0 < estimate(Program(g.operations), {a: [1, 1], b: [1, -1]})[y.getId()].margin < 0.01


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 2.5])
def test_the_report_shows_the_worst_element(wrong):
    g = Sketch()
    x = g.tensor([1, 1, 3])
    y = g.pointwise(Mode.NEG, x)
    expected = estimate(Program(g.operations), {x: [-1, -2, -3]})[y.getId()]
    text = str(compare(2, np.array([[[1, wrong, 3]]]), expected, np.ones((1, 1, 3), bool)))
    assert f"1 of 3 elements wrong; the worst, at [0, 0, 1], is {wrong} where 2 ± 0" in text


def test_a_margin_that_spans_a_jump_or_a_pole_covers_it():
    g = Sketch()
    a, b, modulus = g.tensor([1, 1, 2]), g.tensor([1, 2, 2]), g.tensor([1, 1, 1])
    c = g.matmul(a, b, g.tensor([1, 1, 2], virtual=True))
    rest, inverse = g.pointwise(Mode.MOD, c, modulus), g.pointwise(Mode.RECIPROCAL, c)
    inputs = {a: [1, 1], b: [[1, 1], [1.0001, -0.9999]], modulus: 2}
    expected = estimate(Program(g.operations), inputs)
    assert (expected[rest.getId()].margin >= 2).ravel().tolist() == [True, False]
    assert np.isinf(expected[inverse.getId()].margin).ravel().tolist() == [False, True]


def test_a_product_may_be_rounded_before_beta_blends_it():
    g = Sketch(Type.BFLOAT16)
    x, w, y = (g.tensor([1, 1, 1, 1]) for _ in "xwy")
    g.convolution("y", x, w, y, beta=1)
    near_1 = 1 + 2**-7
    expected = estimate(Program(g.operations), {x: near_1, w: near_1, y: -1 - 2**-6})[y.getId()]
    assert 0 < expected.distance(np.zeros(1)) <= expected.margin


def test_alike_values_round_the_same_way_throughout_a_sum():
    g = Sketch(HALF)
    x, b = g.tensor([1, 1, 4096], FLOAT), g.tensor([1, 4096, 1])
    a = g.pointwise(Mode.IDENTITY, x, y=g.tensor([1, 1, 4096], Type.FP8_E5M2, virtual=True))
    c = g.matmul(a, b, g.tensor([1, 1, 1], FLOAT))
    expected = estimate(Program(g.operations), {x: np.full(4096, 1.1), b: np.ones(4096)})
    assert expected[c.getId()].distance(np.array(4096.0)) <= expected[c.getId()].margin


@pytest.mark.parametrize("mode", ["ADD", "MIN", "MAX", "AMAX"])
def test_a_huge_row_does_not_widen_the_margin_of_another(mode):
    g = Sketch()
    x = g.tensor([1, 2, 8])
    squares = g.pointwise(Mode.MUL, x, x, y=g.tensor([1, 2, 8], virtual=True))
    y = g.reduce(fe.ReductionMode_t[mode], squares, g.tensor([1, 2, 1]))
    expected = estimate(Program(g.operations), {x: np.repeat([[1], [1e10]], 8, 1)})[y.getId()]
    assert (expected.margin > 0).all()
    assert (expected.margin < 1e-5 * expected.value).all()
