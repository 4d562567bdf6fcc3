"""`scaled_dot_product_attention` against PyTorch's."""

from types import SimpleNamespace

import pytest

import cudnnfe as fe
from cudnnfe.ops import drop_in, variants
from samples.operations.hugging_face import attention_for_transformers
from tests.ops import oracle
from tests.ops.cases import maker
from tests.ops.oracle import F, torch

pytestmark = pytest.mark.cudnn(">=9.10.2")
ours, theirs = fe.ops.scaled_dot_product_attention, F.scaled_dot_product_attention
Q, K = (2, 4, 5, 16), (2, 4, 7, 16)


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    """Let the CPU count as an H200, and forget what ran last."""
    real = drop_in._capability
    monkeypatch.setattr(drop_in, "_capability", lambda x: real(x) or 90)
    variants.this_thread.variant = None


def drawn(device, q=Q, k=K, v=None, dtype=torch.float16):
    random = maker(dtype, device)
    return {"query": random(*q), "key": random(*k), "value": random(*(v or k))}


def compare(function, tensors, **options):
    def exact(**wide):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return theirs(**wide, **options)

    wide = {name: each.double() for name, each in tensors.items()}
    dy = maker(torch.float16, tensors["query"].device)(*exact(**wide).shape)
    found = oracle.differentiate(lambda **own: function(**own, **options), dy, tensors)
    assert variants.this_thread.variant, "it went to PyTorch's"
    for actual, wanted in zip(found, oracle.differentiate(exact, dy.double(), wide), strict=True):
        oracle.assert_close(actual, wanted, torch.float16, 8)


CALLS = {
    "causal and scaled": ({}, {"is_causal": True, "scale": 0.3}),
    "grouped": ({"k": (2, 2, 7, 16)}, {"enable_gqa": True}),
    "broadcast": ({"q": (2, 1, 5, 16), "k": (4, 7, 16), "v": (1, 1, 7, 16)}, {}),
    "two axes": ({"q": (5, 16), "k": (7, 16)}, {}),
    "odd widths": ({"q": (4, 5, 12), "k": (4, 7, 12), "v": (4, 7, 3)}, {}),
}


@pytest.mark.parametrize(("shapes", "options"), CALLS.values(), ids=CALLS)
def test_it_computes_what_pytorchs_does(shapes, options, device):
    compare(ours, drawn(device, **shapes), **options)


@pytest.mark.parametrize(
    ("q", "k", "mask"), [(Q, K, (2, 1, 1, 7)), ((3, *Q), (3, *K), (2, 1, 5, 7))], ids=str
)
def test_true_takes_part_and_a_row_with_no_key_gives_zeros(q, k, mask, device):
    mask = maker(device=device)(*mask) > 0
    mask[0, 0, 0] = False
    compare(ours, drawn(device, q, k), attn_mask=mask)


def test_a_mask_of_numbers_has_a_gradient(device):
    compare(ours, drawn(device) | {"attn_mask": maker(torch.float16, device)(4, 1, 7)})


def test_it_compiles_for_any_length(device):
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager", dynamic=True)
    compare(compiled, drawn(device), is_causal=True)
    with torch.compiler.set_stance("fail_on_recompile"):
        compare(compiled, drawn(device, (2, 4, 9, 16), (2, 4, 11, 16)), is_causal=True)


def test_shapes_that_come_again_get_their_own_options(device):
    grouped = drawn(device, k=(2, 2, 7, 16))
    compare(ours, grouped, enable_gqa=True)
    with pytest.raises(RuntimeError):
        ours(**grouped)
    compare(ours, grouped, enable_gqa=True, is_causal=True, scale=0.1)


def test_it_follows_autocast(device):
    tensors = drawn(device, dtype=torch.float32) | {"attn_mask": maker(device=device)(5, 7)}
    with torch.autocast(device, torch.bfloat16):
        actual, wanted = ours(**tensors), theirs(**tensors)
    assert variants.this_thread.variant and actual.dtype == wanted.dtype == torch.bfloat16
    oracle.assert_close(actual, wanted.double(), torch.bfloat16, 4)


def test_dropout_keeps_the_mean(device):
    tensors = drawn(device) | {"value": torch.ones(K, dtype=torch.float16, device=device)}
    o = ours(**tensors, dropout_p=0.5)
    assert variants.this_thread.variant and abs(o.mean() - 1) < 0.3 and o.std() > 0.2


OTHERS = {
    "float32": lambda: drawn("cpu", dtype=torch.float32),
    "a wider mask": lambda: drawn("cpu") | {"attn_mask": torch.ones(5, 7)},
    "a mask of a subclass": lambda: drawn("cpu") | {"attn_mask": causal_lower_right(5, 7)},
    "no keys": lambda: drawn("cpu", k=(2, 4, 0, 16)),
    "other heads in v": lambda: drawn("cpu", v=(2, 2, 7, 16)) | {"enable_gqa": True},
    "all dropped": lambda: drawn("cpu") | {"dropout_p": 1.0},
    "too wide for a backward": lambda: {
        name: x.requires_grad_() for name, x in drawn("cpu", (2, 264), (3, 264)).items()
    },
}
causal_lower_right = pytest.importorskip("torch.nn.attention.bias").causal_lower_right


@pytest.mark.parametrize("arguments", OTHERS.values(), ids=OTHERS)
def test_what_cudnn_does_not_take_is_pytorchs(arguments):
    assert torch.equal(ours(**arguments()), theirs(**arguments()))


@pytest.mark.parametrize(("capability", "dropout"), [(0, 0.0), (75, 0.0), (80, 0.1)])
def test_so_is_what_the_gpu_does_not_take(capability, dropout, monkeypatch):
    monkeypatch.setattr(drop_in, "_capability", lambda x: capability)
    assert ours(**drawn("cpu"), dropout_p=dropout).shape == Q


def test_mistakes_raise_as_in_pytorch():
    for mistake in {"k": (2, 2, 7, 16)}, {"k": (2, 4, 7, 8)}, {"q": (16,)}:
        with pytest.raises(RuntimeError) as expected:
            theirs(**drawn("cpu", **mistake))
        with pytest.raises(RuntimeError) as found:
            ours(**drawn("cpu", **mistake))
        assert str(found.value) == str(expected.value)
    with pytest.raises(TypeError, match="query is list, and must be a tensor"):
        ours([], [], [])


@pytest.mark.parametrize(("queries", "causal"), [(7, True), (1, False)])
def test_the_sample_masks_as_transformers_expects(queries, causal, device):
    q, k, v = drawn(device, (2, 4, queries, 16), (2, 2, 7, 16)).values()
    o, _ = attention_for_transformers(SimpleNamespace(is_causal=True), q, k, v, None)
    wanted = theirs(q.double(), k.double(), v.double(), is_causal=causal, enable_gqa=True)
    oracle.assert_close(o, wanted.transpose(1, 2), torch.float16, 4)
