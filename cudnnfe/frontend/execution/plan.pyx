"""ExecutionPlan_v8: a graph made ready for one engine config, and its execution."""

cimport cudnn_enums as c
cimport cython
from libc.stdint cimport uintptr_t
from pthread cimport pthread_mutex_lock, pthread_mutex_unlock

from ...runtime.devices.finalizing cimport finalize_for, release, spend
from ...runtime.devices.handle cimport Handle, open_handle
from ...runtime.devices.properties cimport DeviceProperties, read_target
from ...runtime.gpu.arrays cimport read_address
from ...runtime.gpu.driver cimport is_capturing, read_stream
from ...runtime.gpu.retention cimport sweep_unless_capturing
from ...runtime.gpu.workspace cimport Loan
from ...runtime.native.arguments cimport UNSET, read_real, wrong_type
from ...runtime.native.descriptor cimport (
    Sink, fetch_descriptors, fetch_int, fetch_text, owner_of, put, put_descriptor, takes
)
from ...runtime.native.library cimport cudnn, failure, state
from ...runtime.native.status cimport as_status
from .pack cimport VariantPack_v8, make_pack
from .signature cimport Signature

import os
from typing import Any

from ...model.abi.enums import (
    cudnnBackendBehaviorNote_t, cudnnBackendNumericalNote_t, cudnnStatus_t
)
from ...model.abi.errors import BadParamError, NotSupportedError, cudnnException
from ...runtime.checking import RIGHT, UNJUDGED, Verdict
from ...runtime.gpu import retention
from ...runtime.native.scripted import Scripted
from . import dry_runs
from .bound import BoundRun
from .parameters import completed, parameters_of

cdef object SUCCESS = cudnnStatus_t.CUDNN_STATUS_SUCCESS
cdef object NO_GRAPH = Verdict(UNJUDGED, "its graph is not known")


@cython.final
@cython.no_gc
cdef class ExecutionPlan_v8(Runnable):
    """A graph with its engine chosen and its kernels compiled."""

    def __cinit__(self):
        self._tag, self._retention, self._verdict = "", UNSET, NO_GRAPH
        self._numerical_notes, self._behavior_notes = [], []

    def __dealloc__(self):
        release(self, (self._config, self._copy, self._graph, self._target, self._kernel_cache))

    cdef str _label(self):
        if self._config is None:
            return "the plan"
        return f"the plan {self._tag:.200}{'' if self._ready else self._config._name()}"

    cdef str _refused(self):
        return self._label()

    cdef int _check(self) except -1:
        if self._text is None and self._config is None:
            self._refuse("call setEngineConfig")
        if self._text is not None and self._target is None:  # cuDNN would crash
            self._refuse("call setHandle or setDeviceProperties before loadFromJson")
        return 0

    cdef int _write(self, Sink* sink) except -1:
        if self._text is None:
            put_descriptor(sink, c.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, self._config)
        else:
            put(
                sink, c.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, c.CUDNN_TYPE_CHAR,
                len(self._text), <char*>self._text
            )
            if type(self._target) is DeviceProperties:
                put_descriptor(sink, c.CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, self._target)
        # From 9.8 on a config brings its device along.
        if type(self._target) is NativeHandle and (self._text is not None or state.version < 90800):
            put(
                sink, c.CUDNN_ATTR_EXECUTION_PLAN_HANDLE, c.CUDNN_TYPE_HANDLE, 1,
                &(<NativeHandle>self._target).address
            )
        if self._kernel_cache is not None:
            put_descriptor(sink, c.CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, self._kernel_cache)
        if self._retention != UNSET and takes(
            sink, c.CUDNN_ATTR_EXECUTION_PLAN_CUDA_GRAPH_RETENTION
        ):
            put(
                sink, c.CUDNN_ATTR_EXECUTION_PLAN_CUDA_GRAPH_RETENTION,
                c.CUDNN_TYPE_CUDA_GRAPH_RETENTION, 1, &self._retention
            )
        return 0

    cdef int _finalize(self) except -1:
        if self._text is None:
            self._copy = spend(self._config, self, self._target)
        finalize_for(self._target, self)
        text, self._text = self._text, None
        if text is not None:
            self._config = fetch_descriptors(
                self, c.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                c.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1, EngineConfig_v8
            )[0]
        engine = self._config._choice()[0]
        if self._graph is not None:
            plain = self._graph._plain
            self._signature = Signature(parameters_of(plain, engine), plain.tensors)
        elif text is not None:
            self._signature = Signature(completed(self._signature.parameters, text, engine), {})
        self._workspace_size = fetch_int(self, c.CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
        self._numerical_notes = self._config._numerical_notes(self._graph and self._graph._plain)
        self._behavior_notes = self._config._behavior_notes()
        self._tag += self._config._name()
        if self._retention == UNSET:
            wanted = os.environ.get("CUDNN_CUDA_GRAPH_RETENTION", "").lower() != "none"
        else:
            wanted = self._retention != c.CUDNN_CUDA_GRAPH_RETENTION_NONE
        compiled = c.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION in self._behavior_notes
        self._retained = wanted and compiled
        return 0

    def _vet_loaded(self, bytes text) -> None:
        """Let a stored plan open whatever its engine, and keep one that is wrong from running."""
        from ...model.files.cudnn_json import graph_of_plan
        from .vetting import Vetting

        graph = graph_of_plan(text) if self._graph is None else self._graph._plain
        if graph is not None:
            self._numerical_notes = self._config._numerical_notes(graph)
            vetting = Vetting(graph, self._config, self._made_for)
            try:
                vetting.refuse(vetting.once_built(self, text))
                vetting.warn_of_doubt()
            except NotSupportedError as error:
                self._refusal = error.args[0]

    @property
    def checked(self) -> bool:
        """Whether it was seen to be right on this GPU and cuDNN. If not, `print` says why."""
        return self._verdict.verdict == RIGHT

    @property
    def _why_unchecked(self) -> str:
        return "" if self.checked else self._verdict.detail

    @property
    def _shares_kernels(self) -> bool:
        return self._kernel_cache is not None

    def __str__(self) -> str:
        is_plain = self.checked or not self._ready
        return repr(self) if is_plain else f"{self!r}\nNot checked: {self._why_unchecked}."

    def bind(self, handle: Handle, values: Any, /, workspace: Any = None) -> BoundRun:
        """Check arguments as `execute` does, once, and return a run to call as often as wanted."""
        return BoundRun(self, handle, values, workspace)

    @property
    def _made_for(self) -> Any:
        """The native handle or the DeviceProperties of the GPU that the plan is for."""
        source = None if self._config is None else self._config._source
        return getattr(source, "_device", None) or self._target

    cdef int _launch(
        self, NativeHandle native, void* stream, Arguments arguments, void* workspace
    ) except -1:
        cdef Loan loan = Loan(workspace, False)
        cdef bint managed = self._workspace_size and workspace == NULL
        cdef bint capturing = (managed or self._retained) and is_capturing(stream)
        cdef int status
        cdef Pack pack = self._last_pack if arguments.pack is None else <Pack>arguments.pack
        sweep_unless_capturing(stream)
        if capturing and self._retained:
            retention.retain_on_stream(<uintptr_t>stream, self)
        if managed:
            native.workspaces.lend(&loan, self._workspace_size, stream, capturing)
        try:
            if pack is None or pack.workspace != loan.address or not (
                pack is arguments.pack or pack.holds(arguments)
            ):
                pack = self._last_pack = make_pack(arguments, loan.address)
            arguments.pack = pack
            with nogil:
                pthread_mutex_lock(&native.mutex)
                pthread_mutex_lock(&self._mutex)
                status = 0 if stream == native.stream else native.use_stream(stream)
                if not status:
                    status = cudnn.cudnnBackendExecute(native.address, self._desc, pack._desc)
                pthread_mutex_unlock(&self._mutex)
                pthread_mutex_unlock(&native.mutex)
        finally:
            if loan.from_pool:
                native.workspaces.take_back(&loan, stream)
        if status:
            raise failure(status, f"{self._label()} did not execute")
        return 0

    def describe(self) -> str:
        """Give the plan's tag, workspace and notes."""
        notes = [
            getattr(note, "name", str(note)).rpartition("_NOTE_")[2]
            for note in self._numerical_notes + self._behavior_notes
        ]
        return ", ".join([f"plan {self._tag}", f"workspace {self._workspace_size:,} bytes", *notes])

    def getTag(self) -> str:
        """Return the graph's tag, the engine and the knobs, such as "ConvFwd_eng28_k2=4_k3=0"."""
        return self._tag

    def setExecutionTime(self, milliseconds: float, /) -> None:
        """Record how long the plan takes."""
        self._milliseconds = <float>read_real(milliseconds, "setExecutionTime")

    def getExecutionTime(self) -> float:
        """Return the recorded time in milliseconds, or 0."""
        return self._milliseconds

    def getAllNumericNotes(self) -> list[cudnnBackendNumericalNote_t]:
        """Return the engine's numerical notes."""
        return list(self._numerical_notes)

    def getNumericNotes(self) -> list[cudnnBackendNumericalNote_t]:
        """Return the numerical notes, padded with CUDNN_NUMERICAL_NOTE_TYPE_COUNT to that many."""
        return _padded(
            self._numerical_notes, cudnnBackendNumericalNote_t.CUDNN_NUMERICAL_NOTE_TYPE_COUNT
        )

    def getAllBehaviorNotes(self) -> list[cudnnBackendBehaviorNote_t]:
        """Return the engine's behaviour notes."""
        return list(self._behavior_notes)

    def getBehaviorNotes(self) -> list[cudnnBackendBehaviorNote_t]:
        """Return the behaviour notes, padded with CUDNN_BEHAVIOR_NOTE_TYPE_COUNT to that many."""
        return _padded(
            self._behavior_notes, cudnnBackendBehaviorNote_t.CUDNN_BEHAVIOR_NOTE_TYPE_COUNT
        )

    def _cudnn_text(self) -> bytes:
        self._usable("getJsonRepresentation")
        return fetch_text(self, c.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)

    def getJsonRepresentation(self) -> str:
        """Return the plan, kernels included, for `loadFromJson` here or in C++."""
        from .plan_text import seal_plan

        try:
            return seal_plan(self._cudnn_text(), self._signature.parameters)
        except cudnnException as error:
            self._fail(error)
        return ""

    def __reduce__(self) -> tuple[Any, ...]:
        from .plan_text import seal_plan

        text, device = seal_plan(self._cudnn_text(), self._signature.parameters), self._made_for
        profile = device if type(device) is DeviceProperties else None
        return _unpickle, (text, self._graph, profile, self._tag, self._milliseconds)

    def needs_cuda_graph_retention(self) -> bool:
        """Tell whether a CUDA graph that records this plan depends on the plan's own code."""
        return self._retained

    def retain_on_cuda_graph(self, graph: Any, /) -> int:
        """Keep the plan alive as long as a cudaGraph_t, if it needs that. Return 0 or raise."""
        cdef void* address
        if type(graph).__name__ in ("CUgraph", "cudaGraph_t"):
            graph = int(graph)
        if not read_address(&address, graph, "retain_on_cuda_graph"):
            raise wrong_type("retain_on_cuda_graph", "a CUDA graph or its address", graph)
        if address == NULL:
            raise BadParamError("retain_on_cuda_graph: the graph is NULL")
        if self._retained:
            retention.retain(<uintptr_t>address, self)
        return 0

    def retain_on_capturing_stream(self, stream: Any, /) -> int:
        """Do that for the graph that a stream is capturing, if any. Executing does it for you."""
        cdef void* address = NULL
        if stream is not None:
            address = read_stream(stream, "retain_on_capturing_stream")
        if self._retained:
            retention.retain_on_stream(<uintptr_t>address, self)
        return 0


def _unpickle(
    text: str, graph: OperationGraph_v8 | None, device: DeviceProperties | None, tag: str,
    milliseconds: float
) -> ExecutionPlan_v8:
    """Stored pickles name this function, so it stays."""
    from .plan_text import open_plan

    cdef ExecutionPlan_v8 plan = ExecutionPlan_v8.__new__(ExecutionPlan_v8)
    own, parameters = open_plan(text)
    plan._text = own
    plan._target = Handle()._native if device is None else read_target(device, "a pickled plan")
    plan._graph = None if graph is None else graph._for(plan._target)
    plan._signature = Signature(parameters, {})
    plan._create(c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
    plan._tag, plan._milliseconds = tag, milliseconds
    plan._vet_loaded(own)
    return plan


cdef list _padded(list notes, sentinel):
    return notes + [sentinel] * (sentinel - len(notes))


def cudnnBackendExecute(handle: Handle, plan: Any, pack: Any, /) -> cudnnStatus_t:
    """Queue a plan on the handle's stream, and return the status.

    `plan` and `pack` are the built objects or their `get_raw_desc()`. After a failure,
    `cudnnGetLastErrorString()` says what was wrong.
    """
    plan, pack = owner_of(plan), owner_of(pack)
    try:
        if type(plan) is ExecutionPlan_v8 and type(pack) is VariantPack_v8:
            if type(handle) is DeviceProperties and dry_runs.OPEN:
                (<ExecutionPlan_v8>plan)._run_dry(pack, None, True)
                return SUCCESS
            open_handle(handle, "cudnnBackendExecute")
            (<ExecutionPlan_v8>plan)._run_pack(<Handle>handle, pack)
        elif isinstance(plan, Scripted) or isinstance(pack, Scripted):
            (plan if isinstance(plan, Scripted) else pack)._execute(handle, plan, pack)
        else:
            wrong = pack if type(plan) is ExecutionPlan_v8 else plan
            raise wrong_type("cudnnBackendExecute", "a plan and then a variant pack", wrong)
    except cudnnException as error:
        return as_status(error)
    return SUCCESS
