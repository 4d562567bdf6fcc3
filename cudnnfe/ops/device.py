"""Compile steps for a GPU, and join them into one replay."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from threading import Lock
from typing import Any

from ..compiler.kernels.sources import Source
from ..compiler.linking.linking import linked
from ..compiler.linking.steps import Argument, Kernel
from ..compiler.planning.threads import compiling_pool
from ..compiler.programs.building import program_for
from ..compiler.programs.parts import Options
from ..compiler.programs.program import Program
from ..compiler.store import cache as store
from ..frontend.execution.parameters import Parameter
from ..frontend.execution.signature import Signature
from ..frontend.sketch import Sketch
from ..model.abi.dtypes import encode_scalar
from ..model.conversion import as_graph
from ..model.files.writer import usual_name
from ..runtime.checking import checking
from ..runtime.devices.handle import Handle
from ..runtime.devices.properties import DeviceProperties
from ..runtime.devices.targets import capability, multiprocessors
from .steps import GraphKey, Run, Steps

MAX_PARTS = 256
Queue = Callable[[list[int], int, int], None]  # takes each slot's address, a workspace and a stream


def name_of(parameter: Parameter) -> str:
    """Return the name under which a program's tensor is given."""
    return str(parameter.name or usual_name(parameter.uid))


def needs(steps: Steps) -> Iterator[GraphKey | Source]:
    """List what must be compiled for some steps."""
    for step in steps.steps:
        if isinstance(step, Run):
            yield step.key
        elif isinstance(step, Kernel):
            yield step.source


class Device:
    """A GPU, with the one handle that all threads' operations take turns on."""

    def __init__(self, target: Handle | DeviceProperties) -> None:
        self.target = target
        self.native = target._native if isinstance(target, Handle) else target
        self.units, self.capability = multiprocessors(self.native), capability(self.native)
        self._parts: OrderedDict[GraphKey | Source, Any] = OrderedDict()  # the last used come last
        self._lock = Lock()

    def part(self, wanted: GraphKey | Source) -> Any:
        """Return a program, or a kernel's machine code."""
        if (found := self._parts.get(wanted)) is None:
            found = self._code(wanted) if isinstance(wanted, Source) else self._program(wanted)
        return self._keep(wanted, found)

    def has(self, wanted: GraphKey | Source) -> bool:
        """Tell whether a part is ready."""
        return wanted in self._parts

    def _keep(self, wanted: GraphKey | Source, part: Any) -> Any:
        with self._lock:
            self._parts[wanted] = part
            self._parts.move_to_end(wanted)
            if len(self._parts) > MAX_PARTS:
                self._parts.popitem(last=False)
        return part

    def _code(self, source: Source) -> Any:
        return store.machine_code(source.text(), self.native)

    @checking(None)  # a program is kept, so it outlives an `unchecked` block
    def _program(self, key: GraphKey, tune: bool = False) -> Program:
        if key.vet:
            key.vet(self.native, *key.arguments)
        made, kept = key.make(*key.arguments), store.current()
        if isinstance(made, Program):
            here = getattr(made._made_for, "context", made) is getattr(self.native, "context", None)
            if here and not tune:
                return made
            made = made._graph
        graph = as_graph(made, "an operation")
        tune = tune or bool(kept and kept._program(graph, self.native, "tuned"))
        handle = self.target if isinstance(self.target, Handle) else None
        as_one = isinstance(made, Sketch)  # one of ours, which is written for a plan of cuDNN's
        return program_for(graph, self.native, handle, Options(tune), kept, as_one=as_one)

    def compile(self, wanted: Iterable[GraphKey | Source]) -> None:
        """Have some parts ready, by compiling those that are new side by side."""
        if len(new := {each for each in wanted if each not in self._parts}) < 2:
            list(map(self.part, new))
            return
        with compiling_pool() as pool:
            list(pool.map(self.part, new))

    def tune(self, keys: Iterable[GraphKey]) -> None:
        """Time the engines of some programs, and use the fastest from now on."""
        for key in keys:
            self._keep(key, self._program(key, tune=True))

    def linked(self, steps: Steps) -> tuple[Queue, int]:
        """Return a function that queues some steps, and the size of their workspace."""
        for step in steps.steps:
            if isinstance(step, Run):
                program = self.part(step.key)
                steps.include(program._steps, [_given(x, step) for x in program._parameters])
            else:
                steps.launches.append(step)
        return self._queue(steps)

    def _queue(self, steps: Steps) -> tuple[Queue, int]:
        assert isinstance(self.target, Handle)
        replay = linked(steps, self.part, self.target.device, Signature([], {}))
        return partial(replay.queue, self.target), replay.getWorkspaceSize()


def _given(parameter: Parameter, step: Run) -> Argument:
    value = step.values.get(name := name_of(parameter), parameter.default)
    return encode_scalar(value, parameter.layout.data_type, name) if parameter.by_value else value


@cache
def gpu(number: int) -> Device:
    """Return a GPU by its number."""
    return Device(Handle(number))
