"""EngineConfig_v8 and its builder."""

cimport cudnn_enums as c
cimport cython
from libc.stdint cimport int64_t

from ...runtime.native.arguments cimport wrong_type
from ...runtime.native.builder cimport Builder
from ...runtime.native.descriptor cimport (
    Sink, fetch_choices, fetch_engine, fetch_enums, fetch_int, owner_of, put, put_descriptor,
    put_descriptors, put_int
)
from ...runtime.devices.finalizing cimport finalize_for
from .engine cimport Knob, knob_type_of

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...model.abi.enums import cudnnBackendBehaviorNote_t, cudnnBackendNumericalNote_t
from ...model.abi.naming import named
from .engine import EngineBuilder_v8

if TYPE_CHECKING:
    from typing_extensions import Self

    from ...model.node import Graph


@cython.final
@cython.no_gc
cdef class _KnobChoice(BackendDescriptor):
    cdef int knob_type
    cdef int64_t value

    cdef str _label(self):
        return f"the choice k{self.knob_type}={self.value}"

    cdef int _write(self, Sink* sink) except -1:
        put(sink, c.CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, c.CUDNN_TYPE_KNOB_TYPE, 1, &self.knob_type)
        return put_int(sink, c.CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, self.value)


@cython.final
@cython.no_gc
cdef class EngineConfig_v8(BackendDescriptor):
    """An engine with a choice for each knob: all that a plan is built from."""

    def __cinit__(self):
        self._tag, self._choices = "", ()

    cdef str _label(self):
        return f"a config of {self._engine._label()}" if self._engine else "the engine config"

    cdef str _refused(self):
        return self._label()

    cdef int _check(self) except -1:
        cdef _KnobChoice choice
        if self._engine is None:
            self._refuse("call setEngine")
        for choice in self._choices:
            choice._create(c.CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
        return 0

    cdef int _write(self, Sink* sink) except -1:
        if self._engine is not None:
            put_descriptor(sink, c.CUDNN_ATTR_ENGINECFG_ENGINE, self._engine)
        if self._choices:
            put_descriptors(sink, c.CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, self._choices)
        return 0

    cdef int _finalize(self) except -1:
        return finalize_for(self._graph._target, self)

    cdef ManagedOpaqueDescriptor _read_engine(self):
        self._usable("reading its engine")
        return fetch_engine(self)

    def _choice(self) -> tuple[int, dict[int, int]]:
        """Return the engine's index, and the value of each knob by its type."""
        engine = fetch_int(self._read_engine(), c.CUDNN_ATTR_ENGINE_GLOBAL_INDEX)
        knobs = {}
        for each in fetch_choices(self):
            knob = knob_type_of(each, c.CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)
            knobs[knob] = fetch_int(each, c.CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE)
        return engine, knobs

    def _name(self) -> str:
        """Return the engine and the knobs as a plan's tag spells them: eng28_k2=4_k3=0."""
        engine, knobs = self._choice()
        return f"eng{engine}" + "".join([f"_k{knob}={value}" for knob, value in knobs.items()])

    def _numerical_notes(self, graph: Graph | None = None) -> list[cudnnBackendNumericalNote_t]:
        """Give cuDNN's, and one that it leaves out. A config that was loaded needs its graph."""
        from ...quirks.varying import why_varying

        notes = fetch_enums(
            self._read_engine(), c.CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, c.CUDNN_TYPE_NUMERICAL_NOTE
        )
        if graph is None and self._graph is not None:
            graph = self._graph._plain
        if graph and c.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC not in notes and why_varying(graph):
            notes = [*notes, c.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC]
        return [named(cudnnBackendNumericalNote_t, note) for note in notes]

    def _behavior_notes(self) -> list[cudnnBackendBehaviorNote_t]:
        notes = fetch_enums(
            self._read_engine(), c.CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, c.CUDNN_TYPE_BEHAVIOR_NOTE
        )
        return [named(cudnnBackendBehaviorNote_t, note) for note in notes]

    def describe(self) -> str:
        """Name the engine and the knobs' choices."""
        return f"engine config {self._name()}" if self._ready else self._label()

    def getTag(self) -> str:
        """Return the graph's tag. A config from the heuristics has none, as in C++."""
        return self._tag


def config_of(value: object, str where) -> EngineConfig_v8:
    """Take a config, or its raw descriptor."""
    value = owner_of(value)
    if type(value) is not EngineConfig_v8:
        raise wrong_type(where, "an engine config", value)
    return value


@cython.no_gc
cdef class EngineConfigBuilder_v8(Builder):
    """Builds an EngineConfig_v8. It needs an engine."""

    cdef Engine_v8 engine
    cdef list chosen

    def setEngine(self, engine: Engine_v8, /) -> Self:
        """Set the engine, and copy the choices that its knobs have now."""
        cdef Knob knob
        self.engine, self.chosen = self._accept(engine, Engine_v8, "setEngine"), []
        if self.engine is not None and self.engine.knobs_set():
            for knob in self.engine._knobs:
                self.chosen.append((knob.knob_type, knob.choice))
        return self

    def _choose(self, knobs: Mapping[int, int], /) -> Self:
        """Send these choices alone, as the graph API does. Call it after `setEngine`."""
        self.chosen = list(knobs.items())
        return self

    def build(self) -> EngineConfig_v8:
        """Finalize the config in cuDNN."""
        cdef EngineConfig_v8 built = EngineConfig_v8.__new__(EngineConfig_v8)
        cdef _KnobChoice choice
        if self.engine is not None:
            built._engine, built._graph = self.engine, self.engine._graph
            built._tag = self.engine._tag
            for knob_type, value in self.chosen:
                choice = _KnobChoice.__new__(_KnobChoice)
                choice.knob_type, choice.value = knob_type, value
                built._choices += (choice,)
        return self._finish(built, c.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)


def config_for(graph: OperationGraph_v8, index: int, knobs: Mapping[int, int]) -> EngineConfig_v8:
    """Build the config that `_choice` describes, for any graph."""
    engine = EngineBuilder_v8().setGlobalEngineIdx(index).setOperationGraph(graph).build()
    for knob in engine.getSupportedKnobs():
        knob.setChoice(knobs.get(knob.getKnobType(), -1))
    return EngineConfigBuilder_v8().setEngine(engine).build()
