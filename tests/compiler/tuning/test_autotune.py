import _thread
import re
import sqlite3
import threading

import pytest

import cudnnfe as fe
from cudnnfe.compiler.tuning.candidates import Limits
from cudnnfe.frontend.execution.timing import stopwatch
from cudnnfe.runtime.gpu.cuda import pause
from samples.normalization.genstats import OUT_CHANNELS, genstats_graph
from tests.graphs import Mode, conv_graph, fused_graph

COMPILED = fe.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION
QUICK = {"exclude_notes": [COMPILED]}


def limits(graph=None, configs=None, workspace=None, deterministic=False, notes=(), budget=None):
    return Limits.of(graph, configs, workspace, deterministic, notes, budget, False)


def test_labels_are_stable_and_leave_defaults_out():
    assert limits().label == "autotune {}"
    assert limits(workspace=0).label == 'autotune {"max_workspace": 0}'
    same = limits(notes=[fe.NumericalNote_t.NONDETERMINISTIC])
    assert limits(deterministic=True).label == same.label != limits().label


def test_notes_of_two_kinds_with_one_number_differ():
    assert limits(notes=[COMPILED]) != limits(notes=[fe.CUDNN_NUMERICAL_NOTE_TENSOR_CORE])


@pytest.mark.parametrize("options", [{"workspace": -1}, {"budget": -1}, {"budget": float("nan")}])
def test_a_negative_limit_is_refused(options):
    with pytest.raises(fe.BadParamError):
        limits(**options)


def test_a_config_of_another_graph_is_refused(cudnn_target):
    configs = fe.get_heuristics_list([fe.HeurMode_t.A], conv_graph(cudnn_target), fe.AllowAll)
    with pytest.raises(fe.BadParamError, match="another graph"):
        limits(fused_graph(cudnn_target), configs)


def test_tuning_needs_a_handle():
    with pytest.raises(TypeError, match="wants a Handle"):
        fe.autotune(None, None)


def test_the_winner_is_right_and_heads_the_table(handle, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    plan = fe.autotune(conv_graph(), handle, check=True, table=True, **QUICK)
    printed = capsys.readouterr()
    _, first, *rest = printed.out.splitlines()
    assert first.split()[0] == plan.getTag().removeprefix("ConvFwd_") and "chosen" in first
    times = [float(re.findall(r" (\d+\.\d) ", line)[0]) for line in rest if "excluded" not in line]
    assert len(times) > 5 and 0 < plan.getExecutionTime() * 1000 <= min(times) + 0.05
    assert printed.err == ""


def test_the_limits_hold(handle):
    notes = [COMPILED, fe.NumericalNote_t.TENSOR_CORE]
    plan = fe.autotune(
        conv_graph(), handle, max_workspace=0, deterministic=True, exclude_notes=notes
    )
    banned = {fe.CUDNN_NUMERICAL_NOTE_TENSOR_CORE, fe.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}
    assert (plan.getWorkspaceSize(), banned & set(plan.getAllNumericNotes())) == (0, set())


def test_when_the_limits_leave_nothing_the_error_says_why(handle):
    with pytest.raises(fe.NotSupportedError, match="excluded: CUDNN_BEHAVIOR_NOTE_RUNTIME"):
        fe.autotune(fused_graph(activation=Mode.SIN), handle, **QUICK)


def test_a_budget_of_nothing_still_gives_a_plan(handle, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    plan = fe.autotune(conv_graph(), handle, time_budget=0, table=True, **QUICK)
    assert fe.testing.verify(plan, handle).passed
    assert "out of time" in capsys.readouterr().out


def test_a_terminal_gets_a_progress_bar(handle, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fe.autotune(conv_graph(), handle, **QUICK)
    assert re.search(r"(?s)compiling.*timing.*100%", capsys.readouterr().err)


def test_a_store_answers_the_same_question_only(handle, tmp_path, capsys):
    store = fe.PlanStore(tmp_path / "plans")
    tuned = fe.autotune(conv_graph(), handle, store=store, **QUICK)
    again = fe.autotune(conv_graph(), handle, store=store, table=True, **QUICK)
    assert (again.getTag(), again.getExecutionTime()) == (tuned.getTag(), tuned.getExecutionTime())
    assert "nothing was timed" in capsys.readouterr().out
    fe.autotune(conv_graph(), handle, store=store, max_workspace=0, **QUICK)
    assert len(store) == 2


def test_a_store_that_cannot_be_written_does_not_cost_the_plan(handle, tmp_path):
    store = fe.PlanStore(tmp_path / "plans")
    store.save(fe.build_plan(conv_graph(), handle))
    database = sqlite3.connect(store.path)
    database.execute("CREATE TRIGGER t BEFORE INSERT ON plans BEGIN SELECT RAISE(FAIL, 'no'); END")
    database.close()
    with pytest.warns(RuntimeWarning, match="was not stored"):
        assert fe.autotune(conv_graph(), handle, store=store, **QUICK).getExecutionTime() > 0


def test_check_passes_over_an_engine_that_computes_something_else(handle):
    graph = genstats_graph(handle, OUT_CHANNELS, slope=0.5)
    configs = fe.EngineHeuristicsBuilder().setOperationGraph(graph).build().getEngineConfig(1)
    with pytest.raises(fe.NotSupportedError, match="failed the check"):
        fe.autotune(graph, handle, configs=configs, check=True, allow_known_faults=True)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals")
def test_ctrl_c_stops_the_threads_and_the_handle_works_on(handle):
    graph, before = fused_graph(activation=Mode.COS), threading.active_count()

    def interrupt_once_compiling():
        while not any(each.name.startswith("cudnnfe-compile") for each in threading.enumerate()):
            pass
        _thread.interrupt_main()

    watcher = threading.Thread(target=interrupt_once_compiling, daemon=True)
    watcher.start()
    with pytest.raises(KeyboardInterrupt):
        fe.autotune(graph, handle)
    watcher.join()
    for thread in threading.enumerate()[before:]:
        thread.join(30)
    assert threading.active_count() == before
    assert fe.testing.verify(fe.build_plan(conv_graph(), handle), handle).passed


def test_a_pause_holds_the_stream_back(handle):
    with stopwatch(handle) as measure:
        assert measure(lambda: pause(handle._stream_in_use, 20_000)) >= 20
