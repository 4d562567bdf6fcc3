cdef object as_status(error)
