"""The check of a plan before it is used: ask a child process, and keep its verdict.

A plan that ends the CUDA context, hangs or crashes then costs only that process. This one touches
neither the GPU's memory nor a stream, so it may be in the middle of a capture.
"""

import json
import os
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from threading import Lock
from typing import Any

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.execution.plan import ExecutionPlan_v8
from ...model.abi.errors import cudnnException
from ...model.files.writer import digest
from ...model.node import Graph
from ...model.numeric import CANNOT
from ...model.queries import OncePerGraph
from ...runtime.checking import BAD, BLIND, CRASHED, HUNG, RIGHT, UNJUDGED, Verdict
from ...runtime.child import Child, Died
from ...runtime.devices.handle import NativeHandle
from ...runtime.devices.targets import gpu_model
from ...runtime.native.library import cudnnGetVersion, library_path
from ...runtime.native.loader import VARIABLE
from ...runtime.storage.entries import Key, user_cache
from .question import Question, question_about

REVISION = 2  # of the check. A new one asks again.
IDLE_SECONDS = 20  # after which the child ends, and so gives its CUDA context back
_PATIENCE_SECONDS, _RETRY_SECONDS = 180, 60
_MOST_VERDICTS = 4096
_digest = OncePerGraph(digest)
_verdicts: OrderedDict[Key, Verdict] = OrderedDict()


def _in_child(name: str, *arguments: Any) -> Iterator[Any]:
    from . import examiner  # which imports NumPy

    yield from getattr(examiner, name)(*arguments)


class _Examiner:
    """The child for one GPU."""

    def __init__(self) -> None:
        settings = {VARIABLE: library_path(), "OPENBLAS_NUM_THREADS": "1"}  # it has its own threads
        self._child, self._lock = Child(settings, IDLE_SECONDS), Lock()
        self._excuse, self._excused_until = "", 0.0

    def prepare(self, question: Question) -> None:
        """Let it start, and work out the reference, unless it is busy."""
        if time.monotonic() >= self._excused_until and self._lock.acquire(blocking=False):
            try:
                with suppress(OSError):
                    self._child.post(_in_child, "prepared", question)
            finally:
                self._lock.release()

    def ask(self, *question: object) -> Verdict:
        """Have a plan judged. If no process can use the GPU, none is started for a while."""
        with self._lock:
            if time.monotonic() < self._excused_until:
                return Verdict(UNJUDGED, self._excuse)
            for _ in range(2):  # the first may just have ended for being idle
                said: list[Any] = []
                try:
                    said.extend(
                        self._child.run(_in_child, "examined", *question, timeout=_PATIENCE_SECONDS)
                    )
                except Died as death:
                    if "running" in said and not death.killed:
                        return Verdict(CRASHED, f"{HUNG} ({death})" if death.hung else str(death))
                    problem = str(death)
                    continue
                except Exception as error:  # of the check, which must not stop a build
                    problem = f"{type(error).__name__}: {error}"
                    break
                verdict, must_end = said[-1]
                if must_end:
                    self._child.close()
                return Verdict(*verdict)
            self._child.close()
            if said:
                return Verdict(UNJUDGED, f"the check failed ({problem})")
            self._excuse = f"no second process can use the GPU ({problem})"
            self._excused_until = time.monotonic() + _RETRY_SECONDS
            return Verdict(UNJUDGED, self._excuse)


_examiners: defaultdict[int, _Examiner] = defaultdict(_Examiner)
os.register_at_fork(after_in_child=_examiners.clear)


def _key(contents: bytes, label: str, target: NativeHandle) -> Key:
    label = f"check {REVISION} {label}"
    return Key(sha256(contents).digest(), label, gpu_model(target), cudnnGetVersion())


def _config_key(graph: Graph, config: EngineConfig_v8, target: NativeHandle) -> Key:
    return _key(_digest(graph).encode(), config._name(), target)


def _recalled(key: Key) -> Verdict | None:
    if key not in _verdicts and (cache := user_cache()) and (found := cache.get(key)):
        return Verdict(*json.loads(found.data))
    return _verdicts.get(key)


def _keep(key: Key, verdict: Verdict) -> None:
    """Keep what will be the same next time. A GPU that others keep busy may look hung."""
    if verdict.verdict in (RIGHT, *BAD) or verdict.detail.startswith((BLIND, CANNOT)):
        _verdicts[key] = verdict
        if len(_verdicts) > _MOST_VERDICTS:
            _verdicts.popitem(last=False)
        if not verdict.detail.startswith(HUNG) and (cache := user_cache()):
            cache.put(key, json.dumps(verdict).encode())


def foreseen(graph: Graph, config: EngineConfig_v8, target: NativeHandle) -> Verdict | None:
    """Give the verdict on a config, if there is one. If not, get ready while its plan compiles."""
    if (verdict := _recalled(_config_key(graph, config, target))) is None:
        _examiners[target.context.device].prepare(question_about(graph, config, target))
    return verdict


def checked(
    graph: Graph,
    plan: ExecutionPlan_v8,
    target: NativeHandle,
    loaded: bytes | None = None,
    inputs: Mapping[Any, Any] | None = None,
) -> Verdict:
    """Give the verdict on a plan. It may have been `loaded` from a text, which then identifies it.

    So does the text of a plan that took its kernels from a cache. A verdict for the caller's own
    `inputs` is not kept.
    """
    keys = (
        []
        if loaded or inputs or plan._shares_kernels
        else [_config_key(graph, plan._config, target)]
    )
    if keys and (verdict := _recalled(keys[0])):
        return verdict
    text = loaded
    with suppress(cudnnException):  # an engine that cannot be saved is built again
        text = text or plan._cudnn_text()
    if text and not inputs:
        if verdict := _recalled(key := _key(json.dumps(json.loads(text)).encode(), "text", target)):
            return verdict
        keys.append(key)
    if inputs:
        from .trial import read_inputs

        inputs = read_inputs(graph, inputs)
    verdict = _examiners[target.context.device].ask(
        question_about(graph, plan._config, target), text, inputs
    )
    for key in keys:
        _keep(key, verdict)
    return verdict
