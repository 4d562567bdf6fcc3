"""`cudnnfe tune`: time every candidate plan for the graphs of a file."""

import argparse
import sys
from enum import IntEnum

from ...model.abi.enums import cudnnBackendBehaviorNote_t, cudnnBackendNumericalNote_t
from .options import FILE_HELP, Subparsers, add_progress_option, findings_in, seconds

# By the names that the table shows.
_NOTES = {
    name.rpartition("_NOTE_")[2].lower(): note
    for notes in (cudnnBackendNumericalNote_t, cudnnBackendBehaviorNote_t)
    for name, note in notes.__members__.items()
    if not name.endswith("_TYPE_COUNT")
}
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def _size(text: str) -> int:
    digits, unit = text, 1
    if text[-1:].upper() in _UNITS:
        digits, unit = text[:-1], _UNITS[text[-1].upper()]
    if not digits.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 0, 4096, 64M or 1G")
    return int(digits) * unit


def _note(text: str) -> IntEnum:
    if (note := _NOTES.get(text.upper().rpartition("_NOTE_")[2].lower())) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of: {', '.join(_NOTES)}")
    return note


def add_parser(subparsers: Subparsers) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "tune",
        help="find the fastest plan for each graph of a file, on this machine's GPU",
        description="Build and time every candidate plan for a graph, and print their table.",
    )
    add = parser.add_argument
    add("graph", metavar="FILE", help=FILE_HELP)
    add(
        "--store",
        nargs="?",
        default=False,
        metavar="PATH",
        help="look in this plan store first, and keep the winner there (with no PATH: your own)",
    )
    add("--max-workspace", type=_size, metavar="BYTES", help="such as 0, 64M or 1G")
    add("--deterministic", action="store_true", help="leave out engines whose results vary")
    add(
        "--exclude-note",
        type=_note,
        action="append",
        default=[],
        metavar="NOTE",
        help="leave out engines with this note, such as tensor_core; it may be repeated",
    )
    add("--time-budget", type=seconds, metavar="SECONDS", help="then start no more candidates")
    add("--check", action="store_true", default=None, help="fail if the winner cannot be checked")
    add_progress_option(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from ...compiler.store.plans import PlanStore
    from ...compiler.tuning.autotune import autotune
    from ...frontend.operations.graph import build_graph
    from ...model.abi.errors import BadParamError, NotSupportedError
    from ...runtime.devices.handle import Handle
    from ...runtime.gpu.cuda import device_count
    from ..readers.summary import summary

    graphs, status = [each.graph for each in findings_in(options.graph).graphs], 0
    if not device_count():
        raise NotSupportedError("tune times plans, so it needs a GPU; `cudnnfe explain` does not")
    store = None if options.store is False else PlanStore(options.store)
    with Handle() as handle:
        for number, graph in enumerate(graphs, 1):
            if graphs[1:]:
                print(f"Graph {number}: {summary(graph)}", flush=True)
            try:
                plan = autotune(
                    build_graph(graph, handle),
                    handle,
                    store=store,
                    max_workspace=options.max_workspace,
                    deterministic=options.deterministic,
                    exclude_notes=options.exclude_note,
                    time_budget=options.time_budget,
                    check=options.check,
                    progress=options.progress,
                    table=True,
                )
            except (NotSupportedError, BadParamError) as error:  # the other graphs may do better
                print("cudnnfe:", *str(error).split(), file=sys.stderr)
                status = 1
            else:
                print(f"{plan.getTag()}: {plan.getExecutionTime() * 1000:.1f} µs")
    return status
