"""Run measurements in new processes, in which nothing is compiled or cached yet."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeVar

T = TypeVar("T")
Case = TypeVar("Case")
Job = Callable[[], Callable[[], T]]
"""Gets a process ready, and returns the measurement to make in it. It must pickle."""

MOST_PROCESSES = 16  # each holds some of the GPU's memory
_measurement: Callable[[], Any]


def _prepare(job: Job[Any]) -> None:
    global _measurement
    # Otherwise the driver and NVRTC would keep one process's kernels on disk for the next.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    _measurement = job()


def _measure() -> Any:
    return _measurement()


def in_new_processes(jobs: Sequence[Job[T]], *, together: bool = False) -> list[T]:
    """Give each job a process. Once all are ready they measure: in turn, unless `together`."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in jobs]
        for ready in [pool.submit(_prepare, job) for pool, job in zip(pools, jobs, strict=True)]:
            ready.result()
        if together:
            return [future.result() for future in [pool.submit(_measure) for pool in pools]]
        return [pool.submit(_measure).result() for pool in pools]


def in_shares(
    ready: Callable[[Sequence[Case]], Callable[[], list[T]]], cases: Sequence[Case]
) -> list[T]:
    """Deal cases out to a process on each core, which get ready at once and measure in turn."""
    count = min(len(os.sched_getaffinity(0)), len(cases), MOST_PROCESSES)
    jobs = [partial(ready, cases[first::count]) for first in range(count)]
    return [each for share in in_new_processes(jobs) for each in share]
