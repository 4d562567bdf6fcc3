"""A sweep: judge graphs in parallel, shrink what fails, and write the reports."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...compiler.checking.judging import PATIENCE_SECONDS, Job, Outcome, every_engine, judge
from ...model.files.writer import to_json
from ...model.node import Graph
from ...runtime.checking import BAD, CRASHED
from ...runtime.child import Child, Died
from ..children import Children
from .graphs import drawn
from .jobs import reproduction, through_build_program, through_builders, through_kernels
from .report import Failure, Report
from .variations import plainer

JOBS: dict[str, Job] = {
    "engines": every_engine,
    "plan": through_builders,
    "program": through_build_program,
    "kernels": through_kernels,
}


def _judged(child: Child, graph: Graph, job: Job, only: int | None = None) -> list[Outcome]:
    # A program may have dozens of steps to compile, and the check may wait for a plan that hangs.
    timeout = PATIENCE_SECONDS * (1 if job is every_engine else 4)
    try:
        return judge(child, to_json(graph), only, job=job, timeout=timeout)
    except Exception as error:  # which is one more failure, of ours
        child.close()
        return [Outcome(None, {}, CRASHED, f"{type(error).__name__}: {error}")]


def shrunk(failure: Failure, fails: Callable[[Graph], Outcome | None], seconds: float) -> Failure:
    """Take a plainer graph for as long as one still fails."""
    deadline, seen = time.monotonic() + seconds, set()
    while True:
        for graph in plainer(failure.graph):
            if time.monotonic() >= deadline:
                return failure
            if (text := to_json(graph)) in seen:
                continue
            seen.add(text)
            if outcome := fails(graph):
                failure = failure._replace(graph=graph, outcome=outcome)
                break
        else:
            return failure


def _shrink(job: Job, seconds: float, child: Child, failure: Failure) -> Failure:
    def fails(graph: Graph) -> Outcome | None:
        engine = failure.outcome.engine
        outcomes = _judged(child, graph, job, engine)
        found = (each for each in outcomes if each.engine == engine and not each.refusal)
        return next((each for each in found if each.verdict in BAD and not each.known), None)

    return shrunk(failure, fails, seconds)


def _write(folder: Path, child: Child, failure: Failure) -> None:
    text, outcome, program = to_json(failure.graph), failure.outcome, None
    (folder / f"{failure.group}.json").write_text(text)
    with suppress(Died):
        for program in child.run(reproduction, text, outcome, timeout=PATIENCE_SECONDS):  # noqa: B007
            pass
    child.close()  # its context may be lost
    remark = f"Engine {outcome.engine} {outcome.verdict}: {outcome.detail}"
    remark = " ".join(remark.replace("\\", "/").split())  # one line of a C++ comment
    if program is not None:
        (folder / f"{failure.group}.cpp").write_text(f"// {remark}.\n{program}")


class Sweep(Children):
    """Processes that judge drawn graphs."""

    def run(
        self, seeds: range, like: Graph | None, job: Job, seconds: float, folder: Path
    ) -> Report:
        """Judge each seed's graph. `folder` gets every outcome, and two files for each group."""

        def judged(child: Child, seed: int) -> tuple[int, Graph, list[Outcome]]:
            graph = drawn(seed, like, real_sizes=True)
            return seed, graph, _judged(child, graph, job)

        report, failures = Report(), []
        with (folder / "outcomes.jsonl").open("w", buffering=1) as log:
            for seed, graph, outcomes in self.each("running", judged, seeds):
                line = {"seed": seed, "outcomes": [each._asdict() for each in outcomes]}
                print(json.dumps(line), file=log)
                report.count(outcomes)
                bad = (each for each in outcomes if each.verdict in BAD and not each.refusal)
                failures += [Failure(seed, graph, each) for each in bad]
        new = [each for each in failures if not each.outcome.known]
        failures = [each for each in failures if each.outcome.known]
        failures += self.each("shrinking", partial(_shrink, job, seconds), new)
        for failure in sorted(failures, key=lambda each: each.size):
            report.groups.setdefault(failure.group, []).append(failure)
        smallest = [group[0] for group in report.groups.values()]
        list(self.each("writing", partial(_write, folder), smallest))
        return report
