"""Move the reference's arrays to and from GPU memory, laid out as a tensor says."""

from collections.abc import Iterator

import numpy as np

from ...frontend.execution.device_array import DeviceArray
from ...model.abi.dtypes import ELEMENTS
from ...model.layout import ceiling, span
from ...model.numeric import Array, dtype_of
from ...model.reference.values import folded, unfolded
from ...model.tensor import Tensor


class Buffer:
    """One tensor's memory, from the byte `start` on. `offsets` are a ragged one's, in elements."""

    array: DeviceArray  # of bytes; it may hold other tensors too

    def __init__(self, tensor: Tensor, offsets: Array | None, start: int) -> None:
        self.tensor, self.offsets, self.layout = tensor, offsets, tensor.layout
        self.dtype, self.start = dtype_of(tensor.dtype), start
        elements = span(self.layout.shape, self.layout.strides)
        if offsets is not None:  # room for a whole entry after the last offset
            elements += int(offsets.max())
        self.bits = ELEMENTS[tensor.dtype].bits
        self.end = start + ceiling(elements * self.bits, 8)

    def _elements(self, raw: Array) -> Array:
        """View the memory as elements. Those under a byte fill it from its lowest bit."""
        own = raw[self.start : self.end]
        if self.bits < 8:
            shifts = np.arange(0, 8, self.bits, dtype=np.uint8)
            own = ((own[:, None] >> shifts) & ((1 << self.bits) - 1)).ravel()
        return own.view(self.dtype)

    def _entries(self, memory: Array) -> Iterator[tuple[tuple[int | slice, ...], Array]]:
        """Yield the parts of the tensor that have memory: an index, and a view of the memory."""
        shape, strides = self.layout.shape, self.layout.strides
        steps = [stride * self.dtype.itemsize for stride in strides]
        if self.offsets is None:
            yield (), np.ndarray(shape, self.dtype, memory, strides=steps)
            return
        # An entry ends where the next begins, along its outermost axis.
        outer = max(range(1, len(shape)), key=lambda axis: strides[axis] * (shape[axis] > 1))
        for entry, (start, end) in enumerate(zip(self.offsets, self.offsets[1:], strict=False)):
            kept = (*[slice(None)] * (outer - 1), slice(ceiling(int(end - start), strides[outer])))
            view = np.ndarray(shape[1:], self.dtype, memory[int(start) :], strides=steps[1:])
            yield (entry, *kept), view[kept]

    def write(self, values: Array) -> None:
        """Copy logical values, in the tensor's type, to the GPU."""
        raw, values = self.array.to_numpy(), folded(values, self.tensor)
        memory = self._elements(raw)
        for index, view in self._entries(memory):
            view[...] = values[index]
        if self.bits < 8:
            bits = np.unpackbits(memory.view(np.uint8)[:, None], 1, self.bits, "little")
            raw[self.start : self.end] = np.packbits(bits, bitorder="little")
        self.array._write("cuMemcpyHtoD", raw.ctypes.data)

    def fill(self, byte: int) -> None:
        """Set every byte."""
        self.array._write("cuMemsetD8", byte)

    def read(self) -> tuple[Array, Array]:
        """Return the logical values, and which of them have memory."""
        return self.values_in(self.array.to_numpy())

    def values_in(self, raw: Array) -> tuple[Array, Array]:
        """Do that for a copy of the memory."""
        memory = self._elements(raw)
        values, present = np.zeros(self.layout.shape, self.dtype), np.zeros(self.layout.shape, bool)
        for index, view in self._entries(memory):
            values[index], present[index] = view, True
        return unfolded(values, self.tensor), unfolded(present, self.tensor)
