"""What PyTorch does with the operators: opcheck, Inductor, torch.func and export."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import cudnnfe as fe
from cudnnfe.ops.operation import OPERATIONS
from tests.ops import oracle
from tests.ops.cases import NAMES, NORMS, SOFTMAXES, check, converted, maker, need_device, usual
from tests.ops.oracle import F, torch

func = pytest.importorskip("torch.func")
SCHEMAS = Path(__file__).parents[1] / "data" / "operators-1.txt"
assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)


@pytest.fixture(autouse=True)
def operators():
    torch.compiler.reset()
    return fe.ops.nn


def calls_of(function):
    """Run a function, and return our operators that it reached, with their arguments."""
    calls = []

    class Watcher(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "cudnnfe":
                calls.append((operator, args))
            return operator(*args, **kwargs or {})

    with Watcher():
        function()
    return calls


@pytest.mark.parametrize("name", [*NAMES, "add_layer_norm", "add_rms_norm"])
def test_opcheck_forward_and_backward(name, device):
    public = name.removeprefix("add_")
    need_device(public, device)
    arguments, dy = usual(public, maker(torch.float32, device))
    function = getattr(fe.ops, public)
    if name != public:
        function = lambda **given: sum(getattr(fe.ops, public)(**given, return_sum=True))  # noqa: E731
    calls = calls_of(lambda: oracle.differentiate(function, dy, arguments))
    assert [each.__name__ for each, _ in calls] == [f"{name}.default", f"{name}_backward.default"]
    for (operator, given), needs_gradients in zip(calls, (True, False), strict=True):
        leaves = [
            x.detach().requires_grad_(needs_gradients) if torch.is_tensor(x) else x for x in given
        ]
        torch.library.opcheck(operator, leaves)


@pytest.mark.parametrize("name", ["layer_norm", SOFTMAXES[1], "b2b_causal_conv1d"])
def test_one_compiled_graph_serves_every_batch(name, device):
    need_device(name, device)
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(getattr(fe.ops, name), fullgraph=True, dynamic=True, backend=backend)
    for batch, stance in [(3, "default"), (5, "fail_on_recompile")]:
        arguments, dy = usual(name, maker(torch.bfloat16, device), batch)
        with torch.compiler.set_stance(stance):
            check(name, dy, arguments, compiled)


@pytest.mark.filterwarnings("error:Dynamo")
@pytest.mark.parametrize(("name", "is_ours"), [("softmax", True), ("log_softmax", False)])
def test_the_compiler_is_left_to_fuse_log_softmax(name, is_ours, device):
    x, seen = maker(torch.bfloat16, device)(16, 64), []
    function = lambda x: getattr(fe.ops, name)(x, dim=0, dtype=torch.float32)  # noqa: E731
    torch.compiler.reset()
    compiled = torch.compile(
        function, backend=lambda graph, _: seen.append(graph) or graph, fullgraph=True
    )
    assert_close(compiled(x), function(x))
    assert ("cudnnfe" in seen[0].code) is is_ours


def test_a_normalized_loss_compiles_under_inductor(device):
    random = maker(torch.bfloat16, device)
    arguments = {"x": random(16, 64), "skip": random(16, 64), "weight": random(64)}
    targets = torch.arange(16, device=device)

    def ours(x, skip, weight):
        y, total = fe.ops.layer_norm(x, 64, weight, residual=skip, return_sum=True)
        return F.nll_loss(fe.ops.log_softmax(y + total), targets)

    def theirs(x, skip, weight):
        return F.cross_entropy(F.layer_norm(x + skip, [64], weight) + x + skip, targets)

    one = torch.ones((), device=device)
    actual = oracle.differentiate(torch.compile(ours, fullgraph=True), one.bfloat16(), arguments)
    exact = oracle.differentiate(theirs, one.double(), converted(arguments, torch.Tensor.double))
    for each, wanted in zip(actual, exact, strict=True):
        oracle.assert_close(each, wanted, torch.bfloat16, 8)


def sides(name, device):
    """Return ours and PyTorch's as functions of the tensors alone, and those."""
    arguments, _ = usual(name, maker(torch.float32, device))
    tensors = {key: each for key, each in arguments.items() if torch.is_tensor(each)}

    def of(module):
        function = getattr(module, name)
        return lambda *given: function(**arguments | dict(zip(tensors, given, strict=True)))

    return of(fe.ops), of(oracle), [*tensors.values()]


def squared(function):
    return lambda *given: function(*given).square().sum()


@pytest.mark.parametrize("name", NAMES)
def test_grad_vmap_and_their_compositions(name, device):
    need_device(name, device)
    ours, theirs, tensors = sides(name, device)
    every = tuple(range(len(tensors)))
    stacked = [torch.stack([each, each.flip(-1)], 1) for each in tensors]
    rows = (1, *[None] * len(tensors[1:]))
    cases = [
        (lambda f: func.grad(squared(f), every), tensors),
        (lambda f: func.vmap(f, rows), [stacked[0], *tensors[1:]]),
        (lambda f: func.vmap(f, 1), stacked),
        (lambda f: func.vmap(func.grad(squared(f), every), rows), [stacked[0], *tensors[1:]]),
        (lambda f: func.grad(squared(func.vmap(f, 1)), every), stacked),
        (lambda f: lambda *xs: func.vjp(f, *xs)[1](theirs(*xs)), tensors),
        (lambda f: func.jacrev(lambda *xs: f(*xs)[0, 0, :3], every), tensors),
    ]
    for transform, given in cases:
        actual, expected = transform(ours)(*given), transform(theirs)(*given)
        assert_close(actual, expected, atol=2e-2 if name == "b2b_causal_conv1d" else 1e-3)


@pytest.mark.parametrize("name", [*NORMS, *SOFTMAXES])
def test_vmap_is_one_call_however_it_is_nested(name, simulated):
    ours, theirs, tensors = sides(name, "cpu")
    x = maker(device="cpu")(2, 3, *tensors[0].shape)
    inner, outer = (
        [0 if i in chosen else None for i in range(len(tensors))] for chosen in ([0, 1], [0])
    )
    given = [x, *(torch.stack([each] * 3) for each in tensors[1:2]), *tensors[2:]]

    def transform(function):
        gradients = func.grad(squared(function), tuple(range(len(tensors))))
        return func.vmap(func.vmap(gradients, tuple(inner)), tuple(outer))

    assert_close(transform(ours)(*given), transform(theirs)(*given), atol=1e-3)
    assert len(simulated.queued) == 2  # the forward and the backward


def test_vmap_over_rows_too_wide_for_the_kernel_and_over_scalars(device):
    x, weight = maker(device=device)(2, 3, 8201), maker(device=device)(2, 8201)
    ours, theirs = (
        func.vmap(func.grad(squared(lambda x, w, m=m: m.rms_norm(x, [8201], w, eps=1e-5)), (0, 1)))
        for m in (fe.ops, F)
    )
    assert_close(ours(x, weight), theirs(x, weight), atol=1e-3)
    assert func.vmap(fe.ops.softmax)(x[0, 0, :5]).tolist() == [1] * 5


@pytest.mark.parametrize("transform", [func.vmap, lambda f: func.grad(squared(f))])
def test_a_transform_compiles(transform, device):
    x = maker(device=device)(3, 5, 64)
    ours = transform(lambda x: fe.ops.layer_norm(x, 64, activation="gelu"))
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), transform(lambda x: F.gelu(F.layer_norm(x, [64])))(x))


class Block(torch.nn.Module):
    def forward(self, x):
        y, total = fe.ops.rms_norm(x, 64, residual=x, return_sum=True)
        return fe.ops.softmax(y + total, dtype=torch.float32)


def test_an_export_runs_and_loads_in_another_process(device, tmp_path):
    x = maker(torch.bfloat16, device)(5, 64)
    exported = torch.export.export(Block(), (x,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert torch.equal(exported.module()(x[:3]), Block()(x[:3]))
    torch.export.save(exported, tmp_path / "block.pt2")
    code = "import sys, torch, cudnnfe.ops.nn; print(torch.export.load(sys.argv[1]).graph)"
    graph = subprocess.check_output([sys.executable, "-c", code, tmp_path / "block.pt2"], text=True)
    assert "cudnnfe.add_rms_norm" in graph and "cudnnfe.softmax" in graph


def test_saved_exports_still_fit_the_operators():
    saved = SCHEMAS.read_text().splitlines()
    for line in saved:
        old = torch._C.parse_schema(line)
        current = getattr(torch.ops.cudnnfe, old.name.partition("::")[2]).default._schema
        assert current.is_backward_compatible_with(old), line
    ours = {f"cudnnfe::{name}" for name, each in OPERATIONS.items() if each.is_ours}
    assert ours == {line.partition("(")[0] for line in saved}
