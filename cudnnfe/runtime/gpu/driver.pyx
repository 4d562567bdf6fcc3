"""CUDA contexts, memory and streams, for the paths where a Python call would cost too much."""

cimport cython
from cpython.number cimport PyIndex_Check
from libc.stdint cimport uintptr_t

from ..native.arguments cimport read_int, wrong_type
from ..native.library cimport state

from .adapters import adapter_for, current_streams
from .cuda import call, driver_error, driver_function, start
from ...model.abi.enums import cudnnStatus_t
from ...model.abi.errors import BadParamError, ExecutionError, NotSupportedError

cdef enum:
    CAPTURE_ACTIVE = 1
    CAPTURE_MODE_RELAXED = 2
    EVENT_DISABLE_TIMING = 2
    STREAM_LEGACY = 1

cdef DriverFunctions cuda
cdef dict _contexts = {}
cdef int _started_in = -1  # the generation in which the driver was first used


cdef int _bind(void* slot, str name) except -1:
    (<void**>slot)[0] = <void*><uintptr_t>driver_function(name)
    return 0


cdef int _start() except -1:
    global _started_in
    if _started_in >= 0:
        return 0 if _started_in == state.generation else _refuse_after_fork()
    if not start():
        raise NotSupportedError(
            'this needs a GPU, and there is none. Planning needs none: pass '
            'DeviceProperties.named("H200") where a handle goes',
            cudnnStatus_t.CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING,
        )
    _bind(&cuda.cuCtxGetCurrent, "cuCtxGetCurrent")
    _bind(&cuda.cuCtxPushCurrent, "cuCtxPushCurrent")
    _bind(&cuda.cuCtxPopCurrent, "cuCtxPopCurrent")
    _bind(&cuda.cuThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")
    _bind(&cuda.cuStreamGetId, "cuStreamGetId")
    _bind(&cuda.cuStreamIsCapturing, "cuStreamIsCapturing")
    _bind(&cuda.cuStreamGetCaptureInfo, "cuStreamGetCaptureInfo")
    _bind(&cuda.cuStreamWaitEvent, "cuStreamWaitEvent")
    _bind(&cuda.cuEventCreate, "cuEventCreate")
    _bind(&cuda.cuEventRecord, "cuEventRecord")
    _bind(&cuda.cuEventElapsedTime, "cuEventElapsedTime")
    _bind(&cuda.cuEventDestroy, "cuEventDestroy")
    _bind(&cuda.cuMemAlloc, "cuMemAlloc")
    _bind(&cuda.cuMemFree, "cuMemFree")
    _bind(&cuda.cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync")
    _bind(&cuda.cuMemFreeAsync, "cuMemFreeAsync")
    _bind(&cuda.cuMemPoolDestroy, "cuMemPoolDestroy")
    _bind(&cuda.cuGraphLaunch, "cuGraphLaunch")
    _bind(&cuda.cuGraphExecDestroy, "cuGraphExecDestroy")
    _bind(&cuda.cuPointerGetAttribute, "cuPointerGetAttribute")
    _started_in = state.generation
    return 0


cdef int _refuse_after_fork() except -1:
    raise ExecutionError(
        "CUDA cannot be used after a fork, or once the interpreter is exiting. Start processes "
        'with multiprocessing\'s "spawn" method'
    )


cdef int failed(int result, str function) except -1:
    raise driver_error(result, function)


@cython.final
@cython.no_gc
cdef class Context:
    """A CUDA context. Those that we open are never closed."""

    cdef bint alive(self) noexcept:
        return self.address != NULL and self.generation == state.generation

    cdef int enter(self) except -1:
        """Make the context current, and return what `leave` needs."""
        cdef void* current = NULL
        if not self.alive():
            _refuse_after_fork()
        cuda.cuCtxGetCurrent(&current)
        if current == self.address:
            return 0
        checked(cuda.cuCtxPushCurrent(self.address), "cuCtxPushCurrent")
        return 1

    cdef void leave(self, int pushed) noexcept:
        cdef void* popped
        if pushed:
            cuda.cuCtxPopCurrent(&popped)


@cython.final
@cython.no_gc
cdef class entered:
    """Makes a context current in one `with` block, for calls through cuda-python."""

    cdef Context context
    cdef int pushed

    def __cinit__(self, Context context not None):
        self.context = context

    def __enter__(self) -> None:
        self.pushed = self.context.enter()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.context.leave(self.pushed)


cpdef Context context_for(device):
    """Return a GPU's primary context or, for None, the one that the CUDA runtime would use."""
    if device is not None:
        device = read_int(device, "device")
    _start()
    address = int(call("cuCtxGetCurrent")) if device is None else 0
    if address:
        device = int(call("cuCtxGetDevice"))
    elif device is None:
        device, address = 0, int(call("cuDevicePrimaryCtxRetain", 0))
        call("cuCtxSetCurrent", address)
    elif 0 <= device < start():
        address = int(call("cuDevicePrimaryCtxRetain", device))
    else:
        raise BadParamError(f"there is no GPU {device}: this machine has {start()}")
    cdef Context context = Context.__new__(Context)
    context.address, context.device = <void*><uintptr_t>address, device
    context.generation = state.generation
    return _contexts.setdefault(address, context)


cdef int relax_capture() noexcept nogil:
    """Let this thread allocate or free without spoiling a stream capture in progress."""
    cdef int mode = CAPTURE_MODE_RELAXED
    if _started_in == state.generation:
        cuda.cuThreadExchangeStreamCaptureMode(&mode)
    return mode


cdef void restore_capture(int mode) noexcept nogil:
    if _started_in == state.generation:
        cuda.cuThreadExchangeStreamCaptureMode(&mode)


def allow_during_captures() -> None:
    """Do as `relax_capture` does for good, in a thread of ours that runs beside a user's."""
    relax_capture()


@cython.final
@cython.no_gc
cdef class DeviceMemory:
    """One allocation on a GPU. Freeing it waits for the work in flight."""

    def __cinit__(self, Context context not None, size_t size):
        cdef int result, mode, pushed = context.enter()
        self.context, self.size = context, size
        with nogil:
            mode = relax_capture()
            result = cuda.cuMemAlloc(&self.pointer, size or 1)
            restore_capture(mode)
        context.leave(pushed)
        if result:
            self.pointer = NULL
            failed(result, f"allocating {size:,} bytes on GPU {context.device}")

    def __dealloc__(self):
        cdef int mode
        if self.pointer != NULL and self.context.alive():
            pushed = self.context.enter()
            with nogil:
                mode = relax_capture()
                cuda.cuMemFree(self.pointer)
                restore_capture(mode)
            self.context.leave(pushed)

    @property
    def address(self) -> int:
        """Where the memory starts."""
        return <uintptr_t>self.pointer


cdef bint is_capturing(void* stream) except -1:
    cdef int status = 0
    checked(cuda.cuStreamIsCapturing(stream, &status), "cuStreamIsCapturing")
    return status != 0


cdef bint may_be_capturing() except -1:
    """Tell whether a library's current stream is capturing, or this thread runs beside a user's.

    CUDA cannot be asked whether any stream is.
    """
    if _started_in != state.generation:
        return False
    cdef int mode = relax_capture()
    restore_capture(mode)
    if mode == CAPTURE_MODE_RELAXED:
        return True
    try:
        return any([each > STREAM_LEGACY and captured_graph(each) for _, each in current_streams()])
    except (AttributeError, ImportError):  # the collector runs during a library's import too
        return True


def captured_graph(uintptr_t stream, /) -> int:
    """Return the graph that a stream is capturing, or 0."""
    cdef int status = 0
    cdef void* graph = NULL
    _start()
    result = cuda.cuStreamGetCaptureInfo(<void*>stream, &status, NULL, &graph, NULL, NULL)
    return <uintptr_t>graph if not result and status == CAPTURE_ACTIVE else 0


def elapsed(uintptr_t first, uintptr_t second, /) -> float:
    """Return the milliseconds between two events that have happened."""
    cdef float milliseconds = 0
    _start()
    checked(cuda.cuEventElapsedTime(&milliseconds, <void*>first, <void*>second), "timing")
    return milliseconds


cdef int order_streams(void* first, void* then) except -1:
    """Make one stream wait, on the GPU, for the work that another has now."""
    cdef void* event
    checked(cuda.cuEventCreate(&event, EVENT_DISABLE_TIMING), "cuEventCreate")
    cdef int result = cuda.cuEventRecord(event, first) or cuda.cuStreamWaitEvent(then, event, 0)
    cuda.cuEventDestroy(event)
    return checked(result, "ordering two streams")


cdef void* read_stream(stream, str where) except? NULL:
    """Read any library's stream, or its address."""
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        stream = (protocol() if callable(protocol) else protocol)[1]
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        stream = int(stream)
    else:
        stream = adapter_for(type(stream)).stream_address(stream)
    if not PyIndex_Check(stream):
        raise wrong_type(where, "a CUDA stream or its address", stream)
    address = read_int(stream, where)
    if address < 0 or 2 < address < 4096:
        raise BadParamError(f"{where}: {address} is not the address of a stream")
    return NULL if address == STREAM_LEGACY else <void*><uintptr_t>address
