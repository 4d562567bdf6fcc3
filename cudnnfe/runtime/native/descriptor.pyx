"""The base of every built object, and how attributes travel to and from cuDNN."""

cimport cudnn_enums as c
cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cudnn_types cimport cudnnFraction_t
from libc.stdint cimport int32_t, uintptr_t

from .arguments cimport UNSET, read_int
from .library cimport cudnn, failure, forget_last_error, has_attribute, load, require, state

from typing import Any

from ...model.abi.enums import (
    cudnnBackendAttributeName_t, cudnnBackendDescriptorType_t, cudnnStatus_t
)
from ...model.abi.errors import THROWS, BadParamError, known_status
from ...model.abi.frontend_enums import DescriptorType_t

DESCRIPTOR_TYPES = Choices(UNSET, cudnnBackendDescriptorType_t, DescriptorType_t)


# Descriptors refer only to those built before them, so they form no cycles and need no collector.
@cython.no_gc
cdef class ManagedOpaqueDescriptor:
    """Owns one cuDNN descriptor. Every built object is one."""

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from its builder's build()")

    def __dealloc__(self):
        if self._desc != NULL and self._generation in (0, state.generation + 1):
            cudnn.cudnnBackendDestroyDescriptor(self._desc)

    cdef int _allocate(self, int descriptor_type) except -1:
        load()
        DESCRIPTOR_TYPES.gate(descriptor_type)
        if self._desc != NULL:  # left by an attempt that failed
            cudnn.cudnnBackendDestroyDescriptor(self._desc)
        cdef int status = cudnn.cudnnBackendCreateDescriptor(descriptor_type, &self._desc)
        if status:
            self._desc = NULL
            raise failure(status, f"could not create a {DESCRIPTOR_TYPES.name(descriptor_type)}")
        self._type = descriptor_type
        if descriptor_type in (
            c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, c.CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR
        ):
            self._generation = state.generation + 1  # these hold code on the GPU
        return 0

    def get_backend_descriptor(self) -> RawDescriptor:
        """Return the `cudnnBackendDescriptor_t`."""
        return _raw(self)


@cython.no_gc
cdef class BackendDescriptor(ManagedOpaqueDescriptor):
    """What a builder's `build()` returns. It does not change afterwards."""

    cdef str _label(self):
        """Name this object in a message."""
        return f"the {type(self).__name__}"

    cdef int _check(self) except -1:
        """Raise for what is wrong before cuDNN is asked."""
        return 0

    cdef int _write(self, Sink* sink) except -1:
        """Put each attribute into the sink."""
        return 0

    cdef int _finalize(self) except -1:
        cdef int status = cudnn.cudnnBackendFinalize(self._desc)
        if status:
            # Not every failure leaves a message. Asking again on a clean slate shows this one's,
            # and costs the usual path nothing.
            what = f"cuDNN refused {self._refused()}"
            forget_last_error()
            cudnn.cudnnBackendFinalize(self._desc)
            raise failure(status, what)
        return 0

    cdef str _refused(self):
        """Say what cuDNN was given, when it will not finalize it."""
        return self.describe()

    cdef object _graph_to_judge(self):
        """Return the graph, as plain data, if cuDNN might crash on finalizing this for it."""
        return None

    cdef int _create(self, int descriptor_type) except -1:
        load()
        self._check()
        self._allocate(descriptor_type)
        cdef Sink sink = Sink(self._desc, <PyObject*>self, NULL)
        self._write(&sink)
        self._finalize()
        self._ready = True
        return 0

    cdef int _refuse(self, str problem) except -1:
        raise BadParamError(f"{self._label()}: {problem}")

    cdef int _usable(self, str where) except -1:
        if not self._ready:
            reason = f": {self._error}" if self._error else ""
            raise BadParamError(f"{where}: this {type(self).__name__} was not built{reason}")
        return 0

    cdef int _fail(self, error) except -1:
        """Raise an error, or under `no_throw` keep it as this object's status."""
        if THROWS.get():
            raise error
        self._status, self._error = error.status, str(error)
        return 0

    def _finalized_type(self, str where not None) -> int:
        """Return the descriptor type of an object whose `build()` succeeded."""
        self._usable(where)
        return self._type

    def _contents(self) -> tuple[int, dict[cudnnBackendAttributeName_t, Any]]:
        """Return the descriptor type and what was set, whatever the loaded version was sent."""
        record = {}
        cdef Sink sink = Sink(NULL, <PyObject*>self, <PyObject*>record)
        self._write(&sink)
        return self._type, record

    def _attributes(self) -> dict[cudnnBackendAttributeName_t, Any]:
        """Return what was set on an object whose `build()` succeeded."""
        self._usable("reading attributes")
        return self._contents()[1]

    def describe(self) -> str:
        """Describe this object in a line."""
        return self._label()

    def __repr__(self) -> str:
        if not self._ready:
            return f"<{type(self).__name__}, not built: {self._error}>"
        return f"<{self.describe()}>"

    def get_raw_desc(self) -> RawDescriptor:
        """Return the `cudnnBackendDescriptor_t`."""
        return _raw(self)

    def get_desc(self) -> RawDescriptor:
        """Return the `ManagedOpaqueDescriptor`, which every setter takes in this object's place."""
        return _raw(self)

    def get_status(self) -> cudnnStatus_t:
        """Return the status of `build()`. It can be a failure only under `no_throw`."""
        return known_status(self._status)

    def set_status(self, status: cudnnStatus_t, /) -> None:
        """Replace what `get_status` returns."""
        self._status = known_status(read_int(status, "set_status"))

    def get_error(self) -> str:
        """Return the message that goes with `get_status`."""
        return self._error or ""

    def set_error(self, str message not None, /) -> None:
        """Replace what `get_error` returns."""
        self._error = message


@cython.final
@cython.no_gc
cdef class RawDescriptor(ManagedOpaqueDescriptor):
    """A bare reference to a built object, which it keeps alive. `int()` gives the address."""

    def __init__(self) -> None:
        raise TypeError("a RawDescriptor comes from get_raw_desc()")

    def __int__(self) -> int:
        return 0 if self.owner is None else <uintptr_t>self.owner._desc

    def __index__(self) -> int:
        return int(self)

    def __bool__(self) -> bool:
        return int(self) != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawDescriptor) and self.owner is (<RawDescriptor>other).owner

    def __hash__(self) -> int:
        return hash(self.owner)

    def __repr__(self) -> str:
        return f"<cudnnBackendDescriptor_t {int(self):#x}>"


cdef RawDescriptor _raw(ManagedOpaqueDescriptor owner):
    cdef RawDescriptor raw = RawDescriptor.__new__(RawDescriptor)
    raw.owner = owner_of(owner)
    return raw


cdef object owner_of(value):
    """Return the object behind a raw descriptor, and anything else as it is."""
    return (<RawDescriptor>value).owner if type(value) is RawDescriptor else value


cdef int require_attribute(int attribute) except -1:
    if not has_attribute(attribute):
        require(state.attribute_since[attribute], cudnnBackendAttributeName_t(attribute).name)
    return 0


cdef bint takes(Sink* sink, int attribute) noexcept:
    """Tell whether an attribute can be put, for those that old versions may go without."""
    return sink.record != NULL or has_attribute(attribute)


cdef object _element(int kind, const void* elements, int64_t i):
    if kind == c.CUDNN_TYPE_INT64:
        return (<const int64_t*>elements)[i]
    if kind == c.CUDNN_TYPE_DOUBLE:
        return (<const double*>elements)[i]
    if kind == c.CUDNN_TYPE_FLOAT:
        return (<const float*>elements)[i]
    if kind == c.CUDNN_TYPE_BOOLEAN:
        return (<const char*>elements)[i] != 0
    if kind == c.CUDNN_TYPE_FRACTION:
        fraction = (<const cudnnFraction_t*>elements)[i]
        return fraction.numerator, fraction.denominator
    if kind in (c.CUDNN_TYPE_VOID_PTR, c.CUDNN_TYPE_HANDLE, c.CUDNN_TYPE_BACKEND_DESCRIPTOR):
        return (<const uintptr_t*>elements)[i]
    return (<const int32_t*>elements)[i]


cdef object _value(int kind, int64_t count, const void* elements):
    if kind == c.CUDNN_TYPE_CHAR:
        return (<const char*>elements)[:count]
    return tuple([_element(kind, elements, i) for i in range(count)])


cdef int _record(Sink* sink, int attribute, value) except -1:
    (<dict>sink.record)[cudnnBackendAttributeName_t(attribute)] = value
    return 0


cdef int put_elsewhere(
    Sink* sink, int attribute, int kind, int64_t count, const void* elements
) except -1:
    if sink.record == NULL:
        return require_attribute(attribute)
    return _record(sink, attribute, _value(kind, count, elements))


cdef int put_failed(
    int status, Sink* sink, int attribute, int kind, int64_t count, const void* elements
) except -1:
    what = cudnnBackendAttributeName_t(attribute).name
    if kind not in (c.CUDNN_TYPE_CHAR, c.CUDNN_TYPE_BACKEND_DESCRIPTOR):
        what += f" = {list(_value(kind, count, elements))}"
    forget_last_error()  # as in _finalize
    cudnn.cudnnBackendSetAttribute(sink.desc, attribute, kind, count, elements)
    raise failure(status, f"cuDNN refused {what} for {(<BackendDescriptor>sink.owner)._label()}")


cdef int put_choice(Sink* sink, int attribute, Choices choices, int value, str setter) except -1:
    if value == UNSET:
        (<BackendDescriptor>sink.owner)._refuse(f"call {setter} with a value other than NOT_SET")
    if sink.record != NULL:
        return _record(sink, attribute, (choices.c_enum(value),))
    choices.gate(value)
    return put(sink, attribute, choices.element_type, 1, &value)


cdef int put_descriptor(Sink* sink, int attribute, ManagedOpaqueDescriptor value) except -1:
    if sink.record != NULL:
        return _record(sink, attribute, (value,))
    return put(sink, attribute, c.CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value._desc)


cdef void** _addresses(descriptors) except NULL:
    cdef void** addresses = <void**>PyMem_Malloc(len(descriptors) * sizeof(void*))
    if addresses == NULL:
        raise MemoryError
    cdef Py_ssize_t i = 0
    for each in descriptors:
        addresses[i] = (<ManagedOpaqueDescriptor>each)._desc
        i += 1
    return addresses


cdef int put_descriptors(Sink* sink, int attribute, tuple values) except -1:
    if sink.record != NULL:
        return _record(sink, attribute, values)
    cdef void** addresses = _addresses(values)
    try:
        return put(sink, attribute, c.CUDNN_TYPE_BACKEND_DESCRIPTOR, len(values), addresses)
    finally:
        PyMem_Free(addresses)


cdef int64_t fetch(
    ManagedOpaqueDescriptor source, int attribute, int kind, int64_t room, void* elements
) except -1:
    """Read an attribute and return its count. With no room and NULL, ask only for the count."""
    cdef int64_t count = 0
    cdef int status
    require_attribute(attribute)
    with nogil:  # the heuristics do their work when their results are read
        forget_last_error()
        status = cudnn.cudnnBackendGetAttribute(
            source._desc, attribute, kind, room, &count, elements
        )
    if status:
        raise failure(status, f"could not read {cudnnBackendAttributeName_t(attribute).name}")
    return max(0, count if elements == NULL else min(count, room))


cdef int64_t fetch_int(ManagedOpaqueDescriptor source, int attribute) except? -1:
    cdef int64_t value = 0
    fetch(source, attribute, c.CUDNN_TYPE_INT64, 1, &value)
    return value


cdef list fetch_enums(ManagedOpaqueDescriptor source, int attribute, int kind):
    cdef int32_t values[64]
    return [values[i] for i in range(fetch(source, attribute, kind, 64, values))]


cdef bytes fetch_text(ManagedOpaqueDescriptor source, int attribute):
    cdef int64_t room = fetch(source, attribute, c.CUDNN_TYPE_CHAR, 0, NULL)
    cdef bytearray text = bytearray(room + 1)
    count = fetch(source, attribute, c.CUDNN_TYPE_CHAR, room, <char*>text)
    return bytes(text[:count]).rstrip(b"\0")


cdef list fetch_descriptors(
    ManagedOpaqueDescriptor source, int attribute, int descriptor_type, int64_t room, type kind
):
    """Read an attribute that holds descriptors. cuDNN fills in ones that the caller made."""
    cdef ManagedOpaqueDescriptor each
    cdef list found = [kind.__new__(kind) for _ in range(room)]
    if not found:
        return found
    for each in found:
        each._allocate(descriptor_type)
    cdef void** addresses = _addresses(found)
    try:
        del found[fetch(source, attribute, c.CUDNN_TYPE_BACKEND_DESCRIPTOR, room, addresses):]
    finally:
        PyMem_Free(addresses)
    for each in found:
        each._ready = True
    return found


cdef ManagedOpaqueDescriptor fetch_engine(ManagedOpaqueDescriptor config):
    return fetch_descriptors(
        config, c.CUDNN_ATTR_ENGINECFG_ENGINE, c.CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1,
        ManagedOpaqueDescriptor
    )[0]


cdef list fetch_choices(ManagedOpaqueDescriptor config):
    return fetch_descriptors(
        config, c.CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, c.CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
        MAX_KNOBS, ManagedOpaqueDescriptor
    )
