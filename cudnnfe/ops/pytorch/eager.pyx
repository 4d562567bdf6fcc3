"""Run an operation on plain tensors without the dispatcher, which is slower than most kernels."""

cimport cython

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
# These see an operator, but not what `direct` runs in its place.
cdef tuple OPERATOR_WATCHERS = (
    torch._C._is_torch_function_mode_enabled, torch._C._autograd._profiler_enabled
)
cdef dict CLASSES = {"int": int, "float": float, "str": str, "bool": bool, "List[int]": list}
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


cdef object _direct(operation, tuple values, tuple options, bint as_operator=False):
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
            return run_variant(operation, values, options, None, as_operator)[0]
        results = None if as_operator else FUNCTIONS[operation.name](*values, options)
    except (BadParamError, TypeError):
        return None
    return results if results is None or type(results) is tuple else (results,)


def packed(results: Sequence[Any], first: Any = None) -> Any:
    """Return results as an operator does. An absent one becomes an empty tensor like `first`."""
    if first is not None:
        results = [first.new_empty(0) if each is None else each for each in results]
    return tuple(results) if len(results) > 1 else results[0]


cdef bint _is_exactly(value, kind) except -1:
    """Tell whether the dispatcher would pass an option on as it is."""
    if type(value) is not kind:
        return False
    if kind is list:
        return all([_is_exactly(each, int) for each in <list>value])
    return kind is not int or value.bit_length() < 64


@cython.final
cdef class Shortcut:
    """Stands between an operator and the dispatcher, and takes the calls of a compiled graph.

    The dispatcher would enter Python twice for each, to find that there is nothing to record.
    """

    cdef object _operation, _dispatch
    cdef Py_ssize_t _tensors
    cdef list _options

    def __cinit__(self, operation: Any, operator: Any) -> None:
        self._operation, self._dispatch = operation, operator._op
        self._tensors, self._options = len(operation.arrays), []
        for each in operator._schema.arguments[self._tensors :]:
            is_optional = isinstance(each.type, torch.OptionalType)
            kind = CLASSES[str(each.type.getElementType() if is_optional else each.type)]
            default = each.default_value if each.has_default_value() else ...
            self._options.append((each.name, kind, is_optional, default))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        options = self._read(arguments, named)
        if options is not None and not any([watcher() for watcher in OPERATOR_WATCHERS]):
            if results := _direct(self._operation, arguments[: self._tensors], options, True):
                return packed(results, arguments[0])
        return self._dispatch(*arguments, **named)

    cdef tuple _read(self, tuple arguments, dict named):
        """Return the options, or None if the dispatcher would convert or refuse the call."""
        cdef Py_ssize_t place = self._tensors, used = 0
        cdef list options = []
        for name, kind, is_optional, value in self._options:
            if place < len(arguments):
                value = arguments[place]
            elif name in named:
                value, used = named[name], used + 1
            if not (is_optional and value is None or _is_exactly(value, kind)):
                return None
            options.append(tuple(value) if kind is list else value)
            place += 1
        is_whole = self._tensors <= len(arguments) <= place and used == len(named)
        return tuple(options) if is_whole else None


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
