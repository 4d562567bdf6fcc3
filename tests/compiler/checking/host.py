"""The check with no GPU: its kernels in the simulator, and plans that NumPy stands in for."""

import ctypes
from contextlib import contextmanager
from unittest import mock

import numpy as np

import cudnnfe as fe
from cudnnfe.compiler.checking import exam, machine
from cudnnfe.model.conversion import as_graph
from cudnnfe.model.numeric import stored
from cudnnfe.model.reference import folding
from cudnnfe.model.reference.evaluation import Schedule
from tests import simulation
from tests.compiler.checking.emulation import results_of


class Host(machine.Machine):
    def __init__(self):
        self.handle, self.units = None, 4

    def allocate(self, size):
        return simulation.HostArray(size)

    def holding(self, array):
        memory = self.allocate(array.nbytes)
        memory.bytes[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return memory

    def read(self, address, size):
        return np.frombuffer(ctypes.string_at(address, size), np.uint8).copy()

    def compile(self, steps):
        pass

    def run(self, steps):
        with simulation.running:
            simulation.run_steps(steps, [0])

    def execute(self, work, values, workspace):
        work.execute(None, values, workspace)


class Emulated:
    """Computes the whole graph from the memory that it is given, with a GPU's roundings.

    `results` may spoil them, and `afterwards` is given the addresses by name.
    """

    def __init__(self, graph, results=results_of, afterwards=None):
        self.graph, self.results, self.afterwards = as_graph(graph, "a test"), results, afterwards

    def getAllNumericNotes(self):
        return [fe.CUDNN_NUMERICAL_NOTE_TENSOR_CORE]

    def getWorkspaceSize(self):
        return 100

    def execute(self, handle, values, workspace):
        tensors, inputs = self.graph.tensors, {}
        for uid in values.keys() & Schedule(self.graph).sources:
            tensor = tensors[uid]
            if tensor.by_value:
                inputs[uid] = np.full(tensor.shape, values[uid])
            else:
                inputs[uid] = simulation._buffer(tensor, values[uid]).read()[0]
        with np.errstate(all="ignore"):
            results = self.results(self.graph, inputs)
        for uid, result in results.items():
            simulation._buffer(tensors[uid], values[uid]).write(stored(result, tensors[uid].dtype))
        if self.afterwards:
            named = {tensors[uid].name: each for uid, each in values.items()}
            self.afterwards(named | {"workspace": workspace})


@contextmanager
def as_if_large(in_numpy):
    """Fold any graph, and take NumPy or the plain program for its reference."""
    with (
        mock.patch.object(folding, "QUICK", 0),
        mock.patch.object(exam, "MOST_IN_NUMPY", np.inf if in_numpy else 0),
    ):
        yield


def examined(graph, **how):
    return exam.Exam(as_graph(graph, "a test"), Host(), 1).taken(Emulated(graph, **how))


def poke(address):
    """Flip the bits of a byte."""
    ctypes.c_ubyte.from_address(address).value ^= 0x55
