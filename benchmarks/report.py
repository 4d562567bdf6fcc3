"""Show a run's figures as a table, or as JSON."""

import json
from dataclasses import asdict, dataclass, field

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .figures import PROCESS, Figure

_WIDTH = 140  # a row that is wrapped or cut cannot be read


@dataclass
class Report:
    """All that one run found. `omissions` says, by section, why rows are absent."""

    machine: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    omissions: dict[str, str] = field(default_factory=dict)

    def groups(self) -> dict[str, list[Figure]]:
        """Sort the figures under their groups."""
        groups: dict[str, list[Figure]] = {}
        for figure in sorted(self.figures, key=lambda each: each.group == PROCESS):
            groups.setdefault(figure.group, []).append(figure)
        return groups

    def as_json(self) -> str:
        """Give every figure, unrounded."""
        figures = [{**asdict(each), "verdict": each.verdict} for each in self.figures]
        return json.dumps({**asdict(self), "figures": figures}, indent=1) + "\n"

    def show(self) -> None:
        """Print the table, then the notes on its rows and on those that are absent."""
        console = Console(width=_WIDTH, markup=False, highlight=False)
        right = ["", "ratio", "quartiles", "at most"]
        table = Table(
            "",
            Column("cudnnfe", justify="right"),
            "against",
            *(Column(heading, justify="right") for heading in right),
            "",
            Column("NVIDIA's Python", justify="right"),
            box=None,
        )
        notes = []
        for group, figures in self.groups().items():
            table.add_row(group, style="bold")
            for figure in figures:
                table.add_row(*_cells(figure))
            notes += [f"{group}: {each.title}: {each.note}" for each in figures if each.note]
        notes += [f"Left out of {name}: {reason}" for name, reason in self.omissions.items()]
        console.print(", ".join(f"{name} {value}" for name, value in self.machine.items()))
        if self.figures:
            console.print(table)
        console.print("", *notes, sep="\n", soft_wrap=True)


def _cells(figure: Figure) -> list[str | Text]:
    def amount(value: float | None) -> str:
        return "" if value is None else f"{value:,.{2 if value < 100 else 0}f} {figure.unit}"

    unit = f" {figure.unit}" if figure.ratio is None else ""
    return [
        f"  {figure.title}",
        amount(figure.ours),
        figure.against,
        amount(figure.theirs),
        "" if figure.ratio is None else f"{figure.ratio:.3f}",
        "" if figure.quartiles is None else "{:.2f}-{:.2f}".format(*figure.quartiles),
        "" if figure.target is None else f"{figure.target:g}{unit}",
        Text(figure.verdict, "green" if figure.verdict == "met" else "bold red"),
        amount(figure.nvidia),
    ]
