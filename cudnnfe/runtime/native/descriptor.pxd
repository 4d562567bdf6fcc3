cimport cudnn_enums as c
cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .arguments cimport Choices, Ints
from .library cimport cudnn, has_attribute

cdef enum:
    BORROWED = -1  # a generation that never comes, so the descriptor is left to its owner
    MAX_KNOBS = 64  # more than any cuDNN has kinds of knob


cdef struct Sink:
    # Where a descriptor writes its attributes: to cuDNN, or with `record` set, to that dict.
    void* desc
    PyObject* owner
    PyObject* record


@cython.no_gc
cdef class ManagedOpaqueDescriptor:
    cdef void* _desc
    cdef int _type
    cdef bint _ready  # finalized: safe to hand to cuDNN
    cdef bint _spent  # of an engine config: a plan has been built from it
    cdef int _generation  # if not 0, destroyed only while state.generation is one less
    cdef object __weakref__

    cdef int _allocate(self, int descriptor_type) except -1


@cython.no_gc
cdef class BackendDescriptor(ManagedOpaqueDescriptor):
    cdef int _status
    cdef str _error

    cdef str _label(self)
    cdef int _check(self) except -1
    cdef int _write(self, Sink* sink) except -1
    cdef int _finalize(self) except -1
    cdef str _refused(self)
    cdef object _graph_to_judge(self)
    cdef int _create(self, int descriptor_type) except -1
    cdef int _refuse(self, str problem) except -1
    cdef int _usable(self, str where) except -1
    cdef int _fail(self, error) except -1


@cython.final
cdef class RawDescriptor(ManagedOpaqueDescriptor):
    cdef ManagedOpaqueDescriptor owner


cdef Choices DESCRIPTOR_TYPES

cdef object owner_of(value)

cdef int require_attribute(int attribute) except -1
cdef bint takes(Sink* sink, int attribute) noexcept
cdef int put_elsewhere(
    Sink* sink, int attribute, int kind, int64_t count, const void* elements
) except -1
cdef int put_failed(
    int status, Sink* sink, int attribute, int kind, int64_t count, const void* elements
) except -1
cdef int put_choice(Sink* sink, int attribute, Choices choices, int value, str setter) except -1
cdef int put_descriptor(Sink* sink, int attribute, ManagedOpaqueDescriptor value) except -1
cdef int put_descriptors(Sink* sink, int attribute, tuple values) except -1

cdef int64_t fetch(
    ManagedOpaqueDescriptor source, int attribute, int kind, int64_t room, void* elements
) except -1
cdef int64_t fetch_int(ManagedOpaqueDescriptor source, int attribute) except? -1
cdef list fetch_enums(ManagedOpaqueDescriptor source, int attribute, int kind)
cdef bytes fetch_text(ManagedOpaqueDescriptor source, int attribute)
cdef list fetch_descriptors(
    ManagedOpaqueDescriptor source, int attribute, int descriptor_type, int64_t room, type kind
)
cdef ManagedOpaqueDescriptor fetch_engine(ManagedOpaqueDescriptor config)
cdef list fetch_choices(ManagedOpaqueDescriptor config)


cdef inline int put(
    Sink* sink, int attribute, int kind, int64_t count, const void* elements
) except -1:
    if sink.record != NULL or not has_attribute(attribute):
        return put_elsewhere(sink, attribute, kind, count, elements)
    cdef int status = cudnn.cudnnBackendSetAttribute(sink.desc, attribute, kind, count, elements)
    return put_failed(status, sink, attribute, kind, count, elements) if status else 0


cdef inline int put_int(Sink* sink, int attribute, int64_t value) except -1:
    return put(sink, attribute, c.CUDNN_TYPE_INT64, 1, &value)


cdef inline int put_ints(Sink* sink, int attribute, const Ints* values, int count) except -1:
    return put(sink, attribute, c.CUDNN_TYPE_INT64, count, values.at)


cdef inline int put_real(Sink* sink, int attribute, double value) except -1:
    return put(sink, attribute, c.CUDNN_TYPE_DOUBLE, 1, &value)


cdef inline int put_flag(Sink* sink, int attribute, bint value) except -1:
    cdef int64_t byte = value  # cuDNN reads the first byte, or in some versions all eight
    return put(sink, attribute, c.CUDNN_TYPE_BOOLEAN, 1, &byte)
