from ..native.descriptor cimport BackendDescriptor, ManagedOpaqueDescriptor


cdef int finalize_for(target, BackendDescriptor built) except -1
cdef object spend(ManagedOpaqueDescriptor config, BackendDescriptor plan, target)
cdef int release(BackendDescriptor built, needed) except -1
