# The public Cython interface. These are functions, not inline code, so that an extension that
# calls them depends on no object's layout and need not be rebuilt for a new cudnnfe.

cdef void* descriptor_of(object built) except NULL
cdef void* handle_of(object handle) except NULL
