"""Draw the host-time rows. Only this needs matplotlib."""

from importlib import import_module
from pathlib import Path

from .figures import BenchmarkError
from .report import Report

# A Figure's field, its label, and a colour from Okabe and Ito's palette for colour-blind readers.
SERIES = [
    ("theirs", "C++", "#999999"),
    ("ours", "cudnnfe", "#0072B2"),
    ("nvidia", "NVIDIA's Python", "#E69F00"),
]
BAR = 0.27


def draw(report: Report, path: Path) -> None:
    """Write an SVG with a column for each workload: describing above, executing below."""
    rows = [each for each in report.figures if each.against.startswith("C++")]
    if not rows:
        raise BenchmarkError("the chart needs the section describe or execute")
    groups = list(dict.fromkeys(each.group for each in rows))
    describing = [each for each in rows if each.against == "C++"]
    bands = [band for band in (describing, [r for r in rows if r not in describing]) if band]
    # Text stays text, which keeps the file small, and ids do not change from run to run.
    style = {"svg.fonttype": "none", "svg.hashsalt": "cudnnfe", "font.size": 9}
    with import_module("matplotlib").rc_context(style):
        chart = import_module("matplotlib.figure").Figure((8, 5.2), layout="constrained")
        panels = chart.subplots(
            len(bands),
            len(groups),
            sharex="row",
            sharey="row",
            squeeze=False,
            height_ratios=[len(band) for band in bands],
        )
        for band, line in zip(bands, panels, strict=True):
            for group, panel in zip(groups, line, strict=True):
                figures = [each for each in band if each.group == group]
                for place, (name, label, colour) in enumerate(SERIES, -1):
                    values = {
                        row + place * BAR: value
                        for row, each in enumerate(figures)
                        if (value := getattr(each, name)) is not None
                    }
                    bars = panel.barh([*values], [*values.values()], BAR, color=colour, label=label)
                    panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
                panel.set_yticks(range(len(figures)), [each.title for each in figures])
                panel.set(ylim=(len(figures) - 0.5, -0.5), xmargin=0.15, xticks=[])
                panel.spines[["top", "right", "bottom"]].set_visible(False)
        for group, panel in zip(groups, panels[0], strict=True):
            panel.set_title(group, loc="left")
        machine = report.machine
        chart.suptitle(f"Host time in µs a call (GPU {machine['GPU']}, cuDNN {machine['cuDNN']})")
        legend = panels[0][0].get_legend_handles_labels()
        chart.legend(*legend, loc="outside lower center", ncols=len(SERIES), frameon=False)
        chart.savefig(path, format="svg", metadata={"Date": None})
