"""Run a Graph's plan, with the views, scratch memory and constants that the user does not give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import gt
from typing import Any

from ...model.abi import enums as c
from ...model.abi.dtypes import encode_scalar
from ...model.abi.errors import cudnnException
from ...model.graph_api.errors import BAD_PACK, INVALID, UNSUPPORTED, failure
from ...model.graph_api.lowering import Lowered
from ...model.graph_api.table import items, sizes
from ...model.layout import rounded_up
from ...runtime.devices.handle import Handle
from ...runtime.gpu import retention
from ...runtime.gpu.cuda import driver_function
from ...runtime.gpu.driver import DeviceMemory, captured_graph, entered
from ...runtime.native.library import get_backend_version
from ..execution import dry_runs
from ..execution.bound import BoundRun
from ..execution.device_array import DeviceArray
from ..execution.launches import Launch, Slot, Use, Word, call_of, constant
from ..execution.parameters import Parameter, parameters_of
from ..execution.plan import ExecutionPlan_v8
from ..execution.replay import Replay
from ..execution.signature import Signature
from ..operations.graph import uid_of
from ..scripting.descriptor import Descriptor
from ..scripting.execution import cuda_graph_at, overridden, with_addresses
from ..scripting.launch import launch, record, workspace_for
from ..scripting.native import address_of

Pack = Mapping[Any, Any]
Overrides = dict[str, Any]  # by the ports of a variant pack
_UNIT = 256  # bytes


def read_overrides(
    uids: Sequence[int], shapes: Sequence[Sequence[int]], strides: Sequence[Sequence[int]]
) -> Overrides:
    """Read the three lists that give some tensors other shapes for one run."""
    where = "the overrides"
    lists = [[sizes(each, where) for each in items(x, where)] for x in (shapes, strides)]
    keys = [uid_of(each, where) for each in items(uids, where)]
    if len(keys) != len(lists[0]) or [*map(len, lists[0])] != [*map(len, lists[1])]:
        raise failure(INVALID, "each overridden uid needs a shape, and as many strides")
    return {"override_unique_ids": keys, "override_shapes": lists[0], "override_strides": lists[1]}


def _pack_of(overrides: Overrides) -> Descriptor:
    pack = Descriptor(c.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
    for port, value in overrides.items():
        pack.set(c.cudnnBackendAttributeName_t[f"CUDNN_ATTR_VARIANT_PACK_{port.upper()}"], value)
    return pack


def is_dry(handle: object) -> bool:
    """Tell whether an execution is only checked and recorded."""
    return bool(dry_runs.OPEN) and not isinstance(handle, Handle)


class Run:
    """A plan with its graph's own tensors. With no plan it serves only a dry run."""

    def __init__(self, lowered: Lowered, plan: ExecutionPlan_v8 | None, device: int | None) -> None:
        self.lowered, self.plan, self.device = lowered, plan, device
        self.starts, self.scratch_size = {}, 0
        for uid, size in lowered.scratch.items():
            self.starts[uid] = self.scratch_size
            self.scratch_size += rounded_up(size, _UNIT)
        self.size = self.scratch_size + (plan.getWorkspaceSize() if plan else 0)
        of_plan = plan._signature.parameters if plan else parameters_of(lowered.graph)
        self.parameters = list(map(self._as_given, of_plan))
        self.given = self._given()
        self.constants = {
            uid: DeviceArray.from_numpy(numbers, like=lowered.graph.tensors[uid], device=device)
            for uid, numbers in (lowered.constants.items() if device is not None else ())
        }
        self.replay = self._checker(self.given, self.size, self._launches())
        self.execute = self.replay._execute_loosely

    def _as_given(self, parameter: Parameter) -> Parameter:
        """Give a view that stands in for an input the layout that the user knows."""
        base, _ = self.lowered.views.get(parameter.uid, (None, 0))
        is_heir = base is not None and base.uid == parameter.uid
        return parameter._replace(layout=base.layout) if base and is_heir else parameter

    def _given(self) -> list[Parameter]:
        lowered = self.lowered
        aliases = {uid for uid, (base, _) in lowered.views.items() if base.uid != uid}
        own = {*aliases, *lowered.scratch, *lowered.constants, *lowered.fixed}
        given = {each.uid: each for each in self.parameters if each.uid not in own}
        for view in (each for each in self.parameters if each.uid in aliases):
            base = lowered.views[view.uid][0]
            whole = Parameter(base.uid, base.layout, 1, False, view.ragged, False, base.name)
            known = given.get(base.uid, whole)
            given[base.uid] = known._replace(alignment=max(known.alignment, view.alignment))
        return sorted(given.values(), key=lambda each: each.uid)

    def _checker(
        self, given: list[Parameter], size: int, launches: list[Launch] | None = None
    ) -> Replay:
        signature = Signature(given, {})
        return Replay(self.lowered.graph.tag, signature, launches, size, self.device or 0)

    def _launches(self) -> list[Launch] | None:
        if self.plan is None or self.device is None:
            return None
        lowered, slots = self.lowered, {each.uid: n for n, each in enumerate(self.given)}
        uses, kept = [], list[object](self.constants.values())
        for each in self.parameters:
            if (uid := each.uid) in lowered.views:
                base, start = lowered.views[uid]
                uses.append(Use(slots[base.uid], start, uid))
            elif uid in self.starts:
                uses.append(Use(Slot.WORKSPACE, self.starts[uid], uid))
            elif uid in self.constants:
                uses.append(Use(Slot.ABSOLUTE, self.constants[uid].address, uid))
            elif uid in slots:
                uses.append(Use(slots[uid], 0, uid, each.by_value))
            else:
                use, cell = constant(
                    encode_scalar(each.default, each.layout.data_type, "a scalar"), uid
                )
                uses, kept = [*uses, use], [*kept, cell]
        engines_own = Use(Slot.WORKSPACE, self.scratch_size)
        launches = []
        for uid in lowered.zeroed:
            words = (Word.ADDRESS, 0), 0, lowered.scratch[uid], (Word.STREAM, 0)
            fill = call_of(driver_function("cuMemsetD8Async"), *words, of_driver=True)
            launches.append(Launch(fill, (Use(Slot.WORKSPACE, self.starts[uid]), engines_own)))
        return [*launches, Launch(self.plan, (*uses, engines_own), kept)]

    # What takes a variant pack of cuDNN's own

    def size_with(self, handle: Any, overrides: Overrides) -> int:
        """Give the bytes of workspace for other shapes."""
        if self.plan is None or is_dry(handle):
            return self.size
        (pack := _pack_of(overrides)._native).finalize(None, None)
        return self.scratch_size + workspace_for(handle, self.plan, pack)

    def _spelt_out(self, handle: Any, values: Pack, workspace: Any, checker: Replay) -> Any:
        """Check a pack. Return all the plan's values, and the engine's part of the workspace."""
        workspace = 0 if workspace is None else workspace
        checker._check_loosely(handle, values, workspace)
        if self.plan is None or self.lowered.zeroed:
            raise failure(UNSUPPORTED, "this plan runs only through a plain `execute`")
        start, known = address_of(workspace, "the workspace") or 0, {x.uid for x in self.given}
        names = {each.name: each.uid for each in self.given}
        by_uid = {names.get(key) or uid_of(key, "a key"): value for key, value in values.items()}
        whole = {uid: value for uid, value in by_uid.items() if uid in known}
        for uid, (base, offset) in self.lowered.views.items():
            if base.uid != uid:
                whole[uid] = (address_of(by_uid[base.uid], base.label) or 0) + offset
        whole |= {uid: start + offset for uid, offset in self.starts.items()}
        whole |= {uid: array.address for uid, array in self.constants.items()}
        return whole, start + self.scratch_size

    def execute_with(self, handle: Any, values: Pack, workspace: Any, overrides: Overrides) -> None:
        """Run with other shapes."""
        pack = _pack_of(overrides)
        size = self.size_with(handle, overrides) if get_backend_version() >= 92300 else self.size
        given = overridden(self.given, overrides)
        grows = any(
            any(map(gt, x.layout.shape, y.layout.shape))
            for x, y in zip(given, self.given, strict=True)
        )
        if grows and (self.lowered.scratch or self.lowered.constants):
            raise failure(
                INVALID, "this graph has memory of its own: build it at its largest shapes"
            )
        checker = self._checker(given, size)
        if is_dry(handle):
            checker._execute_loosely(handle, values, workspace)
            return
        whole, rest = self._spelt_out(handle, values, workspace, checker)
        signature = Signature(overridden(self.parameters, overrides), {})
        launch(handle, self.plan, signature, whole, rest, partial(with_addresses, pack))  # type: ignore[arg-type]
        with entered(handle._native.context):
            retention.retain_on_stream(handle._stream_in_use, self)

    def record(self, name: str, handle: Any, values: Pack, workspace: Any, graph: Any) -> None:
        """Call one of cuDNN's two functions for a CUDA graph, which then keeps this alive."""
        if is_dry(handle):
            self.execute(handle, values, workspace)
            return
        if graph is None:
            raise failure(INVALID, "the CUDA graph is NULL")
        address, signature = cuda_graph_at(graph, name), Signature(self.parameters, {})
        try:
            whole, rest = self._spelt_out(handle, values, workspace, self.replay)
        except cudnnException as error:
            error.code = error.code or BAD_PACK
            raise
        record(name, handle, self.plan, signature, whole, rest, lambda pack: pack, address)  # type: ignore[arg-type]
        retention.retain(address, self)

    def warm_up(self, handle: Handle) -> None:
        """Load the kernels, by capturing a run on memory of its own that is never launched."""
        context = handle._native.context
        with entered(context):
            if captured_graph(handle._stream_in_use):
                return
        with suppress(cudnnException):  # as in C++: the first run will say what is wrong
            arrays = (each for each in self.given if not each.by_value)
            memory = {each.uid: DeviceMemory(context, each.layout.nbytes) for each in arrays}
            values = {x.uid: memory[x.uid].address if x.uid in memory else 1 for x in self.given}
            BoundRun(self.replay, handle, values, None).capture()
