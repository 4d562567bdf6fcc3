"""Run an operation now: check, allocate, pack what is strided, launch, and fill `out`."""

import sys
from collections.abc import Sequence
from typing import Any

from ..backend.driver import entered
from ..backend.errors import BadParamError
from . import views
from .arrays import ITEM_SIZES, Array, Spec, expect
from .call import Call
from .copying import copy
from .libraries import call_for
from .operation import Operation


def apply(
    operation: Operation, values: Sequence[Any], options: Sequence[Any], out: Any
) -> Sequence[Any]:
    """Return an operation's results. `out`, if given, is the first of them."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values[0], torch.Tensor):
        from . import pytorch

        return pytorch.apply(operation, values, options, out)
    call = call_for(values[0], f"{operation.name}: {operation.required[0]}")
    names = (*operation.required, *operation.optional, "out")
    *arrays, target = (
        None
        if value is None and name not in operation.required
        else _read(call, operation, name, value)
        for name, value in zip(names, (*values, out), strict=True)
    )
    others = {each.stream for each in (*arrays, target) if each and each.stream is not None}
    others.discard(call.stream)
    for other in others:
        views.order(call.context, other, call.stream)
    results = run(operation, call, arrays, options, target)
    for other in others:
        views.order(call.context, call.stream, other)
    with entered(call.context):
        results = call.hand_over(results)
    return results if out is None else [out, *results[1:]]


def _read(call: Call, operation: Operation, name: str, value: Any) -> Array:
    where = f"{operation.name}: {name}"
    array = Array(*views.read(value, call.stream, where))
    if array.device not in (-1, call.device):
        first = operation.required[0]
        raise BadParamError(f"{where} is on GPU {array.device}, and {first} on GPU {call.device}")
    if array.address % ITEM_SIZES.get(array.dtype, 1):
        raise BadParamError(f"{where} is {array.dtype}, but at the address {array.address:#x}")
    return array


def _check_out(where: str, out: Array, result: Spec) -> None:
    expect(where, out, result.shape, result.dtype)
    if out.read_only:
        raise BadParamError(f"{where} is read-only")
    steps = zip(out.shape, out.byte_strides(), strict=True)
    if out.size and any(size > 1 and step == 0 for size, step in steps):
        raise BadParamError(f"{where} is broadcast, so its elements share memory")


def run(
    operation: Operation,
    call: Call,
    arrays: Sequence[Array | None],
    options: Sequence[Any],
    out: Array | None = None,
) -> list[Any]:
    """Queue an operation. Return what was allocated for each result, or None."""
    specs = operation.describe(arrays, options)
    first, main = arrays[0], specs[0]
    assert first is not None and main is not None
    if out is not None:
        _check_out(f"{operation.name}: out", out, main)
    owners: list[Any] = [None] * len(specs)
    results: list[Array | None] = [None] * len(specs)
    for index, spec in enumerate(specs):
        if spec is not None and (index or out is None):
            owners[index], address = call.allocate(*spec)
            results[index] = Array(*spec, address)
    with entered(call.context):
        if not first.size:
            for result in filter(None, results):
                call.fill(result)
            return owners
        if out is not None:
            # A kernel may write an element before it has read all that lies there.
            direct = out.is_ready() and not any(map(out.overlaps, filter(None, arrays)))
            results[0] = out if direct else call.scratch(*main)
        operation.run(call, *results, *[each and call.ready(each) for each in arrays], *options)
        if out is not None and results[0] is not None and results[0] is not out:
            copy(results[0], out, call.device, call.stream)
    return owners
