from ..native.descriptor cimport BackendDescriptor


cdef int finalize_for(target, BackendDescriptor built) except -1
cdef void release(BackendDescriptor built) noexcept
