"""Translate NVIDIA's samples with their tests, and run those: with no GPU, under `dry_run`.

    python -m tools.port_samples CHECKOUT_OF_CUDNN_FRONTEND [--legacy] [FILE_PATTERN]

The translation is not edited, but the functions that fill inputs an element at a time stop early,
as Python would take hours over them. The rest is zeros. A test of `legacy_samples` is stopped soon
after its last execution, since it goes on to compute a reference in the same way.
"""

import argparse
import contextlib
import io
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sized
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import SkipTest

import cudnnfe as fe
from cudnnfe import cpp
from cudnnfe.port.program import port

from .port_survey import PROGRAMS, files_of

SECONDS = 120  # for a test
FILLED = 4096  # elements of an input, on a GPU


class _Stopped(BaseException):
    """A test's time is over."""


def _outcome(test: Callable[[], None], stops_early: bool) -> str:
    counts = [0]  # of executions, after each second

    def tick(*_: object) -> None:
        counts.append(len(runs))
        if len(counts) > SECONDS or (stops_early and counts[-1] == counts[-2] > 0):
            raise _Stopped

    signal.signal(signal.SIGALRM, tick)
    runs: Sized
    with contextlib.ExitStack() as stack:
        dry = stops_early or not fe.device_count()
        runs = (
            stack.enter_context(fe.testing.dry_run(fe.DeviceProperties.named("H200")))
            if dry
            else ()
        )
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                test()
        except (_Stopped, SkipTest) as error:
            return "skipped" if isinstance(error, SkipTest) else "stopped"
        except Exception as error:
            return f"failed: {type(error).__name__}: {error}"[:600]
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return "ended"


def _fill_briefly(fill: Callable[..., None], *arguments: Any, **options: Any) -> None:
    fill(*arguments[:-1], min(arguments[-1], FILLED), **options)


def _zeroing(name: str, *arguments: Any, out: Any = None) -> Any:
    status = cpp.cuda(name, *arguments, out=out)
    if name == "cudaMalloc" and not status:  # some samples use what was filled in as page numbers
        cpp.cuda("cudaMemset", out[0], 0, arguments[0])
    return status


def _tests(files: list[str], dry: bool) -> Iterator[tuple[str, Callable[[], None]]]:
    module: dict[str, Any] = {}
    exec(compile(port(files)[0], "the translation", "exec"), module)
    for name in [each for each in module if re.match("(init|fill)Image", each)]:
        if dry:
            module[name] = lambda *arguments: None
        elif name.startswith("init"):
            module[name] = partial(_fill_briefly, module[name])
    if not dry:
        module["cpp"] = SimpleNamespace(**vars(cpp) | {"cuda": _zeroing})
    yield from [(name, test) for name, test in module.items() if hasattr(test, "__wrapped__")]


def main() -> None:
    """Print how each test ended."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("pattern", nargs="?", default="*/*.cpp", help="within samples/cpp")
    parser.add_argument("--legacy", action="store_true", help="take the builders' samples")
    options = parser.parse_args()
    checkout, found = options.checkout, Counter[str]()
    programs = [[str(each)] for each in sorted(checkout.glob(f"samples/cpp/{options.pattern}"))]
    if options.legacy:
        tests = str(checkout / "samples/legacy_samples/test_list.cpp")
        programs = [[*files_of(checkout, PROGRAMS[0]), tests]]
    for files in programs:
        for name, test in _tests(files, options.legacy or not fe.device_count()):
            outcome = _outcome(test, options.legacy)
            found[outcome.split(":")[0]] += 1
            print(f"{Path(files[-1]).stem} {name}: {outcome}", flush=True)
    print(dict(found))


if __name__ == "__main__":
    main()
