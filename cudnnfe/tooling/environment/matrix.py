"""Ask several cuDNNs about the same graph files. Two cannot share a process, so each gets one."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...compiler.checking import judging
from ...model.abi.errors import cudnnException
from ...runtime.checking import BAD, RIGHT
from ...runtime.child import Child, Died
from . import matrix_child
from .cells import Cell, Outcome
from .wheels import Cudnn


def _filled(
    cell: Cell, child: Child, function: Callable[..., Any], *arguments: Any, timeout: float
) -> Cell:
    """Take a cell's fields as the child learns them, so that a crash loses none."""
    try:
        for fields in child.run(function, *arguments, timeout=timeout):
            cell = replace(cell, **fields)
    except Died as death:
        outcome = Outcome.TIMED_OUT if death.hung else Outcome.CRASHED
        return replace(cell, outcome=outcome, detail=str(death))
    return cell


def _is_bad(run: judging.Outcome) -> bool:
    """On a large graph the reference may run out of time or of memory, and that is no verdict."""
    return run.verdict in BAD and not run.detail.startswith(("no answer", "SIGKILL"))


def _told(run: judging.Outcome) -> str:
    engine = "before any engine" if run.engine is None else f"engine {run.engine}"
    if not _is_bad(run):
        return f"{engine} not verified: {run.detail}"
    known = f" (known fault: {', '.join(run.known)})" if run.known else ""
    return f"{engine} {run.verdict}{known}: {run.detail}"


def with_verdict(cell: Cell, runs: Sequence[judging.Outcome]) -> Cell:
    """Sum up the runs of a supported graph's engines. It is right only if every one was."""
    others = [each for each in runs if each.verdict != RIGHT]
    bad = [each for each in others if _is_bad(each)]
    outcome = Outcome.WRONG if bad else Outcome.RIGHT if runs and not others else cell.outcome
    return replace(
        cell,
        outcome=outcome,
        wrong_engines=tuple(each.engine for each in bad if each.engine is not None),
        detail="\n".join(map(_told, bad or others[:1])) if runs else "not verified: nothing ran",
    )


def _verified(cell: Cell, child: Child, timeout: float) -> Cell:
    try:
        runs = judging.judge(child, Path(cell.graph).read_text(encoding="utf-8"), timeout=timeout)
    except (cudnnException, MemoryError) as error:
        return replace(cell, detail=f"not verified: {str(error) or 'out of memory'}")
    return with_verdict(cell, runs)


def ask(
    cudnn: Cudnn,
    graphs: Sequence[Path],
    profile: str | None = None,
    timeout: float = 120,
    *,
    verify: bool = False,
) -> list[Cell]:
    """Return a cell for each graph file. After a crash or a hang, a new process takes the rest.

    `profile` is the text of a device profile. With none, the plans are for this machine's GPU, or
    else for the stored H200. `timeout` is the seconds that each step may take. To `verify` is to
    run each engine on this machine's GPU, against the reference.
    """
    library = Cell(cudnn.name, "", Outcome.NOT_INSTALLED, detail=cudnn.problem)
    with closing(Child(cudnn.environment())) as child:
        if cudnn.place is not None:
            library = _filled(library, child, matrix_child.load, profile, timeout=timeout)
        cells = [replace(library, graph=str(graph)) for graph in graphs]
        if library.outcome is not Outcome.CANNOT_TELL:  # what befell the library holds for all
            return cells
        for place, cell in enumerate(cells):
            cell = _filled(cell, child, matrix_child.answer, cell.graph, profile, timeout=timeout)
            cells[place] = _verified(cell, child, timeout) if verify and cell.supported else cell
    return cells
