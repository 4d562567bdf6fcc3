cdef class BackwardWiring:
    cdef readonly list kept
    cdef readonly Py_ssize_t shown
    cdef object _operation, _arrays, _options, _results
    cdef dict _chosen
    cdef list _sources, _untaken
    cdef Py_ssize_t _required

    cdef tuple choose(self, tuple needed)
    cdef tuple arrays(self, kept, incoming, zeros, tuple others)
