"""Attention on a GPU and, to test all but cuDNN's kernels, on the stand-in for one."""

from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest

import cudnnfe as fe
from benchmarks.attention_cases import (
    ALONE,
    END,
    Case,
    as_given,
    by_cudnnfe,
    by_pytorch,
    combination,
    error_ratios,
    unpacked,
)
from cudnnfe.compiler.kernels.sources import Source
from cudnnfe.model.attention import limits
from cudnnfe.ops import attention_plan, fitting, variants
from cudnnfe.ops.steps import GraphKey, Run
from cudnnfe.ops.warming import _Needs
from cudnnfe.runtime.gpu.kernels import compiled
from tests.ops.attention_simulation import Attending

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.cudnn(">=9.10.2")
reference = fe.ops.reference


@pytest.fixture(params=["fitted", "shared"])
def plans(request, monkeypatch):
    """Run on one kind of plan. A shared one is for twice the batch, so that entries are empty."""
    fits = request.param == "fitted"
    monkeypatch.setattr(fitting, "linked", lambda shared, fit: (fit() if fits else shared).link())
    monkeypatch.setattr(attention_plan, "_shared_batch", lambda _, batch, in_parts: 2 * batch)


def small(case):
    """Keep NumPy quick, as no plan has fewer than 128 rows."""
    return replace(case, heads=2, groups=min(case.groups, 2) if case.groups == 4 else 1)


def sized(case, device):
    return case.enlarged() if device == "cuda" else small(case)


def assert_within_twice(ratios):
    assert all(each <= 2 for each in ratios.values()), ratios


def normal(device, *shape, dtype=torch.float16):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(device, dtype)


def counts(device, *numbers):
    return torch.tensor(numbers, dtype=torch.int32, device=device)


def on_host(x):
    if not isinstance(x, torch.Tensor):
        return x
    return (x.detach().double() if x.is_floating_point() else x).cpu().numpy()


def assert_as_reference(found, *arrays, function=reference.attention, margin=0.01, **options):
    expected = function(*map(on_host, arrays), **{n: on_host(x) for n, x in options.items()})
    pairs = zip(found, expected, strict=False) if type(expected) is tuple else [(found, expected)]
    for ours, right in pairs:
        if right is not None:
            np.testing.assert_allclose(on_host(ours), right, margin, margin)


@pytest.mark.parametrize("case", [*ALONE, *map(combination, range(10))], ids=str)
def test_the_reference_is_pytorch_in_float64(case):
    arrays, kept = case.arrays(), np.random.default_rng(0).random(case.scores) >= case.dropout
    given = as_given(case, arrays) | case.options | {"kept": kept}
    do = given.pop("do")
    found = {"o": reference.attention(**given)}
    if not case.page:
        gradients = reference.attention_backward(do, **given, bias_gradient=True)
        named = zip(("dq", "dk", "dv", "dbias", *["dsinks"] * case.sinks), gradients, strict=True)
        found |= {name: x for name, x in named if x is not None}
    expected = by_pytorch(case, arrays, kept)
    for name, x in unpacked(case, arrays, found).items():
        np.testing.assert_allclose(x, expected[name], 0, 1e-12, err_msg=name)


def test_the_reference_refuses_a_misspelt_option():
    with pytest.raises(TypeError, match="no option 'is_causal'"):
        reference.attention(*np.ones((3, 1, 1, 2, 8)), is_causal=True)


@pytest.mark.parametrize("case", [*ALONE, *map(combination, range(6))], ids=str)
def test_each_option_is_within_twice_pytorchs_error(case, device, plans):
    assert_within_twice(error_ratios(sized(case, device), torch.float16, device))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "case", [*(replace(x, seed=1) for x in ALONE), *map(combination, range(6, 40))], ids=str
)
def test_so_it_is_in_bfloat16_and_in_more_combinations(case, cuda_torch, plans):
    assert_within_twice(error_ratios(case.enlarged(), torch.bfloat16, "cuda"))


@pytest.mark.parametrize("more", [{}, {"lengths": True, "bias": "hqk", "seed": 1}], ids=str)
@pytest.mark.parametrize("length", [128, 197])
def test_the_arrays_of_a_first_call_stay_where_they_are(length, more, device):
    case = Case(batch=3, heads=2, groups=1, queries=length, keys=length, causal=True, **more)
    assert_within_twice(error_ratios(case, torch.float16, device))
    steps = variants.this_thread.variant.steps.steps if device == "cpu" else []
    is_masked = length % 128 and fe.cudnnGetVersion() < 91501
    assert more or is_masked or all(isinstance(each, Run) for each in steps)


LOW_SCORES = [
    Case(queries=1, keys=128),
    Case(queries=1, keys=77),
    Case(queries=64, keys=64, bias="qk"),
    Case(queries=192, keys=192, bias="qk"),
    Case(queries=192, keys=192),
    Case(queries=256, keys=256, lengths=True),
]


@pytest.mark.parametrize("case", LOW_SCORES, ids=str)
def test_scores_near_minus_120_give_finite_gradients(case, device, plans):
    """Public reports have NaN for one query, and for masked lengths of 64 modulo 128."""
    case = replace(case, batch=1, heads=1, groups=1, width=64, value_width=64)
    arrays = case.arrays()
    arrays["q"][..., 0], arrays["k"][..., 0] = 1, -120 * 8
    if case.lengths:
        arrays["seq_len_q"][:] = arrays["seq_len_kv"][:] = 192
    ratios = error_ratios(case, torch.bfloat16, device, arrays)
    assert ratios.pop("dq") < 10  # its first column is 120 times a sum that should cancel
    assert_within_twice(ratios)


@pytest.mark.parametrize("how", ["bias", "whole bias", "lengths", "packed", "alignment"])
def test_a_row_with_no_key_gives_zeros(how, device, plans):
    case = {
        "bias": Case(bias="qk"),
        "whole bias": Case(bias="qk", queries=128, keys=128),
        "lengths": Case(lengths=True),
        "packed": Case(packed=True),
        "alignment": Case(causal=END, queries=256, keys=128, batch=1),
    }[how]
    arrays = (case := small(case)).arrays()
    if case.bias:
        arrays["bias"][..., 0, :] = -np.inf
    elif case.has_lengths:
        arrays["seq_len_kv"][0] = 0
    found, expected = by_cudnnfe(case, arrays, torch.float16, device), by_pytorch(case, arrays)
    assert not found["o"][0, :, 0].any() and not found["dq"][0, :, 0].any()
    for name, x in found.items():
        np.testing.assert_allclose(x, expected[name], 0.01, 0.01, err_msg=name)


def surrounded(x, *room):
    """Put an array among NaN, with more of it after each axis."""
    whole = x.new_full([n + more for n, more in zip(x.shape, room, strict=True)], torch.nan)
    return whole[tuple(map(slice, x.shape))].copy_(x)


LAYOUTS = {
    "a cache": lambda x: surrounded(x, 1, 0, 200, 0),
    "a cache of tokens": lambda x: surrounded(x.transpose(1, 2), 1, 200, 0, 0).transpose(1, 2),
    "interleaved": lambda x: surrounded(x.transpose(1, 2), 0, 0, 4, 0).transpose(1, 2),
    "tokens first": lambda x: x.permute(2, 0, 1, 3).contiguous().permute(1, 2, 0, 3),
    "odd rows": lambda x: surrounded(x, 0, 0, 0, 3),
    "transposed": lambda x: x.mT.contiguous().mT,
    "broadcast": lambda x: x[:1].expand_as(x),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_serves_and_nothing_around_it_is_read(layout, device, plans):
    shapes = (2, 2, 19, 16), (2, 2, 19, 16), (2, 2, 35, 16), (2, 2, 35, 16)
    do, *inputs = (LAYOUTS[layout](normal(device, *x) * (1 + i / 8)) for i, x in enumerate(shapes))
    assert_as_reference(fe.ops.attention(*inputs), *inputs)
    found = fe.ops.attention_backward(do, *inputs)
    assert_as_reference(found, do, *inputs, function=reference.attention_backward)


@pytest.mark.cudnn(">=9.18.1")
@pytest.mark.parametrize("layout", ["a cache", "a cache of tokens"])
def test_decoding_copies_no_cache(layout, simulated):
    q, k = normal("cpu", 2, 4, 1, 16), LAYOUTS[layout](normal("cpu", 2, 2, 35, 16))
    assert_as_reference(fe.ops.attention(q, k, k, causal=END), q, k, k)
    assert [x.name for x in simulated.queued[-1].steps] == ["decode"]


@pytest.mark.parametrize("lengths", [(19, 35), (128, 128)], ids=str)
@pytest.mark.parametrize("axes", ["", "k", "b11k", "q1", "expanded"])
def test_a_bias_broadcasts_in_both_directions(axes, lengths, device, plans):
    q, k = (normal(device, 2, 1, n, 16) for n in lengths)
    sizes = {"b": 2, "1": 1, "q": lengths[0], "k": lengths[1]}
    bias = normal(device, *map(sizes.get, "b11k" if axes == "expanded" else axes))
    bias = bias.expand(2, 1, *lengths) if axes == "expanded" else bias
    assert_as_reference(fe.ops.attention(q, k, k, bias=bias), q, k, k, bias=bias)
    found = fe.ops.attention_backward(q, q, k, k, bias=bias)
    assert_as_reference(found, q, q, k, k, function=reference.attention_backward, bias=bias)


@pytest.mark.parametrize("mask", [torch.finfo(torch.bfloat16).min, -1e30, -1e9])
def test_a_row_that_a_huge_bias_masks_is_as_pytorchs_in_float32(mask, device, plans):
    """With padding on the left and a causal mask, the first queries see only padding."""
    if mask == -1e9 and device == "cpu":
        pytest.skip("the stand-in adds in float64, where this swallows no score")
    case = Case(heads=2, groups=1, queries=40, causal=True, bias="bk")
    arrays = case.arrays()
    arrays["bias"][0, ..., :9] = torch.tensor(mask).bfloat16().item()
    arrays["bias"] = np.broadcast_to(arrays["bias"], (2, 1, 40, 40))
    expected = by_pytorch(case, arrays, dtype=torch.float32)
    assert np.allclose(expected["o"][0, 0, 8], arrays["v"][0, 0, :9].mean(0), atol=1e-6)
    for name, x in by_cudnnfe(case, arrays, torch.bfloat16, device).items():
        np.testing.assert_allclose(x, expected[name], 0.03, 0.03, err_msg=name)


@pytest.mark.parametrize("soft_cap", [None, 2.0])
@pytest.mark.parametrize("keys", [40, 300])
def test_low_rows_have_gradients_in_a_part_of_a_tile(keys, soft_cap, device, plans):
    q, k, v = (normal(device, 1, 2, n, 64) for n in (19, keys, keys))
    bias = normal(device, 1, 2, 19, keys)
    bias[:, :, ::3] -= 200
    options = {"bias": bias, "soft_cap": soft_cap}
    found = fe.ops.attention_backward(q, q, k, v, **options)
    assert_as_reference(found, q, q, k, v, function=reference.attention_backward, **options)


@pytest.mark.parametrize("how", ["", "bias", "pages", "pages and a bias", "FP8 pages"])
@pytest.mark.parametrize("queries", [1, 128])
def test_nan_beyond_the_lengths_reaches_no_result(how, queries, device, plans):
    dtype = torch.float8_e4m3fn if "FP8" in how else torch.float16
    if "FP8" in how and fe.cudnnGetVersion() < 91500:
        pytest.skip("FP8 with pages needs cuDNN 9.15")
    q, do, k, v = (
        normal(device, 2, heads, n, 64).mul(1 + i / 8).to(dtype)
        for i, (heads, n) in enumerate([(2, queries)] * 2 + [(1, 128)] * 2)
    )
    options = {"seq_len_q": counts(device, 50, 1), "seq_len_kv": counts(device, 70, 5)}
    for x, side in ((q, "q"), (do, "q"), (k, "kv"), (v, "kv")):
        for entry, length in enumerate(options[f"seq_len_{side}"].tolist()):
            x[entry, :, length:] = torch.nan
    if "bias" in how:
        options["bias"] = normal(device, 2, 1, queries, 128)
    if "pages" in how:
        k, v = k.view(16, 1, 16, 64), v.view(16, 1, 16, 64)
        options["page_table"] = counts(device, *range(16)).view(2, 8)
    margin = 0.12 if "FP8" in how else 0.01
    assert_as_reference(fe.ops.attention(q, k, v, **options), q, k, v, margin=margin, **options)
    if "pages" not in how:
        found = fe.ops.attention_backward(do, q, k, v, **options)
        assert_as_reference(found, do, q, k, v, function=reference.attention_backward, **options)


def test_rows_that_are_mended_keep_their_dropout(device):
    q, pool = normal(device, 1, 1, 128, 16) * 0, torch.ones(2, 1, 64, 16).to(device).half()
    pool[1, :, 1:] = torch.nan
    pages = {"page_table": counts(device, 0, 1)[None], "seq_len_kv": counts(device, 65)}
    o = fe.ops.attention(q, pool, pool, dropout=0.5, seed=counts(device, 1, 2), **pages).float()
    assert abs(o.mean() - 1) < 0.05 < o.std()


@pytest.mark.parametrize(("most_q", "most_kv"), [(9, 20), (20, 9), (0, 0)])
def test_a_sequence_longer_than_its_bound_gives_nan(most_q, most_kv, device, plans):
    x, totals = normal(device, 30, 2, 16), counts(device, 0, 9, 29, 29)
    options = {"cu_seq_len_q": totals, "cu_seq_len_kv": totals}
    bounds = {"max_seq_len_q": most_q, "max_seq_len_kv": most_kv}
    found = [fe.ops.attention(x, x, x, **options, **bounds)]
    found += fe.ops.attention_backward(x, x, x, x, **options, **bounds)[:3]
    host = on_host(x), *[on_host(x)] * 3
    options = {name: on_host(each) for name, each in options.items()}
    expected = [reference.attention(*host[1:], **options)]
    expected += reference.attention_backward(*host, **options)[:3]
    for ours, right in zip(found, expected, strict=True):
        right[9 if most_q else 0 : 29] = np.nan
        np.testing.assert_allclose(on_host(ours), right, 0.01, 0.01)


@pytest.mark.parametrize("how", ["ragged", "bias", "packed", "pages", "decoding"])
def test_a_batch_too_large_for_one_launch_runs_in_parts(how, device, monkeypatch):
    batch = {"packed": 33_000}.get(how, 70_000) if device == "cuda" else 9
    if device == "cpu":
        monkeypatch.setattr(limits, "MOST_ENTRIES", 7)
    queries = 1 if how in ("pages", "decoding") else 2
    q, k, options = normal(device, batch, 1, queries, 8), normal(device, batch, 1, 4, 8), {}
    if how == "bias":
        options["bias"] = normal(device, batch, 1, 1, 4)
    leaves = [x.double().requires_grad_() for x in (q, k, k)]
    scores = leaves[0] @ leaves[1].mT * 8**-0.5 + options.get("bias", 0)
    o = scores.softmax(-1) @ leaves[2]
    expected = o.detach(), *torch.autograd.grad(o, leaves, q.double())
    steps = torch.arange(batch + 1, dtype=torch.int32, device=device)
    if how == "packed":
        q, k = q.view(-1, 1, 8), k.view(-1, 1, 8)
        options = {"cu_seq_len_q": 2 * steps, "cu_seq_len_kv": 4 * steps}
        options |= {"max_seq_len_q": 2, "max_seq_len_kv": 4}
    elif how == "pages":
        options = {"page_table": steps[:-1, None], "seq_len_kv": steps[1:] * 0 + 4}
    found = [fe.ops.attention(q, k, k, **options)]
    if how != "pages":
        found += fe.ops.attention_backward(q, q, k, k, **options)[:3]
    for ours, right in zip(found, expected, strict=False):
        torch.testing.assert_close(ours.double().view(right.shape), right, rtol=0.02, atol=0.02)


def test_the_parts_of_a_batch_draw_their_own_numbers(device, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ENTRIES", 7)
    x = normal(device, 1, 1, 19, 16).expand(8, -1, -1, -1)
    first, second = fe.ops.attention(x, x, x, dropout=0.5)[::4]
    assert not torch.equal(first, second)


@pytest.mark.cudnn(">=9.19")
@pytest.mark.parametrize(("gpu", "rows"), [("H200", 1), ("B200", 128)])
def test_decoding_avoids_the_kernels_that_are_wrong_on_blackwell(gpu, rows, monkeypatch):
    device = Attending(fe.DeviceProperties.named(gpu))
    monkeypatch.setattr(variants, "device_for", lambda *_: device)
    q, k = normal("cpu", 2, 4, 16), normal("cpu", 140, 2, 16)  # packed, and so for cuDNN
    packed = {"cu_seq_len_q": counts("cpu", 0, 1, 2), "cu_seq_len_kv": counts("cpu", 0, 9, 137)}
    packed |= {"max_seq_len_q": 1, "max_seq_len_kv": 128}
    for options in (packed, packed | {"causal": END, "window": 5}):
        with fe.testing.assume_version(91900):
            assert_as_reference(fe.ops.attention(q, k, -k, **options), q, k, -k, **options)
        (run,) = (step for step in device.queued[-1].steps if isinstance(step, Run))
        assert run.values["q"].shape[2] == rows


def test_too_many_heads_are_refused(simulated):
    x = normal("cpu", 1, 1, 1, 8).expand(1, 70_000, 1, 8)
    with pytest.raises(fe.NotSupportedError, match="at most 65,535 heads"):
        fe.ops.attention(x, x, x)


def test_an_expanded_bias_has_a_gradient(device, plans):
    q, k, row = normal(device, 2, 1, 19, 16), normal(device, 2, 1, 35, 16), normal(device, 35)
    with pytest.raises(fe.NotSupportedError, match=r"expand its last two axes to \[19, 35\]"):
        fe.ops.attention(q, k, k, bias=row.requires_grad_()).sum().backward()
    fe.ops.attention(q, k, k, bias=row.expand(19, 35)).sum().backward()
    arrays = map(on_host, (torch.ones_like(q), q, k, k))
    expected = reference.attention_backward(*arrays, bias=on_host(row), bias_gradient=True)[3]
    np.testing.assert_allclose(on_host(row.grad), expected, 0.02, 0.02)


def test_lengths_and_pages_out_of_range_are_brought_into_it(device):
    q, pool = normal(device, 2, 1, 3, 16), surrounded(normal(device, 5, 1, 8, 16), 9, 0, 0, 0)
    table = counts(device, 1, 9, -1, 2, 0, 3).view(2, 3)
    found = fe.ops.attention(
        q,
        pool,
        pool,
        page_table=table,
        seq_len_kv=counts(device, 999, -4),
        seq_len_q=counts(device, 7, 3),
    )
    assert_as_reference(found, q, pool, pool, page_table=table, seq_len_kv=[24, 0])


def test_packed_rows_of_no_sequence_give_zeros(device, plans):
    x = surrounded(normal(device, 30, 2, 16), 0, 2, 0)
    totals = counts(device, 0, 9, 9, 25)
    found = fe.ops.attention(x, x, x, causal=True, cu_seq_len_q=totals, max_seq_len_q=16)
    assert_as_reference(found, x, x, x, causal=True, cu_seq_len_q=totals)
    assert not found[25:].any()


@pytest.mark.parametrize("totals", [(0, 9, 9, 25), (0, 1, 20, 30), (-3, 14, 99)], ids=str)
def test_packed_fp8_takes_empty_sequences_and_any_batch(totals, device, plans):
    q, k, v = (normal(device, 30, n, 16, dtype=torch.float8_e4m3fn) for n in (4, 2, 3))
    found = fe.ops.attention(
        q, k, v := v[:, 1:], cu_seq_len_q=counts(device, *totals), max_seq_len_q=19
    )
    assert_as_reference(found, q, k, v, margin=0.12, cu_seq_len_q=np.clip(totals, 0, 30))


@pytest.mark.parametrize(
    ("dtype", "margin"),
    [
        (torch.float16, 0.01),
        pytest.param(torch.float8_e4m3fn, 0.12, marks=pytest.mark.cudnn(">=9.15")),
    ],
    ids=str,
)
def test_packed_queries_attend_to_pages(dtype, margin, device, plans):
    q, pool = normal(device, 12, 2, 16, dtype=dtype), normal(device, 7, 1, 16, 16, dtype=dtype)
    options = {
        "cu_seq_len_q": counts(device, 0, 1, 10, 12),
        "page_table": counts(device, 3, 1, 0, 6, 2, 5).view(3, 2),
        "seq_len_kv": counts(device, 20, 9, 32),
        "causal": END if dtype == torch.float16 else True,
    }
    found = fe.ops.attention(q, pool, pool, max_seq_len_q=9, **options)
    assert_as_reference(found, q, pool, pool, margin=margin, **options)


@pytest.mark.parametrize(("queries", "keys"), [(128, 128), (1, 50), (19, 35)])
def test_fp8_takes_its_scales(queries, keys, device, plans):
    q, k, v = (
        normal(device, 1, 2, n, 64, dtype=torch.float8_e4m3fn) for n in (queries, keys, keys + 1)
    )
    factors = {"descale_q": 0.5, "descale_v": 0.25, "scale_o": 8.0}
    options = {name: torch.tensor(x, device=device) for name, x in factors.items()}
    found = fe.ops.attention(q, k, v := v[:, :, 1:], **options)
    assert found.dtype == q.dtype
    assert_as_reference(found, q, k, v, margin=0.12, **options)


@pytest.mark.parametrize("with_bias", [False, True])
def test_vmap_is_one_call_unless_there_is_a_bias(with_bias, simulated):
    q, (k, v) = normal("cpu", 3, 2, 2, 19, 16), normal("cpu", 2, 2, 2, 35, 16)
    options = {"seq_len_kv": counts("cpu", 35, 7), "bias": normal("cpu", 35) if with_bias else None}

    def gradient(q):
        return torch.func.grad(lambda q: fe.ops.attention(q, k, v, **options).float().sum())(q)

    mapped = torch.func.vmap(gradient)(q)
    assert len(simulated.queued) == (6 if with_bias else 2)
    torch.testing.assert_close(mapped, torch.stack([*map(gradient, q)]))


def test_dropout_follows_pytorchs_seed(device):
    q, v = torch.zeros(1, 1, 64, 16).to(device).half(), torch.ones(1, 1, 64, 16).to(device).half()

    def dropped(seed):
        torch.manual_seed(seed)
        return fe.ops.attention(q, q, v, dropout=0.5)

    first = dropped(0)
    assert torch.equal(first, dropped(0)) and not torch.equal(first, dropped(1))
    assert abs(first.float().mean() - 1) < 0.06 < first.float().std()


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_nothing_to_attend_with_or_to_gives_zeros(queries, keys, device):
    q, k = (normal(device, 2, 1, n, 16).requires_grad_() for n in (queries, keys))
    o = fe.ops.attention(q, k, k)
    o.sum().backward()
    assert o.shape == q.shape and not o.any() and not q.grad.any() and not k.grad.any()


def parts_for(*shapes, tokens_outside=False, backward=True, **options):
    """List what the forward and the backward would compile."""
    inputs = [torch.empty(each, dtype=torch.float16) for each in shapes]
    if tokens_outside:
        inputs = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in inputs]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(variants.WARMING, get_ident(), found := _Needs())
        fe.ops.attention(*(x.requires_grad_(backward) for x in inputs), **options)
    return {part for parts in found.parts.values() for part in parts}


@pytest.mark.parametrize("kind", ["rows", "tokens", "decoding", "bias", "packed"])
def test_the_lengths_between_two_powers_of_two_compile_the_same(kind, simulated):
    def parts(n):
        if kind == "packed":
            totals = torch.zeros(6 + n % 3, dtype=torch.int32)
            return parts_for(*[(3 * n, 4, 16)] * 3, cu_seq_len_q=totals, max_seq_len_q=n)
        bias = torch.empty(n, n, dtype=torch.float16) if kind == "bias" else None
        shapes = (2, 4, 1 if kind == "decoding" else n, 16), (2, 2, n, 16), (2, 2, n, 16)
        return parts_for(*shapes, tokens_outside=kind == "tokens", bias=bias)

    first = parts(257)
    assert first and all(parts(n) == first for n in (258, 260, 320, 384, 511))


def test_one_compiled_graph_serves_every_length(device):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    function = torch.compile(fe.ops.attention, fullgraph=True, dynamic=True, backend=backend)
    for n, stance in [(19, "default"), (35, "fail_on_recompile")]:
        q, k, v = (
            normal(device, 2, n, 3, 16).mul(x).transpose(1, 2).requires_grad_() for x in (1, 2, -1)
        )
        with torch.compiler.set_stance(stance):
            o = function(q, k, v, window=7)
        assert_as_reference(o, q, k, v, window=7)
        found = torch.autograd.grad(o, (q, k, v), do := normal(device, *o.shape))
        assert_as_reference(
            found, do, q, k, v, function=reference.attention_backward, margin=0.02, window=7
        )


@pytest.mark.gpu
def test_a_cuda_graph_reads_new_lengths_and_draws_new_numbers(cuda_torch):
    x, lengths = normal("cuda", 2, 2, 100, 64), counts("cuda", 100, 100)

    def attend():
        return [fe.ops.attention(x, x, x, seq_len_kv=lengths, dropout=p) for p in (0, 0.5)]

    attend()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        plain, dropped = attend()
    lengths.copy_(counts("cuda", 3, 77))
    graph.replay()
    before = dropped.clone()
    graph.replay()
    assert_as_reference(plain, x, x, x, seq_len_kv=lengths)
    assert not torch.equal(before, dropped)


def test_jax_compiles_and_differentiates_it(device):
    jax = pytest.importorskip("jax")
    if (jax.default_backend() == "cpu") != (device == "cpu"):
        pytest.skip(f"needs a JAX that runs on {device}")
    case = small(Case(causal=True, bias="qk", groups=2))
    arrays = case.arrays()
    given = {name: jax.numpy.asarray(x, "float16") for name, x in arrays.items()}
    do = given.pop("do")

    def loss(given, **more):
        return (fe.ops.attention(**given, causal=True, **more) * do).astype("float32").sum()

    found, expected = jax.jit(jax.grad(loss))(given), by_pytorch(case, arrays)
    for name, x in found.items():
        np.testing.assert_allclose(x, expected[f"d{name}"], 0.01, 0.01, err_msg=name)
    dropped = jax.jit(lambda key: loss(given, dropout=0.5, seed=key))
    assert dropped(jax.random.key(1)) == dropped(jax.random.key(1)) != dropped(jax.random.key(2))
    with pytest.raises(fe.BadParamError, match="dropout wants a seed"):
        loss(given, dropout=0.5)


@pytest.mark.gpu
def test_cupy_has_the_forward_the_backward_and_dropout():
    cupy, case = pytest.importorskip("cupy"), Case(causal=True).enlarged()
    arrays = case.arrays()
    do, q, k, v = (cupy.asarray(arrays[name], "float16") for name in ("do", "q", "k", "v"))
    o = fe.ops.attention(q, k, v, causal=True)
    found = o, *fe.ops.attention_backward(do, q, k, v, causal=True)[:3]
    for x, expected in zip(found, by_pytorch(case, arrays).values(), strict=True):
        np.testing.assert_allclose(x.get(), expected, 0.01, 0.01)
    assert not (fe.ops.attention(q, k, v, causal=True, dropout=0.5) == o).all()


@pytest.mark.parametrize(
    "case",
    [
        Case(sinks=True, packed=True, causal=True),
        Case(sinks=True, page=8),
        Case(sinks=True, queries=1, bias="bhqk"),
        Case(sinks=True, alibi=True, window=9, soft_cap=2.0, seed=1),
        Case(alibi=True, causal=True, page=8),
        Case(alibi=True, causal=True, bias="hqk", lengths=True),
    ],
    ids=str,
)
def test_sinks_and_alibi_go_with_other_options(case, device, plans):
    assert_within_twice(error_ratios(sized(case, device), torch.float16, device))


def test_sinks_of_16_bits_have_a_gradient_and_slopes_have_none(device):
    x, by_head = normal(device, 2, 2, 19, 16), normal(device, 2).requires_grad_()
    found = fe.ops.attention_backward(x, x, x, x, sinks=by_head.detach())
    assert_as_reference(found, x, x, x, x, function=reference.attention_backward, sinks=by_head)
    fe.ops.attention(x, x, x, sinks=by_head).backward(x)
    torch.testing.assert_close(by_head.grad, found[4].half(), rtol=0.01, atol=0.01)
    with pytest.raises(fe.NotSupportedError, match="no gradient for alibi_slopes"):
        fe.ops.attention(x, x, x, causal=True, alibi_slopes=by_head).backward(x)
    with pytest.raises(fe.NotSupportedError, match="dropout with sinks"):
        fe.ops.attention(x, x, x, dropout=0.5, sinks=by_head).backward(x)


@pytest.mark.parametrize("asked_by", ["option", "PyTorch"])
@pytest.mark.parametrize("how", ["plain", "sinks", "bias", "packed"])
def test_a_deterministic_backward_gives_the_same_bits(how, asked_by, device, request):
    n = 1000 if device == "cuda" else 19
    q, k = (normal(device, 3, heads, n, 64) for heads in (4, 2))
    options = {"causal": True, "deterministic": asked_by == "option"}
    if how == "packed":
        q, k = (x.transpose(1, 2).flatten(0, 1) for x in (q, k))
        options |= {"cu_seq_len_q": counts(device, 0, n, 2 * n, 3 * n), "max_seq_len_q": n}
    elif how != "plain":
        options[how] = normal(device, *((4,) if how == "sinks" else (n, n)))
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(asked_by == "PyTorch")
    leaves = {"q": q.clone(), "k": k.clone(), "v": -k} | {how: options.get(how)}
    leaves = {name: x.requires_grad_() for name, x in leaves.items() if x is not None}

    def gradients():
        return torch.autograd.grad(fe.ops.attention(**options | leaves), [*leaves.values()], q)

    first = gradients()
    for _ in range(8 if device == "cuda" else 1):
        assert all(map(torch.equal, first, gradients()))
    assert_as_reference(
        first[:3], q, q, k, -k, function=reference.attention_backward, margin=0.03, **options
    )
    if device == "cpu":
        runs = (x for x in variants.this_thread.variant.steps.steps if isinstance(x, Run))
        assert not any(limits.sums_dq(x.key.make(*x.key.arguments)._plain) for x in runs)


def test_another_scale_compiles_nothing(simulated):
    assert parts_for(*[(2, 2, 19, 16)] * 3, scale=0.3) == parts_for(*[(2, 2, 19, 16)] * 3)


def planned():
    """List the dims of q in each of the last call's plans."""
    steps = variants.this_thread.variant.steps.steps
    return [each.values["q"].shape for each in steps if isinstance(each, Run)]


def tokens_first(device, batch, length):
    return normal(device, batch, length, 2, 16).transpose(1, 2)


def test_a_shape_that_comes_back_gets_its_own_plan(device):
    fe.ops.attention(*[tokens_first(device, 2, 100)] * 3)
    assert planned() == [(2, 2, 100, 16)]
    x = tokens_first(device, 2, 90)
    for _ in range(fitting.FIRST_CALLS):
        with fitting._busy:  # as if another plan were being fitted
            assert_as_reference(fe.ops.attention(x, x, x), x, x, x)
        assert planned() == [(2, 2, 128, 16)]
    for _ in range(2):
        assert_as_reference(fe.ops.attention(x, x, x), x, x, x)
        fitting.wait()
    assert planned() == [(2, 2, 90, 16)]


@pytest.mark.parametrize("options", [{"dropout": 0.5}, {"deterministic": True}], ids=str)
def test_a_call_whose_bits_must_repeat_keeps_its_plan(options, device):
    x = tokens_first(device, 3, 90)
    for _ in range(2 * fitting.FIRST_CALLS):
        fe.ops.attention(x, x, x, **options)
        fitting.wait()
        assert planned() == [(3, 2, 128, 16)]


@pytest.mark.parametrize("first", [1, 4])
@pytest.mark.parametrize("how", ["rows", "tokens", "bias", "pages"])
def test_a_new_batch_size_runs_on_the_plan_that_there_is(how, first, device):
    def check(batch):
        x, options = normal(device, batch, 2, 19, 16), {}
        q = k = tokens_first(device, batch, 19) if how == "tokens" else x
        if how == "bias":
            options["bias"] = normal(device, batch, 1, 1, 19)
        if how == "pages":
            k, table = normal(device, 9, 2, 128, 16), counts(device, *range(batch))
            options = {"page_table": table[:, None], "seq_len_kv": table + 5}
        assert_as_reference(fe.ops.attention(q, k, k, **options), q, k, k, **options)
        if how != "pages":
            found = fe.ops.attention_backward(x, q, k, k, **options)
            assert_as_reference(found, x, q, k, k, function=reference.attention_backward, **options)
        return {key for key in variants.this_thread.variant.device._parts if type(key) is GraphKey}

    compiled_first = check(first)
    assert check(2) == check(3) == check(7) == compiled_first


DECODING = [
    Case(batch=1, heads=2, groups=1, keys=300, width=40, value_width=72),
    Case(heads=10, groups=1, keys=150, lengths=True, bias="bhk", soft_cap=2.0, sinks=True),
    Case(heads=18, groups=1, keys=33, width=64, value_width=64, seed=1),
    Case(batch=1, heads=9, groups=1, keys=200, width=256, value_width=256, bias="k"),
    Case(batch=1, heads=4, groups=2, keys=400, page=16, causal=END, window=150, sinks=True),
    Case(batch=3, heads=2, groups=2, keys=9, causal=True, alibi=True),
]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", DECODING, ids=str)
def test_decoding_takes_any_heads_widths_and_length(case, dtype, device):
    case = replace(case, queries=1, keys=case.keys * (23 if device == "cuda" else 1))
    arrays = case.arrays()
    found = by_cudnnfe(case, arrays, dtype, device, backward=False)["o"]
    assert not planned()
    exact = by_pytorch(case, arrays)["o"]
    np.testing.assert_allclose(found, exact, 0, 2 * torch.finfo(dtype).eps * abs(exact).max())


@pytest.mark.parametrize(("batch", "keys", "splits"), [(1, 50, 1), (1, 3000, 6), (3, 3000, 2)])
def test_decoding_splits_keys_until_the_gpu_is_full(batch, keys, splits, simulated):
    q, k = normal("cpu", batch, 2, 1, 128), normal("cpu", batch, 1, keys, 128)
    assert_as_reference(fe.ops.attention(q, k, -k), q, k, -k)
    assert simulated.queued[-1].steps[0].blocks == batch * splits  # of the 6 that it holds


@pytest.mark.gpu
def test_a_cuda_graph_captures_a_plan_that_is_fitted_meanwhile(cuda_torch):
    fe.ops.attention(*[tokens_first("cuda", 2, 300)] * 3)
    x = tokens_first("cuda", 2, 290)
    fe.ops.attention(x, x, x)
    assert planned() == [(2, 2, 512, 16)]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        o = fe.ops.attention(x, x, x)
    assert planned() == [(2, 2, 290, 16)]
    graph.replay()
    assert_as_reference(o, x, x, x)


def test_our_own_kernels_compile_for_a_gpu(simulated):
    pytest.importorskip("cuda.bindings")
    assert compiled(Source("ops/attention.cu", ()).text(), 90).startswith(b"\x7fELF")
    rows = Source("ops/attention_rows.cu", (("ELEMENT", "Small<4, 3, 0x7e>"), ("Wide", "float")))
    assert compiled(rows.text(), 90).startswith(b"\x7fELF")
    (decoding,) = parts_for((1, 32, 1, 128), *[(1, 2, 99, 128)] * 2, backward=False)
    assert compiled(decoding.text(), 90).startswith(b"\x7fELF")


def meta(*shape, dtype=torch.float16):
    return torch.empty(shape, dtype=dtype, device="meta")


def ints(*shape):
    return meta(*shape, dtype=torch.int32)


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"q": meta(4, 8, 16)}, fe.BadParamError, r"must be \[batch, heads, length, width\]"),
        ({"q": meta(2, 4, 8, 16, dtype=torch.float32)}, fe.BadParamError, "float16 or bfloat16"),
        ({"k": meta(2, 4, 9, 32)}, fe.BadParamError, r"k has shape .* \[2, 4, 9, 16\]"),
        ({"q": meta(2, 6, 8, 16)}, fe.BadParamError, "6 heads are no multiple of k's 4"),
        ({"v": meta(2, 4, 9, 12)}, fe.NotSupportedError, "v of width 12: pad it"),
        ({"bias": meta(3, 8, 9)}, fe.BadParamError, r"must broadcast to \[2, 4, 8, 9\]"),
        ({"bias": meta(8, 9, dtype=torch.bool)}, fe.BadParamError, "bias is bool, and must be"),
        ({"bias": meta(8, 9), "causal": END}, fe.NotSupportedError, '"bottom_right" with bias'),
        ({"causal": 1}, TypeError, "causal wants True, False or an alignment"),
        ({"causal": "end"}, fe.BadParamError, "causal is True, False"),
        ({"sinks": meta(3)}, fe.BadParamError, r"sinks has shape \[3\], and must have \[4\]"),
        ({"alibi_slopes": meta(4)}, fe.NotSupportedError, "without causal=True"),
        ({"window": 0}, fe.BadParamError, "window counts"),
        ({"dropout": 0.5, "seed": ints(3)}, fe.BadParamError, "seed has shape"),
        ({"seq_len_q": meta(2, dtype=torch.int64)}, fe.BadParamError, "must be int32"),
        ({"max_seq_len_q": 8}, fe.BadParamError, "are for packed sequences"),
        ({"page_table": ints(2, 3)}, fe.BadParamError, "a page_table wants seq_len_kv"),
        ({"page_table": ints(2, 3), "seq_len_kv": ints(2)}, fe.NotSupportedError, "pages of 9"),
        ({"scale_o": meta(dtype=torch.float32)}, fe.BadParamError, "scale_o is for FP8"),
        (
            dict.fromkeys("qkv", meta(9, 4, 16)) | {"cu_seq_len_q": ints(3)},
            fe.BadParamError,
            "want cu_seq_len_q and a max_seq_len_q",
        ),
    ],
)
def test_a_mistake_is_named(changes, error, text):
    usual = {"q": meta(2, 4, 8, 16), "k": meta(2, 4, 9, 16), "v": meta(2, 4, 9, 16)}
    with pytest.raises(error, match=text):
        fe.ops.attention(**usual | changes)


def test_an_older_cudnn_is_refused_with_the_version():
    with fe.testing.assume_version(90501), pytest.raises(fe.VersionError, match=r"cuDNN 9\.10\.2"):
        fe.ops.attention(*[meta(2, 4, 8, 16)] * 3, window=3)


def test_an_option_that_a_gpu_lacks_is_named(monkeypatch):
    a100 = Attending(fe.DeviceProperties.named("A100"))
    monkeypatch.setattr(variants, "device_for", lambda *_: a100)
    x = normal("cpu", 1, 1, 8, 16)
    with pytest.raises(fe.NotSupportedError, match="no fused attention backward for soft_cap"):
        fe.ops.attention_backward(x, x, x, x, soft_cap=2.0, causal=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dropout", [0.125, 0.1, 0.01])
def test_dropout_drops_the_share_that_is_asked_for(dropout, cuda_torch):
    """With equal scores and values of 1, o and dv count the weights that are kept."""
    q = torch.zeros(8, 16, 256, 64, dtype=torch.float16, device="cuda")
    v = torch.ones_like(q).requires_grad_()
    if dropout * 16 % 1 and torch.cuda.get_device_capability()[0] != 9:
        with pytest.raises(fe.NotSupportedError, match="multiple of 1/16"):
            fe.ops.attention(q, q, v, dropout=dropout)
        return
    o = fe.ops.attention(q, q, v, dropout=dropout, seed=counts("cuda", 1, 2))
    deviation = (dropout * (1 - dropout) / (8 * 16 * 256 * 256)) ** 0.5
    for sums in (o, *torch.autograd.grad(o, v, torch.ones_like(o))):
        kept = (sums[..., 0].double() * (1 - dropout) * 256).round().mean().item() / 256
        assert abs(1 - kept - dropout) < 5 * deviation
