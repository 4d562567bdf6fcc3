"""Pick engine configs by whether their kernels are compiled at run time."""

from collections.abc import Iterator

import cudnnfe as fe
from cudnnfe.engines.search import Search


def configs_of(graph: fe.OperationGraph_v8, *, runtime: bool) -> Iterator[fe.EngineConfig_v8]:
    """Yield the runtime-compiled configs or the others, in the heuristics' order."""
    is_runtime = fe.hasBehaviorNote[fe.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION]
    return (config for config in Search(graph) if is_runtime(config) == runtime)
