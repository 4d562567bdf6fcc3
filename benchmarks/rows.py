"""What is compared. A row is a function here, and the one of the same name in baseline.cpp."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import cudnnfe as fe

from .baseline import Baseline
from .timing import Loop
from .workloads import LAYOUTS, Workload, stored


class Describing:
    """Sets both sides up to describe one workload. Their graphs' tags must agree."""

    def __init__(self, workload: Workload, handle: fe.Handle | None, baseline: Baseline) -> None:
        self.workload, self.handle = workload, handle
        address = 0 if handle is None else int(handle)
        baseline.call("select_workload", workload.fused, address, workload.graph(handle).getTag())


class Executing:
    """Then gives them one handle, the same arrays, and plans whose tags agree."""

    def __init__(self, workload: Workload, handle: fe.Handle, baseline: Baseline) -> None:
        self.handle = handle
        self.plan = fe.build_plan(workload.graph(handle))
        self.arrays = [
            {uid: fe.DeviceArray.for_tensor(stored(uid, *LAYOUTS[uid])) for uid in workload.uids}
            for _ in range(2)
        ]
        self.workspace = fe.DeviceArray(max(self.plan.getWorkspaceSize(), 1), "uint8")
        builder = fe.VariantPackBuilder().setWorkspacePointer(self.workspace)
        self.pack = builder.setDataPointers(self.arrays[0]).build()
        uids = [ord(uid) for uid in workload.uids]
        addresses = [array.address for arrays in self.arrays for array in arrays.values()]
        baseline.call("select_plan", self.plan.getTag())
        baseline.call("select_data", len(uids), uids, addresses, self.workspace.address)


def describe(case: Describing, calls: int) -> None:
    """Build and drop the tensors, descriptors and operations."""
    operations = case.workload.describe
    for _ in range(calls):
        operations()


def describe_and_finalize(case: Describing, calls: int) -> None:
    """Build and drop those and their graph."""
    workload, handle = case.workload, case.handle
    for _ in range(calls):
        workload.graph(handle)


def execute_new_arrays(case: Executing, calls: int) -> None:
    """Execute on two sets of arrays in turn, so that the plan cannot reuse its last pack."""
    plan, handle, (first, second) = case.plan, case.handle, case.arrays
    for _ in range(calls // 2):
        plan.execute(handle, {**first})
        plan.execute(handle, {**second})


def execute_same_arrays(case: Executing, calls: int) -> None:
    """Execute on one set of arrays. The plan reuses its last pack; C++ makes one each time."""
    plan, handle, arrays = case.plan, case.handle, case.arrays[0]
    for _ in range(calls):
        plan.execute(handle, {**arrays})


def execute_ready_pack(case: Executing, calls: int) -> None:
    """Execute a pack that was built before."""
    plan, handle, pack = case.plan, case.handle, case.pack
    for _ in range(calls):
        fe.cudnnBackendExecute(handle, plan.get_raw_desc(), pack.get_raw_desc())


Case = TypeVar("Case")


@dataclass(frozen=True)
class Row(Generic[Case]):
    """One kind of work, and the ratio to C++ that it should stay under, if one is set."""

    title: str
    function: Callable[[Case, int], None]
    target: float | None = None

    def loops(self, case: Case, baseline: Baseline) -> tuple[Loop, Loop]:
        """Return our loop and C++'s."""
        return partial(self.function, case), baseline.loop(self.function.__name__)


DESCRIBING = [
    Row("describe", describe, target=1.5),
    Row("describe and finalize", describe_and_finalize),
]
EXECUTING = [
    Row("execute, new arrays", execute_new_arrays),
    Row("execute, same arrays", execute_same_arrays),
    Row("execute a ready pack", execute_ready_pack),
]
