"""`torch.ops.cudnnfe`: a plain call skips the dispatcher, and nobody can tell."""

import pytest

import cudnnfe as fe
from tests.ops.oracle import torch

operators = pytest.importorskip("cudnnfe.ops.pytorch.operators")
layer_norm = torch.ops.cudnnfe.layer_norm.default
ABSENT = None, None, None


@pytest.fixture
def x(device):
    return torch.randn(5, 16, generator=torch.Generator().manual_seed(0)).to(device)


@pytest.fixture
def dispatched(monkeypatch):
    """The names of the operations that came through the dispatcher."""
    names, real = [], operators.queue
    monkeypatch.setattr(operators, "queue", lambda *xs: names.append(xs[0].name) or real(*xs))
    return names


def assert_normalized(y, x, eps):
    torch.testing.assert_close(y, torch.nn.functional.layer_norm(x, [16], eps=eps))


def test_a_compiled_step_needs_no_dispatcher(x, dispatched):
    def loss(x, norm, softmax):
        return softmax(norm(x, [16]), -1).square().sum()

    x.requires_grad_()
    step = torch.compile(lambda x: loss(x, fe.ops.layer_norm, fe.ops.softmax), fullgraph=True)
    step(x).backward()  # PyTorch watches a graph's first run
    dispatched.clear()
    found = torch.autograd.grad(step(x), x)
    assert not dispatched
    expected = torch.autograd.grad(loss(x, torch.nn.functional.layer_norm, torch.softmax), x)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("given", "named", "is_plain"),
    [
        (([16], 2.0, "identity"), {}, True),
        (([16], 2.0, "identity", 0), {}, True),
        (([16],), {"activation": "identity", "mapped": 0, "eps": 2.0}, True),
        (([16], 2, "identity"), {}, False),
        (((16,), 2.0, "identity"), {}, False),
        (([16], 2.0, "identity", False), {}, False),
    ],
)
def test_options_mean_what_they_mean_to_the_dispatcher(x, dispatched, given, named, is_plain):
    y, statistics = layer_norm(x, *ABSENT, *given, **named)
    assert dispatched == ([] if is_plain else ["layer_norm"])
    assert_normalized(y, x, 2.0)
    torch.testing.assert_close(statistics[1], x.mean(1))


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ((*ABSENT, [16], 2.0), {}),
        ((*ABSENT, [16], None, "identity"), {}),
        ((*ABSENT, [16.0], 2.0, "identity"), {}),
        ((*ABSENT, [16], 2.0, "identity", 2**70), {}),
        ((*ABSENT, [16], 2.0, "identity", 0, 0), {}),
        ((*ABSENT, [16], 2.0, "identity"), {"eps": 2.0}),
        ((*ABSENT, [16], 2.0, "identity"), {"other": 0}),
        ((), {"normalized_shape": [16], "eps": 2.0, "activation": "identity"}),
    ],
)
def test_the_dispatcher_refuses_what_breaks_the_schema(x, given, named):
    with pytest.raises(RuntimeError, match=r"cudnnfe::layer_norm|Unable to cast"):
        layer_norm(x, *given, **named)


def test_an_absent_result_is_an_empty_tensor(x, dispatched):
    backward = torch.ops.cudnnfe.layer_norm_backward.default
    results = backward(x, x, *ABSENT, None, None, [16], 1e-5, "identity")
    assert [each.shape for each in results] == [x.shape, (0,), (0,)]
    assert not dispatched


def test_gradients_are_recorded(x):
    y, _ = layer_norm(x.requires_grad_(), *ABSENT, [16], 2.0, "identity")
    expected = torch.nn.functional.layer_norm(x, [16], eps=2.0)
    torch.testing.assert_close(
        *(torch.autograd.grad(each[:, 0].sum(), x) for each in (y, expected))
    )


def test_a_lazy_negation_is_resolved(x):
    assert_normalized(layer_norm(x._neg_view(), *ABSENT, [16], 2.0, "identity")[0], -x, 2.0)


def test_the_profiler_and_a_function_mode_see_the_operator(x):
    seen = []

    class Noting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    with Noting():
        layer_norm(x, *ABSENT, [16], 2.0, "identity")
    assert seen == [layer_norm]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        layer_norm(x, *ABSENT, [16], 2.0, "identity")
    assert "cudnnfe::layer_norm" in [each.name for each in profile.events()]
