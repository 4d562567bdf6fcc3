"""Run a program's steps with no GPU.

Our kernels run as they are written, under simulator.h. NumPy computes the steps that the real cuDNN
took for a profile. So this tests the kernels, the steps and all around them, and says nothing of
what cuDNN computes or how fast anything is.
"""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from threading import Lock
from types import SimpleNamespace
from unittest import mock

import numpy as np

import cudnnfe as fe
from cudnnfe.compiler.checking import trial
from cudnnfe.compiler.checking.transfer import Buffer
from cudnnfe.compiler.linking.linking import encoded, workspace_of
from cudnnfe.compiler.linking.steps import Fill, Kernel, Number, Planned, is_address
from cudnnfe.model.abi.dtypes import numpy_dtype
from cudnnfe.model.reference.values import unfolded
from cudnnfe.quirks.alignment import underaligned

FLAGS = "-std=c++17 -O0 -w -shared -fPIC -fno-strict-aliasing -fno-gnu-unique -fcf-protection=none"
CHECKS = "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
PTX = {
    "cvt.f32.f16": "{} = __builtin_bit_cast(_Float16, {});",
    "cvt.rn.f16.f32": "{} = __builtin_bit_cast(unsigned short, _Float16({}));",
}
MARGIN, POISON = 256, 0xFF  # which is NaN, for a step that reads what none wrote
_folder, running = tempfile.TemporaryDirectory(), Lock()


def compiled(kernels):
    """Compile kernels of one file together, as that takes about as long as one."""
    kernels = [*dict.fromkeys((each.source, each.name) for each in kernels)]
    for kernel in (each for each in kernels if each not in _launchers):
        head = kernel[0]._replace(generated="")
        alike = [x for x in kernels if x not in _launchers and x[0]._replace(generated="") == head]
        text = head.text()
        for number, (source, name) in enumerate(alike):
            own = f"{name}{number}" if source.generated else name
            text += source.generated.replace(f" {name}(", f" {own}(")
            text += f"LAUNCHABLE({own}, launch{number})\n"
        library = _library(text)
        _launchers.update({x: getattr(library, f"launch{n}") for n, x in enumerate(alike)})


_launchers = {}


@cache
def _library(text):
    assembly = r'asm\("(\S+).*?"=."\((.*?)\) : "."\((.*)\)\);'
    text = re.sub(assembly, lambda x: PTX.get(x[1], ";").format(*x.groups()[1:]), text)
    file = tempfile.mkstemp(".so", dir=_folder.name)[1]
    header = ["-include", Path(__file__).with_name("simulator.h")]
    command = ["g++", *FLAGS.split(), *CHECKS.split(), *header, "-x", "c++", "-", "-o", file]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(file)


class HostArray:
    """What a Trial takes for a DeviceArray. It notices a write just outside it."""

    def __init__(self, size, dtype=None, device=None):
        self.all = np.full(size + 3 * MARGIN, POISON, np.uint8)
        self.start = MARGIN + -self.all.ctypes.data % MARGIN
        self.bytes = self.all[self.start : self.start + size]
        self.address = self.all.ctypes.data + self.start

    def to_numpy(self):
        outside = np.delete(self.all, slice(self.start, self.start + self.bytes.size))
        assert (outside == POISON).all(), "a kernel wrote outside its tensor"
        return self.bytes.copy()

    def _write(self, function, source):
        move = {"cuMemsetD8": ctypes.memset, "cuMemcpyHtoD": ctypes.memmove}[function]
        move(self.address, source, self.bytes.size)


def _buffer(tensor, address):
    buffer = Buffer(tensor, None, 0)
    buffer.array = array = HostArray(0)
    array.address = address
    array.bytes = np.frombuffer((ctypes.c_char * buffer.end).from_address(address), np.uint8)
    array.to_numpy = array.bytes.copy
    return buffer


def _plan(step, at):
    graph, given, buffers = step.graph, {}, {}
    assert "Norm" not in graph.tag or not any(underaligned(graph, n) for n in (1, 4))
    for uid, argument in zip(step.uids, step.arguments, strict=True):
        tensor = graph.tensors[uid]
        if tensor.by_value:
            number = np.frombuffer(encoded(argument), numpy_dtype(tensor.dtype))[0]
            given[uid] = np.full(tensor.shape, number)
            continue
        assert at(argument) % tensor.alignment == 0, f"{tensor} is not aligned"
        buffers[uid] = _buffer(tensor, at(argument))
        given[uid] = buffers[uid].read()[0]
    for uid, result in fe.testing.evaluate(graph, given).items():
        buffers[uid].write(unfolded(result, graph.tensors[uid]))


def _launch(step, at):
    values = [encoded(at(x) if is_address(x) else x) for x in step.arguments]
    cells, sizes = [*map(ctypes.create_string_buffer, values)], [*map(len, values), 0]
    given = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
    shape = ctypes.c_long(step.blocks), ctypes.c_long(step.threads)
    compiled([step])
    launcher = _launchers[step.source, step.name]
    status = launcher(*shape, given, (ctypes.c_long * len(sizes))(*sizes))
    assert status == 0, f"{step.name} failed with {status}: see simulator.h"


def _fill(step, at):
    memory = (ctypes.c_char * (step.length * step.width)).from_address(at(*step.arguments))
    np.frombuffer(memory, f"u{step.width}")[:] = step.bits


LAUNCHERS = {Kernel: _launch, Planned: _plan, Fill: _fill}


def run(program, arguments):
    """Run a program on an address, or the bytes of a number, for each of its parameters."""
    run_steps(program._steps, arguments)


def run_steps(steps, arguments):
    offsets, size = workspace_of(steps)
    workspace = HostArray(size)

    def at(place):
        start = workspace.address + offsets[place.slot] if place.slot < 0 else arguments[place.slot]
        return start + place.offset

    compiled(each for each in steps.launches if isinstance(each, Kernel))
    for step in steps.launches:
        own = (arguments[x.slot] if isinstance(x, Number) else x for x in step.arguments)
        LAUNCHERS[type(step)](step._replace(arguments=tuple(own)), at)
    workspace.to_numpy()


def simulated(program, inputs=None, **options):
    """Run a program that was built for a profile, and return the Trial."""
    with mock.patch.multiple(trial, DeviceArray=HostArray, Handle=SimpleNamespace):
        tried = trial.Trial(program._graph, SimpleNamespace(device=0), inputs, **options)
    values = (tried.values[each.uid] for each in program._parameters)
    with running:
        run(
            program,
            [
                x.tobytes() if isinstance(x, np.generic) else getattr(x, "address", x)
                for x in values
            ],
        )
    return tried


def verify(program, inputs=None, **options):
    """Do what `fe.testing.verify` does."""
    return simulated(program, inputs, **options).check(program)
