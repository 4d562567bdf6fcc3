"""The unchecked calls under `Descriptor`. Its checks come first."""

cimport cudnn_enums as c
cimport cython
from libc.stdint cimport int64_t, uintptr_t

from ...runtime.gpu.arrays cimport View, read_address, read_array
from ...runtime.native.descriptor cimport BackendDescriptor, fetch, owner_of
from ...runtime.devices.handle cimport NativeHandle
from ...runtime.native.library cimport cudnn, failure, forget_last_error
from ...runtime.devices.finalizing cimport finalize_for, release, spend

from typing import Any

from ...model.abi.errors import NotSupportedError

cdef enum:
    WIDEST_ELEMENT = 16  # a fraction
    SPARE_ELEMENTS = 64  # cuDNN reads and writes some attributes whole, whatever the count


cdef bint _is_a(value, int kind) noexcept:
    return isinstance(value, BackendDescriptor) and (<BackendDescriptor>value)._type == kind


@cython.final
@cython.no_gc
cdef class Native(BackendDescriptor):
    """A cuDNN descriptor of any type, and all that it points at."""

    cdef str name
    cdef list kept
    cdef object graph

    def __cinit__(self, int descriptor_type, str name not None):
        if descriptor_type == c.CUDNN_BACKEND_INTERMEDIATE_INFO_DESCRIPTOR:
            raise NotSupportedError("cuDNN declares INTERMEDIATE_INFO descriptors but makes none")
        self.name, self.kept = name, []
        self._allocate(descriptor_type)

    def __init__(self, descriptor_type: int, name: str) -> None:
        pass

    def __dealloc__(self):
        release(self, self.kept)

    cdef str _label(self):
        return self.name

    def keep(self, value: Any, /) -> None:
        """Keep something alive as long as the descriptor."""
        self.kept.append(value)
        if _is_a(value, c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR):
            self._spent = True  # as the config that is read from a plan

    def put(
        self, int attribute, int kind, int64_t count, bytes elements not None, str what not None, /
    ) -> None:
        """Set an attribute."""
        elements += bytes(SPARE_ELEMENTS * WIDEST_ELEMENT)
        self.kept.append(elements)
        forget_last_error()
        cdef int status = cudnn.cudnnBackendSetAttribute(
            self._desc, attribute, kind, count, <char*>elements
        )
        if status:
            raise failure(status, f"cuDNN refused {what}")

    cdef object _graph_to_judge(self):
        return self.graph

    def finalize(self, target: Any, graph: Any, /) -> None:
        """Finalize, on the GPU of a native handle if one is given. `graph` is judged first."""
        self.graph = graph
        if self._type == c.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
            given = [x for items in self.kept if type(items) is list for x in items]
            for config in [x for x in given if _is_a(x, c.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)][-1:]:
                self.kept.append(spend(config, self, target))
        finalize_for(target, self)
        self._ready = True


def unwrapped(value: Any, /) -> Any:
    """Return the object behind `get_raw_desc()`, and anything else as it is."""
    return owner_of(value)


def address_of(value: Any, str where not None, /) -> int | None:
    """Return where a descriptor, a native handle, bytes or device data lie, or else None."""
    cdef View view
    cdef void* address
    if isinstance(value, BackendDescriptor):
        return <uintptr_t>(<BackendDescriptor>value)._desc
    if type(value) is NativeHandle:
        return <uintptr_t>(<NativeHandle>value).address
    if type(value) is bytes:
        return <uintptr_t><char*>value
    if read_array(&view, value, NULL, where):
        return <uintptr_t>view.t.data
    return <uintptr_t>address if read_address(&address, value, where) else None


def count_of(BackendDescriptor source not None, int attribute, int kind, /) -> int:
    """Ask how many elements an attribute has."""
    return fetch(source, attribute, kind, 0, NULL)


def read(
    BackendDescriptor source not None, int attribute, int kind, int64_t room,
    bytes start not None=b"", /
) -> tuple[int, bytes]:
    """Return an attribute's count and elements. `start` lists descriptors for cuDNN to fill."""
    cdef bytearray elements = bytearray(start) + bytes((room + SPARE_ELEMENTS) * WIDEST_ELEMENT)
    if kind == c.CUDNN_TYPE_BACKEND_DESCRIPTOR:
        assert len(start) == room * <int64_t>sizeof(void*)
    return fetch(source, attribute, kind, room, <char*>elements), bytes(elements)
