# cython: binding=True
"""The part of a Graph that validates it, builds it in cuDNN, and shows it as plain data."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from ...model.abi.elements import wrong_type
from ...model.abi.errors import throwing
from ...model.abi.frontend_enums import CudaGraphRetention_t
from ...model.files.writer import digest
from ...model.graph_api.description import Description
from ...model.graph_api.errors import GOOD, INVALID, UNSET, UNSUPPORTED, error_t, failure, reporting
from ...model.graph_api.lowering import Lowered, Lowering
from ...model.graph_api.table import choice, int32, integer
from ...model.graph_api.tensor import Tensor_attributes
from ...model.node import Graph
from ...runtime.devices.current import current_handle
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.devices.targets import NativeTarget, capability
from ...runtime.gpu.cuda import device_count
from ...runtime.native.library import get_backend_version
from ..execution.kernel_cache import KernelCache
from ..operations.graph import build_graph
from .plans import Plans

if TYPE_CHECKING:
    from typing_extensions import Self

Target = Handle | DeviceProperties
_DYNAMIC_SINCE = 90400


class Building(Description):
    """A description, and the GPU that it is for."""

    _sm_version = -1
    _device: DeviceProperties | None = None
    _target: NativeTarget | None = None
    _lowered: Lowered | None = None
    _meaning: Graph | None = None
    _preferred: Any = None

    def __init__(self) -> None:
        super().__init__()
        self._plans = Plans()

    @cached_property
    def _version(self) -> int:  # type: ignore[override]
        return get_backend_version()

    def set_sm_version(self, version: int, /) -> Self:
        """Hold attention to the limits of this compute capability, such as 90, not the GPU's."""
        self._sm_version = int32(version, "set_sm_version")
        return self

    def set_device_properties(self, device: DeviceProperties | None, /) -> Self:
        """Plan for a profile. Then no call needs a handle until the graph runs."""
        if device is not None and not isinstance(device, DeviceProperties):
            raise wrong_type("set_device_properties", "a DeviceProperties", device)
        self._device = device
        if self._lowered is None:
            self._target = device
        return self

    def set_kernel_cache(self, cache: KernelCache | None, /) -> Self:
        """Share kernels with graphs that differ only in their shapes, which must be dynamic."""
        if cache is not None and not isinstance(cache, KernelCache):
            raise wrong_type("set_kernel_cache", "a KernelCache", cache)
        self._plans.kernel_cache = cache
        return self

    def set_cuda_graph_retention(self, retention: CudaGraphRetention_t, /) -> Self:
        """Choose what cuDNN itself keeps alive for a CUDA graph."""
        self._plans.retention = choice(CudaGraphRetention_t)(retention, "set_cuda_graph_retention")
        return self

    def _capability(self) -> int | None:
        if self._sm_version > 0:
            return self._sm_version
        if target := self._device or self._target:
            return capability(target)
        return capability(current_handle()._native) if device_count() else None

    def _check_dynamic(self) -> None:
        if self._context.is_dynamic_shape_enabled:
            if self._version < _DYNAMIC_SINCE:
                raise failure(UNSUPPORTED, "dynamic shapes need cuDNN 9.4")
        elif self._plans.kernel_cache is not None:
            raise failure(UNSUPPORTED, "a kernel cache needs set_dynamic_shape_enabled(True)")

    @reporting()
    def validate(self) -> error_t:
        """Give each tensor a uid, infer the dims, strides and types that it lacks, and check."""
        self._check_dynamic()
        self._validate(Lowering(self))
        return GOOD

    @reporting()
    def build_operation_graph(self, handle: Target | EllipsisType | None = ..., /) -> error_t:
        """Build the graph in cuDNN: for a handle or a profile, or with neither for its device."""
        if handle is ... and self._device is None:
            raise failure(UNSET, "pass a handle, or call set_device_properties")
        target = self._device if handle is ... or handle is None else handle
        self._target, self._lowered, self._meaning = read_target(target, "a Graph"), None, None
        self._check_dynamic()
        lowering = Lowering(self)
        self._start(lowering.lowered(), target)
        self._preferred = lowering.preferred
        return GOOD

    def _start(self, lowered: Lowered, target: Target | None) -> None:
        self._plans.start(lowered, build_graph(lowered.graph, target))
        if (cache := self._plans.kernel_cache) is not None:
            cache.build(self._plans.graph)
        self._lowered, self._target = lowered, self._plans.graph._target

    @reporting()
    def query_tensor_attributes_of_uid(self, uid: int, /) -> Tensor_attributes:
        """Return a copy of the input or the result that has a uid."""
        wanted = integer(uid, "query_tensor_attributes_of_uid")
        for found in (each for each in self._declared if each.uid == wanted):
            return Tensor_attributes(found)
        raise failure(INVALID, f"the graph has no tensor {wanted}")

    # As plain data

    @property
    def _plain(self) -> Graph:
        """What it computes from the user's tensors, whether or not cuDNN has an engine for it."""
        if self._meaning is not None:
            return self._meaning
        with throwing():
            self._validate(Lowering(self, is_portable=True, is_strict=False))
            graph = Lowering(self, is_portable=True, is_strict=False).lowered().graph
        if not graph.nodes:
            raise failure(INVALID, "the graph has no nodes")
        self._meaning = graph if self._lowered else None
        return graph

    def _as_asked(self, target: NativeTarget | None) -> Graph:
        """Give the graph that cuDNN would get for a GPU."""
        if self._lowered and (not self._nodes or target is self._target):
            return self._lowered.graph
        own, self._target = self._target, target
        try:
            self._validate(Lowering(self))
            return Lowering(self).lowered().graph
        finally:
            self._target = own

    @contextmanager
    def _untouched(self) -> Iterator[None]:
        """Take back what inference does to the tensors meanwhile."""
        tensors = [*(x for node in self._nodes for x in node._tensors()), *self._declared]
        before = {x: vars(x).copy() for each in tensors for x in (each, each.ragged_offset) if x}
        try:
            yield
        finally:
            for tensor, fields in before.items():
                tensor.__dict__ = fields

    def print(self) -> str:
        """Return the graph as JSON, in C++'s form. `deserialize` and `cudnnfe explain` read it."""
        from ...model.graph_api.document import document_of

        with throwing():
            return json.dumps(document_of(self), separators=(",", ":"))

    __str__ = print

    def key(self) -> int:
        """Return a number that equal graphs share, whatever their shapes if those are dynamic."""
        from hashlib import sha256

        document = json.loads(self.print())
        for tensor in document["tensors"] if self._context.is_dynamic_shape_enabled else ():
            del tensor["dim"], tensor["stride"]
        if any(
            vars(node).get("score_mod") or vars(node).get("score_mod_bprop") for node in self._nodes
        ):
            with self._untouched():
                document["modified"] = digest(self._plain)
        return int.from_bytes(sha256(json.dumps(document).encode()).digest()[:8], "big")

    def _repr_svg_(self) -> str | None:
        from ...model import drawing

        with self._untouched():
            return drawing.svg(self._plain) if self._nodes or self._meaning else None

    def __repr__(self) -> str:
        tags = " ".join(node.TAG for node in self._nodes)
        return f"<Graph {self._context.name!r:.60} of {len(self._nodes)} nodes: {tags:.200}>"
