"""Call an operation on tensors of any class, under any mode, transform or compiler."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ...model.abi.errors import BadParamError, NotSupportedError
from ..arrays import expect
from ..operation import Operation, Options, register
from ..running import run
from .eager import direct, is_watched
from .tables import OPERATORS, TRANSFORMABLE, spec_of

_PLAIN_CLASSES = torch.Tensor, torch.nn.Parameter  # Dynamo traces no set before PyTorch 2.9


def queue(
    operation: Operation, tensors: tuple[Any, ...], options: Options, out: Any, for_backward: bool
) -> list[Any]:
    """Run an operation below autograd and the dispatcher."""
    if not operation.deterministic and torch.are_deterministic_algorithms_enabled():
        message = f"{operation.name} sums with atomics, and deterministic algorithms are on"
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise NotSupportedError(message)
        warnings.warn(message, stacklevel=3)
    results = run(operation, tensors, options, out, for_backward)
    if out is not None:
        torch.autograd.graph.increment_version(out)
    return results


def _is_lazy(tensor: torch.Tensor | None) -> bool:
    """Tell whether a tensor's values are not those in its memory, which the dispatcher resolves."""
    return tensor is not None and bool(tensor.is_neg() or tensor._is_zerotensor())


def is_functionalizing() -> bool:
    """Tell whether `torch.func.functionalize` is on, which takes no autograd function."""
    if not torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling():
        return False
    functorch = torch._C._functorch
    return any(
        x.key() == functorch.TransformType.Functionalize for x in functorch.get_interpreter_stack()
    )


def _refuse_class(operation: Operation, position: int, value: object) -> None:
    raise TypeError(
        f"{operation.labels[position]} must be a tensor, as {operation.arrays[0]} is, not "
        f"{type(value).__name__}"
    )


def _for_the_compiler(operation: Operation, x: torch.Tensor, options: Options) -> Any:
    """Write log_softmax so that Inductor can fuse it with a loss, and never store its result."""
    (y,) = operation.describe([spec_of(x)], options)
    return x.float().log_softmax(options[0]).to(getattr(torch, y.dtype))  # type: ignore[union-attr]


def apply(
    operation: Operation, values: tuple[Any, ...], options: Options, out: Any
) -> Sequence[Any]:
    """Run an operation on tensors. torch.compile traces through this."""
    needs_gradients, plain = False, not (torch.compiler.is_compiling() or values[0].is_meta)
    if plain and out is None and (found := direct(operation, values, options)):
        return found
    for position, value in enumerate((*values, out)):
        if value is None and position >= len(operation.required):
            continue
        if type(value) not in _PLAIN_CLASSES:
            plain = False
            if not isinstance(value, torch.Tensor):
                _refuse_class(operation, position, value)
            if hasattr(value, "device_mesh"):
                import cudnnfe.ops.pytorch.sharding as sharding  # too slow to load for everyone

                values = sharding.with_one_seed(operation, values)
        needs_gradients = needs_gradients or (value.requires_grad and torch.is_grad_enabled())
    if needs_gradients and out is not None:
        raise BadParamError(f"{operation.name}: out cannot be used where gradients are needed")
    if out is not None and plain and not (is_watched() or any(map(_is_lazy, values))):
        return queue(operation, values, options, out, False)

    if operation.name not in OPERATORS:
        register(operation)
    dual = forward_ad._current_level >= 0
    if torch.compiler.is_dynamo_compiling() and operation.name == "log_softmax":
        results = _for_the_compiler(operation, values[0], options)
    elif not (dual or torch._C._are_functorch_transforms_active()):
        if operation.inference and not needs_gradients:
            operation = operation.inference
        results = OPERATORS[operation.name](*values, *options)
    elif is_functionalizing():  # whose tensors do not show that they need gradients
        results = OPERATORS[operation.name](*values, *options)
    elif torch.compiler.is_compiling():
        import cudnnfe.ops.pytorch.compiled as compiled

        call = compiled.with_tangents if dual else compiled.transformable
        results = call(operation.name, *values, *options)
    else:
        results = TRANSFORMABLE[operation.name](*values, *options)
    results = results if len(operation.results) > 1 else [results]
    if out is None:
        return results
    expect(operation.labels[-1], spec_of(out), *spec_of(results[0])[:2])
    return [out.copy_(results[0]), *results[1:]]
