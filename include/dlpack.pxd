# The parts of the DLPack 1.x ABI that reading and exporting arrays need.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    kDLCUDA = 2
    kDLCUDAManaged = 13
    kDLInt = 0
    kDLUInt = 1
    DLPACK_FLAG_BITMASK_READ_ONLY = 1

ctypedef struct DLTensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor dl_tensor
    void* manager_ctx
    void (*deleter)(DLManagedTensor*) noexcept nogil

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void* manager_ctx
    void* deleter
    uint64_t flags
    DLTensor dl_tensor

cdef struct DLPackExchangeAPI:
    uint32_t major
    uint32_t minor
    DLPackExchangeAPI* prev_api
    void* managed_tensor_allocator
    void* managed_tensor_from_py_object_no_sync
    void* managed_tensor_to_py_object_no_sync
    int (*dltensor_from_py_object_no_sync)(PyObject* array, DLTensor* out) except -1
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void** stream) except -1
