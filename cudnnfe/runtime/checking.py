"""The switch that tells whether plans are checked, and what may come of a check."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_VARIABLE = "CUDNNFE_CHECK"
CHOICE: ContextVar[bool | None] = ContextVar("cudnnfe_checking", default=None)

RIGHT, WRONG, FAILED, CRASHED = "right", "wrong", "failed to run", "crashed"
UNJUDGED = "not judged"  # the reference cannot compute the graph, or would pass gross errors
BAD = (WRONG, FAILED, CRASHED)
LOST = "lost the context"  # starts the detail of a failure after which the process can run nothing
HUNG = f"{LOST}: it did not end"
BLIND = "nothing was wrong, but not all is checked"  # starts the detail of one that is not judged


class Verdict(NamedTuple):
    """What came of running a plan against the reference."""

    verdict: str
    detail: str = ""


def is_checking() -> bool:
    """Read the innermost `checking` block of this thread or task, or else the environment."""
    if (choice := CHOICE.get()) is not None:
        return choice
    if (setting := os.environ.get(_VARIABLE) or "on") not in ("on", "off"):
        raise ValueError(f'{_VARIABLE} must be "on" or "off", not {setting!r:.40}')
    return setting == "on"


@contextmanager
def checking(choice: bool | None) -> Iterator[None]:
    """Set the switch for a block or, as a decorator, a call. None leaves it to the environment."""
    token = CHOICE.set(choice)
    try:
        yield
    finally:
        CHOICE.reset(token)


def unchecked() -> AbstractContextManager[None]:
    """Get cuDNN as it is: in this block no plan is checked, and no known fault counts.

    It holds for this thread or task. `CUDNNFE_CHECK=off` does it for the whole process, and only
    that reaches `fe.ops`, which keeps its plans for later calls. Graphs that would crash cuDNN
    while it plans are still refused.
    """
    return checking(False)
