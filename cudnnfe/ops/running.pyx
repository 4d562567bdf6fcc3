"""Run an operation now: read its arrays, find its variant, allocate the results, and queue it."""

from dlpack cimport DLPackExchangeAPI, kDLCUDA, kDLCUDAManaged
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from ..runtime.gpu.arrays cimport MAX_RANK, View, read_array, show_array, span_bytes
from ..runtime.gpu.driver cimport Context, context_for, order_streams
from ..runtime.native.arguments cimport wrong_type
from ..runtime.native.library cimport load, state

from functools import partial
from threading import get_ident
from typing import Any

from ..model.abi.dtypes import STORAGE
from ..model.abi.errors import BadParamError
from ..frontend.execution.device_array import DeviceArray
from ..runtime.gpu.adapters import adapter_for
from ..runtime.gpu.cuda import call
from ..runtime.gpu.holding import hold
from ..model.layout import packed_strides
from . import arrays, variants

cdef int ALIGNMENT = arrays.ALIGNMENT, HOST = variants.HOST, UNKNOWN = -2
cdef dict NAMES = {each.code << 8 | each.bits: each.name for each in STORAGE.values()}
cdef dict WARMING = variants.WARMING
cdef object variant_for = variants.variant_for, this_thread = variants.this_thread

cdef enum:
    RECENT = 256
ctypedef int64_t[1 + 2 * MAX_RANK] Seen  # a layout, as numbers
cdef Seen[RECENT] _seen
cdef list _recent = [None] * RECENT  # the fields of each


cdef struct Extent:
    uintptr_t start
    uintptr_t end


cdef Extent _extent(const View* view) noexcept:
    cdef Extent found
    cdef int64_t reach
    found.start, found.end = <uintptr_t>view.t.data, <uintptr_t>view.t.data + view.t.bits // 8
    for axis in range(view.t.ndim):
        reach = (view.t.shape[axis] - 1) * view.t.strides[axis] * (view.t.bits // 8)
        found.start, found.end = found.start + min(reach, 0), found.end + max(reach, 0)
    return found


cdef tuple _fields(const View* view, bint aligned):
    """Return the fields of a Spec."""
    shape = tuple([view.t.shape[axis] for axis in range(view.t.ndim)])
    strides = tuple([view.t.strides[axis] for axis in range(view.t.ndim)])
    dtype = NAMES.get(view.t.code << 8 | view.t.bits) if view.t.lanes == 1 else None
    return shape, dtype or show_array(view), strides, aligned


cdef tuple _layout(const View* view, bint usable):
    """Return those fields. Those seen lately are the same tuple, which compares at once."""
    cdef Seen seen
    cdef uint64_t digest = 0
    cdef int i, rank = view.t.ndim
    cdef bint aligned = usable and <uintptr_t>view.t.data % ALIGNMENT == 0
    seen[0] = <int64_t>view.t.lanes << 16 | view.t.code << 8 | view.t.bits
    seen[0] = seen[0] << 8 | rank << 1 | aligned
    for i in range(rank):
        seen[1 + 2 * i], seen[2 + 2 * i] = view.t.shape[i], view.t.strides[i]
    for i in range(1 + 2 * rank):
        digest = (digest + <uint64_t>seen[i]) * 0x9E3779B97F4A7C15ULL
    cdef size_t place = (digest >> 32) % RECENT, size = (1 + 2 * rank) * sizeof(int64_t)
    if memcmp(_seen[place], seen, size):
        fields = _fields(view, aligned)
        memcpy(_seen[place], seen, size)
        _recent[place] = fields
        return fields
    return _recent[place]


cdef int _device(const View* view) noexcept:
    if view.t.device_type in (kDLCUDA, kDLCUDAManaged):
        return view.t.device_id if view.t.device_id >= 0 else UNKNOWN
    # An empty array may have no address, and then its interface does not say where it is.
    for axis in range(view.t.ndim * (view.t.device_type == 0)):
        if not view.t.shape[axis]:
            return UNKNOWN
    return HOST


cdef str _place(int device):
    return "the host" if device == HOST else f"GPU {device}"


cdef list _allocators(variant, adapter, int device, tuple first):
    """Return a function for each result and for the workspace, or None where there is none."""
    cdef list found = []
    workspace = arrays.Spec((variant.workspace,), "uint8") if variant.workspace else None
    for spec in (*variant.results, workspace if adapter.has_pool else None):
        if spec is None:
            found.append(None)
        elif adapter.has_pool:
            dense = packed_strides(spec.shape)
            alike = first[:3] == (spec.shape, spec.dtype, dense) and spec.steps == dense
            found.append(adapter.allocator(spec.shape, spec.steps, spec.dtype, device, alike))
        else:
            found.append(partial(_own_array, spec, device))
    return found


def _own_array(spec, device, like):
    return DeviceArray(spec.shape, spec.dtype, spec.steps, device=device)


def run(
    operation: Any, tuple values not None, tuple options not None, out: Any, bint for_backward, /
) -> list[Any]:
    """Return an operation's results. `out`, unless it is None, is the first of them.

    The first array decides the GPU, the stream, and the library that allocates.
    """
    return run_variant(operation, values, options, out, for_backward)[0]


cdef tuple run_variant(operation, tuple values, tuple options, out, bint for_backward):
    """Do that, and also return the variant."""
    cdef View view
    cdef Extent target, other
    cdef DLPackExchangeAPI* exchange = NULL  # whose current stream is already known
    cdef void* stream = NULL
    cdef int device = UNKNOWN, place
    cdef list layouts = [], addresses = [], extents = [], exports = []
    cdef set others = None
    cdef bint usable = True
    cdef tuple labels = operation.labels
    cdef Py_ssize_t i, count = len(values), required = len(operation.required)
    load()
    for i in range(count + (out is not None)):
        value = values[i] if i < count else out
        if value is None and i >= required:
            layouts.append(None)
            addresses.append(0)
            continue
        keeper = read_array(&view, value, stream, labels[i])
        if keeper is False:
            raise wrong_type(labels[i], "a CUDA array", value)
        if keeper is not True:
            exports.append(keeper)
        place = _device(&view)
        if not i and place == UNKNOWN:
            device = context_for(None).device
        elif not i:
            device = place
        elif place != device and place != UNKNOWN:
            raise BadParamError(
                f"{labels[i]} is on {_place(place)}, and {operation.arrays[0]} on {_place(device)}"
            )
        if <uintptr_t>view.t.data % max(view.t.bits // 8, 1):
            raise BadParamError(f"{labels[i]} starts inside an element: {show_array(&view)}")
        if view.t.data == NULL and span_bytes(&view.t):
            raise BadParamError(f"{labels[i]} has no memory: {show_array(&view)}")
        if out is not None and i < count:
            extents.append(_extent(&view))
        elif out is not None:
            if view.read_only:
                raise BadParamError(f"{labels[i]} is read-only")
            target = _extent(&view)
            for other in extents:  # a kernel may write an element before it has read all there
                usable &= other.end <= target.start or target.end <= other.start
        layouts.append(_layout(&view, usable))
        addresses.append(<uintptr_t>view.t.data)
        if view.exchange != NULL and view.exchange != exchange and device != HOST:
            exchange, view.has_stream = view.exchange, True
            exchange.current_work_stream(kDLCUDA, device, &view.stream)
        if view.has_stream and not i:
            stream = view.stream
        elif view.has_stream and view.stream != stream:
            others = {<uintptr_t>view.stream, *(others or ())}

    targets = () if out is None else (layouts.pop(),)
    find = WARMING.get(get_ident(), variant_for) if WARMING else variant_for
    variant = find(
        operation, tuple(layouts), options, device, targets, for_backward, state.gate_version
    )
    first = values[0]
    adapter = adapter_for(type(first))
    cdef list allocators = (<dict>variant.allocators).get(adapter)
    if allocators is None:
        allocators = variant.allocators[adapter] = _allocators(variant, adapter, device, layouts[0])
    cdef list results = [] if out is None else [out]
    address_of = adapter.address
    for i in range(len(results), len(allocators)):
        results.append(None if allocators[i] is None else allocators[i](first))
        addresses.append(0 if results[i] is None else address_of(results[i]))
    this_thread.variant, workspace = variant, addresses.pop()
    if others is None and not exports and adapter.has_pool:
        variant.queue(addresses, workspace, <uintptr_t>stream)
        results.pop()
        return results, variant
    _queue_in_order(variant, addresses, workspace, stream, others or (), exports, adapter)
    adopted = [
        x if adapter.has_pool or x is None or x is out else adapter.adopt(first, x) for x in results
    ]
    return adopted[:-1], variant


cdef int _queue_in_order(
    variant, addresses, workspace, void* stream, others, exports, adapter
) except -1:
    """Order a call with other streams, and with a library that follows none."""
    cdef Context context = variant.device.native.context
    cdef int pushed = context.enter()
    try:
        for other in others:
            order_streams(<void*><uintptr_t>other, stream)
        variant.queue(addresses, workspace, <uintptr_t>stream)
        for other in others:
            order_streams(stream, <void*><uintptr_t>other)
        if not adapter.has_pool:
            call("cuStreamSynchronize", <uintptr_t>stream)  # a DeviceArray names no stream
        elif exports:
            hold(exports, context, <uintptr_t>stream)
    finally:
        context.leave(pushed)
    return 0
