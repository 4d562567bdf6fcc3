"""Finalize graphs, and all that is made from them. Every route to cuDNN's engines passes here."""

cimport cudnn_enums as c
cimport cython
from cpython.object cimport PyObject

from ..gpu.driver cimport Context, relax_capture, restore_capture
from ..gpu.retention cimport drop
from ..native.descriptor cimport Sink, fetch_choices, fetch_engine, put_descriptor, put_descriptors
from ..native.library cimport cudnn, failure, forget_last_error, state
from .handle cimport NativeHandle

from functools import partial

from ..checking import is_checking
from ..gpu.cuda import device_count
from ...quirks import crashes
from ...quirks.crashes import before_attention, before_engines, before_finalizing, before_profile
from .targets import capability
from .wanting import target_wanted


cdef int finalize_for(target, BackendDescriptor built) except -1:
    """Keep from cuDNN what crashes it, and finalize without the GIL, on a handle's GPU."""
    if (graph := built._graph_to_judge()) is not None:
        if built._type == c.CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
            before_finalizing(graph, state.version)
        else:
            if target is None:
                target_wanted()
            before_engines(graph, state.version, device_count)
            if is_checking():
                if target is not None and type(target) is not NativeHandle:
                    before_profile(state.version, capability(target))
                before_attention(graph, state.version, partial(capability, target))
    cdef Context context = (<NativeHandle>target).context if type(target) is NativeHandle else None
    cdef int status, pushed = 0 if context is None else context.enter()
    with nogil:
        forget_last_error()
        status = cudnn.cudnnBackendFinalize(built._desc)
    if pushed:
        context.leave(pushed)
    if status:
        error = failure(status, "")  # first, as describing may call cuDNN
        error.args = (f"cuDNN refused {built._refused()}{error.args[0]}",)
        raise error
    return 0


cdef object spend(ManagedOpaqueDescriptor config, BackendDescriptor plan, target):
    """Give a plan a copy of its config, if that has served another. Return what it must keep."""
    was_spent, config._spent = config._spent, True
    if not was_spent or state.version < crashes.TENSOR_IR_SINCE:
        return None
    engine, choices = fetch_engine(config), fetch_choices(config)
    cdef BackendDescriptor copy = BackendDescriptor.__new__(BackendDescriptor)
    copy._allocate(c.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
    cdef Sink sink = Sink(copy._desc, <PyObject*>plan, NULL)
    put_descriptor(&sink, c.CUDNN_ATTR_ENGINECFG_ENGINE, engine)
    if choices:
        put_descriptors(&sink, c.CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, tuple(choices))
    finalize_for(target, copy)
    sink.desc = plan._desc
    put_descriptor(&sink, c.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, copy)
    return copy, engine, choices


@cython.final
@cython.no_gc
cdef class _Remains:
    """A descriptor whose object is gone, and what it points at."""

    cdef void* desc
    cdef int generation
    cdef object needed

    def __dealloc__(self):
        if self.desc != NULL and self.generation in (0, state.generation + 1):
            mode = relax_capture()
            cudnn.cudnnBackendDestroyDescriptor(self.desc)
            restore_capture(mode)


cdef int release(BackendDescriptor built, needed) except -1:
    """Destroy one that may own kernels, which the collector may drop in the middle of a capture."""
    cdef _Remains remains = _Remains.__new__(_Remains)
    remains.desc, remains.generation, remains.needed = built._desc, built._generation, needed
    built._desc = NULL
    if remains.generation == state.generation + 1:
        last_reference, remains = [remains], None
        drop(last_reference)
    return 0
