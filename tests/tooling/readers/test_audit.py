import json
import os
import re
import signal
import subprocess
import sys
from math import inf
from types import SimpleNamespace

import pytest

import cudnnfe as fe
from cudnnfe.compiler.planning.search import Search
from cudnnfe.runtime.native.library import library_path
from cudnnfe.tooling.cli import main
from cudnnfe.tooling.readers import report, steering
from cudnnfe.tooling.readers.against import device_for
from cudnnfe.tooling.readers.audit import Row, Timing, Verdict
from cudnnfe.tooling.readers.findings import Choice, Run
from cudnnfe.tooling.readers.replay import candidates_of, config_like, ladder_of, replay
from tests.tooling.readers.logs import command, convolution
from tests.tooling.readers.pastes import XLA

needs_profiles = pytest.mark.cudnn(">=9.10.1")


def engine_of(config):
    return int(config.partition("_")[0].removeprefix("eng"))


def test_the_table_has_each_graph_with_its_runs_and_its_engine(program, capsys):
    assert main(["audit", str(program[0])]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "convolution" in line]
    assert [row[-3:] for row in rows] == [
        ["3", program[1][0], "none"],
        ["2", program[1][1], "none"],
        ["0", "-", "-"],
    ]


@pytest.mark.parametrize("seen", [True, False])
def test_a_known_fault_fails_the_audit_and_gets_a_rule(program, audit, plant, tmp_path, seen):
    plant(engine_of(config := program[1][0]), 99, seen=seen)
    status, found = audit(program[0], "--errata", tmp_path / "errata.json")
    assert (status, found["fault_found"]) == (1, True)
    assert [(x["name"], x["sure"]) for x in found["graphs"][0]["faults"]] == [("planted", seen)]
    assert fe.load_from_config(rules := {}, tmp_path / "errata.json")
    tags = f"ConvFwd_{config}", "ConvFwd_eng99", "ConvFwd_eng98", f"ConvBwdData_{config}"
    assert [fe.check_errata(rules, x, None, lambda: True) for x in tags] == [
        True,
        True,
        False,
        False,
    ]


def test_a_fault_of_another_engine_is_none(program, audit, plant):
    plant(99)
    assert audit(program[0])[0] == 0


def test_against_the_same_cudnn_each_graph_keeps_its_engine(program, audit):
    status, found = audit(program[0], "--against", library_path())
    outlooks = [(x["against"]["supported"], x["against"]["keeps_engine"]) for x in found["graphs"]]
    assert (status, outlooks) == (0, [(True, True), (True, True), (True, None)])


@needs_profiles
def test_against_tells_of_no_engine_and_of_a_new_fault(audit, tmp_path):
    from cudnnfe.quirks.catalogue import CATALOGUE

    (fault,) = (each for each in CATALOGUE if each.name == "int8_convolution_to_int32")
    (tmp_path / "text").write_text(XLA.replace("f16", "s32") + fault.example)
    status, found = audit(tmp_path / "text", "--against", library_path())
    first, second = (each["against"] for each in found["graphs"])
    assert (status, first["supported"]) == (1, False)
    assert (fault.name in second["new_faults"]) == (second["first_choice"] in fault.engines)


# Running a command


@needs_profiles
def test_threads_and_processes_are_all_counted(audit):
    inner = command("run(plan_of(convolution(batch=9)), 5)")
    code = f"""
from concurrent.futures import ThreadPoolExecutor
child, plan = subprocess.Popen({inner!r}), plan_of(convolution())
list(ThreadPoolExecutor(4).map(run, [plan] * 4, [100] * 4))
child.wait()
"""
    status, found = audit("--", *command(code))
    assert (status, sorted(x["runs"] for x in found["graphs"]), found["notes"]) == (0, [5, 400], [])


@needs_profiles
def test_the_log_gives_its_room_back_while_the_command_runs(audit):
    code = """
import time
run(plan_of(convolution()), 2000)
log, end = Path(os.environ["CUDNN_LOGDEST_DBG"].replace("%i", str(os.getpid()))), time.time() + 20
while log.stat().st_blocks * 512 > log.stat().st_size / 10 and time.time() < end:
    time.sleep(0.02)
sys.exit(time.time() > end)
"""
    status, found = audit("--", *command(code))
    if any("kept its room" in each for each in found["notes"]):
        pytest.skip("needs a file system that has holes")
    assert (status, found["graphs"][0]["runs"]) == (0, 2000)


@needs_profiles
def test_a_crash_passes_through_and_the_last_graph_is_named(audit):
    status, found = audit("--", *command("run(plan_of(convolution())); os.kill(os.getpid(), 9)"))
    assert status == found["command_status"] == 128 + signal.SIGKILL
    assert "the last graph that ran is number 1" in found["notes"][0]


def test_the_commands_words_output_and_status_pass_through(capfd):
    code = "import sys; print(sys.argv[1:]); print('warm', file=sys.stderr); sys.exit(7)"
    words = ["--json", "--", "$HOME; *"]
    assert main(["audit", "--", sys.executable, "-c", code, *words]) == 7
    out, err = capfd.readouterr()
    assert out == f"{words}\n" and err.startswith("warm\n") and "has no graph" in err


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_reaches_the_command_once(send):
    code = """
import sys, time
try:
    print("ready", flush=True), time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.2), sys.exit(5)
"""
    words = [sys.executable, "-m", "cudnnfe", "audit", "--", sys.executable, "-c", code]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        send(process.pid, signal.SIGINT)
        assert process.wait(20) == 5


def test_a_command_that_does_not_exist_gives_a_shells_status(capsys, tmp_path):
    assert main(["audit", "--", str(tmp_path / "absent")]) == 127
    assert "absent" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", [[], ["--"], ["log", "--", "true"], ["log", "--errata", "/no/such/x"]]
)
def test_a_wrong_command_line_is_refused(words):
    with pytest.raises(SystemExit, match="2"):
        main(["audit", *words])


@pytest.mark.skipif(fe.device_count() > 0, reason="needs a machine with no GPU")
def test_with_no_gpu_verify_is_refused_before_the_command_runs(capsys, tmp_path):
    assert main(["audit", "--verify", "--", "touch", str(tmp_path / "ran")]) == 1
    assert "need a GPU" in capsys.readouterr().err and not (tmp_path / "ran").exists()


# Replaying and steering


def test_ctrl_c_keeps_the_verdicts_so_far_and_says_so(h200):
    config = next(iter(Search(graph := convolution().build(h200))))
    run = SimpleNamespace(choice=Choice.of(*config._choice()), version=fe.cudnnGetVersion())
    rows = [SimpleNamespace(graph=graph._plain, run=run, verdict=None) for _ in range(9)]
    stages, notes = [], []

    def advance(stage, done, total):
        stages.append((stage, done, total))
        if done == 3:
            raise KeyboardInterrupt

    replay(rows, True, False, notes.append, advance)
    assert stages == [("verifying", done, 9) for done in (1, 2, 3)]
    assert [bool(row.verdict) for row in rows] == [True] * 2 + [False] * 7
    assert notes == ["stopped by Ctrl-C, before 7 of 9 graphs were done"]


def test_each_config_is_found_again_and_leads_its_ladder(h200):
    graph = convolution().build(h200)
    for config in list(Search(graph))[::7]:
        choice = Choice.of(*config._choice())
        assert (again := config_like(graph, choice))._name() == config._name()
        assert next(iter(ladder_of(graph, again))) == choice


def test_a_program_that_is_deterministic_and_exact_stays_so(h200):
    s = fe.Sketch()
    s.output("y", s.conv(s.input("x", [4, 16, 8, 8]), s.input("w", [32, 16, 3, 3])))
    configs = sorted(Search(graph := s.build(h200)), key=lambda each: len(each._numerical_notes()))
    assert configs[0]._numerical_notes() == []
    kept = [each.config for each in candidates_of(graph, configs)[0] if not each.remark]
    notes = {note for each in kept for note in each._numerical_notes()}
    assert 1 < len(kept) < len(configs)
    assert not notes & {
        fe.CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
        fe.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
    }


A, B, C = Choice(1, ((2, 1),)), Choice(1, ((2, 15),)), Choice(3)


def steered(*ladders, wrong=False, version=91900):
    """Write errata for graphs of one tag, given the runs of each and the times down its ladder."""
    rows = []
    for runs, ladder in ladders:
        own, best = next(iter(ladder)), min(ladder, key=ladder.get)
        row = Row(len(rows) + 1, convolution()._plain, Run(own, version, "H100", 90), runs)
        row.timing = Timing(min(ladder[own], 99), ladder[best], best, ladder)
        row.verdict = Verdict("wrong" if wrong else "right")
        rows.append(row)
    rules = steering.errata(rows, pytest.fail)["rules"]
    return rows, [each for each in rules if each["rule_id"] != "barred_by_pytorch"]


@pytest.mark.cudnn(">=9.15")
@pytest.mark.parametrize("source", ["audit", "faults"])
def test_an_errata_file_bars_what_pytorch_does_without_one(source, program, tmp_path, capsys):
    path = tmp_path / "errata.json"
    if source == "audit":
        main(["audit", str(program[0]), "--errata", str(path)])
    else:
        main(["faults", "--errata"])
        path.write_text(capsys.readouterr().out)
    rules = {}
    assert fe.load_from_config(rules, path)
    tags = "ConvBwdData_eng23_k2=1", "ConvFwd_eng23_k2=1", "ConvBwdFilter_eng23_k2=1"
    for version, barred in ((90700, 1), (90800, 2), (91400, 2), (91500, 1)):
        with fe.testing.assume_version(version):
            found = [tag for tag in tags if fe.check_errata(rules, tag, None, lambda: True)]
        assert found == list(tags[:barred])


@pytest.mark.parametrize(("version", "landing"), [(91000, C), (91900, Choice(23))])
def test_no_graph_is_steered_to_an_engine_that_pytorch_bars(version, landing):
    rows, _ = steered((1, {A: 10, Choice(23): 1, C: 5}), version=version)
    assert rows[0].steered_to == landing


def test_rules_block_all_that_stands_before_the_best(capsys):
    rows, rules = steered((1000, {B: 10, C: inf, A: 4}))
    assert rows[0].steered_to == A
    assert [(x["operation"], x["engine"], x.get("knob")) for x in rules] == [
        ("ConvFwd", 1, ["k2=15"]),
        ("ConvFwd", 3, None),
    ]
    report.print_table(rows, None)
    assert "The errata would save 6.000 ms" in capsys.readouterr().out
    assert json.loads(json.dumps(report.as_json(rows, [], 0)))["graphs"][0]["tune"] == {
        "microseconds": 10,
        "best": "eng1_k2=1",
        "best_microseconds": 4,
        "saved_microseconds": 6000,
    }


def test_leaving_a_fast_and_wrong_engine_is_a_cost_and_no_saving(capsys):
    (row,), _ = steered((1000, {A: inf, C: 150}), wrong=True)  # the wrong one takes 99
    report.print_table([row], None)
    out = capsys.readouterr().out
    assert "The errata would cost 51.000 ms" in out and "save" not in out
    assert report.as_json([row], [], 0)["graphs"][0]["tune"]["saved_microseconds"] == 0


@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
def test_plans_are_timed_by_the_logs_stamps(program, audit, tmp_path, prefix):
    entries, second = program[0].read_text().split("I! CuDNN"), 0
    for place, entry in enumerate(entries):  # 3 s pass after each plan begins, and none elsewhere
        entries[place] = re.sub(r"Time: \S+", f"Time: 2026-01-01T00:00:{second:02}.000000", entry)
        second += 3 * bool(re.search(r"Finalize\(\) called:\n.*_EXECUTION_PLAN_", entry))
    lines = "I! CuDNN".join(entries).splitlines(keepends=True)
    (tmp_path / "log").write_text("".join(prefix + line for line in lines))
    found = audit(tmp_path / "log")[1]
    built = [(x["plans"], x["building_microseconds"]) for x in found["graphs"]]
    assert built == [(1, 3_000_000), (1, 3_000_000), (0, 0)]
    assert found["new_shapes"] == []  # the two differ in a setting


@needs_profiles
def test_each_new_shape_builds_a_plan(audit):
    found = audit("--", *command("for n in 3, 5, 3: run(plan_of(convolution(batch=n)))"))[1]
    (shapes,) = found["new_shapes"]
    assert [x["plans"] for x in found["graphs"]] == [2, 1]
    assert (shapes["graphs"], shapes["kernel_microseconds"]) == ([1, 2], None)


@pytest.mark.parametrize(
    ("runs", "timed", "words"),
    [
        (2, True, r"New shapes cost more than the kernels.* 2\.20 s in all, against 0\.080 ms"),
        (2, False, r"graphs 1, 2 built a plan, which took 2\.20 s in all; --tune"),
        (100_000, True, r"Building 2 plans took 2\.20 s\.\n$"),
    ],
)
def test_new_shapes_are_weighed_against_their_kernels(capsys, runs, timed, words):
    run, timing = Run(A, 91900, "H100", 90), Timing(20, 20, A, {}) if timed else None
    rows = [
        Row(n, convolution(batch=n)._plain, run, runs, timing=timing, plans=1, building=1.1e6)
        for n in (1, 2)
    ]
    report.print_table(rows, None)
    assert re.search(words, capsys.readouterr().out)


def test_one_costly_plan_is_not_blamed_on_new_shapes(capsys):
    run = Run(A, 91900, "H100", 90)
    rows = [
        Row(n, convolution(batch=n)._plain, run, 1, plans=1, building=building)
        for n, building in ((1, 20), (2, 5e5))
    ]
    report.print_table(rows, None)
    assert "shape" not in capsys.readouterr().out


def test_a_gpu_gets_only_its_own_profile():
    gpus = "Tesla T4", "Tesla V100-SXM2-32GB", "NVIDIA T400 4GB", "NVIDIA RTX A1000"
    assert device_for("NVIDIA GeForce RTX 5090") == "RTX5090"
    assert [device_for(each) for each in gpus] == ["T4", "V100", None, None]


@pytest.mark.parametrize(("runs", "landing"), [(1, C), (100, A)])
def test_a_rule_is_weighed_over_all_graphs_with_its_tag(runs, landing):
    rows, _ = steered((10, {A: 10, C: 5}), (runs, {A: 10, C: 20}))
    assert [each.steered_to for each in rows] == [landing] * 2


@pytest.mark.parametrize("ladder", [{A: 10, B: 5}, {A: 10, C: 9.9}])
def test_no_rule_hits_its_own_aim_or_chases_noise(ladder):
    assert steered((1, ladder))[1] == []


def test_a_wrong_engine_is_left_for_a_slower_one():
    assert steered((1, {A: inf, B: inf, C: 50}), wrong=True)[0][0].steered_to == C


ON_A_GPU = """
import warnings
warnings.simplefilter("ignore")
handle = fe.Handle()
graph = {}.build(handle)
plan, trial = fe.build_plan(graph, allow_known_faults=True), fe.testing.Trial(graph, handle)
plan.execute(handle, trial.values), plan.execute(handle, trial.values), handle.synchronize()
print(plan._config._name(), file=open({!r}, "w"))
"""


@pytest.mark.gpu
@needs_profiles
def test_the_very_engine_is_verified_and_timed(audit, tmp_path):
    code = ON_A_GPU.format("convolution()", str(tmp_path / "config"))
    status, found = audit("--verify", "--tune", "--errata", tmp_path / "e", "--", *command(code))
    (row,) = found["graphs"]
    assert (status, row["runs"], row["verify"]["verdict"], found["notes"]) == (0, 2, "right", [])
    assert row["engine"] == engine_of((tmp_path / "config").read_text().strip())
    assert 0 < row["tune"]["best_microseconds"] <= row["tune"]["microseconds"] < 1e4


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
def test_verify_catches_a_wrong_engine(audit, tmp_path):
    path = "ROOT / 'cudnnfe/quirks/examples/broadcast_over_three_axes.json'"
    code = ON_A_GPU.format(f"fe.Sketch.from_json(({path}).read_text())", str(tmp_path / "config"))
    status, found = audit("--verify", "--", *command(code))
    assert (status, found["graphs"][0]["verify"]["verdict"]) == (1, "wrong")
