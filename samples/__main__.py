"""Run the samples: on a GPU against NumPy, and without one as far as cuDNN can go."""

import argparse
import difflib
import sys

from rich.console import Console

import cudnnfe as fe

from .harness.catalog import all_samples
from .harness.report import FAILED, attempt, show_progress, show_summary
from .harness.run import Run, Target


def find_target() -> Target:
    """Return a handle, or else the stored H200 if this cuDNN can plan for a profile."""
    if fe.device_count():
        return fe.Handle()
    try:
        return fe.DeviceProperties.named("H200")
    except fe.VersionError:
        return None


def main() -> int:
    """Run the samples that the arguments name, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m samples", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is all of them")
    parser.add_argument("--dry-run", action="store_true", help="stop once the graphs are finalized")
    parser.add_argument("--list", action="store_true", help="list the samples")
    options = parser.parse_args()

    samples = all_samples()
    for name in options.names:
        if name not in samples:
            (nearest,) = difflib.get_close_matches(name, samples, n=1, cutoff=0)
            parser.error(f"there is no sample {name!r}. Did you mean {nearest}?")
    chosen = {name: samples[name] for name in options.names or samples}
    if options.list:
        for name, sample in chosen.items():
            print(f"{name:40} {(sample.__doc__ or ' ').splitlines()[0]}")
        return 0

    try:
        target = find_target()
    except fe.cudnnException as error:
        parser.exit(1, f"{error}\n")
    console, results = Console(highlight=False), []
    for name, sample in chosen.items():
        results.append(attempt(name, sample, Run(target, dry=options.dry_run or target is None)))
        show_progress(console, results[-1])
    show_summary(console, results)
    if options.dry_run:
        console.print("A dry run: nothing was planned, and nothing ran.")
    elif not isinstance(target, fe.Handle):
        planned = (
            "Plans are for a stored H200." if target else "This cuDNN cannot plan without one."
        )
        console.print(f"There is no GPU, so nothing ran. {planned}")
    return any(result.outcome == FAILED for result in results)


if __name__ == "__main__":
    sys.exit(main())
