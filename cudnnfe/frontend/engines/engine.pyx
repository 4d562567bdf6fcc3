"""Engine_v8, its knobs and its builder."""

cimport cudnn_enums as c
cimport cython

from ...runtime.native.arguments cimport read_int
from ...runtime.native.builder cimport Builder
from ...runtime.native.descriptor cimport (
    MAX_KNOBS, ManagedOpaqueDescriptor, Sink, fetch, fetch_descriptors, fetch_int, put_descriptor,
    put_int
)
from ...runtime.devices.properties cimport DeviceProperties
from ...runtime.devices.finalizing cimport finalize_for

from typing import TYPE_CHECKING

from ...model.abi.enums import cudnnBackendKnobType_t
from ...model.abi.naming import named

if TYPE_CHECKING:
    from typing_extensions import Self

    from ...runtime.native.descriptor import RawDescriptor


cdef int knob_type_of(descriptor, int attribute) except -1:
    cdef int knob_type = 0
    fetch(descriptor, attribute, c.CUDNN_TYPE_KNOB_TYPE, 1, &knob_type)
    return knob_type


@cython.final
cdef class Knob:
    """One of an engine's settings. `setChoice` changes it in the engine that it came from."""

    def __init__(self) -> None:
        raise TypeError("a Knob comes from an engine's getSupportedKnobs()")

    def describe(self) -> str:
        """Describe the knob's range and choice."""
        name = getattr(self.getKnobType(), "name", "knob")
        text = f"{name} (k{self.knob_type}): {self.minimum} to {self.maximum} by {self.stride}"
        return text + ("" if self.choice == -1 else f", set to {self.choice}")

    def __repr__(self) -> str:
        return f"<{self.describe()}>"

    def setChoice(self, choice: int, /) -> None:
        """Choose a value. cuDNN checks it when the config or the plan is built."""
        self.choice = read_int(choice, "setChoice")

    def getChoice(self) -> int:
        """Return the value chosen, or -1."""
        return self.choice

    def getKnobType(self) -> cudnnBackendKnobType_t:
        """Return what the knob sets."""
        return named(cudnnBackendKnobType_t, self.knob_type)

    def getMinValue(self) -> int:
        """Return the lowest choice."""
        return self.minimum

    def getMaxValue(self) -> int:
        """Return the highest choice."""
        return self.maximum

    def getStride(self) -> int:
        """Return the step between choices."""
        return self.stride


cdef Knob _knob(ManagedOpaqueDescriptor info):
    cdef Knob knob = Knob.__new__(Knob)
    knob.knob_type = knob_type_of(info, c.CUDNN_ATTR_KNOB_INFO_TYPE)
    knob.minimum = fetch_int(info, c.CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE)
    knob.maximum = fetch_int(info, c.CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE)
    knob.stride = fetch_int(info, c.CUDNN_ATTR_KNOB_INFO_STRIDE)
    knob.choice = -1
    return knob


cdef object _KNOB = Knob


@cython.final
@cython.no_gc
cdef class Engine_v8(BackendDescriptor):
    """One of cuDNN's ways to compute a graph, picked by its index."""

    Knob = _KNOB

    def __cinit__(self):
        self._tag, self._knobs = "", ()

    cdef str _label(self):
        return f"engine {self._index}" + (f" for {self._graph._label()}" if self._graph else "")

    cdef int _check(self) except -1:
        if self._graph is None:
            self._refuse("call setOperationGraph")
        if self._index < 0:
            self._refuse("call setGlobalEngineIdx with an index of 0 or more")
        return 0

    cdef str _refused(self):
        return self._label()

    cdef object _graph_to_judge(self):
        return self._graph._plain

    cdef int _write(self, Sink* sink) except -1:
        put_descriptor(sink, c.CUDNN_ATTR_ENGINE_OPERATION_GRAPH, self._graph)
        put_int(sink, c.CUDNN_ATTR_ENGINE_GLOBAL_INDEX, self._index)
        if type(self._graph._target) is DeviceProperties:
            put_descriptor(sink, c.CUDNN_ATTR_ENGINE_DEVICEPROP, self._graph._target)
        return 0

    cdef int _finalize(self) except -1:
        finalize_for(self._graph._target, self)
        infos = fetch_descriptors(
            self, c.CUDNN_ATTR_ENGINE_KNOB_INFO, c.CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, MAX_KNOBS,
            ManagedOpaqueDescriptor
        )
        self._knobs = tuple([_knob(info) for info in infos])
        return 0

    def describe(self) -> str:
        """Describe the engine and its knobs."""
        return "; ".join([self._label(), *[knob.describe() for knob in self._knobs]])

    def getTag(self) -> str:
        """Return the graph's tag."""
        return self._tag

    def getSupportedKnobs(self) -> list[Knob]:
        """Return the knobs. Choices made on them go into configs built afterwards."""
        return list(self._knobs)

    def getFinalizedKnobs(self) -> list[Knob]:
        """Return the knobs, with their choices."""
        return list(self._knobs)

    def knobs_set(self) -> bool:
        """Tell whether any knob has a choice."""
        return any([knob.getChoice() != -1 for knob in self._knobs])


@cython.no_gc
cdef class EngineBuilder_v8(Builder):
    """Builds an Engine_v8. It needs a graph and an index below the graph's `getEngineCount()`."""

    cdef OperationGraph_v8 graph
    cdef str tag
    cdef int64_t index

    def __cinit__(self):
        self.index, self.tag = -1, ""

    def setOperationGraph(self, graph: OperationGraph_v8 | RawDescriptor, /) -> Self:
        """Set the graph. Given as `get_desc()`, it brings no tag."""
        self.graph = self._accept(graph, OperationGraph_v8, "setOperationGraph")
        if graph is self.graph:
            self.tag = graph.getTag()
        return self

    def setGlobalEngineIdx(self, index: int, /) -> Self:
        """Choose the engine."""
        return self._set_int(&self.index, index, "setGlobalEngineIdx")

    def build(self) -> Engine_v8:
        """Finalize the engine in cuDNN and read its knobs."""
        cdef Engine_v8 built = Engine_v8.__new__(Engine_v8)
        built._graph, built._index, built._tag = self.graph, self.index, self.tag
        return self._finish(built, c.CUDNN_BACKEND_ENGINE_DESCRIPTOR)
