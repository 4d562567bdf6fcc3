"""Several child processes on our cuDNN, which share a list of jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from ..compiler.tuning.display import Advance
from ..runtime.child import Child
from ..runtime.native.library import library_path
from ..runtime.native.loader import VARIABLE

if TYPE_CHECKING:
    from typing_extensions import Self

Item = TypeVar("Item")
T = TypeVar("T")


class Children:
    """Each has a thread that waits for it."""

    def __init__(self, jobs: int, advance: Advance) -> None:
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        self._children = [Child(one_thread | {VARIABLE: library_path()}) for _ in range(jobs)]
        self._idle: SimpleQueue[Child] = SimpleQueue()
        for child in self._children:
            self._idle.put(child)
        self._threads, self._advance = ThreadPoolExecutor(jobs), advance

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self._children:  # so that Ctrl-C waits for no job
            child.interrupt()
        self._threads.shutdown()
        for child in self._children:
            child.close()

    def each(
        self, stage: str, work: Callable[[Child, Item], T], items: Sequence[Item]
    ) -> Iterator[T]:
        """Yield each item's result, in order, and show the progress."""

        def run(item: Item) -> T:
            child = self._idle.get()
            try:
                return work(child, item)
            finally:
                self._idle.put(child)

        for done, result in enumerate(self._threads.map(run, items), 1):
            self._advance(stage, done, len(items))
            yield result
