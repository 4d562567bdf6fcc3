import pickle
from dataclasses import replace

import numpy as np
import pytest

import cudnnfe as fe
from benchmarks.attention_cases import ALONE, BY_HEAD, END, Case, by_pytorch, combination
from cudnnfe.compiler.planning.asking import ask
from cudnnfe.compiler.planning.inert import in_child
from cudnnfe.model.attention import limits
from cudnnfe.model.editing import with_tensors
from cudnnfe.model.files.writer import to_json
from cudnnfe.model.graph_api.lowering import Lowering
from cudnnfe.model.layout import packed_strides
from cudnnfe.model.node import Graph
from cudnnfe.model.reference.evaluation import Schedule
from cudnnfe.model.reference.inputs import complete
from cudnnfe.model.reference.tolerance import estimate
from cudnnfe.quirks.catalogue import catalogue_matches
from tests import simulation
from tests.model.writing.compiling import first_plan

pytest.importorskip("torch")

HALF, E4M3 = fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_FP8_E4M3
INT32, INT64 = fe.CUDNN_DATA_INT32, fe.CUDNN_DATA_INT64
CASES = [*ALONE, *map(combination, range(12))]
SCALES = {"descale_q": 0.5, "descale_k": 0.25, "descale_v": 2.0, "scale_o": 8.0}

pytestmark = pytest.mark.cudnn(">=9.10.2")


@pytest.fixture(autouse=True)
def any_version(request, monkeypatch):
    """Let a test choose the version whose forms are written, which needs no cuDNN."""
    if "version" in request.fixturenames:
        version = request.getfixturevalue("version")
        monkeypatch.setattr("cudnnfe.frontend.sketch.get_backend_version", lambda: version)


def written(case, backward=False, dtype=HALF, stats="stats", **more):
    s, arrays = fe.Sketch(), case.arrays()
    arrays |= case.paged(arrays) if case.page else {}

    def layout(name, dims):
        if not case.packed:
            return {}
        offsets = s.input(f"{name}_offsets", [case.batch + 1, 1, 1, 1], INT64)
        return {"strides": packed_strides(dims, (0, 2, 1, 3)), "offsets": offsets}

    def matrices(name, like=None):
        dims = arrays[like or name].shape
        return s.input(name, dims, dtype, **layout(name, dims))

    options = case.options | more
    if case.bias:
        options["bias"] = s.input("bias", arrays["bias"].shape, dtype)
    for name in ("seq_len_q", "seq_len_kv") if case.has_lengths else ():
        options[name] = s.input(name, [case.batch, 1, 1, 1], INT32)
    for name in ("seed", "offset") if case.dropout else ():
        options[name] = s.input(name, [1, 1, 1, 1], INT64)
    for name in arrays.keys() & BY_HEAD:
        options[name] = s.input(name, [1, case.heads, 1, 1])
    if case.page:
        dims = [case.batch, 1, arrays["page_table"].shape[1], 1]
        options["page_table"] = s.input("page_table", dims, INT32)
    q, k, v = map(matrices, "qkv")
    if backward:
        given = matrices("do"), q, k, v, matrices("o", "do"), s.input(stats, [*q.dims[:3], 1])
        gradients = s.attention_backward(*given, bias_gradient=case.trains_bias, **options)
        names = "dq", "dk", "dv", *["dbias"] * case.trains_bias, *["dsinks"] * case.sinks
        results = dict(zip(names, gradients, strict=True))
    else:
        results = {"o": s.attention(q, k, v, stats=stats, **options)}
    for name, result in results.items():
        s.output(name, result, **layout(name, result.dims))
    return s


def taken(s, arrays):
    """Pick what a sketch reads, with the transposes that it has added."""
    arrays = arrays | {f"{name}.T": arrays[name].swapaxes(2, 3) for name in "kv"}
    arrays |= {name: arrays[name].reshape(1, -1, 1, 1) for name in arrays.keys() & BY_HEAD}
    read = {each.name or chr(each.uid) for each in s._plain.tensors.values()}
    return {name: x for name, x in arrays.items() if name in read}


def evaluated(case, arrays, dtype=HALF):
    """Return what the forward and then the backward give, and what PyTorch does."""
    kept = np.random.default_rng(1).random(case.scores) >= case.dropout
    given = arrays | {"kept": kept} | (case.paged(arrays) if case.page else {})
    s = written(case, dtype=dtype)
    results = fe.testing.evaluate(s, taken(s, given))
    found = {name: results[name] for name in ("o", "stats")}
    if not case.page:
        s = written(case, backward=True, dtype=dtype)
        results = fe.testing.evaluate(s, taken(s, given | found))
        found |= {name: results[name] for name in ("dq", "dk", "dv", "dbias") if name in results}
        found |= {"dsinks": results["dsinks"].ravel()} if case.sinks else {}
    expected = by_pytorch(case, arrays, kept)
    del found["stats"]
    return found, expected


def assert_close(found, expected):
    for name, values in found.items():
        margin = 4e-3 * max(1, abs(expected[name]).max())
        np.testing.assert_allclose(values.astype(float), expected[name], 0, margin, err_msg=name)


@pytest.mark.parametrize("version", [91900, 92900])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_form_computes_what_pytorch_does(case, version):
    assert_close(*evaluated(case, case.arrays()))


@pytest.mark.parametrize("version", [90600, 91002])
@pytest.mark.parametrize(
    "case", [Case(keys=128), Case(lengths=True, causal=True), Case(page=8)], ids=str
)
def test_so_do_the_forms_from_before_the_sdpa_operation(case, version):
    assert "SDPA" not in repr(written(case))
    assert_close(*evaluated(case, case.arrays()))


@pytest.mark.parametrize("version", [90000])
def test_the_first_cudnn_9_has_a_forward_within_the_limits_of_nvidias_frontend(version):
    case = Case(causal=True, lengths=True)
    s, arrays = written(case), case.arrays()
    found = fe.testing.evaluate(s, taken(s, arrays))["o"]
    rows = np.arange(case.queries)[:, None] < arrays["seq_len_q"].reshape(-1, 1, 1, 1)
    assert_close({"o": np.where(rows, found, 0)}, by_pytorch(case, arrays))
    with pytest.raises(fe.NotSupportedError, match=r"paged cache needs cuDNN 9\.5"):
        written(Case(page=8))
    with pytest.raises(fe.VersionError, match=r"backward needs cuDNN 9\.6"):
        written(case, backward=True)


@pytest.mark.parametrize("version", [91900, 92900])
@pytest.mark.parametrize("how", ["bias", "lengths", "alignment"])
def test_a_row_with_no_key_gives_zeros(how, version):
    case = Case(bias="qk") if how == "bias" else Case(causal=END, lengths=True)
    arrays = case.arrays()
    if how == "bias":
        arrays["bias"][..., 0, :] = -np.inf
    else:
        arrays["seq_len_q"][:], arrays["seq_len_kv"][:] = 24, 0 if how == "lengths" else 23
    found, expected = evaluated(case, arrays)
    assert not found["o"][:, :, 0].any() and not found["dq"][:, :, 0].any()
    assert_close(found, expected)


@pytest.mark.parametrize("case", [Case(), Case(causal=True, groups=2, lengths=True)], ids=str)
def test_fp8_takes_its_scales(case):
    arrays = {n: np.round(x * 2) / 2 if x.ndim > 1 else x for n, x in case.arrays().items()}
    s = written(case, dtype=E4M3, scales=SCALES)
    results = fe.testing.evaluate(s, taken(s, arrays))
    real = arrays | {name: arrays[name] * SCALES[f"descale_{name}"] for name in "qkv"}
    expected = by_pytorch(case, real)["o"]
    np.testing.assert_allclose(results["o"].astype(float) / 8, expected, 0.07, 0.15)
    np.testing.assert_allclose(results["amax_o"].item(), abs(expected).max(), 0.05)


@pytest.mark.parametrize(
    ("case", "version", "one"),
    [
        (Case(groups=2), 91400, True),
        (Case(lengths=True), 91400, False),
        (Case(page=8), 91900, True),
        (Case(causal=END, queries=1), 91900, True),
        (Case(causal=True), 91900, False),
        (Case(window=4, bias="qk", soft_cap=2.0), 92100, True),
        (Case(dropout=0.1), 92900, False),
    ],
    ids=str,
)
def test_the_sdpa_operation_is_written_where_it_serves(case, version, one):
    s = written(case)
    assert (s._plain.tag == "SDPA_FWD_") == one
    assert any(each.name == "k.T" for each in s.tensors) != (one or bool(case.page))


@pytest.mark.parametrize("version", [91900])
def test_the_causal_forms_have_the_operations_that_pytorch_runs(version):
    case = Case(causal=True)
    assert written(case)._plain.tag == (
        "Matmul_MUL_GEN_INDEX_GEN_INDEX_CMP_GE_BINARY_SELECT_"
        "Reduction_SUB_EXP_Reduction_LOG_ADD_DIV_Matmul_"
    )
    logged = (
        "Matmul Matmul MUL Reshape MUL SUB GEN_INDEX GEN_INDEX CMP_GE BINARY_SELECT EXP Reshape "
        "Matmul Reduction MUL SUB MUL MUL Matmul IDENTITY Reshape Matmul"
    )
    assert sorted(node.tag for node in written(case, True)._plain.nodes) == sorted(logged.split())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_cudnn_offers_one_engine_for_each_form(case):
    case, h100 = replace(case, keys=128), fe.DeviceProperties.named("H100")
    sketches = [written(case), written(case, stats=None)]
    for s in sketches if case.page else [*sketches, written(case, backward=True)]:
        assert ask(s._plain, h100).engine, s


@pytest.mark.parametrize("case", [Case(), Case(window=9, groups=2, lengths=True)], ids=str)
def test_cudnn_offers_one_for_fp8(case, h200):
    assert ask(written(case, dtype=E4M3, scales=SCALES)._plain, h200).engine


@pytest.mark.cudnn(">=9.19")
@pytest.mark.parametrize("backward", [False, True])
def test_the_kernel_of_many_options_compiles(backward, h200):
    case = Case(groups=2, window=9, soft_cap=2.0, dropout=0.1, bias="hqk", lengths=True)
    outcome = in_child(first_plan, written(case, backward)._plain, h200)
    if "RUNTIME_PREREQUISITE_MISSING" in outcome:
        pytest.skip("needs NVRTC")
    assert "cuLibraryLoadData" in outcome  # which only a driver can do


@pytest.mark.parametrize("version", [91900, 92900])
@pytest.mark.parametrize("causal", [False, True])
def test_a_run_gives_a_scale_that_is_passed_by_value(causal, version):
    s, arrays = fe.Sketch(), Case().arrays()
    q, k, v = (s.input(name, arrays[name].shape, HALF) for name in "qkv")
    factor = s.input("scale", [1, 1, 1, 1], by_value=True)
    s.output("o", s.attention(q, k, v, causal=causal, scale=factor))
    for scale in (0.1, 0.7):
        found = fe.testing.evaluate(s, taken(s, arrays | {"scale": scale}))
        assert_close({"o": found["o"]}, by_pytorch(Case(causal=causal, scale=scale), arrays))


@pytest.mark.parametrize("version", [92900])
def test_no_limit_on_the_workspace_brings_the_atomics_back(version, monkeypatch):
    monkeypatch.setenv("CUDNN_FRONTEND_ATTN_DP_WORKSPACE_LIMIT", "0")
    assert not limits.sums_dq(written(Case(), backward=True, deterministic=True)._plain)


@pytest.mark.parametrize("backward", [False, True])
def test_a_file_and_a_pickle_keep_the_graph(backward):
    s = written(Case(packed=True, window=3, groups=2, soft_cap=2.0), backward)
    assert fe.Sketch.from_json(s.to_json())._plain.tag == s._plain.tag
    assert pickle.loads(pickle.dumps(s)).to_json() == s.to_json()
    assert s["q"].offsets is s["q_offsets"]


@pytest.mark.parametrize("version", [91900])
def test_a_key_that_the_graph_computes_is_transposed_in_it(version):
    case, s = Case(causal=True), fe.Sketch()
    arrays = case.arrays()
    q, k, v = (s.input(name, arrays[name].shape, HALF) for name in "qkv")
    s.output("o", s.attention(q, -k, v, causal=True))
    found = fe.testing.evaluate(s, {"q": arrays["q"], "k": -arrays["k"], "v": arrays["v"]})
    assert_close({"o": found["o"]}, by_pytorch(case, arrays))


@pytest.mark.parametrize("version", [91900, 92900])
def test_the_graph_may_compute_the_bias(version):
    case, s = Case(bias="qk"), fe.Sketch()
    arrays = case.arrays()
    q, k, v, bias = (s.input(name, arrays[name].shape, HALF) for name in ("q", "k", "v", "bias"))
    s.output("o", s.attention(q, k, v, bias=-bias))
    found = fe.testing.evaluate(s, taken(s, arrays | {"bias": -arrays["bias"]}))
    assert_close({"o": found["o"]}, by_pytorch(case, arrays))


@pytest.mark.parametrize("version", [91900, 92900])
@pytest.mark.parametrize("case", [Case(), Case(window=4, bias="qk", sinks=True)], ids=str)
def test_a_sketch_has_the_operations_that_the_graph_api_gives_cudnn(case, version):
    if version > fe.cudnnGetVersion():
        pytest.skip("needs that cuDNN")

    def tensor(name):
        held = fe.DataType_t.FLOAT if name == "sinks" else fe.DataType_t.HALF
        described = fe.graph.Tensor_attributes().set_dim(s[name].dims).set_data_type(held)
        return graph.tensor(described.set_stride(s[name].strides))

    with fe.testing.assume_version(version):
        s, graph, wide = written(case), fe.graph.Graph(), fe.DataType_t.FLOAT
        graph.set_io_data_type(fe.DataType_t.HALF).set_intermediate_data_type(wide)
        how = fe.graph.SDPA_attributes().set_attn_scale(0.25).set_generate_stats(True)
        if case.window:
            how.set_causal_mask(True).set_sliding_window_length(case.window)
            how.set_bias(tensor("bias")).set_sink_token(tensor("sinks"))
        for result in graph.set_compute_data_type(wide).sdpa(*map(tensor, "qkv"), how):
            result.set_output(True)
        graph.validate()
        theirs = Lowering(graph).lowered().graph
    assert sorted(x.tag for x in s._plain.nodes) == sorted(x.tag for x in theirs.nodes)


@pytest.mark.parametrize("version", [91900])
@pytest.mark.parametrize(
    ("case", "more", "text"),
    [
        (Case(), {"dtype": fe.CUDNN_DATA_FLOAT}, "q of type FLOAT: use HALF"),
        (Case(value_width=12), {}, "v of width 12: pad it to a multiple of 8"),
        (Case(width=24), {"dtype": E4M3}, "q of width 24: pad it to a multiple of 16"),
        (Case(), {"scales": SCALES}, "scales with HALF"),
        (Case(causal=END, bias="qk"), {}, '"bottom_right" with bias'),
        (Case(causal=END, dropout=0.1), {}, '"bottom_right" with dropout'),
        (Case(window=3, queries=50), {}, "a window with more queries than keys: give seq_len_q"),
        (Case(alibi=True), {}, "alibi_slopes .* without causal=True"),
        (Case(sinks=True, queries=1), {}, "sinks with one query"),
        (Case(sinks=True, packed=True), {"backward": True}, "sinks with offsets"),
        (Case(page=10), {}, "pages of 10 keys"),
        (Case(bias="qk"), {"dtype": E4M3}, "FP8 with bias"),
        (Case(queries=1), {"dtype": E4M3}, "FP8 with one query"),
        (Case(), {"dtype": E4M3, "backward": True}, "FP8, which is for the forward"),
        (Case(width=264), {"backward": True}, "a width of 264"),
        (Case(bias="bk"), {"backward": True}, "bias_gradient for"),
        (Case(queries=1), {"backward": True}, "one query, for which .* NaN: give seq_len_q"),
        (Case(keys=192, bias="qk"), {"backward": True}, "192 keys, for which .* NaN"),
    ],
)
def test_what_cudnn_cannot_run_is_refused_by_name(case, more, text, version):
    with pytest.raises(fe.NotSupportedError, match=text):
        written(case, **more)


@pytest.mark.parametrize(
    ("version", "case", "dtype", "text"),
    [
        (8907, Case(), HALF, "attention needs cuDNN 9.0.0; 8.9.7 is loaded"),
        (90501, Case(bias="qk"), HALF, "with a bias, a window or .* needs cuDNN 9.10.2"),
        (91200, Case(sinks=True), HALF, "with sinks needs cuDNN 9.13.0"),
        (91400, Case(page=8), E4M3, "FP8 with a page_table needs cuDNN 9.15.0"),
    ],
)
def test_what_a_later_cudnn_runs_is_refused_with_its_version(version, case, dtype, text):
    with pytest.raises(fe.VersionError, match=text):
        written(case, dtype=dtype)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"causal": "left"}, fe.BadParamError, "causal is True, False"),
        ({"window": 0}, fe.BadParamError, "1 or more"),
        ({"window": 1.5}, TypeError, "window"),
        ({"soft_cap": 0}, fe.BadParamError, "soft_cap must be positive"),
        ({"scale": float("nan")}, fe.BadParamError, "scale must be finite"),
        ({"scale": "one"}, fe.BadParamError, "by_value=True"),
        ({"sinks": "n"}, fe.BadParamError, r"sinks should be FLOAT \[1, 4, 1, 1\]"),
        ({"dropout": 1}, fe.BadParamError, "less than 1"),
        ({"dropout": 0.5}, fe.BadParamError, "a seed and an offset"),
        ({"bias": 3}, TypeError, "bias"),
        ({"bias": "q"}, fe.BadParamError, r"bias should be HALF or FLOAT \[2, 4, 8, 8\]"),
        ({"k": "three"}, fe.BadParamError, "v should be"),
        ({"k": "three", "v": "three"}, fe.BadParamError, "4 heads are no multiple of k's 3"),
        ({"k": "spaced"}, fe.NotSupportedError, "k with strides"),
        ({"seq_len_q": "n"}, fe.BadParamError, "both seq_len_q and seq_len_kv"),
        ({"page_table": "n"}, fe.BadParamError, "wants seq_len_q"),
        ({"scales": {"q": 1}}, fe.BadParamError, "scales has no 'q'"),
        ({"stats": "q", "window": 2}, fe.BadParamError, "is taken"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_sketch_as_it_was(options, error, text):
    s = fe.Sketch()
    ports = {name: s.input(name, [2, 4, 8, 16], HALF) for name in "qkv"}
    s.input("three", [2, 3, 8, 16], HALF), s.input("n", [2, 1, 1, 1], INT32)
    s.input("spaced", [2, 4, 8, 16], HALF, strides=[640, 160, 20, 1])
    s.input("one", [1, 1, 1, 1])
    before = s.to_json()
    tensors = options.keys() - {"causal", "stats"}
    named = {n: s[x] for n, x in options.items() if isinstance(x, str) and n in tensors}
    with pytest.raises(error, match=text):
        s.attention(**ports | options | named)
    assert s.to_json() == before


def test_offsets_have_an_entry_more_than_the_batch():
    s = fe.Sketch()
    with pytest.raises(fe.BadParamError, match=r"INT32 or INT64 \[3, 1, 1, 1\]"):
        s.input("q", [2, 4, 8, 16], offsets=s.input("starts", [2, 1, 1, 1], INT64))


@pytest.mark.cudnn("<9.29")
def test_fp8_with_a_bias_is_kept_from_the_engines(h200, monkeypatch):
    monkeypatch.setattr(limits, "check_forward", lambda *_: None)
    answer = fe.explain(written(Case(bias="hqk"), dtype=E4M3), h200)
    assert not answer.supported and "can crash on attention in FP8 with a bias" in str(answer)


@pytest.mark.parametrize("version", [91900])
@pytest.mark.parametrize("backward", [False, True])
def test_verify_has_a_tolerance_for_every_element_under_a_window(backward, version):
    schedule = Schedule(written(Case(window=5, soft_cap=2.0), backward)._plain)
    estimates = estimate(schedule, complete(schedule, {}, 0)).values()
    assert all(np.isfinite(each.margin).all() for each in estimates)


@pytest.mark.parametrize("version", [91900, 92900])
def test_the_inputs_of_a_check_suit_sinks_and_alibi(version):
    s = written(Case(batch=6, sinks=True, alibi=True, causal=True, lengths=True), backward=True)
    inputs = complete(Schedule(s._plain), {}, 0)
    slopes, queries = (inputs[s[name].uid] for name in ("alibi_slopes", "seq_len_q"))
    assert slopes.min() > 0 < slopes.std() and (queries == 24).all()


@pytest.mark.gpu
@pytest.mark.parametrize("case", [x for x in ALONE if not x.has_lengths and not x.dropout], ids=str)
@pytest.mark.parametrize("backward", [False, True])
def test_the_engine_agrees_with_the_reference(case, backward):
    case, handle = replace(case, queries=100, keys=256, width=64, value_width=64), fe.Handle()
    assert fe.testing.verify(fe.build_plan(written(case, backward), handle), handle).passed


def test_a_bias_has_no_gradient_under_a_soft_cap():
    with pytest.raises(fe.NotSupportedError, match="bias_gradient with soft_cap"):
        written(Case(bias="qk"), backward=True, soft_cap=2.0)


@pytest.mark.cudnn(">=9.19")
@pytest.mark.parametrize("version", [91900])
@pytest.mark.parametrize(
    ("case", "backward"),
    [
        (Case(window=3, queries=40, keys=24, lengths=True), False),  # which has rows with no key
        (Case(causal=True, keys=16, page=8), False),  # whose keys could be taken for values
        (Case(lengths=True), True),
        (Case(sinks=True, alibi=True, causal=True), True),
    ],
    ids=str,
)
def test_a_program_runs_a_faulty_form_in_steps(case, backward, version, h200):
    nodes = written(case, backward)._plain.nodes
    graph = Graph(tuple(x.replace(alpha1=0.5) if x.tag == "EXP" else x for x in nodes))
    program = fe.build_program(graph, h200)
    assert len(program.steps) > 2 and simulation.verify(program).passed


@pytest.mark.parametrize("version", [91900])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_form_has_a_known_fault_even_as_a_log_shows_it(case, version):
    for backward in (False, True)[: 1 if case.page else 2]:
        graph = written(replace(case, lengths=True), backward)._plain
        logged = with_tensors(graph, lambda _: {"reordering": fe.CUDNN_TENSOR_REORDERING_NONE})
        assert catalogue_matches(graph) == catalogue_matches(logged) == []


@pytest.mark.cudnn("<9.29")
@pytest.mark.parametrize("backward", [False, True])
def test_features_that_are_not_dense_are_kept_from_the_engines(backward, h200):
    graph = written(Case(dropout=0.1, lengths=True), backward)._plain
    q = graph.tensors[ord("q")]
    spaced = with_tensors(graph, {q: {"strides": tuple(2 * n for n in q.strides)}}.get)
    with pytest.raises(fe.NotSupportedError, match="features are not dense"):
        fe.build_plan(fe.Sketch.from_json(to_json(spaced)), h200)
