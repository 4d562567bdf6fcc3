"""Decide whether a plan may be given out: by the check on a GPU, and else by the catalogue."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ... import _hooks
from ...model.abi.errors import KnownFaultWarning, NotSupportedError
from ...model.node import Graph
from ...quirks.catalogue import catalogue_matches
from ...quirks.fault import KnownFault
from ...runtime.checking import BAD, RIGHT, UNJUDGED, Verdict, is_checking
from ...runtime.devices.handle import NativeHandle
from ...runtime.devices.targets import NativeTarget
from ...runtime.warning import warn_caller
from ..engines.config import EngineConfig_v8
from ..engines.presence import Presence, presence

if TYPE_CHECKING:
    from .plan import ExecutionPlan_v8

Faults = dict[KnownFault, bool]  # each with whether it was seen on this cuDNN and such a GPU
_WAY_OUT = "Take another config, or build or load the plan under `with fe.unchecked():`"


def engine_faults(graph: Graph, engine: int, target: NativeTarget | None) -> Faults:
    """Find an engine's faults on a graph. Under `unchecked` it has none."""
    matches = catalogue_matches(graph) if is_checking() else ()
    found = {fault: presence(fault, engine, target) for fault in matches}
    return {x: found[x] is Presence.PRESENT for x in found if found[x] is not Presence.ABSENT}


def why_unchecked(target: NativeTarget | None, check: bool | None) -> str:
    """Say why plans for a target are not checked, if they are not."""
    if not isinstance(target, NativeHandle):
        return "it was made for a profile, and not for a GPU"
    return "" if (is_checking() if check is None else check) else "the check is off"


class Vetting:
    """The questions about one config. `check` is as for `build_plan`.

    `allow` lets known faults pass. `blamed` has those that the last objection rests on.
    """

    def __init__(
        self,
        graph: Graph,
        config: EngineConfig_v8,
        target: NativeTarget | None,
        check: bool | None = None,
        allow: bool = False,
    ) -> None:
        self.graph, self.config, self.target = graph, config, target
        self._unchecked = why_unchecked(target, False if allow and check is None else check)
        suspect = not allow and is_checking() and catalogue_matches(graph)
        self.faults = engine_faults(graph, config._choice()[0], target) if suspect else {}
        self.blamed: list[KnownFault] = []

    def _by_catalogue(self, checks: bool) -> str:
        """A real GPU gets no plan that is in doubt. A check may clear any that it would show."""
        is_real = isinstance(self.target, NativeHandle)
        faults = [(fault, seen) for fault, seen in self.faults.items() if seen or is_real]
        self.blamed = [
            fault
            for fault, seen in faults
            if not checks or (fault._elusive and (seen or not fault._shown_by))
        ]
        if not self.blamed:
            return ""
        verb = "has" if self.faults[self.blamed[0]] else "cannot be cleared of"
        return f"{verb} a known fault: {self.blamed[0]}"

    def _by_verdict(self, verdict: Verdict | None) -> str:
        if verdict is None or verdict.verdict == RIGHT:
            return ""
        if verdict.verdict not in BAD:
            return self._by_catalogue(checks=False)
        self.blamed = [*self.faults]
        known = f" It has a known fault: {self.blamed[0]}" if self.blamed else ""
        return f"failed the check ({verdict.verdict}): {verdict.detail}.{known}"

    def before_building(self) -> str:
        """Give the objection to the config, if one is known. Else the check gets ready."""
        if (objection := self._by_catalogue(not self._unchecked)) or self._unchecked:
            return objection
        assert isinstance(self.target, NativeHandle)
        return self._by_verdict(_hooks.checker().foreseen(self.graph, self.config, self.target))

    def once_built(
        self,
        plan: ExecutionPlan_v8,
        loaded: bytes | None = None,
        inputs: Mapping[Any, Any] | None = None,
    ) -> str:
        """Give the objection to its plan, which may have been `loaded` from a text."""
        plan._verdict = Verdict(UNJUDGED, self._unchecked)
        if (objection := self._by_catalogue(not self._unchecked)) or self._unchecked:
            return objection
        verdict = _hooks.checker().checked(self.graph, plan, self.target, loaded, inputs)
        plan._verdict = verdict
        return self._by_verdict(verdict)

    @property
    def _plan(self) -> str:
        return f"the plan {self.graph.tag:.200}{self.config._name()}"

    def refuse(self, objection: str) -> None:
        """Raise if there is an objection."""
        if objection:
            raise NotSupportedError(f"{self._plan} {objection} {_WAY_OUT}")

    def warn_of_doubt(self) -> bool:
        """Warn if a profile's plan may have a fault, and tell whether it did."""
        if isinstance(self.target, NativeHandle) or not self.faults:
            return False
        fault = next(iter(self.faults))
        seen = f"seen on cuDNN {' and '.join(fault.seen_on)}, on Hopper"
        warn_caller(f"{self._plan} may have a fault that was {seen}: {fault}", KnownFaultWarning)
        return True
