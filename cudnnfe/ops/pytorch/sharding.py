"""How the operators take DTensors. This is imported when an operation first meets one."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from ...runtime.gpu.adapters.pytorch import TYPE_NAMES
from ..arrays import Spec
from ..operation import Operation, for_each_operation
from .tables import OPERATORS, split

_Offer = tuple[Sequence[Placement], Sequence[Placement | None]]  # of the results and the arguments


def _placements(name: str, *arguments: Any) -> Iterator[_Offer]:
    """Offer everything on each GPU, and a split along each axis that keeps the rows whole."""
    operation, tensors, options = split(name, arguments)
    specs = [x and Spec(tuple(x.shape), TYPE_NAMES[x.tensor_meta.dtype]) for x in tensors]
    results = list(zip(operation.results, operation.describe(specs, options), strict=True))
    arrays = list(zip(operation.arrays, specs, strict=True))

    def offer(shards: dict[str, Shard]) -> _Offer:
        summed = Partial() if shards else Replicate()  # a result with no rows is a sum over them
        made = [shards.get(name, summed) if each else Replicate() for name, each in results]
        given = [each and shards.get(name, Replicate()) for name, each in arrays]
        return made, given + [None] * len(arguments[len(given) :])

    yield offer({})
    if batching := operation.batching_for(specs):
        for axis in batching.axes(tensors[0].ndim, *options):
            yield offer({name: Shard(first + axis) for name, first in batching.arrays.items()})


def with_one_seed(operation: Operation, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Make a plain seed a DTensor. Each rank computes the whole result, so all must agree on it."""
    if not (operation.is_ours and "seed" in operation.arrays and isinstance(values[0], DTensor)):
        return values
    place, mesh = operation.arrays.index("seed"), values[0].device_mesh
    if values[place] is None or isinstance(values[place], DTensor):
        return values
    seeds = DTensor.from_local(values[place], mesh, [Partial("max")] * mesh.ndim)
    seed = seeds.redistribute(mesh, [Replicate()] * mesh.ndim)
    return (*values[:place], seed, *values[place + 1 :])


def _register(operation: Operation) -> None:
    operator = OPERATORS[operation.name]
    register_sharding(operator)(partial(_placements, operation.name))
    # By default the cache of shardings overlooks all that comes before the first integer option.
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[operator].static_argnum = len(operation.required)


for_each_operation(_register)
