"""What the check's child process does."""

import os
import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache

from ...frontend.engines.config import config_for
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.plan_builder import load_for
from ...frontend.operations.graph import build_graph
from ...model.abi.errors import NotSupportedError, cudnnException, throwing
from ...model.node import Graph
from ...quirks.catalogue import revealers
from ...runtime.checking import LOST, UNJUDGED, Verdict
from ...runtime.devices.handle import Handle
from ...runtime.devices.targets import has_room
from ...runtime.gpu.cuda import start, uuid_of
from ..planning.search import plan_from
from .bench import compile_probes
from .exam import Exam, Inputs
from .machine import Machine
from .question import Question
from .verdicts import is_lost, verdict_from

SEED = 1  # not `verify`'s, so that one tries other inputs
_SPARE_MEMORY = 4 << 30  # bytes. With fewer free, the user may need those of our context.
_threads = ThreadPoolExecutor(len(os.sched_getaffinity(0)))


@cache
def _machine(gpu: bytes) -> Machine:
    for device in range(start()):
        if uuid_of(device) == gpu:
            machine = Machine(Handle(device), guest=True)
            compile_probes(machine)
            return machine
    raise NotSupportedError("CUDA_VISIBLE_DEVICES hides it")


def _new_exam(gpu: bytes, packed: bytes, reveals: bool, given: Inputs | None = None) -> Exam:
    graph = pickle.loads(packed)
    return Exam(graph, _machine(gpu), SEED, revealers(graph) if reveals else (), given)


_exam = lru_cache(32)(_new_exam)


def _plan(graph: Graph, question: Question, text: bytes | None) -> ExecutionPlan_v8:
    built = build_graph(graph, _machine(question.gpu).handle._native)
    if text:
        with suppress(cudnnException):
            return load_for(built, text)
    return plan_from(config_for(built, *question.choice))


def prepared(question: Question) -> Iterator[None]:
    """Start to work out the reference, beside those of a program's other steps."""
    with throwing():
        _threads.submit(_exam(*question[:3]).prepare, question.notes)
    yield None


def examined(
    question: Question, text: bytes | None, given: Inputs | None
) -> Iterator[str | tuple[Verdict, bool]]:
    """Say how far it has come. Then give the verdict, and whether this process should end."""
    with throwing():
        handle = _machine(question.gpu).handle
        yield "started"
        try:
            exam = _new_exam(*question[:3], given) if given else _exam(*question[:3])
            plan = _plan(exam.graph, question, text)
            yield "running"
            verdict = verdict_from(exam.taken, plan, exam.graph)
        except cudnnException as error:
            verdict = Verdict(UNJUDGED, error.args[0])
    ends = verdict.detail.startswith(LOST) or is_lost(handle)
    yield verdict, ends or not has_room(handle._native, _SPARE_MEMORY)
