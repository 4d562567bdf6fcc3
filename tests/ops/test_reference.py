import numpy as np
import pytest

import cudnnfe as fe
from tests.ops import oracle
from tests.ops.cases import NAMES, NORMS, converted, explicit, maker, usual
from tests.ops.oracle import torch


def agree(name, dy, arguments):
    results = explicit(fe.ops.reference, name, dy.numpy(), converted(arguments, np.asarray))
    for actual, expected in zip(results, oracle.exact(name, dy, arguments), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_results_and_gradients_are_pytorchs(name):
    arguments, dy = usual(name, maker(torch.float64, "cpu"))
    agree(name, dy, arguments)


@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
@pytest.mark.parametrize("name", NORMS)
def test_norms_over_two_axes_without_parameters(name, activation):
    random = maker(torch.float64, "cpu")
    arguments = {"x": random(2, 3, 5), "normalized_shape": (3, 5), "activation": activation}
    agree(name, random(2, 3, 5), arguments)


def test_the_last_tap_multiplies_the_present():
    y = fe.ops.reference.causal_conv1d([[[1, 0, 0, 2]]], [[10, 20, 30]])
    assert y.tolist() == [[[30, 20, 10, 60]]]


def test_masked_and_huge_logits():
    y = fe.ops.reference.softmax([1e4, -np.inf, 1e4, -1e4])
    np.testing.assert_allclose(y, [0.5, 0, 0.5, 0])


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_batch(name):
    arguments, dy = usual(name, maker(torch.float64, "cpu"), batch=0)
    y, *gradients = explicit(fe.ops.reference, name, dy.numpy(), converted(arguments, np.asarray))
    assert y.shape == dy.shape
    assert not any(each.any() for each in gradients)
