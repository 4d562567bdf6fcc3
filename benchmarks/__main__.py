"""Print the host time of cudnnfe beside that of NVIDIA's C++ frontend."""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Column, Table

import cudnnfe as fe
from cudnnfe.backend.versions import format_version

from .baseline import Baseline
from .rows import DESCRIBING, EXECUTING, Describing, Executing, Row
from .timing import CALLS_PER_ROUND, Comparison, compare
from .toolchain import FRONTEND_VERSION, BaselineError
from .workloads import WORKLOADS, Workload


def _measure(
    workload: Workload, handle: fe.Handle | None, baseline: Baseline, rounds: int
) -> Iterator[tuple[Row[Any], Comparison]]:
    describing = Describing(workload, handle, baseline)
    for row in DESCRIBING:
        yield row, compare(*row.loops(describing, baseline), lambda: None, rounds)
    if handle is None:
        return
    try:
        executing = Executing(workload, handle, baseline)
        print(f"{workload.name}: both sides run {executing.plan.getTag()}")
        for gpu_row in EXECUTING:
            yield gpu_row, compare(*gpu_row.loops(executing, baseline), handle.synchronize, rounds)
    finally:
        baseline.call("release")  # destroying a plan as the process exits can crash


def _cells(result: Comparison, target: float | None) -> list[str]:
    low, high = result.ratio_quartiles
    verdict = "" if target is None else f"{target} {'met' if result.ratio <= target else 'missed'}"
    figures = [f"{figure:.2f}" for figure in (result.ours, result.theirs, result.ratio)]
    return [*figures, f"{low:.2f}-{high:.2f}", verdict]


def _report(rounds: int) -> None:
    baseline = Baseline()
    handle = fe.Handle() if fe.device_count() else None
    headings = ["cudnnfe", "C++", "ratio", "quartiles", "target"]
    table = Table(
        "",
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        title=f"Host time in µs a call: cuDNN {format_version(fe.cudnnGetVersion())}, "
        f"C++ frontend {FRONTEND_VERSION}",
        caption=f"Medians of {rounds} alternating rounds of {CALLS_PER_ROUND} calls",
        box=None,
    )
    for workload in WORKLOADS:
        table.add_row(workload.name, style="bold")
        for row, result in _measure(workload, handle, baseline, rounds):
            table.add_row(f"  {row.title}", *_cells(result, row.target))
    Console().print(table)
    if handle is None:
        print("There is no GPU, so the execution rows did not run.")


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="for each side of each row")
    rounds = parser.parse_args().rounds
    if rounds < 2:
        parser.error("--rounds wants at least 2")
    try:
        _report(rounds)
    except (BaselineError, fe.cudnnException) as error:
        sys.exit(f"benchmarks: {error}")


if __name__ == "__main__":
    main()
