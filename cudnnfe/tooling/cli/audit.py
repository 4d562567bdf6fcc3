"""`cudnnfe audit`: the graphs of a program, the engines that run them, and their faults."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .options import FILE_HELP, Subparsers, add_device_option, add_progress_option

if TYPE_CHECKING:
    from ..readers.audit import Row

_FAULT, _CANNOT_TELL, _CANNOT_RUN, _NOT_FOUND = 1, 3, 126, 127


def add_parser(subparsers: Subparsers) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "audit",
        help="list a program's graphs, with their engines and known faults",
        usage="%(prog)s [options] FILE\n       %(prog)s [options] -- COMMAND [ARGUMENT ...]",
        description="Run a command with cuDNN's log on, or read a log. The exit status is the "
        "command's if that failed. Otherwise it is 1 if a fault was found, 3 if something "
        "could not be read or checked, and else 0.",
    )
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help=FILE_HELP)
    add("--json", action="store_true", help="print JSON; after a command, as the last line")
    add("--verify", action="store_true", help="run each engine against the reference, on this GPU")
    add("--tune", action="store_true", help="time each engine beside the best, on this GPU")
    add(
        "--errata",
        type=Path,
        metavar="FILE",
        help="write rules against wrong engines, and with --tune against slow ones",
    )
    add("--against", metavar="VERSION", help="say how the graphs fare on another cuDNN, as in 9.29")
    add_device_option(parser, "for --against, the stored profile of the GPU that the log names")
    add_progress_option(parser)
    parser.set_defaults(run=partial(_run, parser), command=None)


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail only after a long run."""
    from ...model.abi.errors import NotSupportedError
    from ...runtime.devices.targets import profile_text
    from ...runtime.gpu.cuda import device_count

    if (options.file is None) == (not options.command):
        parser.error("give a FILE, or -- and a command")
    if options.against and "," in options.against:
        parser.error("--against takes one version; `cudnnfe matrix` takes several")
    if options.errata and (options.errata.is_dir() or not options.errata.parent.is_dir()):
        parser.error(f"--errata: {options.errata} is a folder, or in none that exists")
    if options.device:
        profile_text(options.device)
    if (options.verify or options.tune) and not device_count():
        raise NotSupportedError("--verify and --tune run engines, so they need a GPU")


def _is_unchecked(row: "Row", options: argparse.Namespace) -> bool:
    from ...runtime.checking import UNJUDGED

    unjudged = row.run and options.verify and (not row.verdict or row.verdict.verdict == UNJUDGED)
    return bool(unjudged or (row.outlook and row.outlook.supported is None))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ...compiler.tuning.display import progress_bar
    from ..environment.wheels import obtain, parse_versions
    from ..readers import against, audit, reading, replay, report, steering, watching

    _check(parser, options)
    say = partial(print, "cudnnfe:", file=sys.stderr)
    others = obtain(parse_versions(options.against), say) if options.against is not None else []
    if missing := [cudnn for cudnn in others if cudnn.place is None]:
        say(missing[0].problem)
        return _CANNOT_TELL
    if not options.command:
        findings, status = reading.read(options.file), None
    else:
        try:
            findings, status = watching.watch(options.command)
        except (FileNotFoundError, PermissionError) as error:
            say(error)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        if status and findings.last and not findings.cut:
            findings.note(f"the command ended with status {status}: {findings.last_run}")
        if not findings.graphs:
            findings.note(reading.why_empty(findings, "the command's log", forms=False))
    rows = audit.rows_of(findings)
    if options.verify or options.tune:
        with progress_bar(options.progress) as advance:
            replay.replay(rows, options.verify, options.tune, findings.note, advance)
    for cudnn in others:
        against.foresee(rows, cudnn, options.device)
    if options.errata:
        document = steering.errata(rows, findings.note)
        options.errata.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
        count = len(document["rules"])
        say(f"{options.errata} has {count} rule{'s' * (count != 1)}, for CUDNN_ERRATA_JSON_FILE")
    whole = report.as_json(rows, findings.notes, status)
    if options.command and (rows or options.json):
        print()  # its output may not have ended its line
    if options.json:
        print(json.dumps(whole, indent=None if options.command else 2))
    elif rows:
        report.print_table(rows, options.against)
    sys.stdout.flush()
    for note in findings.notes:
        say(note)
    no_json = findings.finalized_a_graph and not rows
    unchecked = no_json or findings.incomplete or any(_is_unchecked(row, options) for row in rows)
    return status or (_FAULT if whole["fault_found"] else _CANNOT_TELL if unchecked else 0)
