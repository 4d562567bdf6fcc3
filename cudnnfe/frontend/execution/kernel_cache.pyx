"""KernelCache."""

cimport cudnn_enums as c
cimport cython

from ...runtime.native.arguments cimport wrong_type
from ...runtime.native.descriptor cimport (
    DESCRIPTOR_TYPES, BackendDescriptor, Sink, fetch_int, fetch_text, owner_of, put,
    put_descriptor, require_attribute
)
from ...runtime.native.library cimport load
from ...runtime.devices.finalizing cimport finalize_for, release
from ..operations.graph cimport OperationGraph_v8

from _thread import RLock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self

    from ...runtime.native.descriptor import RawDescriptor


@cython.final
@cython.no_gc
cdef class KernelCache(BackendDescriptor):
    """Compiled kernels, shared by the plans of graphs that differ only in their shapes.

    Build it from the first such graph, and give it to each plan with `setKernelCache`. The
    graphs need `setIsDynamicShapeEnabled(True)`.
    """

    cdef OperationGraph_v8 _graph
    cdef bytes _text
    cdef object _lock

    def __cinit__(self):
        self._lock = RLock()

    def __init__(self) -> None:
        pass

    def __dealloc__(self):
        release(self, self._graph)

    cdef str _label(self):
        return "the kernel cache"

    cdef int _write(self, Sink* sink) except -1:
        if self._text is not None:
            put(
                sink, c.CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION, c.CUDNN_TYPE_CHAR,
                len(self._text), <char*>self._text
            )
        if self._graph is not None:
            put_descriptor(sink, c.CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, self._graph)
        return 0

    cdef int _finalize(self) except -1:
        return finalize_for(None if self._graph is None else self._graph._target, self)

    def build(self, graph: OperationGraph_v8 | RawDescriptor | None, /) -> Self:
        """Finalize the cache for graphs like this one. A second call does nothing."""
        graph = owner_of(graph)
        if type(graph) is OperationGraph_v8:
            (<OperationGraph_v8>graph)._usable("KernelCache.build")
        elif graph is not None:
            raise wrong_type("KernelCache.build", "an OperationGraph_v8", graph)
        with self._lock:
            if not self._ready:
                self._graph = graph
                self._create(c.CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR)
        return self

    def is_finalized(self) -> bool:
        """Tell whether `build` has succeeded."""
        return self._ready

    def status(self) -> None:
        """Raise `VersionError` if the loaded cuDNN has no kernel cache."""
        load()
        DESCRIPTOR_TYPES.gate(c.CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR)

    cdef int _readable(self, int attribute, str where) except -1:
        load()
        require_attribute(attribute)
        return self._usable(where)

    def to_json(self) -> str:
        """Return the kernels, for `from_json`."""
        from .plan_text import seal_kernels

        self._readable(c.CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION, "to_json")
        return seal_kernels(fetch_text(self, c.CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION))

    def from_json(self, text: str | bytes, /) -> Self:
        """Start from saved kernels, before `build`. Trust the text as you would a program."""
        from .plan_text import open_kernels

        load()
        require_attribute(c.CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION)
        text = open_kernels(text)
        with self._lock:
            if self._ready or self._text is not None:
                self._refuse("it is already filled; make a new KernelCache")
            self._text = text
        return self

    def revision(self) -> int:
        """Return a number that changes whenever the contents do."""
        self._readable(c.CUDNN_ATTR_KERNEL_CACHE_REVISION, "revision")
        return fetch_int(self, c.CUDNN_ATTR_KERNEL_CACHE_REVISION)

    def size(self) -> int:
        """Return the number of entries."""
        self._readable(c.CUDNN_ATTR_KERNEL_CACHE_ENTRY_COUNT, "size")
        return fetch_int(self, c.CUDNN_ATTR_KERNEL_CACHE_ENTRY_COUNT)
