"""What the check's child process is told of a plan."""

from typing import NamedTuple

from ...frontend.engines.config import EngineConfig_v8
from ...model.editing import packed
from ...model.node import Graph
from ...model.queries import OncePerGraph
from ...quirks.catalogue import revealers
from ...runtime.devices.handle import NativeHandle
from ...runtime.gpu.cuda import uuid_of

_packed = OncePerGraph(packed)


class Question(NamedTuple):
    """A GPU, a graph and a config."""

    gpu: bytes  # its UUID, as the child may number the GPUs in another way
    graph: bytes
    reveals: bool  # whether to take the inputs on which its known faults show
    choice: tuple[int, dict[int, int]]
    notes: tuple[int, ...]


def question_about(graph: Graph, config: EngineConfig_v8, target: NativeHandle) -> Question:
    """Write one."""
    gpu, notes = uuid_of(target.context.device), tuple(map(int, config._numerical_notes(graph)))
    return Question(gpu, _packed(graph), bool(revealers(graph)), config._choice(), notes)
