cimport cython
from libc.stdint cimport int64_t

from ...runtime.native.descriptor cimport BackendDescriptor
from ..operations.graph cimport OperationGraph_v8


@cython.final
cdef class Knob:
    cdef int knob_type
    cdef int64_t minimum
    cdef int64_t maximum
    cdef int64_t stride
    cdef int64_t choice


@cython.final
cdef class Engine_v8(BackendDescriptor):
    cdef OperationGraph_v8 _graph
    cdef int64_t _index
    cdef str _tag
    cdef tuple _knobs


cdef int knob_type_of(descriptor, int attribute) except -1
