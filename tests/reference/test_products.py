import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import FLOAT
from tests.reference.oracle import assert_close, leaves, normal, seeds, sizes, torch_padding
from tests.reference.sketch import Sketch, Type, window_counts

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.mark.parametrize("output", ["y", "dx", "dw"])
@given(
    data=st.data(),
    axes=st.integers(1, 3),
    flip=st.booleans(),
    alpha=st.sampled_from([1, -0.5]),
    beta=st.sampled_from([0, 2]),
    channels_last=st.booleans(),
    seed=seeds,
)
def test_convolution(output, data, axes, flip, alpha, beta, channels_last, seed):
    batch, groups, inner, outer = data.draw(sizes(4, 1, 3))
    source, size = data.draw(sizes(axes, 5, 7)), data.draw(sizes(axes, 1, 3))
    ranges = {"stride": (1, 3), "before": (0, 2), "after": (0, 2), "dilation": (1, 2)}
    geometry = {name: data.draw(sizes(axes, *ends)) for name, ends in ranges.items()}
    g = Sketch(channels_last=channels_last)
    x, w = g.tensor([batch, groups * inner, *source]), g.tensor([groups * outer, inner, *size])
    y = g.tensor([batch, groups * outer, *window_counts(source, size, **geometry)])
    result = g.convolution(output, x, w, y, flip=flip, alpha=alpha, beta=beta, **geometry)
    inputs = normal(seed, x, w, y)

    image, weights, dy = leaves(torch, inputs, x, w, y)
    forward = getattr(F, f"conv{axes}d")(
        F.pad(image, torch_padding(geometry["before"], geometry["after"])),
        weights.flip(list(range(2, axes + 2))) if flip else weights,
        stride=geometry["stride"],
        dilation=geometry["dilation"],
        groups=groups,
    )
    forward.backward(dy)
    expected = {"y": forward.detach(), "dx": image.grad, "dw": weights.grad}[output].numpy()
    assert_close(g.evaluate(inputs)(result), alpha * expected + beta * inputs[result])


@pytest.mark.parametrize("count", [4, 32])
def test_vectorized_int8_convolution(count):
    g, random = Sketch(Type.INT8, channels_last=False), np.random.default_rng(0)
    x, w, y = (
        g.tensor(dims, VectorCountAndDimension=(count, 1))
        for dims in ([2, 2, 4, 4], [2 * count, 2, 3, 3], [2, 2, 2, 2])
    )
    g.convolution("y", x, w, y, compute=Type.INT32)
    inputs = {each: random.integers(-4, 5, (*each.getDim(), count)) for each in (x, w)}
    plain = (torch.tensor(inputs[each]).movedim(-1, 2).flatten(1, 2).double() for each in (x, w))
    expected = F.conv2d(*plain).clamp(-128, 127).unflatten(1, (2, count)).movedim(2, -1)
    assert_close(g.evaluate(inputs)(y), expected, 0)


@given(shape=sizes(4), shared=st.booleans(), seed=seeds)
def test_matmul_with_a_broadcast_batch(shape, shared, seed):
    (batch, m, n, k), g = shape, Sketch()
    a, b = g.tensor([batch, m, k]), g.tensor([1 if shared else batch, k, n], strides=[k * n, 1, k])
    c, inputs = g.matmul(a, b, g.tensor([batch, m, n])), normal(seed, a, b)
    assert_close(g.evaluate(inputs)(c), torch.matmul(*leaves(torch, inputs, a, b)))


def test_neighbouring_heads_share_a_grouped_matrix():
    g = Sketch(channels_last=False)
    a, b = g.tensor([2, 6, 3, 4]), g.tensor([2, 2, 4, 5])
    c, inputs = g.matmul(a, b, g.tensor([2, 6, 3, 5])), normal(0, a, b)
    queries, keys = leaves(torch, inputs, a, b)
    assert_close(g.evaluate(inputs)(c), queries @ keys.repeat_interleave(3, 1))


@given(limits=st.lists(sizes(3, 0, 4), min_size=2, max_size=2), seed=seeds)
def test_overrides_cut_each_product_and_pad_the_rest(limits, seed):
    g = Sketch()
    a, b, c = (g.tensor([2, 4, 4], FLOAT) for _ in "abc")
    overrides = {name: g.tensor([2, 1, 1], Type.INT32) for name in "mnk"}
    g.matmul(a, b, c, padding=-7.0, **overrides)
    inputs = normal(seed, a, b) | dict(zip(overrides.values(), np.transpose(limits), strict=True))
    (left, right), expected = leaves(torch, inputs, a, b), torch.full((2, 4, 4), -7.0).double()
    for entry, (m, n, k) in enumerate(limits):
        expected[entry, :m, :n] = left[entry, :m, :k] @ right[entry, :k, :n]
    assert_close(g.evaluate(inputs)(c), expected)
