"""Runs whose arguments were checked once: called directly, or replayed as a CUDA graph."""

cimport cython
from libc.stdint cimport uintptr_t
from pthread cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock

from ...runtime.gpu.driver cimport (
    Context, DeviceMemory, checked, cuda, relax_capture, restore_capture
)
from ...runtime.devices.handle cimport Handle, NativeHandle, open_handle
from .runnable cimport Runnable, as_dict
from .signature cimport Arguments
from .streams cimport choose_stream, release_to, wait_for

from contextlib import ExitStack
from typing import Any

from ...runtime.gpu.cuda import CAPTURE_LOCK, bindings, call
from ...runtime.gpu.driver import entered
from ...runtime.gpu.holding import hold
from ...runtime.gpu.retention import sweep

cdef enum:
    STREAM_NON_BLOCKING = 1


@cython.final
@cython.no_gc_clear
cdef class BoundRun:
    """A plan with its arguments. Call it to queue a run. It keeps the arrays alive.

    It holds their addresses, so an array must not be resized or given other memory meanwhile.
    """

    cdef Runnable plan
    cdef Handle handle
    cdef Arguments arguments
    cdef object kept

    def __cinit__(self, Runnable plan not None, handle: Handle, values: Any, workspace: Any):
        cdef NativeHandle native = open_handle(handle, "bind")
        self.plan, self.handle, self.kept = plan, handle, (as_dict(values), workspace)
        self.arguments = plan._read(handle, native, self.kept[0], True)
        self.arguments.workspace = plan._read_workspace(workspace, self.arguments)

    def __call__(self) -> None:
        """Queue the run, under the same stream rule as `execute`."""
        if self.arguments.streams is not None:
            self.arguments.refresh_streams(self.handle)
        self.plan._run(self.handle, self.arguments, self.arguments.workspace, True)

    def capture(self) -> CapturedRun:
        """Record the run as a CUDA graph, without running it. By-value scalars are frozen in."""
        return CapturedRun(self)

    def __repr__(self) -> str:
        return f"<bound run of {self.plan.getTag()}>"


@cython.final
@cython.no_gc_clear
cdef class CapturedRun:
    """A bound run as a CUDA graph. Call it to queue a replay, the cheapest way to run a plan."""

    cdef BoundRun run
    cdef Context context
    cdef NativeHandle native  # the graph may use the handle's own buffers
    cdef DeviceMemory workspace
    cdef void* executable
    cdef pthread_mutex_t mutex

    def __cinit__(self, BoundRun run not None):
        cdef NativeHandle native = open_handle(run.handle, "capture")
        cdef void* workspace = run.arguments.workspace
        self.run, self.native, self.context = run, native, native.context
        if workspace == NULL and run.plan._workspace_size:
            self.workspace = DeviceMemory(native.context, run.plan._workspace_size)
            workspace = self.workspace.pointer
        sweep()
        with CAPTURE_LOCK, entered(native.context), ExitStack() as cleanup:
            stream = int(call("cuStreamCreate", STREAM_NON_BLOCKING))
            cleanup.callback(call, "cuStreamDestroy", stream)
            cleanup.callback(setattr, run.handle, "stream", run.handle.stream)
            if not native.owned:
                run.handle.stream = stream
            mode = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            call("cuStreamBeginCapture", stream, mode)
            try:
                run.plan._launch(native, <void*><uintptr_t>stream, run.arguments, workspace)
            finally:
                result, graph = bindings().cuStreamEndCapture(stream)
                if not result:
                    cleanup.callback(call, "cuGraphDestroy", graph)
            checked(int(result), "capturing the run")
            self.executable = <void*><uintptr_t>int(call("cuGraphInstantiate", graph, 0))

    def __dealloc__(self):
        if self.executable != NULL and self.context.alive():
            mode = relax_capture()
            cuda.cuGraphExecDestroy(self.executable)
            restore_capture(mode)

    def __call__(self) -> None:
        """Queue a replay, under the same stream rule as `execute`."""
        cdef void* stream
        cdef int result
        open_handle(self.run.handle, "replay")
        if self.run.arguments.streams is not None:
            self.run.arguments.refresh_streams(self.run.handle)
        cdef list others = choose_stream(self.run.handle, self.run.arguments, &stream)
        cdef int pushed = self.context.enter()
        try:
            if others:
                wait_for(others, stream)
            with nogil:
                pthread_mutex_lock(&self.mutex)
                result = cuda.cuGraphLaunch(self.executable, stream)
                pthread_mutex_unlock(&self.mutex)
            checked(result, "cuGraphLaunch")
            if others:
                release_to(others, stream)
            if self.run.arguments.held is not None:
                hold(self.run.arguments.held, self.context, <uintptr_t>stream)
        finally:
            self.context.leave(pushed)

    def __repr__(self) -> str:
        return f"<captured run of {self.run.plan.getTag()}>"
