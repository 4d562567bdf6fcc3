"""Program: what `build_program` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

from ...frontend.execution.bound import BoundRun
from ...frontend.execution.parameters import Parameter
from ...frontend.execution.runnable import Runnable
from ...model import drawing
from ...model.abi import enums as c
from ...model.node import Graph
from ...runtime.devices.handle import Handle
from ...runtime.devices.targets import NativeTarget
from ..linking.steps import Steps
from ..planning.explanation import short_tag

_STEPS_SHOWN = 200


@dataclass(frozen=True)
class Step:
    """One launch of a program.

    tag: its operations, as in a plan's tag.
    engine: cuDNN's engine and its knobs, or "kernel" for a generated one.
    why: how its operation was rewritten for cuDNN, a sentence each.
    operations: the places of the graph's operations that it serves.
    """

    tag: str
    engine: str
    why: tuple[str, ...]
    operations: tuple[int, ...]


class Program:
    """A graph as plans and generated kernels. It takes the arguments that a plan would."""

    _graph: Graph
    _made_for: NativeTarget
    _runnable: Runnable  # the graph's own plan, or a Replay
    _parameters: Sequence[Parameter]
    _steps: Steps  # whose slots are the places of those
    _shown: tuple[Step, ...]
    _reason: str  # the known faults that it avoids
    _why_unchecked: str
    _notes: set[c.cudnnBackendNumericalNote_t]
    _saved: Callable[[], tuple[Any, ...]]  # what `__reduce__` returns

    def __new__(cls) -> Program:
        """Raise, as a Program comes from `build_program`."""
        raise TypeError("a Program comes from build_program")

    @classmethod
    def _of(cls, runnable: Runnable, **fields: object) -> Program:
        program = object.__new__(cls)
        vars(program).update({f"_{name}": value for name, value in fields.items()})
        vars(program).update(_runnable=runnable, execute=runnable.execute)  # which saves a call
        return program

    def execute(self, handle: Handle, values: Any, /, workspace: Any = None) -> None:
        """Check the arguments and queue the steps on the GPU, as a plan's `execute` does."""
        self._runnable.execute(handle, values, workspace)

    def getWorkspaceSize(self) -> int:
        """Return the bytes that the buffers between steps and the engines' scratch memory take."""
        return self._runnable.getWorkspaceSize()

    @property
    def checked(self) -> bool:
        """Whether each of cuDNN's plans in it passed the check. If not, `print` says why."""
        return not self._why_unchecked

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps, in the order in which they run."""
        return self._shown

    def bind(self, handle: Handle, values: Any, /, workspace: Any = None) -> BoundRun:
        """Check arguments as `execute` does, once, and return a run to call as often as wanted."""
        return BoundRun(self._runnable, handle, values, workspace)

    def getTag(self) -> str:
        """Return the graph's tag."""
        return self._graph.tag

    def getAllNumericNotes(self) -> list[c.cudnnBackendNumericalNote_t]:
        """Return the numerical notes of all the steps' engines."""
        return sorted(self._notes)

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [("step", "runs", "engine", "for operations", "why")]
        reasons: dict[str, int] = {}
        for number, step in enumerate(self.steps[:_STEPS_SHOWN], 1):
            why = ", ".join(f"[{reasons.setdefault(x, len(reasons) + 1)}]" for x in step.why)
            places = ", ".join(map(str, step.operations))
            rows.append((str(number), f"{step.tag:.60}", step.engine, f"{places:.40}", why))
        more = [f"and {hidden} more steps"] if (hidden := len(self.steps[_STEPS_SHOWN:])) else []
        unchecked = self._why_unchecked and f"Not checked: {self._why_unchecked}."
        head = [repr(self), *(fill(each, 100) for each in (self._reason, unchecked) if each)]
        notes = (f"[{number}] {text}" for text, number in reasons.items())
        return "\n".join([*head, drawing.aligned(rows), *more, *notes])

    def __repr__(self) -> str:
        count = f"{len(self.steps)} step{'s' * (len(self.steps) != 1)}"
        size = f"workspace {self.getWorkspaceSize():,} bytes"
        return f"<Program for {short_tag(self._graph)}: {count}, {size}>"

    def _repr_svg_(self) -> str:
        numbers: dict[int, list[int]] = {}
        for number, step in enumerate(self.steps, 1):
            for place in step.operations:
                numbers.setdefault(place, []).append(number)
        labels = {
            place: f"steps {each[0]} to {each[-1]}" if each[1:] else f"step {each[0]}"
            for place, each in numbers.items()
        }
        return drawing.svg(self._graph, labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._saved()
