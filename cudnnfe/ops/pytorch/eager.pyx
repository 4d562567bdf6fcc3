"""Run an operation on plain tensors without the dispatcher, which is slower than most kernels."""

from ..gradients cimport BackwardWiring
from ..running cimport run_variant

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ...model.abi.errors import BadParamError
from .tables import FUNCTIONS

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter
cdef object is_grad_enabled = torch.is_grad_enabled
cdef tuple WATCHERS = (
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
    torch._C._get_tracing_state,
)
cdef dict _dual = vars(forward_ad)


cpdef bint is_watched() except -1:
    """Tell whether a mode, a transform, a tracer or a tangent expects to see the operator."""
    for watcher in WATCHERS:
        if watcher():
            return True
    return _dual["_current_level"] >= 0


def direct(
    operation: Any, tuple values not None, tuple options not None, /
) -> Sequence[Any] | None:
    """Return an operation's results, or None to leave all that is unusual or wrong to `apply`."""
    return _direct(operation, values, options)


cdef object _direct(operation, tuple values, tuple options):
    cdef bint recording = is_grad_enabled(), needs_gradients = False
    for value in values:
        if type(value) is Tensor or type(value) is Parameter:
            needs_gradients = needs_gradients or recording and value.requires_grad
        elif value is not None:
            return None
    if is_watched() or not operation.deterministic and torch.are_deterministic_algorithms_enabled():
        return None
    try:
        if not needs_gradients:
            return run_variant(operation, values, options, None, False)[0]
        results = FUNCTIONS[operation.name](*values, options)
    except (BadParamError, TypeError):
        return None
    return results if type(results) is tuple else (results,)


def record(operation: Any, ctx: Any, *arguments: Any) -> Any:
    """Run and save for `direct`. What only the backward reads is no output, as each one costs."""
    cdef tuple values = arguments[:-1]
    cdef Py_ssize_t place, count = len(values)
    cdef list results
    results, variant = run_variant(operation, values, arguments[-1], None, True)
    cdef BackwardWiring wiring = variant.wiring
    ctx.wiring = wiring
    kept = [values[place] if place < count else results[place - count] for place in wiring.kept]
    ctx.to_save = tuple(kept)  # which is all that `save_for_backward` does
    if wiring.shown == 1:
        return results[0]
    ctx.set_materialize_grads(False)
    return tuple(results[: wiring.shown])


def backward(apply: Any, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
    """Give the gradients of a call, whichever function recorded it."""
    cdef tuple needed = ctx.needs_input_grad, arrays
    cdef BackwardWiring wiring = ctx.wiring
    cdef list found = []
    for given in incoming:
        if given is not None:
            operation, options, places = wiring.choose(needed)
            arrays = wiring.arrays(ctx.saved_tensors, incoming[: wiring.shown], _zeros, (given,))
            results = _direct(operation, arrays, options) or apply(operation, arrays, options, None)
            # Autograd rounds each gradient to the type of its tensor.
            found = [None if place < 0 else results[place] for place in <list>places]
            break
    return tuple(found + [None] * (len(needed) - len(found)))


def _zeros(spec, like):
    return like.new_zeros(spec.shape, dtype=getattr(torch, spec.dtype))
