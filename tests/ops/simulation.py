"""A stand-in for the GPU, on which the operations run on the host's arrays."""

import ctypes

import numpy as np

from cudnnfe.compiler.linking.linking import workspace_of
from cudnnfe.model.abi.dtypes import numpy_dtype
from cudnnfe.ops.device import Device, name_of
from cudnnfe.ops.steps import Run
from tests import simulation


def _view(address, layout):
    dtype = numpy_dtype(layout.data_type)
    memory = (ctypes.c_char * layout.nbytes).from_address(address)
    return np.ndarray(layout.shape, dtype, memory, 0, [n * dtype.itemsize for n in layout.strides])


class Simulated(Device):
    """It notes each variant that it is asked to queue in `queued`."""

    def __init__(self, profile):
        super().__init__(profile)
        self.units, self.queued = 3, []  # so that few rows fill it

    def _code(self, source):
        return source

    def _queue(self, steps):
        offsets, size = workspace_of(steps)

        def queue(addresses, workspace, stream):
            self.queued.append(steps)
            spare = np.empty(size + 256, np.uint8)
            workspace = workspace or spare.ctypes.data + -spare.ctypes.data % 256
            ctypes.memset(workspace, 0xFF, size)  # NaN, for a step that reads what none wrote

            def at(array):
                start = workspace + offsets[array.slot] if array.slot < 0 else addresses[array.slot]
                return start + array.offset

            with simulation.running:
                for step in steps.steps:
                    (simulation.LAUNCHERS | {Run: self._run})[type(step)](step, at)

        return queue, size

    def _run(self, step, at):
        def argument(each):
            value = step.values.get(name_of(each), each.default)
            if each.by_value:
                return np.array(value, numpy_dtype(each.layout.data_type)).tobytes()
            assert at(value) % each.alignment == 0, f"{name_of(each)} is not aligned"
            return at(value)

        program = self.part(step.key)
        simulation.run(program, [*map(argument, program._parameters)])
