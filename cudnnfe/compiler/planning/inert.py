"""The child process in which cuDNN has an inert driver, so that all its engines judge a graph."""

import atexit
import ctypes
import os
import pickle
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

from ...model.abi.errors import LibraryError, throwing
from ...model.editing import packed
from ...model.node import Graph
from ...runtime.child import Child
from ...runtime.devices.properties import DeviceProperties
from ...runtime.native.library import assume_version, get_backend_version, library_path
from ...runtime.native.loader import VARIABLE

Result = TypeVar("Result")
DRIVER = Path(__file__).with_name("inert_driver.1.so")
PATIENCE = 60.0  # seconds for one question

_lock = Lock()
_child: Child | None = None


def _forget() -> None:
    global _lock, _child
    _lock, child, _child = Lock(), _child, None
    if child is not None:
        child.close()


os.register_at_fork(after_in_child=_forget)
atexit.register(_forget)


@cache
def open_driver() -> ctypes.CDLL:
    """Open the inert driver. Only a process of our own may, and before cuDNN looks for one."""
    try:
        return ctypes.CDLL(str(DRIVER))
    except OSError as error:
        raise LibraryError(f"a part of cudnnfe did not load ({error}): install it again") from None


@lru_cache(maxsize=16)
def _device(profile: bytes) -> DeviceProperties:
    return DeviceProperties().deserialize(profile)


def _serve(
    function: Callable[..., Result], graph: bytes, profile: bytes, version: int, *more: object
) -> Iterator[Result]:
    open_driver()
    device = _device(profile)
    with throwing(), assume_version(version):
        result = function(pickle.loads(graph), device, *more)
    yield result


def in_child(
    function: Callable[..., Result], graph: Graph, device: DeviceProperties, *more: object
) -> Result:
    """Call a function of a graph and a profile there, on our cuDNN. It may raise `Died`."""
    global _child
    question = function, packed(graph), device.serialize(), get_backend_version(), *more
    with _lock:
        _child = _child or Child({VARIABLE: library_path()})
        result: Result
        (result,) = _child.run(_serve, *question, timeout=PATIENCE)
    return result
