"""Arguments for each operation, and the comparison of a whole call with the oracle."""

import pytest

import cudnnfe as fe
from cudnnfe.ops import causal_calls
from tests.ops import oracle
from tests.ops.oracle import torch

NORMS, SOFTMAXES = ["layer_norm", "rms_norm"], ["softmax", "log_softmax"]
CONVOLUTIONS = ["causal_conv1d", "causal_conv1d_nwh", "b2b_causal_conv1d"]
NAMES = NORMS + SOFTMAXES + CONVOLUTIONS
LAYOUTS = {
    "gaps between the rows": lambda random, *shape: random(*shape[:2], shape[2] + 3)[..., :-3],
    "outer axes swapped": lambda random, a, b, c: random(b, a, c).transpose(0, 1),
    "transposed": lambda random, a, b, c: random(a, c, b).transpose(1, 2),
    "one matrix repeated": lambda random, *shape: random(*shape[1:]).expand(shape),
}


def need_kernels(name):
    if name in CONVOLUTIONS:
        try:
            causal_calls.BACK_TO_BACK.require()
        except fe.VersionError as error:
            pytest.skip(error.args[0])


def maker(dtype=torch.float32, device="cuda"):
    """Return a function from a shape to seeded normal values."""
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(device, dtype)


def usual(name, random, batch=3):
    """Return arguments that use all of an operation, and a gradient for its result."""
    x, dy = random(batch, 24, 64), random(batch, 24, 64)
    if name in NORMS:
        arrays = {"weight": random(64), "bias": random(64), "residual": random(batch, 24, 64)}
        return {"x": x, "normalized_shape": [64], **arrays, "activation": "gelu"}, dy
    if name in SOFTMAXES:
        return {"x": x, "axis": 1}, dy
    if name == "causal_conv1d":
        return {"x": x, "weight": random(24, 4), "bias": random(24), "activation": "silu"}, dy
    if name == "causal_conv1d_nwh":
        return {"x": x, "weight": random(4, 64), "bias": random(64), "activation": "silu"}, dy
    filters = {"weights_proj": random(24, 4) / 2, "weights_mixer": random(8, 4) / 2}
    return {"x": x, **filters, "skip_bias": random(8)}, random(batch, 8, 64)


def need_device(name, device):
    """Skip a convolution, unless cuDNN has its kernels and a GPU runs them."""
    need_kernels(name)
    if name in CONVOLUTIONS and device != "cuda":
        pytest.skip("cuDNN's causal convolutions cannot be simulated")


def converted(arguments, convert):
    return {
        key: convert(each) if torch.is_tensor(each) else each for key, each in arguments.items()
    }


def explicit(module, name, dy, arguments):
    """Do what `oracle.differentiate` does, with the backward function of `module`."""
    y, backward = getattr(module, name)(**arguments), getattr(module, f"{name}_backward")
    if name in SOFTMAXES:
        return [y, backward(dy, y, arguments["axis"])]
    gradients = [each for each in backward(dy, **arguments) if each is not None]
    return [y, *gradients, *gradients[: "residual" in arguments]]


def units(name, index):
    """Return how many roundings to the arrays' type lie behind a result or a gradient."""
    if name == "b2b_causal_conv1d":  # its kernels keep the projections and gates in that type
        return 8
    if name == "log_softmax" and index:  # the exponential of a rounded logarithm
        return 8
    return 2 if index else 1


def compare(name, results, dy, arguments):
    expected = oracle.exact(name, dy, arguments)
    for index, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        # The gradient y * (dy - sum(y * dy)) cancels, so y's rounding is felt at full size.
        scale = (expected[0] * dy).abs().max().item() if (name, index) == ("softmax", 1) else None
        oracle.assert_close(actual, wanted, dy.dtype, units(name, index), scale)


def check(name, dy, arguments, function=None):
    """Compare an operation's result, and autograd's gradients, with float64."""
    results = oracle.differentiate(function or getattr(fe.ops, name), dy, arguments)
    assert results[0].dtype == dy.dtype
    compare(name, results, dy, arguments)
