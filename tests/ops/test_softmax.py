import math

import pytest

import cudnnfe as fe
from cudnnfe.ops import softmax_steps, variants
from tests.ops import oracle
from tests.ops.cases import LAYOUTS, SOFTMAXES, check, maker
from tests.ops.oracle import TYPES, torch

pytestmark = pytest.mark.parametrize("name", SOFTMAXES)
every_type = pytest.mark.parametrize("dtype", TYPES, ids=str)


@pytest.fixture
def shapes(device):
    small = [(5, 7), (64, 128), (33, 1000), (9, 4096), (2, 33_003), (700, 3)]
    return small + [(3, 50_257), (70_000, 3), (1, 131_072)] * (device == "cuda")


@every_type
def test_every_axis_of_every_rank(name, dtype, device, shapes):
    random = maker(dtype, device)
    for shape in [(), (1,), (9,), (3, 1, 5), (2, 3, 4, 5, 2, 3, 2, 2, 3), *shapes]:
        for axis in range(-1, max(len(shape) - 1, 1)):
            check(name, random(*shape), {"x": random(*shape), "axis": axis})


@pytest.mark.parametrize("shape", [(3, 19, 21), (2, 24, 72)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_where_it_lies(name, layout, shape, device):
    random = maker(torch.bfloat16, device)
    x, dy = LAYOUTS[layout](random, *shape), LAYOUTS[layout](random, *shape)
    for axis in (1, 2):
        check(name, dy, {"x": x, "axis": axis})
        getattr(fe.ops, name)(x, axis)
        assert [step.name for step in variants.this_thread.variant.steps.steps] == ["softmax"]


@pytest.mark.parametrize("parts", [2, 40])
@pytest.mark.parametrize(("shape", "axis"), [((3, 40_003), 1), ((2, 9001, 12), 1), ((9001, 3), 0)])
def test_blocks_share_a_long_slice(name, shape, axis, parts, device, monkeypatch):
    monkeypatch.setattr(softmax_steps, "_parts", lambda *_: parts)
    random = maker(torch.float32, device)
    x = random(*shape)
    x.narrow(axis, 0, shape[axis] * 2 // 3).fill_(-math.inf)  # so that some parts have nothing
    check(name, random(*shape), {"x": x, "axis": axis})
    getattr(fe.ops, name)(x, axis)
    assert len(variants.this_thread.variant.steps.steps) == 2


def test_every_width_at_every_alignment(name, device):
    random = maker(torch.bfloat16, device)
    for width in (*range(1, 42), 255, 257, 1023, 1025):
        check(name, random(9, width), {"x": random(9, width)})


@every_type
@pytest.mark.parametrize("axis", [0, 1])
def test_huge_logits(name, dtype, axis, device, shapes):
    for shape in shapes:
        x = (maker(device=device)(*shape).sign() * 1e4).to(dtype)
        y = getattr(fe.ops, name)(x, axis)
        oracle.assert_close(y, getattr(oracle, name)(x.double(), axis), dtype)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kept", ["first", "last"])
def test_masks(name, axis, kept, device, shapes):
    random = maker(torch.float16, device)
    for shape in (each for each in shapes if each[axis] > 2):
        x = random(*shape)
        x.narrow(axis, 2 if kept == "first" else 0, shape[axis] - 2).fill_(-math.inf)
        check(name, random(*shape), {"x": x, "axis": axis})


@pytest.mark.parametrize("axis", [0, 1])
def test_slices_that_are_not_finite_give_what_pytorch_gives(name, axis, device):
    for width in (3, 40, 5000):
        x = maker(device=device)(6, width)
        x[1], x[2], x[3, 1], x[4, 2] = -math.inf, torch.finfo(x.dtype).min, math.inf, math.nan
        x = x if axis else x.T.contiguous()
        y, expected = getattr(fe.ops, name)(x, axis), getattr(oracle, name)(x, axis)
        assert y.select(1 - axis, 1).isnan().all()
        torch.testing.assert_close(y, expected, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, "float32", fe.CUDNN_DATA_FLOAT], ids=str)
def test_dim_and_dtype_mean_what_they_do_in_pytorch(name, dtype, device):
    x, dy = maker(torch.bfloat16, device)(5, 70, 3), maker(device=device)(5, 70, 3)
    ours, theirs = (
        oracle.differentiate(lambda x, f=f, t=t: f(x, dim=1, dtype=t), dy, {"x": x})
        for f, t in ((getattr(fe.ops, name), dtype), (getattr(torch, name), torch.float32))
    )
    torch.testing.assert_close(ours, theirs)
    with pytest.raises(TypeError, match="give only one"):
        getattr(fe.ops, name)(x, 0, dim=0)


def test_more_elements_than_an_int_counts(name, cuda_torch):
    x = torch.zeros(2**19 + 1, 4096, dtype=torch.bfloat16, device="cuda")
    x[-1, -1] = 3
    y = getattr(fe.ops, name)(x)
    oracle.assert_close(y[-2:], getattr(oracle, name)(x[-2:].double()), x.dtype)
