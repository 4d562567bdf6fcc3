"""The operations in PyTorch's own functions, which float64 tensors make exact."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

TYPES = [torch.float16, torch.bfloat16, torch.float32]
# One unit in the last place of the two short types. Float's allows for the order of long sums.
TOLERANCES = {torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float32: 2e-5}
ACTIVATIONS = {
    None: lambda z: z,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda z: F.gelu(z, approximate="tanh"),
    "silu": F.silu,
}


def _norm(
    function,
    x,
    normalized_shape,
    weight=None,
    bias=None,
    eps=1e-5,
    *,
    residual=None,
    activation=None,
):
    z = function(x if residual is None else x + residual, normalized_shape, eps=eps)
    z = z if weight is None else z * weight
    return ACTIVATIONS[activation](z if bias is None else z + bias)


def layer_norm(*arguments, **options):
    return _norm(F.layer_norm, *arguments, **options)


def rms_norm(*arguments, **options):
    return _norm(F.rms_norm, *arguments, **options)


def softmax(x, axis=-1):
    return x.softmax(axis)


def log_softmax(x, axis=-1):
    return x.log_softmax(axis)


def causal_conv1d(x, weight, bias=None, activation=None):
    padded = F.pad(x, (weight.shape[1] - 1, 0))
    return ACTIVATIONS[activation](F.conv1d(padded, weight[:, None], bias, groups=len(weight)))


def causal_conv1d_nwh(x, weight, bias=None, activation=None):
    return causal_conv1d(x.mT, weight.T, bias, activation).mT


def b2b_causal_conv1d(x, weights_proj, weights_mixer, skip_bias):
    p = causal_conv1d(x, weights_proj)
    gated = p[:, 1::3] * p[:, 2::3]
    return p[:, 0::3] * (causal_conv1d(gated, weights_mixer) + skip_bias[:, None] * gated)


def differentiate(function, dy, arguments):
    """Return a function's result, and then the gradient of each tensor among its arguments."""
    leaves = {
        name: value.detach().requires_grad_()
        for name, value in arguments.items()
        if torch.is_tensor(value)
    }
    y = function(**arguments | leaves)
    return [y.detach(), *torch.autograd.grad(y, list(leaves.values()), dy)]


def exact(name, dy, arguments):
    """Differentiate in float64."""
    wide = {
        key: each.double() if torch.is_tensor(each) else each for key, each in arguments.items()
    }
    return differentiate(globals()[name], dy.double(), wide)


def assert_close(actual, expected, dtype, units=1, scale=None):
    """Allow each element an error in proportion to itself and to `scale`, or the typical one."""
    finite = expected[expected.isfinite()]
    typical = finite.square().mean().sqrt().item() if finite.numel() else 0
    typical = typical if scale is None else scale
    tolerance = units * TOLERANCES[dtype]
    subnormal = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
    absolute = max(tolerance * typical, units * subnormal)
    torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=absolute)
