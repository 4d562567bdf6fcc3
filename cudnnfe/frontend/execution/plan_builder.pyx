"""ExecutionPlanBuilder_v8."""

cimport cudnn_enums as c
cimport cython

from ...runtime.native.arguments cimport UNSET, Choices
from ...runtime.native.builder cimport Builder
from ...runtime.devices.properties cimport DeviceProperties, read_target
from ...runtime.devices.handle cimport Handle, NativeHandle
from ..engines.config cimport EngineConfig_v8
from ..operations.graph cimport OperationGraph_v8
from .plan cimport ExecutionPlan_v8
from .signature cimport Signature

from typing import TYPE_CHECKING

from ...model.abi.enums import cudnnCudaGraphRetention_t
from ...model.abi.errors import BadParamError, cudnnException
from ...model.abi.frontend_enums import CudaGraphRetention_t
from .kernel_cache import KernelCache

if TYPE_CHECKING:
    from typing_extensions import Self

    from ...runtime.native.descriptor import RawDescriptor

cdef Choices RETENTIONS = Choices(
    c.CUDNN_TYPE_CUDA_GRAPH_RETENTION, cudnnCudaGraphRetention_t, CudaGraphRetention_t
)


@cython.no_gc
cdef class ExecutionPlanBuilder_v8(Builder):
    """Builds an ExecutionPlan_v8, from an engine config or from JSON."""

    cdef object target
    cdef DeviceProperties device
    cdef EngineConfig_v8 config
    cdef str tag
    cdef object kernel_cache
    cdef int retention

    def __cinit__(self):
        self.tag, self.retention = "", UNSET

    def setHandle(self, handle: Handle | DeviceProperties | None, /) -> Self:
        """Set the GPU. `build()` can do without: the config knows its graph's."""
        try:
            self.target = read_target(handle, "setHandle")
        except BadParamError as error:
            self._defer(error)
        return self

    def setDeviceProperties(self, device: DeviceProperties | None, /) -> Self:
        """Set the GPU that `loadFromJson` loads for when there is no handle."""
        if device is not None:
            device = self._accept(device, DeviceProperties, "setDeviceProperties")
        self.device = device
        return self

    def setEngineConfig(
        self, config: EngineConfig_v8 | RawDescriptor, str tag: str | None = None, /
    ) -> Self:
        """Set the config, and the graph's tag with which the plan's tag begins."""
        self.config = self._accept(config, EngineConfig_v8, "setEngineConfig")
        self.tag = (config.getTag() if config is self.config else "") if tag is None else tag
        return self

    def setKernelCache(self, cache: KernelCache | None, /) -> Self:
        """Take kernels from, and add them to, a built KernelCache."""
        if cache is not None:
            cache = self._accept(cache, KernelCache, "setKernelCache")
        self.kernel_cache = cache
        return self

    def setCudaGraphRetention(self, retention: CudaGraphRetention_t | None, /) -> Self:
        """Choose whether CUDA graphs keep the plan alive. None leaves it to the environment."""
        if retention is None:
            self.retention = UNSET
            return self
        return self._set_choice(&self.retention, RETENTIONS, retention, "setCudaGraphRetention")

    cdef ExecutionPlan_v8 _start(self):
        cdef ExecutionPlan_v8 plan = ExecutionPlan_v8.__new__(ExecutionPlan_v8)
        plan._tag, plan._retention = self.tag, self.retention
        plan._target = self.device if self.target is None else self.target
        return plan

    def build(self) -> ExecutionPlan_v8:
        """Finalize the plan in cuDNN, which may compile kernels. Other threads run meanwhile.

        A plan for a handle is then checked on its GPU. One that is wrong there, or that has a
        known fault, gives NotSupportedError, but for `unchecked`.
        """
        cdef ExecutionPlan_v8 plan = self._start()
        plan._config, plan._kernel_cache = self.config, self.kernel_cache
        if self.config is not None:
            plan._graph = self.config._graph
            if type(plan._target) is not NativeHandle:
                plan._target = plan._graph._target
        if self.config is None or self._failure is not None or self._lenient:
            return self._finish(plan, c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        from .vetting import Vetting

        try:
            vetting = Vetting(plan._graph._plain, self.config, plan._made_for)
            vetting.refuse(vetting.before_building())
            self._finish(plan, c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            if plan._ready:
                vetting.refuse(vetting.once_built(plan))
                plan._graph._warned = plan._graph._warned or vetting.warn_of_doubt()
        except cudnnException as error:
            plan = self._start()
            plan._fail(error)
        return plan

    def loadFromJson(self, text: str | bytes, /) -> ExecutionPlan_v8:
        """Load what `getJsonRepresentation` gave with this cuDNN version, here or in C++.

        The text holds GPU code: trust it as you would a program.
        A plan that is wrong loads, and but for `unchecked` then refuses to run.
        """
        from .plan_text import open_plan

        cdef ExecutionPlan_v8 plan = self._start()
        try:
            own, parameters = open_plan(text)
        except cudnnException as error:
            plan._fail(error)
            return plan
        plan._text, plan._signature = own, Signature(parameters, {})
        self._finish(plan, c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        if plan._ready:
            plan._vet_loaded(own)
        return plan


def load_for(OperationGraph_v8 graph not None, bytes text not None, /) -> ExecutionPlan_v8:
    """Load cuDNN's own text of a plan for a graph. The caller vouches for the text."""
    cdef ExecutionPlan_v8 plan = ExecutionPlan_v8.__new__(ExecutionPlan_v8)
    plan._text, plan._graph, plan._target, plan._tag = text, graph, graph._target, graph.getTag()
    plan._create(c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
    return plan
