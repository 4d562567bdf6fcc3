"""The CUDA driver, with its failures as our exceptions.

It is used through cuda-python: `call` from Python, and an address from `driver_function` in C.
Only the question of what GPUs there are goes to the library itself, since cuda-python is optional.
"""

import ctypes
from _thread import RLock
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from typing import Any

from ...model.abi.enums import cudnnStatus_t
from ...model.abi.errors import LibraryError, cudnnException, error_for
from ..checking import checking
from ..native.library import library_path

_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3
NO_GPU = (34, 100)  # the toolkit's stub library; no device
_ABI_VERSION = 12000  # of the signatures that we declare. A later one may be unknown to the driver
_PATIENCE = 600.0  # seconds for the driver to start, which is slow with many idle GPUs
# Waiting for a whole GPU is illegal while any of its streams is being captured.
CAPTURE_LOCK = RLock()


@cache
def bindings() -> Any:
    """Return `cuda.bindings.driver`. It is imported on first use, as that takes a while."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        major = ctypes.CDLL(library_path()).cudnnGetCudartVersion() // 1000
        raise LibraryError(
            f"using a GPU needs cuda-python ({error}). Install it with `pip install "
            f"'cuda-bindings=={major}.*'`"
        ) from None
    return driver


def driver_error(result: int, what: str) -> cudnnException:
    """Make the exception for a CUresult."""
    status = cudnnStatus_t.CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER
    if result == _OUT_OF_MEMORY:
        status = cudnnStatus_t.CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    names = {int(each): each.name for each in bindings().CUresult}
    return error_for(status, f"{what} failed with {names.get(result, result)}")


def call(function: str, *arguments: object) -> Any:
    """Call a driver function and return its first output, if it has one."""
    result, *outputs = getattr(bindings(), function)(*arguments)
    if result:
        raise driver_error(int(result), function)
    return outputs[0] if outputs else None


@cache
def driver_function(name: str) -> int:
    """Return the address of a driver function. Its name has no suffix such as _v2."""
    return int(call("cuGetProcAddress", name.encode(), _ABI_VERSION, 0))


@cache
def driver_library() -> ctypes.CDLL:
    """Open NVIDIA's driver library, or raise OSError."""
    return ctypes.CDLL("libcuda.so.1")


@cache
def has_driver() -> bool:
    """Tell whether NVIDIA's driver library is on this machine."""
    try:
        driver_library()
    except OSError:
        return False
    return True


@cache
def start() -> int:
    """Start the driver, after which a forked child cannot use it. Return the number of GPUs."""
    # cuda-python cannot call into the toolkit's stub library at all.
    if not has_driver() or driver_library().cuInit(0) in NO_GPU:
        return 0
    call("cuInit", 0)
    return int(call("cuDeviceGetCount"))


def _counted() -> Iterator[int]:
    """Start the driver and yield the number of GPUs, or nothing if the driver is broken."""
    driver, count = driver_library(), ctypes.c_int()
    if (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) in (0, *NO_GPU):
        yield count.value


@cache
@checking(True)  # the child is told the setting, and a mistake in it is no concern here
def device_count() -> int:
    """Return the number of GPUs, or 0 with no driver. A child forked later can still use them."""
    unused = ctypes.byref(ctypes.c_int())
    if has_driver() and driver_library().cuDeviceGetCount(unused) == _NOT_INITIALIZED:
        from ..child import Child, Died

        with suppress(Died), closing(Child()) as child:
            for count in child.run(_counted, timeout=_PATIENCE):
                return count
    return start()  # which says what is wrong with a broken driver


def uuid_of(device: int) -> bytes:
    """Return what identifies a GPU in every process."""
    return bytes(call("cuDeviceGetUuid", device).bytes)


def synchronize() -> None:
    """Wait for all the work in the current context."""
    with CAPTURE_LOCK:
        call("cuCtxSynchronize")


def pause(stream: int, microseconds: int) -> None:
    """Make a stream of the current context wait. The caller does not."""
    # cuda-python would hold the GIL while the function sleeps.
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
    launch = signature(driver_function("cuLaunchHostFunc"))
    if result := launch(stream, ctypes.CDLL(None).usleep, microseconds):
        raise driver_error(result, "cuLaunchHostFunc")
