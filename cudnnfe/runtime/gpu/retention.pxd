cdef int sweep_unless_capturing(void* stream) except -1
cdef int drop(list last_reference) except -1
