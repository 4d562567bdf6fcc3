"""autotune against cudnnFindPlan, which builds and times the same configs one after another."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from time import perf_counter

import cudnnfe as fe

from .configs import kernel_variants
from .figures import Figure, Unavailable
from .machine import shared_handle
from .processes import in_new_processes
from .workloads import LAYOUTS, WORKLOADS, Workload, stored

CONFIGS = 10
WORKSPACE_BYTES = 64 << 20


def _candidates(workload: Workload) -> tuple[fe.OperationGraph_v8, list[fe.EngineConfig_v8]]:
    graph = workload.graph(shared_handle())
    return graph, list(islice(kernel_variants(graph), CONFIGS))


def _seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def _in_threads(workload: Workload) -> Callable[[], float]:
    graph, configs = _candidates(workload)
    tune = partial(fe.autotune, graph, shared_handle(), configs=configs, progress=False)
    return partial(_seconds, tune)


def _in_turn(workload: Workload) -> Callable[[], float]:
    graph, configs = _candidates(workload)
    arrays = {uid: fe.DeviceArray.for_tensor(stored(uid, *LAYOUTS[uid])) for uid in workload.uids}
    builder = fe.VariantPackBuilder().setWorkspacePointer(fe.DeviceArray(WORKSPACE_BYTES, "uint8"))
    pack = builder.setDataPointers(arrays).build()
    technique = fe.CudnnFindSamplingTechnique.CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE
    find = fe.EngineConfigGenerator([lambda _: configs]).cudnnFindPlan[technique]
    return partial(_seconds, partial(find, shared_handle(), graph, pack))


def tuning() -> Iterator[Figure]:
    """Tune each workload once each way, in new processes."""
    lacking = []
    for workload in WORKLOADS:
        count = len(_candidates(workload)[1])
        if not count:
            lacking.append(f"{workload.name} has no runtime-compiled kernels to choose from")
            continue
        jobs = [partial(_in_threads, workload), partial(_in_turn, workload)]
        ours, theirs = in_new_processes(jobs)
        title = f"autotune, {count} configs"
        yield Figure(
            workload.name, title, "s", ours, "one by one", theirs, ours / theirs, target=0.33
        )
    if lacking:
        raise Unavailable("; ".join(lacking))
