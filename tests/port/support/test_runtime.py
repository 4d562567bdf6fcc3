"""The parts of `cudnnfe.cpp` that no comparison with g++ reaches."""

import ctypes

import pytest

import cudnnfe.cpp as cpp


def test_memory_has_its_numbers_at_its_address():
    memory = cpp.Memory("float16", [1.0, -2.0])
    assert ctypes.string_at(cpp.advance(memory, 1).value, 2) == b"\x00\xc0"


@pytest.mark.parametrize(
    "escape",
    [
        lambda memory: cpp.memset(memory, 0, 9),
        lambda memory: cpp.memcpy(cpp.advance(memory, 1), memory, 8),
        lambda memory: memory[-1],
        lambda memory: cpp.store(cpp.advance(memory, 2), 1),
    ],
)
def test_nothing_reaches_outside_an_allocation(escape):
    with pytest.raises(IndexError):
        escape(cpp.Memory("int32", [1, 2]))


def test_an_address_on_the_gpu_is_not_written_by_the_host():
    with pytest.raises(TypeError, match="host memory"):
        cpp.memset(4096, 0, 4)


def test_an_error_of_the_cuda_runtime_has_its_text():
    pytest.importorskip("cuda.bindings", "12.9")  # an older one asks the driver
    assert cpp.cuda("cudaGetErrorString", 2) == "out of memory"


@pytest.mark.gpu
def test_the_cuda_runtime_takes_c_s_arguments():
    device, stream, properties, back = [None], [None], [None], [9.0, 9.0]
    statuses = [
        cpp.cuda("cudaMalloc", 8, out=device),
        cpp.cuda("cudaStreamCreate", out=stream),
        cpp.cuda("cudaGetDeviceProperties", 0, out=properties),
        cpp.cuda("cudaMemcpy", device[0], cpp.raw([1.0, 2.0], "float32"), 8, 1),
        cpp.cuda("cudaMemsetAsync", device[0], 0, 4, stream[0]),
        cpp.cuda("cudaStreamSynchronize", stream[0]),
        cpp.cuda("cudaMemcpy", cpp.raw(back, "float32"), device[0], 8, 2),
        cpp.cuda("cudaStreamDestroy", stream[0]),
        cpp.cuda("cudaFree", device[0]),
    ]
    assert (set(statuses), back) == ({0}, [0.0, 2.0])
    assert properties[0].major >= 5
