# Generated from plan.pyx by `make stubs`. Do not edit.
"""ExecutionPlan_v8: a graph made ready for one engine config, and its execution."""

from typing import Any, Final, final

from ...model.abi.enums import (
    cudnnBackendBehaviorNote_t,
    cudnnBackendNumericalNote_t,
    cudnnStatus_t,
)
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties
from ..engines.config import EngineConfig_v8
from ..operations.graph import OperationGraph_v8
from .bound import BoundRun
from .runnable import Runnable

@final
class ExecutionPlan_v8(Runnable):
    """A graph with its engine chosen and its kernels compiled."""

    _config: Final[EngineConfig_v8]
    _graph: Final[OperationGraph_v8]
    _verdict: object

    def _vet_loaded(self, text: bytes) -> None:
        """Let a stored plan open whatever its engine, and keep one that is wrong from running."""

    @property
    def checked(self) -> bool:
        """Whether it was seen to be right on this GPU and cuDNN. If not, `print` says why."""

    @property
    def _why_unchecked(self) -> str: ...
    @property
    def _shares_kernels(self) -> bool: ...
    def __str__(self) -> str: ...
    def bind(self, handle: Handle, values: Any, /, workspace: Any | None = None) -> BoundRun:
        """Check arguments as `execute` does, once, and return a run to call as often as wanted."""

    @property
    def _made_for(self) -> Any:
        """The native handle or the DeviceProperties of the GPU that the plan is for."""

    def describe(self) -> str:
        """Give the plan's tag, workspace and notes."""

    def getTag(self) -> str:
        """Return the graph's tag, the engine and the knobs, such as "ConvFwd_eng28_k2=4_k3=0"."""

    def setExecutionTime(self, milliseconds: float, /) -> None:
        """Record how long the plan takes."""

    def getExecutionTime(self) -> float:
        """Return the recorded time in milliseconds, or 0."""

    def getAllNumericNotes(self) -> list[cudnnBackendNumericalNote_t]:
        """Return the engine's numerical notes."""

    def getNumericNotes(self) -> list[cudnnBackendNumericalNote_t]:
        """Return the numerical notes, padded with CUDNN_NUMERICAL_NOTE_TYPE_COUNT to that many."""

    def getAllBehaviorNotes(self) -> list[cudnnBackendBehaviorNote_t]:
        """Return the engine's behaviour notes."""

    def getBehaviorNotes(self) -> list[cudnnBackendBehaviorNote_t]:
        """Return the behaviour notes, padded with CUDNN_BEHAVIOR_NOTE_TYPE_COUNT to that many."""

    def _cudnn_text(self) -> bytes: ...
    def getJsonRepresentation(self) -> str:
        """Return the plan, kernels included, for `loadFromJson` here or in C++."""

    def __reduce__(self) -> tuple[Any, ...]: ...
    def needs_cuda_graph_retention(self) -> bool:
        """Tell whether a CUDA graph that records this plan depends on the plan's own code."""

    def retain_on_cuda_graph(self, graph: Any, /) -> int:
        """Keep the plan alive as long as a cudaGraph_t, if it needs that. Return 0 or raise."""

    def retain_on_capturing_stream(self, stream: Any, /) -> int:
        """Do that for the graph that a stream is capturing, if any. Executing does it for you."""

def _unpickle(
    text: str,
    graph: OperationGraph_v8 | None,
    device: DeviceProperties | None,
    tag: str,
    milliseconds: float,
) -> ExecutionPlan_v8:
    """Stored pickles name this function, so it stays."""

def cudnnBackendExecute(handle: Handle, plan: Any, pack: Any, /) -> cudnnStatus_t:
    """Queue a plan on the handle's stream, and return the status.

    `plan` and `pack` are the built objects or their `get_raw_desc()`. After a failure,
    `cudnnGetLastErrorString()` says what was wrong.
    """
