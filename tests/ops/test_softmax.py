import math

import pytest

import cudnnfe as fe
from cudnnfe.ops import softmax_calls
from tests.ops import oracle
from tests.ops.cases import SOFTMAXES, check, maker
from tests.ops.oracle import TYPES, torch

pytestmark = [pytest.mark.usefixtures("cuda_torch"), pytest.mark.parametrize("name", SOFTMAXES)]
every_type = pytest.mark.parametrize("dtype", TYPES, ids=str)
SHAPES = [(5, 7), (64, 128), (33, 1000), (9, 4096), (3, 50_257), (70_000, 3)]


@every_type
def test_every_axis_of_every_rank(name, dtype):
    random = maker(dtype)
    for shape in [(), (1,), (9,), (3, 1, 5), (2, 3, 4, 5, 2, 3, 2, 2, 3), *SHAPES]:
        for axis in range(-1, len(shape)):
            check(name, random(*shape), {"x": random(*shape), "axis": axis})


@every_type
@pytest.mark.parametrize("axis", [0, 1])
def test_huge_logits(name, dtype, axis):
    for shape in SHAPES:
        x = (maker()(*shape).sign() * 1e4).to(dtype)
        y = getattr(fe.ops, name)(x, axis)
        oracle.assert_close(y, getattr(oracle, name)(x.double(), axis), dtype)


@every_type
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kept", ["first", "last"])
def test_masks(name, dtype, axis, kept):
    random = maker(dtype)
    for shape in SHAPES:
        x = random(*shape)
        x.narrow(axis, 2 if kept == "first" else 0, shape[axis] - 2).fill_(-math.inf)
        check(name, random(*shape), {"x": x, "axis": axis})


def test_a_row_that_is_all_masked_spoils_no_other(name):
    x = maker()(3, 40)
    x[1] = -math.inf
    torch.testing.assert_close(getattr(fe.ops, name)(x)[::2], getattr(oracle, name)(x[::2]))


def test_more_than_one_descriptor_holds_is_done_in_parts(name, monkeypatch):
    monkeypatch.setattr(softmax_calls, "MAX_ELEMENTS", 110)
    random = maker(torch.float16)
    check(name, random(11, 7, 5), {"x": random(11, 7, 5), "axis": 1})
    with pytest.raises(fe.NotSupportedError, match="has 385 from axis 0 on"):
        getattr(fe.ops, name)(random(11, 7, 5), 0)
