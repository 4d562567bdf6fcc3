"""Threads to compile in. cuDNN and NVRTC work without the GIL."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ...runtime.checking import CHOICE
from ...runtime.gpu.driver import allow_during_captures


def _prepare(choice: bool | None) -> None:
    CHOICE.set(choice)
    allow_during_captures()


@contextmanager
def compiling_pool() -> Iterator[ThreadPoolExecutor]:
    """Give a thread for each core. They check plans if the calling thread does."""
    cores = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(cores, "cudnnfe-compile", _prepare, (CHOICE.get(),))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, wait only for those under way
