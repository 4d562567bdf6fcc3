from functools import lru_cache

import pytest

import cudnnfe as fe
from cudnnfe.ops import norm_steps, plans, recipe
from tests.ops import oracle
from tests.ops.cases import NORMS, check, maker, usual
from tests.ops.oracle import TYPES, F, torch

pytestmark = pytest.mark.usefixtures("cuda_torch")
fuses = pytest.mark.cudnn(">=9.19")


def tags():
    return [graph.getTag() for graph in fe.ops.last_graphs()]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_with_weight_and_bias(name, dtype):
    random = maker(dtype)
    arguments = {"x": random(5, 7, 768), "weight": random(768), "bias": random(768), "eps": 0.1}
    check(name, random(5, 7, 768), arguments | {"normalized_shape": [768]})


@pytest.mark.parametrize("given", [(), ("weight",), ("bias",)], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_parameters_are_optional(name, given):
    random = maker(torch.bfloat16)
    arguments = {"x": random(9, 4, 32), "normalized_shape": (4, 32)}
    check(name, random(9, 4, 32), arguments | {key: random(4, 32) for key in given})


@pytest.mark.parametrize(
    "extras", [(), ("activation",), ("residual",), ("residual", "activation")], ids=str
)
def test_float_parameters_with_half_inputs(extras):
    arguments, dy = usual("layer_norm", maker(torch.float16))
    arguments |= {key: arguments[key].float() for key in ("weight", "bias")}
    left_out = {"residual", "activation"} - {*extras}
    check("layer_norm", dy, {key: each for key, each in arguments.items() if key not in left_out})


@pytest.mark.parametrize(
    "shape", [(7,), (1, 8), (13, 7), (3, 1002), (2, 100_003), (70_000, 16)], ids=str
)
def test_awkward_shapes_with_residual_and_activation(shape):
    random = maker(torch.float16)
    arguments = {"x": random(*shape), "normalized_shape": shape[-1:], "residual": random(*shape)}
    check("layer_norm", random(*shape), arguments | {"activation": "silu"})


def test_rows_of_one_element_give_the_bias():
    x, weight, bias = (maker()(*shape) + 1 for shape in [(5, 1), (1,), (1,)])
    torch.testing.assert_close(fe.ops.layer_norm(x, 1, weight, bias), bias.expand(5, 1))


@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_each_activation(dtype, activation):
    arguments, dy = usual("layer_norm", maker(dtype))
    check("layer_norm", dy, arguments | {"activation": activation})


@fuses
@pytest.mark.parametrize("name", NORMS)
def test_fused_and_separate_graphs_agree_and_can_be_told_apart(name, monkeypatch):
    arguments, _ = usual(name, maker(torch.float16), batch=8)
    fused = getattr(fe.ops, name)(**arguments)
    assert tags() == ["ADD_Norm_Fwd_GELU_FWD_"]
    monkeypatch.setattr(norm_steps, "FUSIONS", [(False, False)])
    recipe.forget()
    separate = getattr(fe.ops, name)(**arguments)
    assert tags() == ["ADD_", "Norm_Fwd_", "GELU_FWD_"]
    torch.testing.assert_close(separate, fused, rtol=2**-10, atol=1e-5)


@fuses
def test_a_width_that_cudnn_cannot_fuse_runs_apart():
    x = maker(torch.float16)(13, 7)
    fe.ops.layer_norm(x, 7, residual=x, activation="silu")
    assert tags() == ["ADD_", "Norm_Fwd_", "SWISH_FWD_"]


@pytest.mark.parametrize(("mean", "deviation"), [(100, 1), (60_000, 500)])
@pytest.mark.parametrize("dtype", TYPES[:2], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_the_error_is_at_most_twice_pytorchs(name, dtype, mean, deviation, record_property):
    x, weight = (maker()(512, 4096) * deviation + mean).to(dtype), maker(dtype)(4096)
    exact = getattr(F, name)(x.double(), [4096], weight.double(), eps=1e-5)
    ours, theirs = (
        (getattr(module, name)(x, [4096], weight, eps=1e-5) - exact).abs().max().item()
        for module in (fe.ops, F)
    )
    record_property("errors", (ours, theirs))
    assert ours <= 2 * theirs


def test_a_sum_beyond_half_does_not_overflow():
    random = maker()
    x, residual = ((random(24, 64) * 500 + 60_000).half() for _ in range(2))
    y = fe.ops.layer_norm(x, 64, residual=residual)
    oracle.assert_close(y, oracle.layer_norm(x.double(), [64], residual=residual), y.dtype)


@pytest.mark.parametrize(
    ("columns", "counts"),
    [
        (1024, (4000, 1, 3, 130, 4001)),
        (1024, (8192, 4097, 5003, 7777, 9001)),
        (65_536, (65, 100, 127, 66)),  # too many elements to pad, and too few rows to fill a GPU
    ],
)
def test_row_counts_change_from_call_to_call(columns, counts):
    random = maker(torch.bfloat16)
    parameters = {"normalized_shape": [columns], "weight": random(columns), "bias": random(columns)}
    x, dy = random(max(counts), columns), random(max(counts), columns)
    for rows in counts:
        check("layer_norm", dy[:rows], {"x": x[:rows], **parameters})


def test_a_fused_kernel_serves_other_row_counts():
    x, residual = maker(torch.bfloat16)(2, 3000, 1024)
    expected = oracle.layer_norm(x.double(), [1024], residual=residual, activation="gelu")
    for rows in (3, 8, 5, 2049, 3000, 40, 127, 33):
        y = fe.ops.layer_norm(x[:rows], 1024, residual=residual[:rows], activation="gelu")
        oracle.assert_close(y, expected[:rows], y.dtype)


def test_hundreds_of_row_counts_need_few_plans():
    x = maker(torch.bfloat16)(512, 256)
    expected, before = oracle.rms_norm(x.double(), [256]), plans._lookup.cache_info().misses
    for rows in range(129, len(x)):
        oracle.assert_close(fe.ops.rms_norm(x[:rows], 256), expected[:rows], x.dtype)
    assert plans._lookup.cache_info().misses - before <= 15


def test_plans_are_reused_and_bounded(monkeypatch):
    assert plans._lookup.cache_parameters()["maxsize"] == plans.MAX_PLANS
    assert recipe._written.cache_parameters()["maxsize"] == recipe.MAX_RECIPES
    monkeypatch.setattr(plans, "_lookup", lru_cache(4)(plans._lookup.__wrapped__))
    monkeypatch.setattr(recipe, "_written", lru_cache(4)(recipe._written.__wrapped__))
    x = maker(torch.bfloat16)(16, 64)

    def graph_for(rows):
        fe.ops.layer_norm(x[:rows], 64)
        return fe.ops.last_graphs()[0]

    first = graph_for(11)
    assert graph_for(11) is first
    for rows in range(12, len(x)):
        graph_for(rows)
    assert graph_for(11) is not first


def test_before_dynamic_shapes_and_optional_parameters():
    random = maker(torch.float16)
    with fe.testing.assume_version(90100):
        check("layer_norm", random(11, 48), {"x": random(11, 48), "normalized_shape": [48]})
