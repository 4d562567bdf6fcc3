import os
from pathlib import Path

import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking import judging
from cudnnfe.model.abi.versions import format_version
from cudnnfe.quirks.fault import EXAMPLES
from cudnnfe.runtime import checking
from cudnnfe.runtime.gpu.cuda import device_count
from cudnnfe.runtime.native.library import library_path
from cudnnfe.tooling.environment.cells import Cell, Outcome
from cudnnfe.tooling.environment.matrix import ask, with_verdict
from cudnnfe.tooling.environment.wheels import Cudnn
from tests.graph_texts import CONVOLUTION, SIGMOID
from tests.graphs import Mode, graph_of, pointwise, tensor


@pytest.fixture
def loaded():
    return Cudnn("loaded", Path(library_path()))


@pytest.fixture
def file(tmp_path):
    def write(text, name="graph.json"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_convolution_is_supported_or_needs_a_gpu(loaded, file):
    (cell,) = ask(loaded, [file(CONVOLUTION)])
    version = fe.cudnnGetVersion()
    assert cell.version == format_version(version)
    if device_count() or version >= 91001:
        assert (cell.supported, cell.builds) == (True, True) and cell.engines > 0
    else:
        assert (cell.outcome, cell.supported, cell.engines) == (Outcome.NEEDS_GPU, None, None)
        assert cell.builds is (True if version >= 90000 else None)


def test_a_refusal_is_given_in_full_even_with_no_gpu(loaded, file):
    (cell,) = ask(loaded, [file(CONVOLUTION.replace("[4, 32, 6, 6]", "[4, 32, 5, 5]"))])
    assert (cell.outcome, cell.builds, cell.supported) == (Outcome.REFUSED, False, False)
    assert "[4, 32, 6, 6]" in cell.detail


@pytest.mark.cudnn(">=9.10.1", reason="older versions take no profile")
@pytest.mark.usefixtures("picky_pointwise")
def test_a_graph_for_the_run_time_compiler_is_supported_even_with_no_driver(loaded, file):
    (cell,) = ask(loaded, [file(SIGMOID)])
    assert (cell.builds, cell.outcome) == (True, Outcome.SUPPORTED)


@pytest.mark.cudnn(">=9.19,<9.30")
def test_a_kernel_that_does_not_compile_is_no_engine(loaded, file):
    s = fe.Sketch()
    x, w, v = (s.input(name, [1, 64, 64], fe.CUDNN_DATA_HALF) for name in "xwv")
    s.output("y", s.gelu(x @ w) @ v)
    (cell,) = ask(loaded, [file(s.build().to_json())])
    assert cell.outcome is Outcome.NO_ENGINE and "does not compile" in cell.detail


@pytest.mark.cudnn(">=9.10.1", reason="older versions take no profile")
def test_the_matrix_judges_a_graph_as_build_plan_does(loaded, file, cudnn_target):
    between = tensor("v", [4, 16, 8, 8], virtual=True)
    unfed = graph_of(pointwise(Mode.EXP, between, tensor("y", [4, 16, 8, 8])), target=cudnn_target)
    matrices = (tensor(uid, [2, 2]) for uid in "xyb")
    flat = graph_of(pointwise(Mode.ADD, *matrices), target=cudnn_target)
    first, second = ask(loaded, [file(unfed.to_json(), "a.json"), file(flat.to_json(), "b.json")])
    assert first.outcome is Outcome.NO_ENGINE and "nothing produces" in first.detail
    assert second.supported is not False


def test_a_crash_is_one_cell_and_the_other_graphs_are_asked(loaded, file, tmp_path, monkeypatch):
    hook = "lambda event, what: event == 'open' and 'poison' in str(what[0]) and die()"
    die = "def die(): print('last words', flush=True); os.kill(os.getpid(), 9)"
    file(f"import os, sys\n{die}\nsys.addaudithook({hook})", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    graphs = [file(CONVOLUTION, name) for name in ("a.json", "poison.json", "b.json")]
    before, crashed, after = ask(loaded, graphs)
    assert (crashed.outcome, crashed.detail) == (Outcome.CRASHED, "SIGKILL: last words")
    assert crashed.supported is None and before.outcome is after.outcome is not Outcome.CRASHED


def test_a_hang_is_a_cell(loaded, file, tmp_path, monkeypatch):
    file("import time; time.sleep(600)", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    cells = ask(loaded, [file(CONVOLUTION)] * 2, timeout=0.2)
    assert [cell.outcome for cell in cells] == [Outcome.TIMED_OUT] * 2


def test_a_library_that_does_not_load_fills_its_cells(file):
    cells = ask(Cudnn("broken", file("text", "libcudnn.so.9")), [file(CONVOLUTION)] * 2)
    assert [cell.outcome for cell in cells] == [Outcome.NOT_LOADED] * 2
    assert "libcudnn.so.9" in cells[1].detail


RAN_RIGHT = judging.Outcome(0, {}, checking.RIGHT)


@pytest.mark.parametrize(
    ("run", "outcome", "wrong", "detail"),
    [
        (RAN_RIGHT, Outcome.RIGHT, (), ""),
        ((7, {}, checking.WRONG, "y"), Outcome.WRONG, (7,), "engine 7 wrong: y"),
        ((7, {}, checking.FAILED, "y", ("odd",)), Outcome.WRONG, (7,), "(known fault: odd): y"),
        ((7, {}, checking.CRASHED, "SIGSEGV"), Outcome.WRONG, (7,), "engine 7 crashed: SIGSEGV"),
        ((None, {}, checking.CRASHED, "SIGFPE"), Outcome.WRONG, (), "before any engine crashed"),
        ((7, {}, checking.CRASHED, "no answer in 9 s"), Outcome.SUPPORTED, (), "7 not verified"),
        ((7, {}, checking.CRASHED, "SIGKILL"), Outcome.SUPPORTED, (), "7 not verified"),
        ((7, {}, checking.UNJUDGED, "complex"), Outcome.SUPPORTED, (), "not verified: complex"),
    ],
)
def test_a_graph_is_right_only_if_every_engine_was(run, outcome, wrong, detail):
    cell = with_verdict(Cell("9", "g", Outcome.SUPPORTED), [RAN_RIGHT, judging.Outcome(*run)])
    assert (cell.outcome, cell.wrong_engines, cell.supported) == (outcome, wrong, True)
    assert detail in cell.detail


@pytest.mark.skipif(device_count() > 0, reason="needs a machine with no GPU")
@pytest.mark.cudnn(">=9.10.1", reason="older versions take no profile")
def test_a_graph_that_could_not_be_run_is_never_called_right(loaded, file):
    first, second = ask(loaded, [file(CONVOLUTION)] * 2, verify=True)
    assert first == second and first.outcome is Outcome.SUPPORTED
    assert first.detail.startswith("not verified") and first.wrong_engines is None
    assert with_verdict(first, []).outcome is Outcome.SUPPORTED


@pytest.mark.gpu
def test_verifying_runs_what_is_supported_and_leaves_a_refusal_alone(loaded, file):
    bad = file(CONVOLUTION.replace("[4, 32, 6, 6]", "[4, 32, 5, 5]"), "bad.json")
    refused, right = ask(loaded, [bad, file(CONVOLUTION)], verify=True)
    assert (refused.outcome, refused.wrong_engines) == (Outcome.REFUSED, None)
    assert (right.outcome, right.wrong_engines) == (Outcome.RIGHT, ()), right.detail


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19", reason="the fault was seen there, on Hopper")
def test_verifying_names_the_engine_that_is_wrong(loaded):
    (cell,) = ask(loaded, [EXAMPLES / "int8_convolution_to_int32.json"], verify=True)
    assert cell.outcome is Outcome.WRONG and {0, 28, 71} & set(cell.wrong_engines)
    assert "known fault: int8_convolution_to_int32" in cell.detail
