"""`cudnnfe sweep`: look for graphs that this cuDNN and this GPU get wrong."""

import argparse
import os
from functools import partial
from pathlib import Path

from .options import Subparsers, add_progress_option, seconds


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def add_parser(subparsers: Subparsers) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "sweep",
        help="run random graphs on this machine's GPU, and report those that come out wrong",
        description="Draw seeded graphs, and run every engine that takes each against the NumPy "
        "reference. The exit status is 1 if one fails in a way that the catalogue does not know.",
    )
    add = parser.add_argument
    add("--count", type=_count, default=1000, help="how many graphs (1000)")
    add("--seed", type=_count, default=0, help="that of the first graph; the others count up (0)")
    add("--like", metavar="GRAPH.json", help="draw graphs near this one")
    add(
        "--run",
        dest="job",
        choices=("engines", "plan", "program", "kernels"),
        default="engines",
        help="every engine (the default), the builder's plan, or a program with plans or with none",
    )
    add("--no-catalogue", action="store_true", help="leave it to the check to stop wrong plans")
    add("--jobs", type=_count, default=min(16, len(os.sched_getaffinity(0))), help="processes")
    add("--shrink", type=seconds, default=20.0, metavar="SECONDS", help="for each new failure (20)")
    add("-o", "--output", type=Path, default="sweep", metavar="FOLDER", help="for reports (sweep)")
    add_progress_option(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from ...compiler.tuning.display import progress_bar
    from ...model.abi.errors import BadParamError, NotSupportedError
    from ...model.checks import mistakes
    from ...model.files.reader import read
    from ...runtime.gpu.cuda import device_count
    from ..sweep.jobs import without_catalogue
    from ..sweep.running import JOBS, Sweep

    like = None if options.like is None else read(options.like)
    if like and (found := mistakes(like)):
        raise BadParamError(f"{options.like}: {found[0].text}")
    if not device_count():
        raise NotSupportedError("a sweep runs graphs, so it needs a GPU")
    if options.output.exists() and any(options.output.iterdir()):
        raise BadParamError(f"{options.output} is not empty: remove it, or name another with -o")
    options.output.mkdir(parents=True, exist_ok=True)
    seeds = range(options.seed, options.seed + options.count)
    job = JOBS[options.job]
    job = partial(without_catalogue, job) if options.no_catalogue else job
    with progress_bar(options.progress) as advance, Sweep(options.jobs or 1, advance) as sweep:
        report = sweep.run(seeds, like, job, options.shrink, options.output)
    print(report)
    return int(report.has_news)
