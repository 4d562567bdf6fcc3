cimport cython
from libc.stdint cimport uint64_t

cdef struct DriverFunctions:
    int (*cuCtxGetCurrent)(void** context) noexcept nogil
    int (*cuCtxPushCurrent)(void* context) noexcept nogil
    int (*cuCtxPopCurrent)(void** context) noexcept nogil
    int (*cuThreadExchangeStreamCaptureMode)(int* mode) noexcept nogil
    int (*cuStreamGetId)(void* stream, uint64_t* identity) noexcept nogil
    int (*cuStreamIsCapturing)(void* stream, int* status) noexcept nogil
    int (*cuStreamGetCaptureInfo)(
        void* stream, int* status, uint64_t* identity, void** graph, void* nodes, size_t* count
    ) noexcept nogil
    int (*cuStreamWaitEvent)(void* stream, void* event, unsigned flags) noexcept nogil
    int (*cuEventCreate)(void** event, unsigned flags) noexcept nogil
    int (*cuEventRecord)(void* event, void* stream) noexcept nogil
    int (*cuEventElapsedTime)(float* milliseconds, void* start, void* end) noexcept nogil
    int (*cuEventDestroy)(void* event) noexcept nogil
    int (*cuMemAlloc)(void** address, size_t size) noexcept nogil
    int (*cuMemFree)(void* address) noexcept nogil
    int (*cuMemAllocFromPoolAsync)(
        void** address, size_t size, void* pool, void* stream
    ) noexcept nogil
    int (*cuMemFreeAsync)(void* address, void* stream) noexcept nogil
    int (*cuMemPoolDestroy)(void* pool) noexcept nogil
    int (*cuGraphLaunch)(void* executable, void* stream) noexcept nogil
    int (*cuGraphExecDestroy)(void* executable) noexcept nogil
    int (*cuPointerGetAttribute)(void* value, int attribute, void* address) noexcept nogil

cdef DriverFunctions cuda


@cython.final
cdef class Context:
    cdef void* address
    cdef readonly int device
    cdef int generation

    cdef bint alive(self) noexcept
    cdef int enter(self) except -1
    cdef void leave(self, int pushed) noexcept


@cython.final
cdef class DeviceMemory:
    cdef void* pointer
    cdef readonly size_t size
    cdef readonly Context context


cdef int failed(int result, str function) except -1
cpdef Context context_for(device)
cdef int relax_capture() noexcept nogil
cdef void restore_capture(int mode) noexcept nogil
cdef bint is_capturing(void* stream) except -1
cdef bint may_be_capturing() except -1
cdef int order_streams(void* first, void* then) except -1
cdef void* read_stream(stream, str where) except? NULL


cdef inline int checked(int result, str function) except -1:
    return failed(result, function) if result else 0
