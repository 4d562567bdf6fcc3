cdef int sweep_unless_capturing(void* stream) except -1
