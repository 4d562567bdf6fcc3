"""All that the check asks of a GPU."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from ...frontend.execution.signature import Signature
from ...model.abi.errors import InternalError, NotSupportedError
from ...model.numeric import Array
from ...runtime.devices.handle import Handle, on_gpu
from ...runtime.devices.targets import has_room, multiprocessors
from ...runtime.gpu.cuda import call
from ...runtime.gpu.driver import DeviceMemory
from ..kernels.sources import Source
from ..linking.linking import linked
from ..linking.steps import Kernel, Place, Steps
from ..planning.threads import compiling_pool
from ..store.cache import machine_code
from .work import Work


def at(address: int) -> Place:
    """Give an address as a step's argument."""
    return Place(0, address)


class Machine:
    """A handle's GPU. A `guest` leaves half of the free memory to the process that it serves."""

    def __init__(self, handle: Handle, guest: bool = False) -> None:
        if not isinstance(handle, Handle):
            raise TypeError(f"a check wants a Handle, not {type(handle).__name__}")
        self.handle, self.units = handle, multiprocessors(handle._native)
        self._guest = guest
        self._codes: dict[Source, bytes] = {}

    def allocate(self, size: int) -> DeviceMemory:
        """Return memory, which lasts as long as the object."""
        if not self._guest or has_room(self.handle._native, 2 * size):
            with suppress(InternalError, OverflowError):
                return DeviceMemory(self.handle._native.context, size)
        raise NotSupportedError(f"the GPU has no {size:,} bytes to spare for the check")

    def holding(self, array: Array) -> DeviceMemory:
        """Return memory with an array's bytes, in row-major order."""
        memory, array = self.allocate(array.nbytes), np.ascontiguousarray(array)
        with on_gpu(self.handle._native):
            call("cuMemcpyHtoD", memory.address, array.ctypes.data, array.nbytes)
            call("cuStreamSynchronize", 0)  # the call may return before the data is there
        return memory

    def read(self, address: int, size: int) -> Array:
        """Wait for the GPU, and return some bytes."""
        self.handle.synchronize()
        with on_gpu(self.handle._native):
            call("cuMemcpyDtoH", (array := np.empty(size, np.uint8)).ctypes.data, address, size)
        return array

    def compile(self, steps: Steps) -> None:
        """Compile the kernels that are new, side by side."""
        new = {each.source for each in steps.launches if isinstance(each, Kernel)} - {*self._codes}
        with compiling_pool() as pool:
            code = partial(machine_code, target=self.handle._native)
            self._codes.update(zip(new, pool.map(code, map(Source.text, new)), strict=True))

    def run(self, steps: Steps) -> None:
        """Run steps whose addresses come from `at`, and wait for them."""
        self.compile(steps)
        replay = linked(steps, self._codes.__getitem__, self.handle.device, Signature([], {}))
        workspace = self.allocate(replay.getWorkspaceSize())
        replay.queue(self.handle, [0], workspace.address, self.handle._stream_in_use)
        self.handle.synchronize()

    def execute(self, work: Work, values: Mapping[int, object], workspace: int) -> None:
        """Run a plan or a program, and wait for it."""
        work.execute(self.handle, values, workspace)
        self.handle.synchronize()
