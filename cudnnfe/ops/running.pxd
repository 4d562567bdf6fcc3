cdef tuple run_variant(operation, tuple values, tuple options, out, bint for_backward)
