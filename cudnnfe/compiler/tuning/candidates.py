"""A config in the running for fastest plan, and the limits that keep one out."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import index

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.operations.graph import OperationGraph_v8
from ...model.abi.errors import BadParamError
from ..planning.notes import Note, notes_of, ruled_out


@dataclass(frozen=True)
class Limits:
    """The options that decide which plan wins. `label` spells them for a plan store."""

    max_workspace: int | None
    excluded: frozenset[str]
    time_budget: float | None
    label: str

    @classmethod
    def of(
        cls,
        graph: OperationGraph_v8,
        configs: list[EngineConfig_v8] | None,
        max_workspace: int | None,
        deterministic: bool,
        exclude_notes: Iterable[Note],
        time_budget: float | None,
        check: bool | None,
    ) -> "Limits":
        """Check `autotune`'s options."""
        if max_workspace is not None and (max_workspace := index(max_workspace)) < 0:
            raise BadParamError(f"max_workspace is a number of bytes, not {max_workspace}")
        if time_budget is not None and not time_budget >= 0:
            raise BadParamError(f"time_budget is a number of seconds, not {time_budget}")
        for config in configs or ():
            if config._graph is None or config._graph._identity() != graph._identity():
                raise BadParamError(f"configs: {config.describe()} is for another graph")
        excluded = ruled_out(deterministic, exclude_notes)
        options = {
            "check": bool(check) or None,
            "configs": configs and sorted(config._name() for config in configs),
            "excluded": sorted(excluded) or None,
            "max_workspace": max_workspace,
            "time_budget": time_budget if time_budget is None else float(time_budget),
        }
        # Defaults are left out, so that a new option does not orphan the plans already stored.
        label = json.dumps({key: value for key, value in options.items() if value is not None})
        return cls(max_workspace, excluded, time_budget, f"autotune {label}")


@dataclass
class Candidate:
    """One config. Once `remark` says why, it is out."""

    config: EngineConfig_v8
    notes: list[str]
    remark: str = ""
    plan: ExecutionPlan_v8 | None = None
    burst: int = 0  # runs to a measurement
    times: list[float] = field(default_factory=list)  # in milliseconds a run

    @classmethod
    def of(cls, config: EngineConfig_v8, limits: Limits) -> "Candidate":
        """Enter a config, unless its notes exclude it."""
        notes = notes_of(config)
        banned = ", ".join(note for note in notes if note in limits.excluded)
        return cls(config, notes, banned and f"excluded: {banned}")

    def admit(self, plan: ExecutionPlan_v8, limits: Limits) -> None:
        """Take the config's plan, unless it needs too much workspace."""
        if limits.max_workspace is not None and plan.getWorkspaceSize() > limits.max_workspace:
            self.remark = "too much workspace"
        self.plan = plan
