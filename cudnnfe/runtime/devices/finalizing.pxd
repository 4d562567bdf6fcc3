from ..native.descriptor cimport BackendDescriptor


cdef int finalize_for(target, BackendDescriptor built) except -1
cdef int release(BackendDescriptor built, needed) except -1
