"""Keep an object alive for as long as a CUDA graph uses it, or a capture could not survive its end.

CUDA tells of a graph's end on a thread of its own, where neither CUDA nor Python may be called.
So the callback only sets a flag, and the next `sweep` lets the object go. That must
not happen during a capture, which does not survive the destruction of a plan.
"""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

from .driver cimport is_capturing, may_be_capturing

from .cuda import CAPTURE_LOCK, bindings, call
from .driver import captured_graph

cdef dict _held = {}  # by the address of the flag
cdef list _dropped = []
cdef bint _any_gone = False


cdef void _graph_is_gone(void* flag) noexcept nogil:
    global _any_gone
    (<int*>flag)[0] = 1
    _any_gone = True


def sweep() -> None:
    """Release what has waited for this, unless another thread is capturing a bound run."""
    global _any_gone
    if not CAPTURE_LOCK.acquire(blocking=False):
        return
    try:
        _any_gone = False
        for address in list(_held):
            if address in _held and (<int*><uintptr_t>address)[0]:
                kept = _held.pop(address)
                free(<void*><uintptr_t>address)
                del kept
        while _dropped:
            _dropped.pop()
    finally:
        CAPTURE_LOCK.release()


cdef int drop(list last_reference) except -1:
    """Empty a list, and let its items go: at once, or if that could end a capture, in a sweep."""
    global _any_gone
    _dropped.extend(last_reference)
    last_reference.clear()
    _any_gone = True
    if not (CAPTURE_LOCK._is_owned() or may_be_capturing()):
        sweep()
    return 0


cdef int sweep_unless_capturing(void* stream) except -1:
    if _any_gone and not is_capturing(stream):
        sweep()
    return 0


def retain(graph: object, kept: object) -> None:
    """Tie an object to a CUgraph, its clones and its executable graphs."""
    sweep()
    _tie(graph, kept)


cdef int _tie(graph, kept) except -1:
    driver = bindings()
    cdef void* flag = calloc(1, sizeof(int))
    if flag == NULL:
        raise MemoryError
    token = call(
        "cuUserObjectCreate", <uintptr_t>flag, driver.CUhostFn(<uintptr_t>&_graph_is_gone), 1,
        int(driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
    )
    _held[<uintptr_t>flag] = kept
    try:
        call("cuGraphRetainUserObject", graph, token, 1, 0)
    finally:
        call("cuUserObjectRelease", token, 1)
    return 0


def retain_on_stream(stream: int, kept: object) -> None:
    """Tie an object to the graph that a stream is capturing, if it is capturing one."""
    if graph := captured_graph(stream):
        _tie(graph, kept)
