"""The attention that NVIDIA's frontend or PyTorch keeps from cuDNN, by version and by GPU."""

import pytest

import cudnnfe as fe
from benchmarks.attention_cases import END, Case
from cudnnfe.model.attention import limits
from cudnnfe.model.layout import packed_strides
from cudnnfe.ops import variants
from cudnnfe.ops.device import Device
from cudnnfe.quirks.crashes import before_attention
from tests.model.reference.oracle import edited
from tests.model.writing.test_attention import E4M3, HALF, INT32, INT64, any_version, written

pytestmark = pytest.mark.cudnn(">=9.10.2")
__all__ = ["any_version"]

SDPA = fe.CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR
SDPA_BACKWARD = fe.CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR
FP8, BACKWARD = {"dtype": E4M3}, {"backward": True}


def wide(width, value_width, **more):
    return Case(keys=128, width=width, value_width=value_width, **more)


def refusal(s, version, capability):
    try:
        before_attention(s._plain, version, lambda: capability)
    except fe.NotSupportedError as error:
        return str(error)
    return ""


# A case, what is said of it, and the versions and compute capabilities that refuse it and take it
LIMITS = [
    (Case(), {}, "needs compute capability 8.0", [(91900, 75)], [(91900, 80)]),
    (Case(), FP8, "FP8: use HALF", [(91900, 89)], [(91900, 90)]),
    (
        Case(queries=1),
        {},
        "one query, whose result is wrong",
        [(91900, 100), (92400, 103), (92500, 110)],
        [(91801, 100), (92401, 100), (92501, 100), (91900, 90), (91900, 120)],
    ),
    (Case(queries=1, page=8), {}, "one query", [(92000, 100)], [(92000, 90)]),
    (Case(queries=1, causal=END, window=4), {}, "one query", [(92000, 100)], [(92000, 90)]),
    (Case(queries=1, lengths=True), BACKWARD, "one query", [(92000, 100)], [(92000, 90)]),
    (wide(160, 128), FP8, "widths of 160 and 128", [(92900, 100), (92900, 120)], [(91900, 90)]),
    (wide(128, 144), FP8, "widths of 128 and 144", [(92900, 100)], [(91900, 90)]),
    (wide(192, 128), FP8, "widths of 192 and 128", [(91801, 100)], [(91900, 100)]),
    (wide(256, 256), FP8, "widths of 256 and 256", [(92501, 100)], [(92600, 100)]),
    (wide(256, 256), {}, "widths of 256", [(92500, 107)], [(92501, 107), (92500, 100)]),
    (wide(160, 128), BACKWARD, "widths of 160", [(91100, 90), (92900, 100)], [(91300, 90)]),
    (wide(192, 128), BACKWARD, "of 192", [(91002, 100), (92900, 120)], [(91100, 90), (91100, 100)]),
    (wide(256, 256), BACKWARD, "widths of 256", [(92900, 100), (92900, 80)], [(91900, 90)]),
    (Case(dropout=0.1), {}, "dropout of 0.1, .* 1/16", [(92900, 100), (92900, 80)], [(91900, 90)]),
    (Case(dropout=0.1, keys=128), BACKWARD, "dropout of 0.1", [(92900, 120)], [(91900, 90)]),
    (Case(dropout=3 / 16), {}, "", [], [(92900, 100), (92900, 80)]),
    (Case(packed=True), {}, "packed sequences: use", [(91800, 86)], [(91801, 86), (91800, 90)]),
    (Case(packed=True, bias="bhqk"), BACKWARD, "a bias's gradient", [(92900, 100)], [(92900, 90)]),
    (Case(packed=True, groups=2), BACKWARD, "", [], [(92900, 100), (92900, 80)]),
]


@pytest.mark.parametrize("version", [91900, 92900], ids="written_for_{}".format)
@pytest.mark.parametrize(("case", "more", "text", "refusing", "taking"), LIMITS)
def test_each_limit_holds_for_its_versions_and_gpus(case, more, text, refusing, taking, version):
    s = written(case, **more)
    for number, capability in refusing:
        with pytest.raises(fe.NotSupportedError, match=text):
            before_attention(s._plain, number, lambda gpu=capability: gpu)
    assert [refusal(s, *each) for each in taking] == [""] * len(taking)


@pytest.mark.parametrize("version", [91900])
def test_the_backward_takes_stats_with_offsets_on_hopper_and_not_on_ampere(version):
    s, dims = fe.Sketch(), (2, 4, 128, 16)
    lengths = {name: s.input(name, [2, 1, 1, 1], INT32) for name in ("seq_len_q", "seq_len_kv")}
    offsets, rows = s.input("offsets", [3, 1, 1, 1], INT64), (*dims[:3], 1)
    stats = s.input("stats", rows, strides=packed_strides(rows, (0, 2, 1, 3)), offsets=offsets)
    given = (s.input(name, dims, HALF) for name in ("do", "q", "k", "v", "o"))
    for name, x in zip("qkv", s.attention_backward(*given, stats, **lengths), strict=True):
        s.output(f"d{name}", x)
    refused = ["stats with offsets" in refusal(s, version, gpu) for gpu in (80, 90, 100, 120)]
    assert refused == [True, False, False, True]


@pytest.mark.parametrize("version", [91002])
def test_stats_in_another_order_are_written_from_9_12(version):
    s = written(Case())
    s._change(s["stats"], strides=packed_strides(s["stats"].dims, (0, 2, 1, 3)))
    assert "make them row-major" in refusal(s, 91100, 90)
    assert not refusal(s, 91200, 90)


@pytest.mark.parametrize(("port", "since"), [("block_mask", 92600), ("dropout", 92800)])
def test_the_sdpa_operation_has_limits_of_its_own_on_blackwell(port, since):
    s = fe.Sketch()
    q, k, v = (s.input(name, [2, 4, 128, 64], HALF) for name in "qkv")
    if port == "block_mask":
        ports = {port: s.input(port, [2, 4, 1, 1], fe.CUDNN_DATA_UINT8)}
    else:
        ports = {f"dropout_{x}": s.input(x, [1, 1, 1, 1], INT64) for x in ("seed", "offset")}
        ports |= {"dropout_probability": 0.25, "stats": True}
    for name, x in s.operation(SDPA, q=q, k=k, v=v, **ports).items():
        s.output(name, x)
    assert port.replace("_", " ") in refusal(s, since - 100, 100)
    assert not refusal(s, since, 100) and not refusal(s, since - 100, 90)


@pytest.mark.parametrize("packed", [False, True])
def test_the_backward_of_packed_sequences_has_limits_for_a_sink(packed):
    s, dims = fe.Sketch(), (2, 4, 128, 64)
    ragged = {"strides": packed_strides(dims, (0, 2, 1, 3))}
    ragged |= {"offsets": s.input("offsets", [3, 1, 1, 1], INT64)} if packed else {}
    ports = {name: s.input(name, dims, HALF, **ragged) for name in ("q", "k", "v", "o", "dod")}
    ports |= {"stats": s.input("stats", [2, 4, 128, 1]), "sink": s.input("sink", [1, 4, 1, 1])}
    for name, x in s.operation(SDPA_BACKWARD, **ports, dsink=[1, 4, 1, 1]).items():
        s.output(name, x)
    assert ("a sink with packed" in refusal(s, 92500, 90)) == packed
    assert ("a sink's gradient" in refusal(s, 92900, 90)) == packed
    assert not refusal(s, 93000, 90)


@pytest.mark.parametrize("version", [91900, 92900])
def test_no_gpu_is_trusted_with_the_gradient_of_sinks_under_dropout(version, monkeypatch):
    """On an H200 with 9.19, rates of 0.25 and 0.5 gave 0.75 and 0.5 of it."""
    with pytest.raises(fe.NotSupportedError, match="dropout with sinks"):
        written(Case(sinks=True, dropout=0.25), backward=True)
    monkeypatch.setattr(limits, "check_backward", lambda *_: None)  # as for fe.graph
    cases = Case(sinks=True, dropout=0.25), Case(sinks=True), Case(dropout=0.25)
    said = [refusal(written(each, backward=True), version, 90) for each in cases]
    assert "dropout with sinks" in said[0] and said[1:] == ["", ""]


@pytest.mark.parametrize("queries", [1, 2])
def test_a_sink_wants_two_queries(queries):
    s, scores = fe.Sketch(), (2, 4, queries, 128)
    q, k = s.input("q", [2, 4, queries, 64], HALF), s.input("k", [2, 4, 128, 64], HALF)
    s.input("sink", [1, 4, 1, 1]), s.output("o", s.sdpa(q, k, k))
    inner = {"dimensions": scores, "strides": packed_strides(scores), "is_virtual": True}
    inner |= {"data_type": "CUDNN_DATA_FLOAT", "byte_alignment": 16}
    softmax = {"operation": "SOFTMAX", "x": "x", "y": "y", "sink": "sink"}
    s = edited(s, {name: inner | {"unique_id": ord(name)} for name in "xy"}, {"softmax": softmax})
    assert ("a sink with one query" in refusal(s, 92900, 90)) == (queries == 1)


@pytest.mark.parametrize(
    ("case", "more", "refusing", "taking", "text"),
    [
        (Case(dropout=0.25), {}, [91101, 91301], [91100, 91400], "dropout, from cuDNN 9.11.1"),
        (Case(queries=1, keys=1152, causal=END, window=9), {}, [91400], [91301, 91401], "9.14.0"),
        (Case(queries=1, keys=1024, causal=END, window=9), {}, [], [91400], ""),
        (Case(keys=1152, causal=END, window=9), {}, [], [91400], ""),
        (Case(keys=1), {}, [91400], [], "one key: add a second"),
        (Case(queries=1, dropout=0.25), {}, [91400], [], "dropout with one query"),
        (wide(272, 128), FP8, [91400], [], "FP8 with a width of 272"),
        (Case(batch=2**16, heads=1, groups=1, queries=2, keys=2), {}, [91400], [], "65,535"),
        (Case(batch=1, heads=2**16, groups=1, queries=2, keys=2), {}, [91400], [], "65,535"),
    ],
)
@pytest.mark.cudnn(">=9.14.1")
def test_a_sketch_refuses_what_no_gpu_takes(case, more, refusing, taking, text):
    for number in refusing:
        with fe.testing.assume_version(number), pytest.raises(fe.NotSupportedError, match=text):
            written(case, **more)
    for number in taking:
        with fe.testing.assume_version(number):
            assert written(case, **more)["o"].dims == (*case.scores[:3], case.value_width)


@pytest.mark.cudnn(">=9.15.1")
def test_a_backward_with_a_bias_after_a_cap_wants_lengths_for_a_part_of_a_tile():
    with pytest.raises(fe.NotSupportedError, match=r"40 keys.*give seq_len_q"):
        written(Case(keys=40, soft_cap=2.0, bias="qk"), **BACKWARD)
    for cure in {"lengths": True}, {"keys": 128}, {"soft_cap": None}:
        case = Case(**{"keys": 40, "soft_cap": 2.0, "bias": "qk"} | cure)
        assert written(case, **BACKWARD)["dq"].dims == (*case.scores[:3], case.width)


@pytest.mark.cudnn(">=9.19")
def test_planning_for_a_gpu_keeps_to_its_limits_unless_it_is_unchecked():
    s, b200 = written(Case(dropout=0.1)), fe.DeviceProperties.named("B200")
    text = r"on compute capability 10\.0, the fused attention of cuDNN .* a dropout of 0\.1"
    with pytest.raises(fe.NotSupportedError, match=text):
        fe.build_plan(s, b200)
    assert not fe.explain(s, b200).supported
    with fe.unchecked():
        assert fe.explain(s, b200).supported


@pytest.mark.cudnn(">=9.19")
def test_the_operation_keeps_to_them_too(monkeypatch):
    torch, b200 = pytest.importorskip("torch"), Device(fe.DeviceProperties.named("B200"))
    monkeypatch.setattr(variants, "device_for", lambda *_: b200)
    monkeypatch.setattr(b200, "_code", lambda source: source)
    monkeypatch.setenv("CUDNNFE_OPS_STORE", "off")
    x = torch.zeros(1, 2, 128, 160).to(torch.float8_e4m3fn)
    with pytest.raises(fe.NotSupportedError, match="widths of 160 and 160: keep them to 128"):
        fe.ops.attention(x, x, x)
