cimport cython
from cudnn_types cimport CUDNN_DIM_MAX, cudnnFraction_t
from libc.stdint cimport int64_t

cdef enum:
    UNSET = -1  # an enum field that no setter has filled, or filled with NOT_SET
    MAX_AXES = CUDNN_DIM_MAX + 1
    MAX_ITEMS = 1 << 20  # of operations, uids and the like; far beyond real use

cdef struct Ints:
    int count
    int64_t at[MAX_AXES]


@cython.final
cdef class Choices:
    cdef readonly object c_enum
    cdef readonly object frontend_enum
    cdef int element_type
    cdef dict _numbers
    cdef dict _members
    cdef dict _since
    cdef int _newest
    cdef tuple _lacking

    cdef int read(self, value, str where) except -2
    cdef int since(self, int number) except -1
    cdef int gate(self, int number) except -1
    cdef bint lacks(self, int number) except -1
    cdef object member(self, int number)
    cdef str name(self, int number)


cdef Choices DATA_TYPES
cdef Choices NAN_MODES

cdef object wrong_type(str where, str wanted, value)
cdef int64_t read_int(value, str where) except? -1
cdef int64_t read_uid(value, str where) except? -1
cdef double read_real(value, str where) except? -1
cdef bint read_flag(value, str where) except -1
cdef int read_fraction(cudnnFraction_t* into, value, str where) except -1
cdef tuple read_items(first, second, str where, Py_ssize_t limit)
cdef int read_ints(Ints* into, first, second, str where) except -1
cdef list as_list(const Ints* ints, int count)
cpdef str show_uid(int64_t uid)
