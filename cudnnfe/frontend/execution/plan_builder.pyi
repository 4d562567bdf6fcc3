# Generated from plan_builder.pyx by `make stubs`. Do not edit.
"""ExecutionPlanBuilder_v8."""

from typing_extensions import Self, disjoint_base

from ...model.abi.frontend_enums import CudaGraphRetention_t
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties
from ...runtime.native.builder import Builder
from ...runtime.native.descriptor import RawDescriptor
from ..engines.config import EngineConfig_v8
from ..operations.graph import OperationGraph_v8
from .kernel_cache import KernelCache
from .plan import ExecutionPlan_v8

@disjoint_base
class ExecutionPlanBuilder_v8(Builder):
    """Builds an ExecutionPlan_v8, from an engine config or from JSON."""

    def setHandle(self, handle: Handle | DeviceProperties | None, /) -> Self:
        """Set the GPU. `build()` can do without: the config knows its graph's."""

    def setDeviceProperties(self, device: DeviceProperties | None, /) -> Self:
        """Set the GPU that `loadFromJson` loads for when there is no handle."""

    def setEngineConfig(
        self, config: EngineConfig_v8 | RawDescriptor, tag: str | None = None, /
    ) -> Self:
        """Set the config, and the graph's tag with which the plan's tag begins."""

    def setKernelCache(self, cache: KernelCache | None, /) -> Self:
        """Take kernels from, and add them to, a built KernelCache."""

    def setCudaGraphRetention(self, retention: CudaGraphRetention_t | None, /) -> Self:
        """Choose whether CUDA graphs keep the plan alive. None leaves it to the environment."""

    def build(self) -> ExecutionPlan_v8:
        """Finalize the plan in cuDNN, which may compile kernels. Other threads run meanwhile.

        A plan for a handle is then checked on its GPU. One that is wrong there, or that has a
        known fault, gives NotSupportedError, but for `unchecked`.
        """

    def loadFromJson(self, text: str | bytes, /) -> ExecutionPlan_v8:
        """Load what `getJsonRepresentation` gave with this cuDNN version, here or in C++.

        The text holds GPU code: trust it as you would a program.
        A plan that is wrong loads, and but for `unchecked` then refuses to run.
        """

def load_for(graph: OperationGraph_v8, text: bytes, /) -> ExecutionPlan_v8:
    """Load cuDNN's own text of a plan for a graph. The caller vouches for the text."""
