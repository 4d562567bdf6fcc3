"""The faults of attention's backward: which graphs have them, and that a run shows them."""

import json
import sys

import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking.judging import every_engine
from cudnnfe.model.attention import limits
from cudnnfe.model.reference.evaluation import Schedule
from cudnnfe.model.reference.inputs import complete
from cudnnfe.quirks.catalogue import catalogue_matches, revealers, with_revealing
from cudnnfe.runtime.checking import WRONG
from cudnnfe.tooling.cli import main
from tests.faulty import example_of_fault
from tests.tooling.readers.test_log import SHARED

BFLOAT16, PREFIX = fe.CUDNN_DATA_BFLOAT16, "fused_attention_backward_with_"
FULL_BIAS = [2, 2, 128, 160], None
LOW_SCORES = """
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

q, k, v = (torch.full((1, 2, 192, 32), x, device="cuda").bfloat16() for x in (5.0, -5.0, 1.0))
mask = torch.ones(1, 1, 192, 192, device="cuda", dtype=torch.bool)
with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
    o = torch.nn.functional.scaled_dot_product_attention(q.requires_grad_(), k, v, mask)
o.backward(torch.randn_like(o))
assert q.grad.isnan().any()
"""


OPEN_TILES = pytest.mark.cudnn(">=9.15.1", reason="before it, a part of a tile is always masked")


@pytest.mark.cudnn(">=9.10.2")
@pytest.mark.parametrize(
    ("queries", "keys", "options", "expected"),
    [
        (128, 128, {}, []),
        pytest.param(128, 192, {}, ["half_a_tile"], marks=OPEN_TILES),
        (128, 160, {}, []),
        (128, 160, {"bias": FULL_BIAS}, []),
        (128, 160, {"soft_cap": 2.0}, []),
        pytest.param(
            128, 160, {"bias": FULL_BIAS, "soft_cap": 2.0}, ["a_bias_after_a_cap"], marks=OPEN_TILES
        ),
        (128, 160, {"bias": FULL_BIAS, "soft_cap": 2.0, "lengths": True}, []),
        (128, 160, {"bias": FULL_BIAS, "soft_cap": 2.0, "causal": True}, []),
        (128, 192, {"lengths": True}, []),
        (192, 192, {"causal": True}, []),
        (256, 192, {"causal": True}, []),
        (1, 128, {}, ["one_query"]),
        (1, 128, {"lengths": True}, []),
        (1, 128, {"lengths": True, "bias": ([2, 1, 1, 128], None)}, []),
        (128, 128, {"bias": ([2, 1, 1, 128], None)}, ["one_row_of_bias"]),
        (128, 128, {"bias": ([2, 1, 128, 128], [128, 0, 0, 1])}, []),
        (128, 128, {"bias": ([2, 2, 1, 1], None)}, ["one_row_of_bias"]),
        (128, 128, {"bias": ([2, 1, 128, 1], None)}, []),
    ],
)
def test_which_backward_has_a_fault(queries, keys, options, expected, monkeypatch):
    monkeypatch.setattr(limits, "check_backward", lambda *_: None)  # a Sketch refuses most
    s, options = fe.Sketch(), dict(options)
    do, q, o = (s.input(name, [2, 2, queries, 64], BFLOAT16) for name in ("do", "q", "o"))
    k, v = (s.input(name, [2, 2, keys, 64], BFLOAT16) for name in "kv")
    for name in ("seq_len_q", "seq_len_kv") if options.pop("lengths", False) else ():
        options[name] = s.input(name, [2, 1, 1, 1], fe.CUDNN_DATA_INT32)
    if "bias" in options:
        dims, strides = options["bias"]
        options["bias"] = s.input("bias", dims, BFLOAT16, strides=strides)
    gradients = s.attention_backward(
        do, q, k, v, o, s.input("stats", [2, 2, queries, 1]), **options
    )
    for name, gradient in zip(("dq", "dk", "dv"), gradients, strict=True):
        s.output(name, gradient)
    assert [each.name.removeprefix(PREFIX) for each in catalogue_matches(s._plain)] == expected


@pytest.mark.parametrize("name", ["half_a_tile", "one_query"])
def test_the_inputs_that_show_a_nan_have_low_scores_and_finite_gradients(name):
    graph = example_of_fault(PREFIX + name)._plain
    seeded = complete(Schedule(graph), {}, 0)
    inputs = with_revealing(graph, seeded, (), revealers(graph))
    named = {graph.tensors[uid].name: x.astype(float) for uid, x in inputs.items()}
    assert (named["q"] @ named["k.T"] / 8).max() < -89 and named["stats"].max() < -89
    results = fe.testing.evaluate(graph, inputs)
    assert all(0 < abs(results[x].astype(float)).max() < np.inf for x in ("dq", "dk", "dv"))
    assert with_revealing(graph, seeded, [ord("q")], revealers(graph)) is seeded


def audited(capfd, *arguments):
    status = main(["audit", "--json", *map(str, arguments)])
    out = capfd.readouterr().out
    return status, json.loads(out.splitlines()[-1] if "--" in arguments else out)["graphs"]


def test_the_audit_names_the_fault_in_a_log_of_pytorch(capfd):
    if not (path := SHARED / "messages" / "nan_backward.log.xz").exists():
        pytest.skip("needs the shared inputs")
    status, graphs = audited(capfd, path)
    assert status == 1
    assert [[x["name"] for x in each["faults"]] for each in graphs] == [
        [],
        [PREFIX + "half_a_tile"],
    ]


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
def test_verify_finds_the_nan_that_pytorch_gets(capfd):
    pytest.importorskip("torch")
    status, graphs = audited(capfd, "--verify", "--", sys.executable, "-c", LOW_SCORES)
    assert (status, [each["verify"]["verdict"] for each in graphs]) == (1, ["right", "wrong"])
    assert "is nan" in graphs[1]["verify"]["detail"]


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("batch_norm_gradient_with_an_altered_relu", 1),
        ("convolution_after_an_altered_relu", 2),
        ("fused_attention_backward_with_another_kept_fraction", 6),
        ("fused_attention_backward_with_half_a_tile", 6),
        ("fused_attention_backward_with_one_query", 6),
        ("fused_attention_backward_with_one_row_of_bias", 6),
        ("fused_attention_with_a_finite_mask", 6),
        ("fused_attention_with_another_comparison", 2),
        ("fused_attention_with_another_scale", 2),
    ],
)
def test_an_example_is_wrong_on_its_engine(name, engine):
    with fe.unchecked():
        outcomes = [*every_engine(example_of_fault(name).to_json(), (), engine, None)]
    assert outcomes[-1].verdict == WRONG
