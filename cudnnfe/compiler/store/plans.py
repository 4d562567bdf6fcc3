"""PlanStore: plans kept on disk, so that no process compiles or tunes them again."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.plan_builder import load_for
from ...frontend.execution.vetting import Vetting
from ...frontend.operations.graph import OperationGraph_v8
from ...frontend.sketch import Sketch
from ...model.abi.errors import BadParamError, cudnnException, throwing
from ...model.conversion import is_program
from ...model.files.writer import digest
from ...model.node import Graph
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties
from ...runtime.devices.targets import NativeTarget, gpu_model
from ...runtime.native.library import cudnnGetVersion
from ...runtime.storage.entries import Entries, Entry, Key, Unusable, cache_folder
from ...runtime.warning import warn_caller
from ..planning.search import aimed_at

if TYPE_CHECKING:
    from ..programs.program import Program


def key_for(fingerprint: bytes, target: NativeTarget, label: str) -> Key:
    """Make the key of a graph's fingerprint, for a GPU and the loaded cuDNN."""
    if not isinstance(label, str):
        raise TypeError(f"a label is a str, not {type(label).__name__}")
    return Key(fingerprint, label, gpu_model(target), cudnnGetVersion())


def _program_key(graph: Graph, target: NativeTarget, label: str) -> Key:
    """Digest the plain data, since a program's graph may be one that cuDNN cannot build."""
    return key_for(bytes.fromhex(digest(graph)), target, label)


class PlanStore:
    """Plans in an SQLite file, by graph, label, GPU model and cuDNN version.

    The default file is in the user's private cache folder. Any number of processes may share one.
    Plans contain GPU code: trust a store as you would a program.
    """

    _owned = False  # whether the path is the default

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            path, self._owned = cache_folder() / "plans.sqlite", True
        self._path = Path(path).expanduser().absolute()
        self.entries.prepare()

    @cached_property
    def entries(self) -> Entries:
        """The bytes beneath the plans. This is not public."""
        return Entries(self._path, self._owned)

    @property
    def path(self) -> Path:
        """The store's file."""
        return self._path

    def save(self, plan: ExecutionPlan_v8 | Program, /, label: str = "") -> None:
        """Keep a plan or a program, in place of any under its key. OSError says why it could not.

        `build_program(store=)` finds a program that has no label.
        """
        milliseconds = 0.0
        if isinstance(plan, ExecutionPlan_v8):
            text = plan._cudnn_text()
            if plan._graph is None or plan._made_for is None:
                raise BadParamError("a plan loaded from JSON has no graph to be stored under")
            key = key_for(plan._graph._fingerprint(), plan._made_for, label)
            if plan.getExecutionTime() > 0:  # SQLite keeps no NaN
                milliseconds = plan.getExecutionTime()
        elif is_program(plan):
            key, text = _program_key(plan._graph, plan._made_for, label), plan.__reduce__()[1][0]
        else:
            raise TypeError(f"a store holds plans and programs, not {type(plan).__name__}")
        self.entries.put(key, text, milliseconds)

    def _keep(self, plan: ExecutionPlan_v8 | Program, label: str) -> None:
        """Save what was asked for as a result. Failing to is no reason to lose it."""
        try:
            self.save(plan, label)
        except (OSError, cudnnException) as error:
            what = "program" if is_program(plan) else "tuned plan"
            self._warn(f"the {what} was not stored: {error}")

    def _look_up(self, keys: Iterable[Key], tag: str) -> Entry | None:
        """Return the entry of the first key that has one, if that is sound."""
        try:
            return next(filter(None, map(self.entries.get, keys)), None)
        except Unusable as problem:
            self._miss(tag, str(problem))
            return None

    def _program(self, graph: Graph, target: NativeTarget, label: str) -> bytes | None:
        found = self._look_up([_program_key(graph, target, label)], graph.tag)
        return found.data if found else None

    @throwing()
    def load(
        self,
        graph: OperationGraph_v8 | Sketch,
        target: Handle | DeviceProperties | None = None,
        /,
        label: str = "",
        *,
        allow_known_faults: bool = False,
        check: bool | None = None,
    ) -> ExecutionPlan_v8 | None:
        """Return the plan for a graph on a GPU, by default the graph's, or None.

        An entry that is damaged, is only there for another cuDNN, or is wrong gives a warning
        and None. The options are `build_plan`'s.
        """
        graph = aimed_at(graph, target, "load")
        # In format 1, a scripted operation's ports may also be in the order that they were set.
        fingerprints = dict.fromkeys([graph._fingerprint(), graph._fingerprint(as_given=True)])
        keys = [key_for(fingerprint, graph._target, label) for fingerprint in fingerprints]
        if not (found := self._look_up(keys, tag := graph.getTag())):
            return None
        try:
            plan = load_for(graph, found.data)
        except cudnnException as error:
            self._miss(tag, f"is stale: {error}")
            return None
        vetting = Vetting(graph._plain, plan._config, graph._target, check, allow_known_faults)
        if objection := vetting.once_built(plan, found.data):
            self._miss(tag, f"is passed over, as it {objection}")
            return None
        plan.setExecutionTime(found.milliseconds)
        return plan

    def _miss(self, tag: str, problem: str) -> None:
        self._warn(f"the plan for {tag:.100} in {self._path} {problem}")

    def _warn(self, message: str) -> None:
        warn_caller(message)

    def __len__(self) -> int:
        row = self.entries.execute("SELECT count(*) FROM plans", patience=self.entries.patience)
        return int(row[0]) if row else 0

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"PlanStore({str(self._path)!r})"
