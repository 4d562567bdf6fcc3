"""Calls of CUDA, cuDNN and ATen in the shape that C++ gives them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ...frontend.scripting import calls
from ...model.abi.dtypes import ELEMENTS
from ...model.abi.enums import cudnnStatus_t
from ...model.abi.errors import cudnnException, throwing
from ...runtime.devices import current
from ...runtime.devices.properties import DeviceProperties
from . import dry
from .errors import torch_error
from .memory import call_with_addresses, check_room


def stored(result: tuple[Any, ...], *out: Any, nullable: bool = False) -> Any:
    """Take `(status, values...)`, store the values through pointers, and return the status.

    If they are `nullable`, an address of 0 is stored as None.
    """
    status, *values = result
    if not status:
        for pointer, item in zip(out, values, strict=True):
            is_handle = hasattr(item, "getPtr") and hasattr(item, "__int__")
            value = int(item) if is_handle else item
            pointer[0] = value or None if nullable else value
    return status


def cuda(name: str, *arguments: Any, out: Any = None) -> Any:
    """Call the CUDA runtime, or cuDNN about a handle. `out` is C's output parameter."""
    given, outputs = [0 if each is None else each for each in arguments], [out] * (out is not None)
    nullable, is_cudnn = name.startswith(("cudaMalloc", "cudnnGetStream")), "cudnn" in name
    if name.startswith(("cudaMemcpy", "cudaMemset")):
        check_room(given[2], *given[:2])
    is_text = name in ("cudaGetErrorString", "cudaGetErrorName")
    if not (is_text or name == "cudaRuntimeGetVersion") and (
        (gpu := dry.profile()) or any(map(dry.is_ours, given[:1]))
    ):
        answer = call_with_addresses(lambda *_: dry.answer(gpu, name, *given), *given)
        status = stored(answer, *outputs, nullable=nullable)
        return cudnnStatus_t(status) if is_cudnn else status
    if is_cudnn:
        result = getattr(calls, name)(*arguments)
        return stored(result, *outputs, nullable=nullable) if outputs else result
    from cuda.bindings import runtime

    function = getattr(runtime, name)
    if is_text:
        return function(runtime.cudaError_t(*arguments))[1].decode()
    if name.startswith("cudaMemcpy"):
        given[3] = runtime.cudaMemcpyKind(given[3])
    return int(stored(call_with_addresses(function, *given), *outputs, nullable=nullable))


def attempt(
    method: Callable[..., Any], *arguments: Any, out: Any = None, required: bool = False
) -> Any:
    """Call a method of the graph API for its `error_t`, and give any other result to `out`.

    If it is `required`, a failure is an AssertionError, as for Catch2's `REQUIRE`.
    """
    from ...model.graph_api.errors import BACKEND, error_t

    owner, gpu = getattr(method, "__self__", None), dry.profile()
    if gpu and isinstance(owner, DeviceProperties) and method.__name__ == "build":
        method, arguments = owner.deserialize, (gpu.serialize(),)
    try:
        with throwing():
            result = method(*arguments)
    except cudnnException as error:
        if required:
            raise AssertionError(str(error)) from error
        return error_t(error.code or BACKEND, error.args[0])
    if out:
        out(result)
    return error_t()


def size_or_zero(method: Callable[..., int], *arguments: Any) -> int:
    """Ask for a workspace's size as the overloads with no `error_t` do, which give 0 on failure."""
    sizes = [0]
    attempt(method, *arguments, out=sizes.append)
    return sizes[-1]


def bits(type: Any) -> int:
    """Return the size of a DataType_t's element, as the frontend counts it."""
    others = {"NOT_SET": 0, "FAST_FLOAT_FOR_FP8": 8}
    return others[type.name] if type.name in others else ELEMENTS[type._constant].bits


def current_handle() -> Any:
    """Return what ATen's `getCudnnHandle` does, or under `dry_run` the profile."""
    return dry.profile() or current.current_handle()


@lru_cache(maxsize=1024)
def sizes(values: tuple[int, ...]) -> list[int]:
    """Return a tensor's sizes or strides as one list each time, so that its iterators compare."""
    return list(values)


def data_ptr(tensor: Any, dtype: str | None = None) -> int | None:
    """Return a PyTorch tensor's address. As in ATen, `dtype` must be the tensor's."""
    if dtype and str(tensor.dtype) != f"torch.{dtype}":
        raise torch_error(f"expected a tensor of {dtype}, but found {tensor.dtype}")
    return tensor.data_ptr() or None
