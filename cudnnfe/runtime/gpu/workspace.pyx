"""Scratch memory for executions, which work on two streams never shares.

A small workspace is kept for each stream, so the usual call allocates nothing. A large one comes
from a stream-ordered pool for that call alone. So does any workspace during a stream capture,
where the allocation becomes part of the CUDA graph. On a GPU that has no pools, the kept
workspace grows instead, and a captured graph gets one of its own.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, uintptr_t

from .driver cimport DeviceMemory, checked, cuda, failed, relax_capture, restore_capture

from .cuda import bindings, call
from .retention import retain_on_stream

cdef enum:
    KEPT_BYTES = 2 << 20
    KEPT_STREAMS = 16


@cython.final
@cython.no_gc
cdef class Workspaces:
    """The scratch memory of one handle. Its context must be current in every call."""

    def __cinit__(self, Context context not None):
        pools = bindings().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        self.context, self.kept = context, {}
        self.has_pools = call("cuDeviceGetAttribute", pools, context.device)

    def __dealloc__(self):
        if self.pool != NULL and self.context.alive():
            mode = relax_capture()
            cuda.cuMemPoolDestroy(self.pool)  # the driver waits for what is still lent
            restore_capture(mode)

    cdef int lend(self, Loan* loan, size_t size, void* stream, bint capturing) except -1:
        cdef DeviceMemory own
        cdef bint kept = not capturing and (size <= KEPT_BYTES or not self.has_pools)
        loan.address = self._kept_for(stream, size) if kept else NULL
        if loan.address == NULL and not self.has_pools:
            own = DeviceMemory(self.context, size)
            retain_on_stream(<uintptr_t>stream, own)
            loan.address = own.pointer
        if loan.address != NULL:
            return 0
        if self.pool == NULL:
            self._open_pool()
        cdef int result = cuda.cuMemAllocFromPoolAsync(&loan.address, size, self.pool, stream)
        if result:
            failed(result, f"allocating a workspace of {size:,} bytes")
        loan.from_pool = True
        return 0

    cdef void take_back(self, Loan* loan, void* stream) noexcept:
        """Return a loan that came from the pool."""
        cuda.cuMemFreeAsync(loan.address, stream)

    cdef void* _kept_for(self, void* stream, size_t size) except? NULL:
        cdef uint64_t identity  # unlike a stream's address, this is never reused
        checked(cuda.cuStreamGetId(stream, &identity), "cuStreamGetId")
        if self.last_address == NULL or identity != self.last_stream or size > KEPT_BYTES:
            memory = self.kept.get(identity)
            if memory is None and len(self.kept) >= KEPT_STREAMS and self.has_pools:
                return NULL
            if memory is None or memory.size < size:  # freeing the old one waits for its work
                fresh = DeviceMemory(self.context, max(size, <size_t>KEPT_BYTES))
                memory = self.kept.setdefault(identity, fresh)
                if memory.size < size:
                    memory = self.kept[identity] = fresh
            self.last_stream, self.last_address = identity, (<DeviceMemory>memory).pointer
        return self.last_address

    cdef int _open_pool(self) except -1:
        driver = bindings()
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.context.device
        mode = relax_capture()
        try:
            pool = call("cuMemPoolCreate", properties)
            # By default a pool gives its memory up at each synchronization, and mapping is slow.
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            call("cuMemPoolSetAttribute", pool, threshold, driver.cuuint64_t(UINT64_MAX))
        finally:
            restore_capture(mode)
        cdef void* address = <void*><uintptr_t>int(pool)
        if self.pool == NULL:
            self.pool = address
        else:  # another thread was quicker
            cuda.cuMemPoolDestroy(address)
        return 0
