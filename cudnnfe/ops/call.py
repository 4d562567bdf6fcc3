"""One call of an operation: its GPU, its stream and its scratch memory."""

import threading
from functools import cache
from typing import Any

from ..backend.cuda import call as driver_call
from ..backend.driver import Context, context_for
from ..backend.handle import Handle
from ..execution.device_array import DeviceArray
from ..operations.graph import OperationGraph_v8
from .arrays import BFLOAT16, FLOAT, HALF, ITEM_SIZES, Array, Shape
from .copying import copy

_ONE = {HALF: 0x3C00, BFLOAT16: 0x3F80, FLOAT: 0x3F800000}


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.handles: dict[int, Handle] = {}
        self.graphs: list[OperationGraph_v8] = []


_thread = _PerThread()


def last_graphs() -> list[OperationGraph_v8]:
    """Return the graphs that this thread's latest operation ran, in order.

    A norm with its residual and activation fused ran one. Softmax and causal conv1d run none.
    """
    return list(_thread.graphs)


def thread_handle(device: int) -> Handle:
    """Return this thread's handle for a GPU. No other thread changes its stream."""
    if device not in _thread.handles:
        _thread.handles[device] = Handle(device)
    return _thread.handles[device]


@cache
def _context(device: int) -> Context:
    return context_for(device)


class Call:
    """A call whose memory is DeviceArrays. Subclasses take it from an array library."""

    def __init__(self, device: int, stream: int) -> None:
        self.device, self.stream, self.context = device, stream, _context(device)
        self.graphs = _thread.graphs = []
        self._scratch: list[Any] = []

    @property
    def handle(self) -> Handle:
        """This thread's handle, on the call's stream."""
        handle = thread_handle(self.device)
        if handle.stream != self.stream:
            handle.stream = self.stream
        return handle

    def allocate(self, shape: Shape, dtype: str) -> tuple[Any, int]:
        """Return a new row-major array, and its address."""
        array = DeviceArray(shape, dtype, device=self.device)
        return array, array.address

    def hand_over(self, results: list[Any]) -> list[Any]:
        """Make what `allocate` gave fit to return."""
        # A DeviceArray names no stream, so whoever reads it next would not wait.
        driver_call("cuStreamSynchronize", self.stream)
        return results

    def scratch(self, shape: Shape, dtype: str) -> Array:
        """Return memory that lasts for the work that this call queues."""
        owner, address = self.allocate(shape, dtype)
        self._scratch.append(owner)
        return Array(shape, dtype, address)

    def fill(self, array: Array, *, ones: bool = False) -> Array:
        """Set a row-major array to zeros or ones."""
        if array.size:
            function = f"cuMemsetD{8 * ITEM_SIZES[array.dtype]}Async"
            bits = _ONE[array.dtype] if ones else 0
            driver_call(function, array.address, bits, array.size, self.stream)
        return array

    def move(self, source: Array, target: Array) -> Array:
        """Copy between row-major arrays as many elements as both have, and return the target."""
        size = min(source.size, target.size) * ITEM_SIZES[source.dtype]
        driver_call("cuMemcpyDtoDAsync", target.address, source.address, size, self.stream)
        return target

    def ready(self, array: Array) -> Array:
        """Return an array, or a copy if the kernels cannot read it as it lies."""
        if array.is_ready():
            return array
        packed = self.scratch(array.shape, array.dtype)
        copy(array, packed, self.device, self.stream)
        return packed
