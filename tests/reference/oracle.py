"""What the comparisons with PyTorch share."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32)


def sizes(count, least=1, most=4):
    return st.lists(st.integers(least, most), min_size=count, max_size=count)


def normal(seed, *tensors):
    """Draw values that float32 holds exactly, by tensor."""
    random = np.random.default_rng(seed)
    return {
        each: random.standard_normal(each.getDim(), np.float32).astype(float) for each in tensors
    }


def leaves(torch, inputs, *tensors):
    return [torch.tensor(inputs[each], requires_grad=True) for each in tensors]


def assert_close(actual, expected, tolerance=1e-6):
    if hasattr(expected, "detach"):
        expected = expected.detach().numpy()
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, np.asarray(expected, float), tolerance, tolerance)


def torch_padding(before, after):
    return [each for pair in reversed([*zip(before, after, strict=True)]) for each in pair]
