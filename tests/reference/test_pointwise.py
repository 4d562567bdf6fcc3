import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudnnfe as fe
from tests.graphs import Mode
from tests.reference.oracle import assert_close, leaves, normal, seeds, sizes
from tests.reference.sketch import Sketch, Type

torch = pytest.importorskip("torch")
F = torch.nn.functional
few = settings(max_examples=10)

UNARY_NAMES = "SQRT EXP LOG NEG ABS CEIL FLOOR COS TAN SIN RSQRT ERF RECIPROCAL LOGICAL_NOT"
UNARY = {name: getattr(torch, name.lower()) for name in UNARY_NAMES.split()}
UNARY["IDENTITY"] = torch.clone
BINARY_NAMES = "ADD SUB MUL DIV POW LOGICAL_AND LOGICAL_OR"
BINARY = {
    **{name: getattr(torch, name.lower()) for name in BINARY_NAMES.split()},
    **{f"CMP_{name}": getattr(torch, name.lower()) for name in ("EQ", "GT", "GE", "LT", "LE")},
    "CMP_NEQ": torch.ne,
    "MOD": torch.fmod,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "ADD_SQUARE": lambda x, b: torch.addcmul(x, b, b),
}
# The start of the mode's name, the setter of a parameter p, and the function of x and p.
ACTIVATIONS = [
    ("RELU", None, lambda x, p: F.relu(x)),
    ("RELU", "ReluLowerClipSlope", F.leaky_relu),
    ("RELU", "ReluUpperClip", lambda x, p: F.hardtanh(x, 0, p)),
    ("RELU", "ReluLowerClip", lambda x, p: x.clamp(min=p)),
    ("TANH", None, lambda x, p: x.tanh()),
    ("SIGMOID", None, lambda x, p: x.sigmoid()),
    ("ELU", "EluAlpha", F.elu),
    ("GELU", None, lambda x, p: F.gelu(x)),
    ("GELU_APPROX_TANH", None, lambda x, p: F.gelu(x, approximate="tanh")),
    ("SOFTPLUS", "SoftplusBeta", F.softplus),
    ("SWISH", "SwishBeta", lambda x, p: F.silu(p * x) / p),
]


def test_every_mode_is_covered():
    names = {f"{name}_{way}" for name, *_ in ACTIVATIONS for way in ("FWD", "BWD")}
    names |= {*UNARY, *BINARY, "BINARY_SELECT", "GEN_INDEX", "NOT_SET"}
    assert set(Mode.__members__) <= names


@pytest.mark.parametrize("name", UNARY)
@few
@given(dims=sizes(3), seed=seeds, alpha=st.sampled_from([1, -2, 0.5, 0]))
def test_unary_mode(name, dims, seed, alpha):
    g = Sketch()
    x = g.tensor(dims)
    y, inputs = g.pointwise(Mode[name], x, alphas=(alpha, None)), normal(seed, x)
    assert_close(g.evaluate(inputs)(y), UNARY[name](alpha * torch.tensor(inputs[x])))


@pytest.mark.parametrize("name", BINARY)
@few
@given(dims=sizes(4), kept=sizes(4, 0, 1), seed=seeds, alphas=sizes(2, 1, 2))
def test_binary_mode_with_broadcasting(name, dims, kept, seed, alphas):
    g = Sketch()
    x, b = g.tensor(dims), g.tensor(np.power(dims, kept).tolist())
    y = g.pointwise(Mode[name], x, b, alphas=alphas)
    inputs = {key: np.round(2 * value) / 2 for key, value in normal(seed, x, b).items()}  # ties
    expected = BINARY[name](
        alphas[0] * torch.tensor(inputs[x]), alphas[1] * torch.tensor(inputs[b])
    )
    assert_close(g.evaluate(inputs)(y), expected)


@pytest.mark.parametrize(("name", "setter", "function"), ACTIVATIONS)
@few
@given(seed=seeds, parameter=st.sampled_from([0.25, 1.0, 1.5]))
def test_activation_and_its_gradient(name, setter, function, seed, parameter):
    g, fields = Sketch(), {setter: parameter} if setter else {}
    x, dy = g.tensor([2, 3, 8]), g.tensor([2, 3, 8])
    y = g.pointwise(Mode[f"{name}_FWD"], x, **fields)
    dx = g.pointwise(Mode[f"{name}_BWD"], x, dy, **fields)
    inputs = normal(seed, x, dy)
    inputs[x][0, 0, :3] = 0, 100, -100
    result, (leaf, gradient) = g.evaluate(inputs), leaves(torch, inputs, x, dy)
    expected = function(leaf, parameter)
    assert_close(result(y), expected)
    assert_close(result(dx), *torch.autograd.grad(expected, leaf, gradient))


def test_select_takes_x_where_t_is_true():
    g = Sketch()
    x, b, t = g.tensor([1, 1, 3]), g.scalar(3), g.tensor([1, 1, 3], Type.BOOLEAN)
    y = g.pointwise(Mode.BINARY_SELECT, x, b, t)
    assert g.evaluate({x: [1, 2, 3], b: 9, t: [1, 0, 1]})(y).tolist() == [[[1, 9, 3]]]


@pytest.mark.parametrize(("axis", "rows"), [(1, [[0, 0, 0], [1, 1, 1]]), (2, [[0, 1, 2]] * 2)])
def test_gen_index_counts_along_its_axis(axis, rows):
    g = Sketch()
    x = g.tensor([1, 2, 3])
    y = g.pointwise(Mode.GEN_INDEX, x, Axis=axis)
    assert g.evaluate(normal(0, x))(y).tolist() == [rows]


def test_integer_division_truncates():
    g = Sketch(Type.INT32)
    x, b = g.tensor([1, 1, 2]), g.tensor([1, 1, 1])
    y = g.pointwise(Mode.DIV, x, b, ComputeType=Type.INT32)
    assert g.evaluate({x: [7, -7], b: 2})(y).tolist() == [[[3, -3]]]


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("ADD", torch.sum),
        ("MUL", torch.prod),
        ("MIN", torch.amin),
        ("MAX", torch.amax),
        ("AMAX", lambda x, *axis, **kept: x.abs().amax(*axis, **kept)),
    ],
)
@few
@given(dims=sizes(4, 2, 3), axes=st.sets(st.integers(0, 3), min_size=1), seed=seeds)
def test_reduction(name, function, dims, axes, seed):
    g = Sketch()
    x = g.tensor(dims)
    inputs = normal(seed, x)
    expected = torch.tensor(inputs[x])
    for axis in axes:
        expected = function(expected, axis, keepdim=True)
    y = g.reduce(fe.ReductionMode_t[name], x, g.tensor(expected.shape))
    assert_close(g.evaluate(inputs)(y), expected)
