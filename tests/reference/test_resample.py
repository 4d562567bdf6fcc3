import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference.oracle import assert_close, leaves, normal, seeds, sizes, torch_padding
from tests.reference.sketch import Padding, Pool, Sketch, Type, window_counts

torch = pytest.importorskip("torch")
F = torch.nn.functional


def padded_pool(kind, how):
    def pool(x, size, stride, padding):
        ends = torch_padding(padding, padding)
        return getattr(F, f"{kind}_pool{len(size)}d")(F.pad(x, ends, how), size, stride)

    return pool


def pool(kind, **options):
    return lambda x, size, *rest: getattr(F, f"{kind}_pool{len(size)}d")(x, size, *rest, **options)


@pytest.mark.parametrize(
    ("mode", "padding", "function"),
    [
        (Pool.MAXPOOL, Padding.NEG_INF_PAD, pool("max")),
        (Pool.MAXPOOL, Padding.ZERO_PAD, padded_pool("max", "constant")),
        (Pool.MAXPOOL, Padding.EDGE_VAL_PAD, padded_pool("max", "replicate")),
        (Pool.AVGPOOL_INCLUDE_PADDING, Padding.ZERO_PAD, pool("avg")),
        (Pool.AVGPOOL_INCLUDE_PADDING, Padding.EDGE_VAL_PAD, padded_pool("avg", "replicate")),
        (Pool.AVGPOOL_EXCLUDE_PADDING, Padding.ZERO_PAD, pool("avg", count_include_pad=False)),
    ],
)
@settings(max_examples=20)
@given(data=st.data(), axes=st.integers(2, 3), seed=seeds)
def test_pooling_and_its_gradient(mode, padding, function, data, axes, seed):
    source, size, stride, before = (
        data.draw(sizes(axes, *ends)) for ends in ((3, 6), (2, 3), (1, 3), (0, 1))
    )
    g, pooled = Sketch(), [2, 2, *window_counts(source, size, stride, before, before)]
    x, dx, y, dy = (g.tensor(dims) for dims in ([2, 2, *source], [2, 2, *source], pooled, pooled))
    index = g.tensor(pooled, Type.INT8) if mode is Pool.MAXPOOL else None
    g.resample(mode, size, stride, before, None, padding, xDesc=x, yDesc=y, idxDesc=index)
    g.resample(mode, size, stride, before, None, padding, dxDesc=dx, dyDesc=dy, idxDesc=index)
    inputs = normal(seed, x, dy)
    result, (image, gradient) = g.evaluate(inputs), leaves(torch, inputs, x, dy)
    expected = function(image, size, stride, before)
    assert_close(result(y), expected)
    assert_close(result(dx), *torch.autograd.grad(expected, image, gradient))


def test_the_index_is_the_first_maximum_in_row_major_order():
    g = Sketch()
    x, y, index = g.tensor([1, 1, 2, 4]), g.tensor([1, 1, 1, 2]), g.tensor([1, 1, 1, 2], Type.INT8)
    g.resample(Pool.MAXPOOL, [2, 2], [2, 2], [0, 0], xDesc=x, yDesc=y, idxDesc=index)
    assert g.evaluate({x: [[0, 5, 1, 2], [5, 5, 3, 0]]})(index).ravel().tolist() == [1, 2]


def test_pooling_blends_with_alpha_and_beta():
    g = Sketch()
    x, y = g.tensor([1, 1, 2, 2]), g.tensor([1, 1, 1, 1])
    g.resample(Pool.MAXPOOL, [2, 2], [2, 2], [0, 0], xDesc=x, yDesc=y, Alpha=2, Beta=10)
    assert g.evaluate({x: np.eye(2) * 3, y: 5})(y).item() == 56


@settings(max_examples=15)
@given(source=sizes(2, 1, 5), seed=seeds)
def test_bilinear_doubling_and_its_gradient(source, seed):
    g = Sketch()
    x, dx, y, dy = (g.tensor([1, 2, *(n * size for size in source)]) for n in (1, 1, 2, 2))
    g.doubling(xDesc=x, yDesc=y)
    g.doubling(dxDesc=dx, dyDesc=dy)
    inputs = normal(seed, x, dy)
    result, (image, gradient) = g.evaluate(inputs), leaves(torch, inputs, x, dy)
    # Output i lies at input i / 2, and the last one between the edge and its copy.
    padded, size = F.pad(image, (0, 1, 0, 1), "replicate"), [2 * n + 1 for n in source]
    expected = F.interpolate(padded, size, mode="bilinear", align_corners=True)[..., :-1, :-1]
    assert_close(result(y), expected)
    assert_close(result(dx), *torch.autograd.grad(expected, image, gradient))
