# The types and function signatures of cuDNN's backend ABI. cudnn_enums.pxd has the constants.
# Enums travel as int, and cuDNN 8 numbers its statuses differently from cudnnStatus_t.

from libc.stdint cimport int64_t

cdef enum:
    CUDNN_DIM_MAX = 8

ctypedef struct cudnnFraction_t:
    int64_t numerator
    int64_t denominator

ctypedef struct cudnnFunctions:
    size_t (*cudnnGetVersion)() noexcept nogil
    void (*cudnnGetLastErrorString)(char* message, size_t size) noexcept nogil  # since 90000
    int (*cudnnCreate)(void** handle) noexcept nogil
    int (*cudnnDestroy)(void* handle) noexcept nogil
    int (*cudnnSetStream)(void* handle, void* stream) noexcept nogil
    int (*cudnnGetStream)(void* handle, void** stream) noexcept nogil
    int (*cudnnBackendCreateDescriptor)(int kind, void** descriptor) noexcept nogil
    int (*cudnnBackendDestroyDescriptor)(void* descriptor) noexcept nogil
    int (*cudnnBackendFinalize)(void* descriptor) noexcept nogil
    int (*cudnnBackendSetAttribute)(
        void* descriptor, int attribute, int element_type, int64_t count, const void* elements
    ) noexcept nogil
    int (*cudnnBackendGetAttribute)(
        void* descriptor, int attribute, int element_type, int64_t room, int64_t* count,
        void* elements
    ) noexcept nogil
    int (*cudnnBackendExecute)(void* handle, void* plan, void* pack) noexcept nogil
