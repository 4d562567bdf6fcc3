"""cudnnfe's side of the host-time rows. The methods are loops, named as in baseline.cpp."""

from typing import Any

import cudnnfe as fe

from .baseline import Baseline
from .workloads import Workload


class Describing:
    """Sets cudnnfe and C++ up to describe one workload. Their graphs' tags must agree."""

    def __init__(self, workload: Workload, handle: fe.Handle | None, baseline: Baseline) -> None:
        self.workload, self.handle = workload, handle
        address = 0 if handle is None else int(handle)
        baseline.call("select_workload", workload.fused, address, workload.graph(handle).getTag())

    def describe(self, calls: int) -> None:
        """Build and drop the tensors, descriptors and operations."""
        operations = self.workload.describe
        for _ in range(calls):
            operations()

    def describe_and_finalize(self, calls: int) -> None:
        """Build and drop those and their graph."""
        workload, handle = self.workload, self.handle
        for _ in range(calls):
            workload.graph(handle)


class Executing:
    """Gives cudnnfe and C++ one handle, the same PyTorch tensors, and plans whose tags agree."""

    def __init__(
        self, workload: Workload, handle: fe.Handle, baseline: Baseline, torch: Any
    ) -> None:
        graph = workload.graph(handle)
        self.handle, self.plan = handle, fe.build_plan(graph)
        self.arrays = [workload.tensors(torch) for _ in range(2)]
        self.workspace = fe.DeviceArray(max(self.plan.getWorkspaceSize(), 1), "uint8")
        builder = fe.VariantPackBuilder().setWorkspacePointer(self.workspace)
        self.pack = builder.setDataPointers(self.arrays[0]).build()
        self.run = self.plan.bind(handle, self.arrays[0])
        self.replay = self.run.capture()
        uids = [ord(uid) for uid in workload.uids]
        addresses = [array.data_ptr() for arrays in self.arrays for array in arrays.values()]
        baseline.call("select_workload", workload.fused, int(handle), graph.getTag())
        baseline.call("select_plan", self.plan.getTag())
        baseline.call("select_data", len(uids), uids, addresses, self.workspace.address)

    def execute_new_arrays(self, calls: int) -> None:
        """Execute on two sets of arrays in turn, so that the plan cannot reuse its last pack."""
        plan, handle, (first, second) = self.plan, self.handle, self.arrays
        for _ in range(calls // 2):
            plan.execute(handle, {**first})
            plan.execute(handle, {**second})

    def execute_same_arrays(self, calls: int) -> None:
        """Execute on one set of arrays. The plan reuses its last pack; C++ makes one each time."""
        plan, handle, arrays = self.plan, self.handle, self.arrays[0]
        for _ in range(calls):
            plan.execute(handle, {**arrays})

    def execute_ready_pack(self, calls: int) -> None:
        """Execute a pack that was built before, as ported C++ does."""
        plan, handle, pack = self.plan, self.handle, self.pack
        for _ in range(calls):
            fe.cudnnBackendExecute(handle, plan.get_raw_desc(), pack.get_raw_desc())

    def bound_run(self, calls: int) -> None:
        """Call what `plan.bind` returned."""
        run = self.run
        for _ in range(calls):
            run()

    def captured_run(self, calls: int) -> None:
        """Call what `run.capture` returned."""
        replay = self.replay
        for _ in range(calls):
            replay()
