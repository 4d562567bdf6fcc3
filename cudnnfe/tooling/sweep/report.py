"""What a sweep found: counts, and its failures in groups."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ...compiler.checking.judging import Outcome
from ...model.checks import running_order
from ...model.drawing import aligned
from ...model.kinds.pointwise import Pointwise
from ...model.node import Graph
from ...runtime.checking import BAD, RIGHT


class Failure(NamedTuple):
    """One engine that got one graph wrong."""

    seed: int
    graph: Graph
    outcome: Outcome

    @property
    def group(self) -> str:
        """Its known fault or else, as a file's name, its kinds of operation, engine and verdict."""
        if self.outcome.known:
            return self.outcome.known[0]
        names = (
            "pointwise" if isinstance(node, Pointwise) else node.NAME.lower()
            for node in map(self.graph.nodes.__getitem__, running_order(self.graph.nodes))
        )
        engine = "heuristics" if self.outcome.engine is None else f"engine{self.outcome.engine}"
        return "-".join([*dict.fromkeys(names), engine, self.outcome.verdict.split()[0]])[-200:]

    @property
    def size(self) -> tuple[int, int]:
        """What makes one example of a group better than another: being small."""
        return len(self.graph.nodes), sum(each.size for each in self.graph.tensors.values())


@dataclass
class Report:
    """The graphs by what came of them, and the failures by group."""

    counts: Counter[str] = field(default_factory=Counter)
    plans: Counter[str] = field(default_factory=Counter)  # or programs, by what the check did
    groups: dict[str, list[Failure]] = field(default_factory=dict)

    def count(self, outcomes: list[Outcome]) -> None:
        """Count a graph by its first engine that is given out and has no known fault."""
        usable = [x for x in outcomes if x.checked is not None or not (x.known or x.refusal)]
        if not outcomes:
            self.counts["no engine"] += 1
        elif usable:
            self.counts[usable[0].verdict] += 1
        else:
            how = "though right" if outcomes[0].verdict == RIGHT else "and not right"
            self.counts[f"refused, {how}"] += 1
        for each in outcomes:
            if each.refusal:
                self.plans["refused, though right" if each.verdict == RIGHT else "refused"] += 1
            elif each.checked is not None:
                self.plans["checked" if each.checked else "given out unchecked"] += 1

    @property
    def has_news(self) -> bool:
        """Whether anything failed that the catalogue does not know."""
        return any(not group[0].outcome.known for group in self.groups.values())

    def __str__(self) -> str:
        counts = dict.fromkeys((RIGHT, *BAD), 0) | self.counts
        lines = [f"{self.counts.total():,} graphs, by what a user would get:"]
        lines += [f"{count:9,}  {what}" for what, count in counts.items()]
        if self.plans:
            lines += [f"{self.plans.total():,} plans or programs:"]
            lines += [f"{count:9,}  {what}" for what, count in sorted(self.plans.items())]
        rows: list[tuple[str, ...]] = [("failures", "known", "seed", "group")]
        known = {name: bool(group[0].outcome.known) for name, group in self.groups.items()}
        for name in sorted(self.groups, key=lambda name: (known[name], name)):
            group = self.groups[name]
            rows.append((str(len(group)), "yes" if known[name] else "NO", str(group[0].seed), name))
        return "\n".join([*lines, "", aligned(rows)] if self.groups else lines)
