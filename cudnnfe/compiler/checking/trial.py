"""Run a plan on seeded inputs, and hold its results to the NumPy reference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ...frontend.descriptors.generic import build_descriptor
from ...frontend.execution.device_array import DeviceArray
from ...frontend.execution.parameters import parameters_of
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.reorder import cudnnReorderFilterAndBiasInt8x32
from ...model.abi import enums as c
from ...model.abi.errors import BadParamError, NotSupportedError, error_for
from ...model.abi.naming import show_uid
from ...model.conversion import as_graph, uid_for
from ...model.kinds.convolution import Convolution
from ...model.node import Graph
from ...model.numeric import Array, cannot, dtype_of, stored
from ...model.reference.evaluation import Schedule
from ...model.reference.inputs import complete
from ...model.reference.tolerance import Estimate, estimate, noticeable
from ...model.reference.values import folded, read_values
from ...model.tensor import Tensor
from ...quirks.catalogue import revealers, with_revealing
from ...runtime.devices.handle import Handle
from ...runtime.native.status import cudnnGetLastErrorString
from .transfer import Buffer
from .verification import Comparison, Verification, compare
from .work import Work

if TYPE_CHECKING:
    from ...frontend.graph_api.graph import Graph as ApiGraph
    from ..programs.program import Program

_POISON = 0xFF  # NaN in every floating type, so an element that is never written shows


class Trial:
    """Seeded inputs and scratch buffers for a Sketch or a graph, on a handle's GPU.

    `inputs` replaces any of the seeded ones. Afterwards `inputs` holds them all, on the host, and
    `values` what to give `plan.execute` or `setDataPointers`. Both are by uid. `shared` puts a
    tensor in another's memory, some bytes in: `{k: (q, 2048)}` interleaves K with Q.
    """

    def __init__(
        self,
        graph: Any,
        handle: Handle,
        inputs: Mapping[Any, ArrayLike] | None = None,
        *,
        seed: int = 0,
        shared: Mapping[Any, tuple[Any, int]] | None = None,
    ) -> None:
        if not isinstance(handle, Handle):
            raise TypeError(f"a Trial wants a Handle, not {type(handle).__name__}")
        graph = as_graph(graph, "a Trial")
        self._schedule, self._tensors = Schedule(graph), graph.tensors
        refuse_untriable(graph)
        given = read_inputs(graph, inputs or {})
        drawn = complete(self._schedule, given, seed)
        self.inputs = with_revealing(graph, drawn, given, revealers(graph))
        parameters = parameters_of(graph)
        self._buffers = self._allocate(
            [each.uid for each in parameters if not each.by_value], shared or {}, handle.device
        )
        self.values: dict[int, Any] = {
            each.uid: self.inputs[each.uid].ravel()[0] for each in parameters if each.by_value
        }
        self._written = graph.written
        for uid, buffer in self._buffers.items():
            self.values[uid] = buffer.array.address + buffer.start if buffer.start else buffer.array
            if uid in self.inputs and uid not in self._written:
                buffer.write(self.inputs[uid])
        for node in reordering(graph):
            uid = node.reads["w"].uid
            self.values[uid] = reordered_filter(handle, node, self.values[uid])
        whole = () if has_overrides(graph) else self._schedule.results.values()
        self._partial = self._written - {each.uid for each in whole if not is_private(each)}
        self.reset()

    def _allocate(
        self, uids: list[int], shared: Mapping[Any, tuple[Any, int]], device: int
    ) -> dict[int, Buffer]:
        places = {uid: (uid, 0) for uid in uids}
        for key, (other, start) in shared.items():
            if index(start) < 0:
                raise BadParamError(f"a shared tensor cannot start at byte {start}")
            places[_uid(key, self._tensors)] = _uid(other, self._tensors), start
        buffers, groups = {}, defaultdict(list)
        for uid, (host, start) in places.items():
            buffers[uid] = Buffer(self._tensors[uid], self._offsets(self._tensors[uid]), start)
            groups[host].append(buffers[uid])
        for group in groups.values():
            array = DeviceArray(max(buffer.end for buffer in group), np.uint8, device=device)
            for buffer in group:
                buffer.array = array
        return buffers

    def _offsets(self, tensor: Tensor) -> Array | None:
        """Return a ragged tensor's offsets. Unless they were given, its entries are all whole."""
        if tensor.offsets is None:
            return None
        starts: Array = self.inputs.setdefault(tensor.offsets.uid, even_offsets(tensor))
        return starts.ravel().astype(np.int64) * tensor.offset_unit

    def reset(self) -> None:
        """Put back what an execution overwrites."""
        outputs = self._written & self._buffers.keys()
        for uid in outputs - self.inputs.keys():
            self._buffers[uid].fill(0 if uid in self._partial else _POISON)
        for tensor, start in (each for node in self._schedule.nodes for each in node.starts()):
            if tensor.uid in outputs:
                self._buffers[tensor.uid].fill(0)
                self._buffers[tensor.uid].write(stored(np.full(tensor.shape, start), tensor.dtype))
        overwritten = {id(self._buffers[uid].array) for uid in outputs}
        for uid, buffer in self._buffers.items():
            if uid in self.inputs and id(buffer.array) in overwritten:
                buffer.write(self.inputs[uid])

    def _run(self, plan: Work, handle: Handle) -> None:
        """Execute. The workspace starts as NaN, so that what no step wrote shows."""
        self._workspace = DeviceArray(plan.getWorkspaceSize() or 1, np.uint8, device=handle.device)
        self._workspace._write("cuMemsetD8", _POISON)
        plan.execute(handle, self.values, self._workspace)

    def result(self, key: Any, /) -> Array:
        """Wait for the GPU and return a tensor's contents, shaped as `evaluate` shapes them."""
        if (uid := uid_for(key, self._tensors, "result")) not in self._buffers:
            raise BadParamError(f"tensor {show_uid(uid)} has no memory on the GPU")
        return folded(self._buffers[uid].read()[0], self._tensors[uid])

    def check(
        self,
        plan: ExecutionPlan_v8 | Program | ApiGraph,
        *,
        where: Mapping[Any, ArrayLike] | None = None,
    ) -> Verification:
        """Compare what `plan` has written with the reference, or raise `VerificationError`.

        `where` gives, for any result, a mask of the elements that are defined. A result for which
        zeros or an error of 5% would pass too, on these inputs, is listed as `unchecked`.
        """
        return with_elements(self._compared(runnable(plan), where, deepens=True))

    def _compared(
        self, plan: Work, where: Mapping[Any, ArrayLike] | None, deepens: bool
    ) -> Verification:
        """`deepens` works out closer margins for the results that the usual ones are blind to."""
        schedule, notes = self._schedule, plan.getAllNumericNotes()
        masks, inputs = schedule.by_uid(where or {}, "where"), dict(self.inputs)
        for uid, (_, port) in schedule.sources.items():
            if port == "drawn" and uid not in inputs and schedule.implied(uid) is None:
                if uid not in self._buffers:
                    raise cannot(f"the random numbers that go into tensor {show_uid(uid)}")
                inputs[uid] = self.result(uid)
        private = [uid for uid, each in schedule.results.items() if is_private(each)]
        least = noticeable(schedule, notes)

        def compared(uid: int, expected: Estimate) -> Comparison:
            actual, present = self._buffers[uid].read()
            mask = np.broadcast_to(masks.get(uid, True), self._tensors[uid].shape)
            return compare(self._tensors[uid], actual, expected, present & mask, least)

        usual = estimate(schedule, inputs, notes).items()
        found = {uid: compared(uid, expected) for uid, expected in usual if uid not in private}
        if deepens and (blind := [uid for uid, each in found.items() if each.blind]):
            closer = estimate(schedule, inputs, notes, deep=True)
            found |= {uid: compared(uid, closer[uid]) for uid in blind}
        return Verification._of(found.values(), private)


def runnable(given: Any) -> Any:
    """Give a plan or a program as it is, and for a Graph what stands for its plan."""
    return given._as_plan() if hasattr(type(given), "_as_plan") else given


def with_elements(found: Verification) -> Verification:
    """Raise if nothing at all was compared."""
    if not any(each.compared for each in found.comparisons):
        raise cannot("a tolerance for any element of this graph's results")
    return found


def reordered_filter(handle: Handle, node: Convolution, plain: Any) -> DeviceArray:
    """Copy a filter into the order INT8x32."""
    new = DeviceArray(node.reads["w"].layout.nbytes, np.uint8, device=handle.device)
    built = build_descriptor(node.reads["w"]), build_descriptor(node.conv)
    if status := cudnnReorderFilterAndBiasInt8x32(handle, *built, plain, new, None, None):
        raise error_for(status, cudnnGetLastErrorString())
    handle.synchronize()
    return new


def reordering(graph: Graph) -> list[Convolution]:
    """List the convolutions that want their filter so."""
    filters = ((node, node.reads.get("w")) for node in graph.every(Convolution))
    return [node for node, w in filters if w and w.reordering is c.CUDNN_TENSOR_REORDERING_INT8x32]


def is_private(tensor: Tensor) -> bool:
    """Tell whether a result lies in an order that only its engine knows."""
    return tensor.reordering is not c.CUDNN_TENSOR_REORDERING_NONE


def has_overrides(graph: Graph) -> bool:
    """Tell whether cuDNN may leave a part of each result unwritten."""
    return any(port.endswith("_override") for node in graph.nodes for port in node.reads)


def even_offsets(tensor: Tensor) -> Array:
    """Give offsets for a ragged tensor, by which each of its entries is whole."""
    assert tensor.offsets is not None
    starts = np.arange(tensor.offsets.size) * tensor.strides[0] // tensor.offset_unit
    return starts.reshape(tensor.offsets.dims).astype(dtype_of(tensor.offsets.dtype))


def refuse_untriable(graph: Graph) -> None:
    """Raise for a graph that no seeded inputs can be given to."""
    if any(len(node.ports.get("peer_stat", ())) > 1 for node in graph.nodes):
        raise NotSupportedError("a trial has one GPU, and the kernel would wait for its peers")
    for uid, tensor in graph.tensors.items():
        if tensor.reordering is c.CUDNN_TENSOR_REORDERING_F8_128x4 and uid not in graph.written:
            raise cannot(f"the order in which {tensor} lies")


def read_inputs(graph: Graph, given: Mapping[Any, ArrayLike]) -> dict[int, Array]:
    """Take the caller's inputs, by uid and in their tensors' types."""
    tensors = ((graph.tensors[_uid(key, graph.tensors)], value) for key, value in given.items())
    return {t.uid: read_values(value, t).astype(dtype_of(t.dtype)) for t, value in tensors}


def _uid(key: Any, tensors: Mapping[int, Tensor]) -> int:
    if (uid := uid_for(key, tensors, "a key")) not in tensors:
        raise BadParamError(f"the graph has no tensor {show_uid(uid)}")
    return uid
