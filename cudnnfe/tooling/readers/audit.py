"""The rows of an audit: each graph with the engine that ran it, and what is wrong with that."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...model.abi.versions import format_version
from ...model.node import Graph
from ...quirks.catalogue import catalogue_matches
from ...quirks.fault import KnownFault
from ...runtime.checking import BAD, RIGHT, Verdict
from .findings import Choice, Findings, Run

_HOPPER = 90  # the compute capability on which the catalogue's faults were seen


def release(version: int) -> str:
    """Spell a version without its patch level."""
    return format_version(version).rpartition(".")[0]


def faults_on(
    graph: Graph, engine: int, version: int, capability: int | None
) -> dict[KnownFault, bool]:
    """Find an engine's faults on a cuDNN that need not be loaded, each with whether it is sure."""
    name, hopper = release(version), capability == _HOPPER
    return {
        fault: hopper and name in fault.seen_on
        for fault in catalogue_matches(graph)
        if (fault.engines is None or engine in fault.engines)
        and not (hopper and name in fault._absent_on)
    }


class Timing(NamedTuple):
    """Microseconds for one run."""

    own: float
    best: float
    best_choice: Choice
    # What a program takes as each choice is blocked, in order. One to avoid costs inf.
    ladder: dict[Choice, float]


class Outlook(NamedTuple):
    """How a graph fares on another cuDNN."""

    supported: bool | None
    keeps_engine: bool | None = None
    first_choice: int | None = None
    new_faults: tuple[str, ...] = ()
    detail: str = ""


@dataclass
class Row:
    """A graph with one engine that a process settled on. If it never ran, `run` is None."""

    number: int
    graph: Graph
    run: Run | None = None
    runs: int = 0
    tried: Counter[Choice] = field(default_factory=Counter)  # the others, as when autotuning
    failure: str | None = None
    faults: dict[KnownFault, bool] = field(default_factory=dict)
    verdict: Verdict | None = None
    timing: Timing | None = None
    outlook: Outlook | None = None
    ran_last: bool = False
    steered_to: Choice | None = None
    plans: int = 0  # built for the graph, with any engine
    building: float = 0.0  # the microseconds that they took

    @property
    def is_wrong(self) -> bool:
        """Whether the engine failed, or has a fault. A right run clears one that is in doubt."""
        verdict = self.verdict.verdict if self.verdict else None
        has_fault = any(sure or verdict != RIGHT for sure in self.faults.values())
        return bool(self.failure) or verdict in BAD or has_fault

    @property
    def worsens(self) -> bool:
        """Whether the other cuDNN has no engine for it, or a fault that is new."""
        return bool(self.outlook and (self.outlook.supported is False or self.outlook.new_faults))

    @property
    def saving(self) -> float:
        """The microseconds that the best engine would save. A wrong engine may outrun it."""
        return max(0.0, self.timing.own - self.timing.best) * self.runs if self.timing else 0.0


class NewShapes(NamedTuple):
    """Graphs that have the same operations and types, and a plan for each shape."""

    graphs: list[int]
    building_microseconds: float
    kernel_microseconds: float | None  # of all their runs, if all were timed


def building_time(rows: list[Row]) -> float:
    """Add up the microseconds that plans took to build. A graph may have several rows."""
    return sum({row.number: row.building for row in rows}.values())


def new_shapes(rows: list[Row]) -> list[NewShapes]:
    """Find the graphs that were planned again for other shapes, the costliest first."""
    families: dict[object, list[Row]] = {}
    for row in rows:
        if row.plans and row.runs:
            types = frozenset(each.dtype for each in row.graph.tensors.values())
            families.setdefault((row.graph.tag, types), []).append(row)
    found = []
    for family in families.values():
        if len({tuple(each.dims for each in x.graph.tensors.values()) for x in family}) > 1:
            times = [row.timing.own * row.runs for row in family if row.timing]
            kernels = sum(times) if len(times) == len(family) else None
            numbers = sorted({row.number for row in family})
            found.append(NewShapes(numbers, building_time(family), kernels))
    return sorted(found, key=lambda each: -each.building_microseconds)


def rows_of(findings: Findings) -> list[Row]:
    """List the rows, in the order of the graphs."""
    rows = []
    for number, found in enumerate(findings.graphs, 1):
        settled = dict.fromkeys(found.latest.values())
        tried = Counter({run.choice: n for run, n in found.runs.items() if run not in settled})
        new_row = partial(
            Row, number, found.graph, plans=found.plans, building=1e6 * found.building
        )
        for run in settled:
            faults = faults_on(found.graph, run.choice.engine, run.version, run.capability)
            failure = found.failures.get(run)
            rows.append(new_row(run, found.runs[run], tried, failure, faults))
            rows[-1].ran_last = findings.last == (found, run)
        if not settled:
            rows.append(new_row())
    return rows
