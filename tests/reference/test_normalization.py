import numpy as np
import pytest
from hypothesis import given, settings

from tests.reference.oracle import assert_close, leaves, normal, seeds, sizes
from tests.reference.sketch import Norm, Sketch, Type

torch = pytest.importorskip("torch")
F = torch.nn.functional
few = settings(max_examples=15)
EPSILON, DECAY = 0.125, 0.25

NORMS = {
    Norm.LAYER_NORM: lambda x, s, b: F.layer_norm(x, x.shape[1:], s[0], b[0], EPSILON),
    Norm.RMS_NORM: lambda x, s, b: F.rms_norm(x, x.shape[1:], s[0], EPSILON) + b,
    Norm.INSTANCE_NORM: lambda x, s, b: F.instance_norm(
        x, weight=s.ravel(), bias=b.ravel(), eps=EPSILON
    ),
    Norm.BATCH_NORM: lambda x, s, b: F.batch_norm(
        x, None, None, s.ravel(), b.ravel(), True, eps=EPSILON
    ),
}


def forward_inputs(ports, seed):
    inputs = normal(
        seed, ports["xDesc"], *ports["ScaleAndBias"], *ports.get("PrevRunningMeanAndVar", ())
    )
    scalars = {"EpsilonTensor": EPSILON, "ExpDecayFactorTensor": DECAY}
    return inputs | {ports[name]: value for name, value in scalars.items() if name in ports}


def assert_running_statistics(result, ports, inputs):
    running = [torch.tensor(inputs[each]).ravel() for each in ports["PrevRunningMeanAndVar"]]
    F.batch_norm(torch.tensor(inputs[ports["xDesc"]]), *running, training=True, momentum=DECAY)
    for tensor, expected in zip(ports["NextRunningMeanAndVar"], running, strict=True):
        assert_close(result(tensor).ravel(), expected, 1e-5)


@pytest.mark.parametrize("mode", NORMS)
@few
@given(dims=sizes(4, 2), seed=seeds)
def test_norm_and_its_gradients(mode, dims, seed):
    g = Sketch()
    x, y = g.tensor(dims), g.tensor(dims)
    ports = g.norm(mode, x, y)
    back = g.norm_backward(mode, x, {k: v for k, v in ports.items() if k.startswith("Saved")})
    inputs = forward_inputs(ports, seed) | normal(seed + 1, back["dyDesc"])
    inputs[back["Scale"]] = inputs[ports["ScaleAndBias"][0]]
    result = g.evaluate(inputs)
    *arguments, dy = leaves(torch, inputs, x, *ports["ScaleAndBias"], back["dyDesc"])
    expected = NORMS[mode](*arguments)
    assert_close(result(y), expected)
    expected.backward(dy)
    for tensor, leaf in zip((back["dxDesc"], *back["DScaleAndDBias"]), arguments, strict=True):
        assert_close(result(tensor), leaf.grad, 1e-5)


@pytest.mark.parametrize("mode", [Norm.LAYER_NORM, Norm.RMS_NORM, Norm.INSTANCE_NORM])
def test_inference_takes_the_statistics_from_x(mode):
    g = Sketch()
    x, y = g.tensor([2, 3, 4, 5]), g.tensor([2, 3, 4, 5])
    ports = g.norm(mode, x, y, training=False)
    inputs = forward_inputs(ports, 0)
    expected = NORMS[mode](*leaves(torch, inputs, x, *ports["ScaleAndBias"]))
    assert_close(g.evaluate(inputs)(y), expected)


def test_batch_norm_inference_takes_the_statistics_given():
    g = Sketch()
    x, y = g.tensor([2, 1, 1, 1]), g.tensor([2, 1, 1, 1])
    ports = g.norm(Norm.BATCH_NORM, x, y, training=False)
    (scale, bias), (mean, inverse) = ports["ScaleAndBias"], ports["SavedMeanAndInvVar"]
    result = g.evaluate({x: [3, 7], mean: 1, inverse: 0.5, scale: 10, bias: 4})
    assert result(y).ravel().tolist() == [14, 34]


@few
@given(dims=sizes(4, 2), seed=seeds)
def test_running_statistics(dims, seed):
    g = Sketch()
    ports = g.norm(Norm.BATCH_NORM, g.tensor(dims), g.tensor(dims))
    inputs = forward_inputs(ports, seed)
    assert_running_statistics(g.evaluate(inputs), ports, inputs)


@few
@given(dims=sizes(4, 2), seed=seeds)
def test_the_fusion_pieces_make_up_batch_norm(dims, seed):
    g, channels = Sketch(), [1, dims[1], 1, 1]
    x, dy, count = g.tensor(dims), g.tensor(dims), g.tensor([1] * 4, Type.INT64, by_value=True)
    sums = dict(zip(("SumDesc", "SqSumDesc"), g.pair(channels), strict=True))
    pairs = "ScaleAndBias EqScaleAndBias PrevRunningMeanAndVar NextRunningMeanAndVar"
    ports = {name: g.pair(channels) for name in pairs.split()}
    ports |= {"EpsilonTensor": g.scalar(), "ExpDecayFactorTensor": g.scalar()}
    saved, gradients = g.pair(channels), g.pair(channels)
    factors = (*g.pair(channels), g.tensor(channels))
    g.add("GEN_STATS", xDesc=x, **sums)
    g.add(
        "BN_FINALIZE_STATISTICS", SavedMeanAndInvVar=saved, AccumCountTensor=count, **sums, **ports
    )
    g.add(
        "BN_BWD_WEIGHTS",
        xDesc=x,
        dyDesc=dy,
        SavedMeanAndInvVar=saved,
        Scale=ports["ScaleAndBias"][0],
        DScaleAndDBias=gradients,
        EqScalesAndBias=factors,
    )
    ports["xDesc"] = x
    inputs = forward_inputs(ports, seed) | normal(seed + 1, dy) | {count: np.prod(dims) // dims[1]}
    result = g.evaluate(inputs)

    image, *parameters = leaves(torch, inputs, x, *ports["ScaleAndBias"])
    expected = NORMS[Norm.BATCH_NORM](image, *parameters)
    expected.backward(torch.tensor(inputs[dy]))
    scale, bias = map(result, ports["EqScaleAndBias"])
    assert_close(scale * inputs[x] + bias, expected, 1e-5)
    assert_running_statistics(result, ports, inputs)
    for tensor, leaf in zip(gradients, parameters, strict=True):
        assert_close(result(tensor), leaf.grad, 1e-5)
    of_dy, of_x, offset = map(result, factors)
    assert_close(of_dy * inputs[dy] + of_x * inputs[x] + offset, image.grad, 1e-5)
