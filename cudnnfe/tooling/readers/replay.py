"""Run a program's very engine again on this GPU, in a process that may not survive it."""

import os
from collections.abc import Callable, Iterator
from math import inf
from statistics import median

from ...compiler.checking.judging import child_on_our_cudnn, handle_on
from ...compiler.checking.trial import Trial
from ...compiler.checking.verdicts import verdict_on
from ...compiler.planning.search import Search, plan_from
from ...compiler.tuning.autotune import Contest
from ...compiler.tuning.candidates import Candidate, Limits
from ...compiler.tuning.display import Advance
from ...frontend.engines.config import EngineConfig_v8, config_for
from ...frontend.execution.vetting import engine_faults
from ...frontend.operations.graph import OperationGraph_v8
from ...model.abi import enums as c
from ...model.abi.errors import NotSupportedError, cudnnException
from ...model.files.writer import to_json
from ...runtime.checking import BAD, CRASHED, FAILED, UNJUDGED, Verdict
from ...runtime.child import Child, Died
from ...runtime.native.library import cudnnGetVersion
from ...runtime.native.loader import VARIABLE
from ..children import Children
from .audit import Row, Timing, release
from .findings import Choice

_PATIENCE = 600.0  # seconds for one graph
_JOBS = 4  # processes that verify. Each has a CUDA context, and one graph's tensors.
_TUNING_SECONDS, _ROUNDS = 20.0, 3
# A program that has not accepted one of these is not sent to an engine that has it.
_LIBERTIES = {
    c.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
    c.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
    c.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
}
# The heuristics that PyTorch goes through, in its order.
_LADDER = (c.CUDNN_HEUR_MODE_INSTANT, c.CUDNN_HEUR_MODE_FALLBACK)


def _choice(config: EngineConfig_v8) -> Choice:
    return Choice.of(*config._choice())


def config_like(graph: OperationGraph_v8, choice: Choice) -> EngineConfig_v8:
    """Find a choice among the heuristics' configs, as the program most likely did, or build it."""
    offered = (each for each in Search(graph) if _choice(each) == choice)
    config = next(offered, None) or config_for(graph, choice.engine, dict(choice.knobs))
    if _choice(config) != choice:
        raise NotSupportedError(f"this cuDNN makes {_choice(config)} of {choice}")
    return config


def _verify(text: str, choice: Choice) -> Iterator[Verdict]:
    """Yield the verdict. An error that is raised says nothing against the engine."""
    handle = handle_on(None)
    graph = OperationGraph_v8.from_json(text, handle)
    plan = plan_from(config_like(graph, choice))
    yield verdict_on(plan, handle)


def ladder_of(graph: OperationGraph_v8, own: EngineConfig_v8) -> dict[Choice, EngineConfig_v8]:
    """List what a program would try, from its own choice on: it passed over the earlier ones."""
    search = Search(graph)
    configs = {_choice(each): each for mode in _LADDER for each in search._fetch(mode, None)}
    order = list(configs)
    start = order.index(_choice(own)) if _choice(own) in configs else 0
    return {_choice(own): own} | {each: configs[each] for each in order[start:]}


def candidates_of(
    graph: OperationGraph_v8, configs: list[EngineConfig_v8]
) -> tuple[list[Candidate], Limits]:
    """Enter the configs, the first being the program's, without those that it should not take."""
    floats = any(t.dtype is c.CUDNN_DATA_FLOAT for t in graph._plain.nodes[0].reads.values())
    liberties = _LIBERTIES | ({c.CUDNN_NUMERICAL_NOTE_TENSOR_CORE} if floats else set())  # TF32
    excluded = liberties - set(configs[0]._numerical_notes())
    limits = Limits.of(graph, None, None, False, excluded, _TUNING_SECONDS, False)
    candidates = [Candidate.of(each, limits) for each in configs]
    for each in candidates[1:]:
        if engine_faults(graph._plain, _choice(each.config).engine, graph._target):
            each.remark = "a known fault"
    return candidates, limits


def _tune(text: str, choice: Choice, wrong: bool) -> Iterator[Timing]:
    handle = handle_on(None)
    graph = OperationGraph_v8.from_json(text, handle)
    ladder = ladder_of(graph, config_like(graph, choice))
    configs = ladder | {x: each for each in Search(graph) if (x := _choice(each)) not in ladder}
    candidates, limits = candidates_of(graph, list(configs.values()))
    trial, contest = Trial(graph, handle), Contest(candidates, handle, limits)
    contest.compile(lambda *_: None)
    contest.start = inf  # the budget is for compiling: each plan is timed
    # The program's plan came first, on a GPU that was cold. So it runs again beside the winner.
    own, fastest = candidates[0], contest.race(trial.values, lambda *_: None)[:1]
    contest.candidates = [own, *(each for each in fastest if each is not own)]
    for each in contest.candidates:
        each.times.clear()
    for _ in range(_ROUNDS):
        contest.race(trial.values, lambda *_: None)
    if own.remark:
        raise NotSupportedError(f"{choice} {own.remark}")
    entries = dict(zip(configs, candidates, strict=True))
    times = {key: 1000 * median(each.times) for key, each in entries.items() if not each.remark}
    sound = {key: t for key, t in times.items() if not (wrong and key.engine == choice.engine)}
    best = min(sound, key=sound.__getitem__, default=choice)
    built = (each for each in ladder if not entries[each].remark.startswith("did not build"))
    yield Timing(times[choice], times[best], best, {each: sound.get(each, inf) for each in built})


def _verdict(child: Child, row: Row) -> Verdict:
    assert row.run is not None
    try:
        (verdict,) = child.run(_verify, to_json(row.graph), row.run.choice, timeout=_PATIENCE)
    except Died as death:
        by_the_reference = death.status is None or death.killed  # which may be slow, or too large
        return Verdict(UNJUDGED if by_the_reference else CRASHED, str(death))
    except (cudnnException, MemoryError) as error:
        return Verdict(UNJUDGED, str(error) or "out of memory")
    if verdict.verdict in BAD:
        child.close()  # its CUDA context may be lost
    return verdict


def _time(rows: list[Row], note: Callable[[str], None], advance: Advance) -> None:
    with child_on_our_cudnn() as child:
        for done, row in enumerate(rows):
            advance("timing", done, len(rows))
            assert row.run is not None
            if row.verdict and row.verdict.verdict in (FAILED, CRASHED):
                note(f"graph {row.number} was not timed: its engine does not run")
                continue
            question = to_json(row.graph), row.run.choice, row.is_wrong
            try:
                (row.timing,) = child.run(_tune, *question, timeout=_PATIENCE)
            except (Died, cudnnException, MemoryError) as error:
                note(f"graph {row.number} was not timed: {error}")
                child.close()


def replay(
    rows: list[Row], verify: bool, tune: bool, note: Callable[[str], None], advance: Advance
) -> None:
    """Give each row that ran its verdict, its timing or both. On Ctrl-C, those so far stay."""
    loaded, ours = release(cudnnGetVersion()), []
    for row in (each for each in rows if each.run):
        if row.run and (logged := release(row.run.version)) != loaded:
            cure = f"set {VARIABLE} to the program's cuDNN"
            note(f"cuDNN {logged}'s engines cannot be run on the loaded {loaded}: {cure}")
        else:
            ours.append(row)
    try:
        with Children(min(_JOBS, len(os.sched_getaffinity(0))), advance) as children:
            verdicts = children.each("verifying", _verdict, ours if verify else [])
            for place, verdict in enumerate(verdicts):
                ours[place].verdict = verdict
        _time(ours if tune else [], note, advance)
    except KeyboardInterrupt:
        left = sum(not (row.timing if tune else row.verdict) for row in ours)
        note(f"stopped by Ctrl-C, before {left} of {len(ours)} graphs were done")
