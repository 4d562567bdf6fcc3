import pytest

import cudnnfe as fe
from cudnnfe.ops import norm_blocks, variants
from tests.ops import oracle
from tests.ops.cases import LAYOUTS, NORMS, check, compare, explicit, maker, usual
from tests.ops.oracle import TYPES, F, torch


@pytest.fixture(params=["whole", "parts"])
def route(request, monkeypatch):
    """Send small arrays the way of those whose rows are too wide for one block."""
    if request.param == "parts":
        for name in ("FORWARD", "BACKWARD"):
            monkeypatch.setattr(norm_blocks, name, norm_blocks.Budget(1, 1, 32, 32, 4))


def tags():
    return [graph.getTag() for graph in fe.ops.last_graphs()]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_with_weight_and_bias(name, dtype, device, route):
    random = maker(dtype, device)
    arguments = {"x": random(5, 7, 768), "weight": random(768), "bias": random(768), "eps": 0.1}
    check(name, random(5, 7, 768), arguments | {"normalized_shape": [768]})


@pytest.mark.parametrize("given", [(), ("weight",), ("bias",)], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_parameters_are_optional(name, given, device, route):
    random = maker(torch.bfloat16, device)
    for rows in (1, 9):
        arguments = {"x": random(rows, 4, 32), "normalized_shape": (4, 32)}
        check(name, random(rows, 4, 32), arguments | {key: random(4, 32) for key in given})


@pytest.mark.parametrize("left_out", [(), ("residual", "activation")], ids=str)
def test_float_parameters_with_half_inputs(left_out, device, route):
    arguments, dy = usual("layer_norm", maker(torch.float16, device))
    arguments |= {key: arguments[key].float() for key in ("weight", "bias")}
    check("layer_norm", dy, {key: each for key, each in arguments.items() if key not in left_out})


@pytest.mark.parametrize("name", NORMS)
def test_the_explicit_backward_finds_its_own_statistics(name, device, route):
    arguments, dy = usual(name, maker(torch.bfloat16, device))
    compare(name, explicit(fe.ops, name, dy, arguments), dy, arguments)


@pytest.mark.parametrize(
    "shape", [(7,), (13, 7), (3, 1002), (5, 1540), (3, 8192), (3, 8193), (700, 16)], ids=str
)
def test_awkward_shapes_with_residual_and_activation(shape, device):
    random = maker(torch.float16, device)
    arguments = {"x": random(*shape), "normalized_shape": shape[-1:], "residual": random(*shape)}
    arguments |= {"weight": random(shape[-1]), "activation": "silu"}
    check("layer_norm", random(*shape), arguments)


def test_rows_of_one_element_give_the_bias(device):
    x, weight, bias = (maker(device=device)(*shape) + 1 for shape in [(5, 1), (1,), (1,)])
    torch.testing.assert_close(fe.ops.layer_norm(x, 1, weight, bias), bias.expand(5, 1))


@pytest.mark.parametrize("columns", [21, 1000, 1024])
def test_a_row_of_equal_floats_gives_zeros(columns, device, route):
    x = (maker(device=device)(9, 1) * 100).repeat(1, columns)
    assert not fe.ops.layer_norm(x, columns).any()


@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
def test_each_activation(activation, device):
    arguments, dy = usual("layer_norm", maker(torch.float32, device))
    arguments["weight"][:2] = torch.tensor([100.0, 1e4])  # where a sigmoid's exponential overflows
    check("layer_norm", dy, arguments | {"activation": activation})


@pytest.mark.parametrize("residual_type", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_the_sum_comes_back_with_its_gradient(name, residual_type, device, route):
    arguments, dy = usual(name, maker(torch.bfloat16, device))
    del arguments["activation"]
    arguments["residual"], d_sum = arguments["residual"].to(residual_type), dy.flip(0)
    total = arguments["x"] + arguments["residual"]

    def both(**given):
        y, ours = getattr(fe.ops, name)(**given, return_sum=True)
        assert (y.dtype, ours.dtype) == (dy.dtype, residual_type) and torch.equal(ours, total)
        return torch.stack([y.float(), ours.float()])

    _, dx, *others, d_residual = oracle.differentiate(both, torch.stack([dy, d_sum]), arguments)
    plain = {key: each for key, each in arguments.items() if key != "residual"} | {"x": total}
    _, exact, *parameters = oracle.exact(name, dy, plain)
    for actual, wanted in zip(
        [dx, d_residual, *others], [exact + d_sum] * 2 + parameters, strict=True
    ):
        oracle.assert_close(actual, wanted, dy.dtype, 2)
    explicit_dx = getattr(fe.ops, f"{name}_backward")(dy, **arguments, d_sum=d_sum)[0]
    oracle.assert_close(explicit_dx, exact + d_sum, dy.dtype, 2)


def test_either_result_of_a_sum_may_go_unused(device):
    x, residual = (each.requires_grad_() for each in maker(device=device)(2, 3, 64).unbind())
    y, total = fe.ops.layer_norm(x, 64, residual=residual, return_sum=True)
    (from_sum,) = torch.autograd.grad(total.sum(), x, retain_graph=True)
    torch.testing.assert_close(from_sum, torch.ones_like(x))
    ours, theirs = (torch.autograd.grad(z, x, x) for z in (y, F.layer_norm(x + residual, [64])))
    torch.testing.assert_close(ours, theirs)
    assert fe.ops.layer_norm(x, 64, return_sum=True)[1] is x


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_no_eps_is_pytorchs_default(name, dtype, device):
    x = maker(dtype, device)(3, 64) / 2000  # whose variance is near both defaults
    y = getattr(fe.ops, name)(x, 64, eps=None)
    torch.testing.assert_close(y, getattr(F, name)(x, [64]))
    exact = getattr(fe.ops.reference, name)(x.float().cpu().numpy(), 64, eps=None)
    oracle.assert_close(y.cpu(), torch.from_numpy(exact), dtype)


@pytest.mark.parametrize("name", NORMS)
def test_the_last_graphs_show_what_was_fused(name, device):
    arguments, dy = usual(name, maker(torch.float16, device))
    getattr(fe.ops, name)(**arguments)
    assert tags() == ["ADD_Norm_Fwd_GELU_FWD_"]
    getattr(fe.ops, f"{name}_backward")(dy, arguments["x"], 64)
    assert tags() == ["Norm_Bwd_"]
    getattr(fe.ops, f"{name}_backward")(dy, **arguments)
    assert tags() == []  # as cuDNN refuses that graph
    fe.ops.softmax(arguments["x"])
    assert tags() == []


@pytest.mark.parametrize(("mean", "deviation"), [(100, 1), (60_000, 500)])
@pytest.mark.parametrize("dtype", TYPES[:2], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_the_error_is_at_most_twice_pytorchs(
    name, dtype, mean, deviation, record_property, cuda_torch
):
    x, weight = (maker()(512, 4096) * deviation + mean).to(dtype), maker(dtype)(4096)
    exact = getattr(F, name)(x.double(), [4096], weight.double(), eps=1e-5)
    ours, theirs = (
        (getattr(module, name)(x, [4096], weight, eps=1e-5) - exact).abs().max().item()
        for module in (fe.ops, F)
    )
    record_property("errors", (ours, theirs))
    assert ours <= 2 * theirs


def test_a_sum_beyond_half_does_not_overflow(device, route):
    random = maker(device=device)
    x, residual = ((random(24, 64) * 500 + 60_000).half() for _ in range(2))
    y = fe.ops.layer_norm(x, 64, residual=residual)
    oracle.assert_close(y, oracle.layer_norm(x.double(), [64], residual=residual), y.dtype)


@pytest.mark.parametrize(
    ("columns", "counts"),
    [(1024, (4000, 1, 130, 4096, 4097, 9001, 12_289)), (65_536, (64, 67)), (16, (70_000,))],
)
def test_row_counts_change_from_call_to_call(columns, counts, cuda_torch):
    random = maker(torch.bfloat16)
    parameters = {"normalized_shape": [columns], "weight": random(columns), "bias": random(columns)}
    x, dy = random(max(counts), columns), random(max(counts), columns)
    for rows in counts:
        check("layer_norm", dy[:rows], {"x": x[:rows], **parameters})


def test_more_elements_than_an_int_counts(cuda_torch):
    x = torch.zeros(1_049_600, 4096, dtype=torch.bfloat16, device="cuda")
    rows = [0, 2**18, 2**20 - 1, 2**20, -1]
    x[rows] = maker(x.dtype)(len(rows), 4096)
    y = fe.ops.layer_norm(x, 4096)
    oracle.assert_close(y[rows], oracle.layer_norm(x[rows].double(), [4096]), x.dtype)


@pytest.mark.parametrize("columns", [21, 72])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_where_it_lies(layout, columns, device, route):
    random, shape = maker(torch.bfloat16, device), (3, 19, columns)
    arguments = {"x": LAYOUTS[layout](random, *shape), "normalized_shape": [columns]}
    arguments |= {"residual": random(*shape), "weight": random(columns), "bias": random(columns)}
    check("layer_norm", LAYOUTS[layout](random, *shape), arguments)
    fe.ops.layer_norm(**arguments)
    assert {step.name for step in variants.this_thread.variant.steps.steps} == {"normalize"}


def test_normalized_axes_that_lie_apart(device):
    random = maker(torch.float16, device)
    x, dy = random(6, 5, 8).transpose(0, 1), random(5, 8, 6).transpose(1, 2)
    check("layer_norm", dy, {"x": x, "normalized_shape": [6, 8], "weight": random(6, 8)})


@pytest.mark.parametrize("dtype", TYPES[1:], ids=str)
@pytest.mark.parametrize("columns", [3, 21, 54, 100, 333, 1001])
def test_rows_that_start_between_two_multiples_of_16(columns, dtype, device):
    random, rows = maker(dtype, device), 2 + (3_000_000 if device == "cuda" else 60_000) // columns
    arguments = {"x": random(rows, columns), "weight": random(columns), "bias": random(columns)}
    check(
        "layer_norm", random(rows, columns), arguments | {"normalized_shape": [columns], "eps": 0.1}
    )


def test_wide_transposed_rows_are_copied_in_tiles(device):
    random = maker(torch.bfloat16, device)
    x, dy = (LAYOUTS["transposed"](random, 2, 70, 1030) for _ in range(2))
    check("rms_norm", dy, {"x": x, "normalized_shape": [1030], "weight": random(1030)})
    check("softmax", dy, {"x": x})
    fe.ops.softmax(x)
    assert variants.this_thread.variant.steps.steps[0].name == "transpose"


@pytest.mark.parametrize("name", NORMS)
def test_wide_rows_in_a_backward_that_finds_its_own_statistics(name, device):
    random = maker(device=device)
    arguments = {"x": random(3, 40_002) + 50, "normalized_shape": [40_002]}
    arguments |= {"weight": random(40_002), "bias": random(40_002)}
    dy, nothing = random(3, 40_002), torch.zeros(3, 40_002, dtype=torch.bfloat16, device=device)
    gradients = getattr(fe.ops, f"{name}_backward")(dy, **arguments, d_sum=nothing)
    compare(name, [getattr(fe.ops, name)(**arguments), *gradients], dy, arguments)


def test_rows_further_apart_than_an_int_counts(cuda_torch):
    random = maker(torch.bfloat16)
    memory = torch.empty(2**31 + 1024, dtype=torch.bfloat16, device="cuda")
    x = memory.as_strided((2, 3, 64), (2**31 + 8, 64, 1)).copy_(random(2, 3, 64))
    check("layer_norm", random(2, 3, 64), {"x": x, "normalized_shape": [64], "weight": random(64)})
    for axis in (0, 2):
        check("softmax", random(2, 3, 64), {"x": x, "axis": axis})
