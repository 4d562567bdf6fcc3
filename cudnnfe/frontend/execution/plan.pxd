cimport cython
from pthread cimport pthread_mutex_t

from ...runtime.native.descriptor cimport BackendDescriptor
from ...runtime.devices.handle cimport NativeHandle
from ..engines.config cimport EngineConfig_v8
from ..operations.graph cimport OperationGraph_v8
from .pack cimport Pack
from .runnable cimport Runnable
from .signature cimport Arguments


@cython.final
cdef class ExecutionPlan_v8(Runnable):
    cdef readonly EngineConfig_v8 _config
    cdef readonly OperationGraph_v8 _graph  # None if loaded from JSON alone
    cdef public object _verdict
    cdef object _target
    cdef object _copy  # of the config, if cuDNN was given one
    cdef BackendDescriptor _kernel_cache
    cdef bytes _text  # the JSON to load, until it is loaded
    cdef str _tag
    cdef int _retention
    cdef bint _retained
    cdef float _milliseconds
    cdef list _numerical_notes
    cdef list _behavior_notes
    cdef Pack _last_pack
    cdef pthread_mutex_t _mutex  # cuDNN cannot execute one plan in two threads at once
