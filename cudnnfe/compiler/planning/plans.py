"""From a graph to a plan in one call."""

from collections.abc import Iterable

from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.operations.graph import OperationGraph_v8
from ...frontend.sketch import Sketch
from ...model.abi.errors import NotSupportedError, cudnnException, throwing
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties
from ...runtime.devices.targets import has_room
from .faults import Screen
from .notes import Note, excluded_from, ruled_out
from .search import aimed_at, plan_from


@throwing()
def build_plan(
    graph: OperationGraph_v8 | Sketch,
    target: Handle | DeviceProperties | None = None,
    /,
    *,
    check: bool | None = None,
    allow_known_faults: bool = False,
    deterministic: bool = False,
    exclude_notes: Iterable[Note] = (),
) -> ExecutionPlan_v8:
    """Return the plan of the first config that builds, asking heuristics A, B and the fallback.

    `target` is the GPU to plan for, by default the graph's. It passes over a plan that fails the
    check on that GPU, one that has a known fault, and one whose workspace there is no room for.
    With `check=False` only the known faults count, and `check=True` raises if the plan cannot be
    checked. `allow_known_faults` takes cuDNN as it is, unless `check=True`.
    `deterministic` and `exclude_notes` leave engines out, as for `autotune`.

    If nothing is left, NotSupportedError gives the reasons. Its status is
    RUNTIME_PREREQUISITE_MISSING if, for want of a driver, this machine cannot tell.
    """
    search = Screen(aimed_at(graph, target, "build_plan"), allow_known_faults, check=check)
    native, excluded = search.graph._target, ruled_out(deterministic, exclude_notes)
    if check and isinstance(native, DeviceProperties):
        raise TypeError("build_plan runs the plan for check=True, so it wants a Handle")
    for config in search:
        try:
            if notes := excluded_from(config, excluded):
                raise NotSupportedError(f"engine {config._choice()[0]} has {' and '.join(notes)}")
            plan = plan_from(config)
            if not has_room(native, size := plan.getWorkspaceSize()):
                raise NotSupportedError(f"{config._name()} needs a workspace of {size:,} bytes")
        except cudnnException as error:
            search.note(error)
            continue
        if search.admits(plan):
            return search.chosen(plan)
    raise search.failure()
