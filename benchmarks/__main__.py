"""Measure cudnnfe against its speed and memory targets, and print the table."""

import argparse
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import cudnnfe as fe

from . import chart, machine
from .attention import attention, attention_errors
from .attention_shapes import attention_shapes
from .converted import converted
from .derived import derived
from .figures import BenchmarkError, Figure, Unavailable
from .graph_api import graph_api
from .host_time import describing, executing
from .importing import importing
from .layers import layers, other_layers
from .memory import memory
from .model import model
from .operations import operations
from .porting import porting
from .programs import program_host_time, program_planning
from .reading import reading
from .report import Report
from .resnet import resnet
from .scaling import scaling
from .slices import slices
from .stalls import stalls
from .stored_plans import stored_plans
from .tuning import tuning

SECTIONS: dict[str, Callable[[], Iterator[Figure]]] = {
    "memory": memory,
    "describe": describing,
    "execute": executing,
    "graph": graph_api,
    "autotune": tuning,
    "store": stored_plans,
    "resnet": resnet,
    "layers": layers,
    "other-layers": other_layers,
    "derived": derived,
    "steps": program_host_time,
    "planning": program_planning,
    "ops": operations,
    "slices": slices,
    "shapes": stalls,
    "model": model,
    "converted": converted,
    "attention": attention,
    "attention-shapes": attention_shapes,
    "attention-errors": attention_errors,
    "import": importing,
    "scaling": scaling,
    "read": reading,
    "port": porting,
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=SECTIONS,
        default=[*SECTIONS],
        metavar="NAME",
        help=f"run only these sections: {', '.join(SECTIONS)}",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the host times as SVG")
    options = parser.parse_args()
    if options.chart and not find_spec("matplotlib"):
        parser.error("--chart needs matplotlib")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return options


def _run(name: str, report: Report) -> bool:
    """Add a section's figures. Return False if it failed; the other sections still run."""
    start = perf_counter()
    try:
        for figure in SECTIONS[name]():
            report.figures.append(figure)
    except Unavailable as reason:
        report.omissions[name] = str(reason)
    except Exception as error:
        if not isinstance(error, BenchmarkError):
            traceback.print_exc()
        report.omissions[name] = f"it failed: {error}"
        return False
    print(f"{name} took {perf_counter() - start:.1f} s", file=sys.stderr)
    return True


def main() -> None:
    """Run the command. A missed target is a result; only a section that fails is an error."""
    options, report = _options(), Report()
    try:
        fe.cudnnGetVersion()  # one message if there is no cuDNN, not one for each section
        sound = [_run(name, report) for name in SECTIONS if name in options.only]
        report.machine = machine.description()
        report.show()
        if options.json:
            options.json.write_text(report.as_json())
        if options.chart:
            chart.draw(report, options.chart)
    except (BenchmarkError, fe.cudnnException, OSError) as error:
        sys.exit(f"benchmarks: {error}")
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
