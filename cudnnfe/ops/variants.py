"""A variant is an operation for one set of shapes, types, strides and options, ready to queue.

Checking shapes and choosing steps take longer than most kernels do, so both are done once.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

from ..compiler.linking.steps import Planned
from ..frontend.operations.graph import OperationGraph_v8, build_graph
from ..model.abi.errors import BadParamError, NotSupportedError
from ..model.conversion import as_graph
from ..model.overlap import overlaps_itself
from . import fitting
from .arrays import Array, Shape, Spec, expect
from .device import Device, gpu, needs
from .gradients import BackwardWiring
from .operation import Operation, Options
from .steps import GraphKey, Run, Steps

MAX_VARIANTS = 512
HOST = -1  # as the number of a device
Specs = Sequence[Spec | None]
Layouts = tuple[tuple[Any, ...] | None, ...]  # the fields of each Spec, which are quicker to make
this_thread = threading.local()  # has the `variant` that it ran last
WARMING: dict[int, Callable[..., "Variant"]] = {}  # what stands for `variant_for`, by thread


def device_for(number: int, where: str) -> Device:
    """Return the GPU that some arrays are on."""
    if number == HOST:
        raise BadParamError(f"{where} is on the host, and must be on a GPU")
    return gpu(number)


class Variant:
    """Its slots are the operation's arrays, and then its results.

    `targets` are the layouts of the first results, if the caller has memory for them. What only a
    backward reads is computed `for_backward`. With `zeros`, nothing is: new results are zeros, and
    the targets stay as they are.
    """

    def __init__(
        self,
        operation: Operation,
        arrays: Specs,
        options: Options,
        device: int,
        targets: Specs = (),
        for_backward: bool = False,
        *,
        zeros: bool = False,
        fitted: bool = False,
    ) -> None:
        self._call = operation, arrays, options
        self.results = list(operation.describe(arrays, options))
        if operation.saved and not for_backward:
            self.results[-operation.saved :] = [None] * operation.saved
        for target, result in zip(targets, self.results, strict=False):
            if target and result:
                _check_target(f"{operation.name}: out", target, result)
        self.device = device_for(device, f"{operation.name}: {operation.arrays[0]}")
        self.steps = steps = Steps(self.device.units, self.device.capability)
        steps.fitted = fitted
        self.allocators: dict[
            object, list[Callable[..., object] | None]
        ] = {}  # of the results, for each library

        given = []
        for slot, (name, spec) in enumerate(zip(operation.arrays, arrays, strict=True)):
            array, staged = _staged(steps, slot, spec, spec and operation.strides_for(name, spec))
            given.append(staged)
            if spec and staged is not array and not zeros:
                steps.copy(array, staged, aligned=spec.aligned)
        places = [*targets, *self.results[len(targets) :]]
        slots = enumerate(zip(places, self.results, strict=True), len(given))
        made = [_staged(steps, slot, place, x and x.steps) for slot, (place, x) in slots]
        if computes := given[0].size and not zeros:
            operation.write(steps, *(staged for _, staged in made), *given, *options)
        untouched = len(targets) if zeros else 0
        for place, (array, staged) in zip(places[untouched:], made[untouched:], strict=True):
            if staged and not computes:
                steps.fill(staged)
            if place and staged is not array:
                steps.copy(staged, array, aligned=place.aligned)

    def link(self) -> "Variant":
        """Compile what is new. Then `queue` and `workspace` are as `Device.linked` gives them."""
        self.device.compile(needs(self.steps))
        self.queue, self.workspace = self.device.linked(self.steps)
        return self

    @cached_property
    def wiring(self) -> BackwardWiring:
        """How to differentiate the call."""
        return BackwardWiring(*self._call, self.results)

    @cached_property
    def graphs(self) -> list[OperationGraph_v8]:
        """The graphs of cuDNN's plans, or that which a kernel of ours computes."""
        if self.steps.shown:
            with suppress(NotSupportedError):  # cuDNN has no graph for a fused backward norm
                return [self._built(self.steps.shown)]
        ran = dict.fromkeys(x.key for x in self.steps.steps if isinstance(x, Run))
        return [graph for key in ran for graph in self._planned(key)]

    def _planned(self, key: GraphKey) -> list[OperationGraph_v8]:
        launches = self.device.part(key)._steps.launches
        plans = (each.plan for each in launches if isinstance(each, Planned))
        return [each._graph for each in plans if each is not None and hasattr(each, "_graph")]

    def _built(self, key: GraphKey) -> OperationGraph_v8:
        graph = as_graph(key.make(*key.arguments), "last_graphs")
        return build_graph(graph, self.device.native)


def _staged(steps: Steps, slot: int, spec: Spec | None, strides: Shape | None) -> tuple[Any, Any]:
    """Return a slot's array, and it again or, if it lacks some strides, scratch that has them."""
    if spec is None:
        return None, None
    array = Array(spec.shape, spec.dtype, spec.steps, slot)
    if not array.size or spec.lies_as(strides or ()):
        return array, array
    return array, steps.scratch(spec.shape, spec.dtype, strides)


def _check_target(where: str, target: Spec, result: Spec) -> None:
    expect(where, target, result.shape, result.dtype)
    if overlaps_itself(target.shape, target.steps):
        raise BadParamError(
            f"{where} has shape {list(target.shape)} and strides {list(target.steps)}, so its "
            "elements share memory"
        )


def as_specs(layouts: Layouts) -> list[Spec | None]:
    """Make a Spec of each layout."""
    return [Spec(*each) if each else None for each in layouts]


@lru_cache(MAX_VARIANTS)
def variant_for(
    operation: Operation,
    arrays: Layouts,
    options: Options,
    device: int,
    targets: Layouts,
    for_backward: bool,
    version: int,  # only a part of the key, for `assume_version`
) -> Variant:
    """Return a linked Variant."""
    specs = as_specs(arrays)
    write = partial(Variant, operation, specs, options, device, as_specs(targets), for_backward)
    if (variant := write()).steps.can_fit:
        return fitting.linked(variant, partial(write, fitted=True))
    return variant.link()


def last_graphs() -> list[OperationGraph_v8]:
    """Return the graphs that this thread's latest operation computed, in order.

    A norm with its residual and activation fused has one. Softmax and causal conv1d have none.
    """
    variant = getattr(this_thread, "variant", None)
    return list(variant.graphs) if variant else []
