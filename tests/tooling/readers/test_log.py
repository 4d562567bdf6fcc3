import gzip
import json
import lzma
import re
from pathlib import Path

import pytest

import cudnnfe as fe
from cudnnfe.model.checks import mistakes
from cudnnfe.model.kinds import KINDS
from cudnnfe.tooling.readers import reading, scanning
from tests.tooling.readers.logs import as_logged, convolution, meaning, write_log

SHARED = Path(__file__).parents[4] / "shared/inputs"


def runs_in(path):
    return [each.runs.total() for each in reading.read(path).graphs]


@pytest.mark.cudnn(">=9.10.1")
def test_every_sample_and_kind_reads_back_as_the_graph_that_made_it(tmp_path):
    code = "import json; print(json.dumps([each.to_json() for each in own_graphs()]))"
    made = [fe.OperationGraph.from_json(x) for x in json.loads(write_log(tmp_path / "log", code))]
    # Where an older cuDNN refuses an operation, its subgraph is left over.
    found = [x for x in fe.read_graphs(tmp_path / "log") if not mistakes(x._plain)]
    made = [each for each in made if not mistakes(each._plain)]
    assert set(map(as_logged, found)) == set(map(as_logged, made))
    if fe.cudnnGetVersion() >= 92900:
        assert {node.TYPE for each in made for node in each._plain.nodes} == set(KINDS)


def test_runs_go_to_the_graph_that_has_their_settings(program):
    path, configs = program
    first, second, third = reading.read(path).graphs
    assert meaning(second.graph) == meaning(convolution(flip=True))
    assert [{str(run.choice): n for run, n in x.runs.items()} for x in (first, second, third)] == [
        {configs[0]: 3},
        {configs[1]: 2},
        {},
    ]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("log.gz", lambda text: gzip.compress(text.encode(), 1)),
        ("log.xz", lambda text: lzma.compress(text.encode(), preset=0)),
        ("log", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("log", lambda text: re.sub("(?m)^", "2026-01-02T03:04:05Z [rank3]:   ", text).encode()),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(program, tmp_path, name, save):
    (tmp_path / name).write_bytes(save(program[0].read_text()))
    assert runs_in(tmp_path / name) == [3, 2, 0]
    assert not reading.read(tmp_path / name).notes


def test_the_lines_of_two_ranks_may_alternate(program, tmp_path):
    lines = program[0].read_text().splitlines(keepends=True)
    (tmp_path / "log").write_text("".join(f"[rank0]: {x}[rank1]: {x}" for x in lines))
    assert runs_in(tmp_path / "log") == [6, 4, 0]


@pytest.mark.parametrize("size", [1500, 40_000])
def test_the_edges_of_windows_lose_nothing(program, monkeypatch, size):
    monkeypatch.setattr(scanning, "WINDOW", size)
    monkeypatch.setattr(reading, "WINDOW", size)
    assert runs_in(program[0]) == [3, 2, 0]


def test_a_log_that_is_cut_off_names_the_last_graph_that_ran(program, read):
    text = program[0].read_text()
    third_run = [each.end() for each in re.finditer(r"cudnnBackendExecute\(\)", text)][2]
    graphs, (note,) = read(text[: third_run + 500])
    assert len(graphs) == 3
    assert (
        "cut off: the last graph that ran is number 2, convolution forward, HALF 4x16x8x8" in note
    )


def test_a_cut_inside_a_graph_gives_those_before_it(program, read):
    text = program[0].read_text()
    graphs, (note,) = read(text[: text.index('"dim":[7,')])
    assert (len(graphs), note) == (2, "the text is cut off: no graph ran")


def test_a_compressed_log_may_be_cut_off_too(program, read):
    graphs, (note,) = read(gzip.compress(program[0].read_bytes())[:-200], "log.gz")
    assert len(graphs) == 3 and "cut off" in note


def test_a_run_that_never_returned_is_a_cut_and_one_that_failed_a_fault(
    program, read, audit, tmp_path
):
    text = program[0].read_text().replace("cudnnHandle_t; val=NULL_PTR;", "cudnnHandle_t:")
    assert "cut off: the last graph that ran is number 1" in read(text)[1][0]
    ending = re.findall("i! Process=.*", text)[-1]
    text += (
        "I! CuDNN (v91900 56) function cudnnBackendExecute() called:\n"
        f"i!     status: type=cudnnStatus_t; val=CUDNN_STATUS_EXECUTION_FAILED (5000);\n{ending}\n"
    )
    assert read(text)[1] == []
    status, report = audit(tmp_path / "paste.txt")
    assert (status, report["graphs"][0]["failure"]) == (1, "CUDNN_STATUS_EXECUTION_FAILED")


def test_what_is_not_known_is_not_dropped_in_silence(program, read):
    text = program[0].read_text().replace('"dim":[7,', '"sparsity":2,"dim":[7,')
    graphs, (note,) = read(text)
    line = text[: text.index("sparsity")].count("\n") + 1
    assert len(graphs) == 2 and f"line {line}: " in note and '"sparsity" in a tensor' in note


def test_an_audit_that_missed_a_graph_cannot_tell(program, audit, tmp_path):
    (tmp_path / "log").write_text(program[0].read_text().replace('"dim":[7,', '"dim":[7,,'))
    assert audit(tmp_path / "log")[0] == 3


def test_the_json_of_one_line_may_be_copied_out(program, read):
    logged = json.loads(re.search("type=json; val=(.*);", program[0].read_text())[1])
    (graph,), _ = read(json.dumps(logged, indent=2))
    assert as_logged(graph) == as_logged(convolution(flip=False))


def test_a_log_with_no_json_is_said_to_be_one(program, read):
    with pytest.raises(fe.BadParamError, match=r"cuDNN 9\.\d+\.\d+, which logs no JSON"):
        read(re.sub(".*type=json.*\n", "", program[0].read_text()))


@pytest.mark.cudnn("<9")
def test_cudnn_8_logs_no_json(tmp_path):
    write_log(tmp_path / "log", "from tests.graphs import tensor; tensor('x', [1, 2, 3, 4])")
    with pytest.raises(fe.BadParamError, match=r"cuDNN 8\..*logs no JSON"):
        fe.read_graphs(tmp_path / "log")


@pytest.mark.parametrize(
    "path",
    [
        x
        for name in ("logs", "pastes")
        for x in sorted(SHARED.glob(f"{name}/*"))
        if x.stem != "expected"
    ],
    ids=lambda path: path.name,
)
def test_real_programs_texts_have_the_graphs_that_are_expected(path):
    found = [
        {
            "operations": sorted(
                each["operation"] for each in json.loads(x.to_json())["operations"]
            ),
            "tensors": sorted(list(each.dims) for each in x.tensors if not each.virtual),
        }
        for x in fe.read_graphs(path)
    ]
    assert found == json.loads(path.with_name("expected.json").read_text())[path.name]


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the logs of real programs")
def test_pytorchs_attention_has_its_runs_its_scalars_and_its_scratch(audit):
    from cudnnfe.compiler.checking.exam import scratch_of

    path = SHARED / "logs" / "torch_attention.log.xz"
    rows = audit(path)[1]["graphs"]
    assert [(x["runs"], x["config"], x["gpu"][:11]) for x in rows] == [
        (2, "eng2_k24=7", "NVIDIA H100"),
        (2, "eng6_k24=26", "NVIDIA H100"),
    ]
    forward, backward = (each.graph for each in reading.read(path).graphs)
    assert [forward.tensors[uid].default for uid in (5, 11)] == [64**-0.5, float("-inf")]
    assert (scratch_of(forward), sorted(scratch_of(backward))) == ([], [13, 30])
