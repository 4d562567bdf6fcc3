"""The operations as `torch.ops.cudnnfe`, for autograd and torch.compile.

This is imported when an operation first meets a tensor. An operator always returns all its
results, with an empty tensor for one that is absent.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ..backend.errors import BadParamError, NotSupportedError
from . import causal, norms, softmaxes
from .arrays import ALIGNMENT, BFLOAT16, FLOAT, HALF, Array, Shape, Spec, expect
from .call import Call
from .operation import Operation
from .running import run

_TYPES = {HALF: torch.float16, BFLOAT16: torch.bfloat16, FLOAT: torch.float32}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_PLAIN_CLASSES = {torch.Tensor, torch.nn.Parameter}
_library: Any = torch.library.Library("cudnnfe", "DEF")  # type: ignore[no-untyped-call]


class _TorchCall(Call):
    """Memory comes from PyTorch's allocator, which follows the stream, so nothing waits."""

    def __init__(self, place: torch.device) -> None:
        super().__init__(place.index, torch._C._cuda_getCurrentRawStream(place.index))
        self._place = place

    def allocate(self, shape: Shape, dtype: str) -> tuple[torch.Tensor, int]:
        tensor = torch.empty(shape, dtype=_TYPES[dtype], device=self._place)
        return tensor, tensor.data_ptr()

    def read(self, tensor: torch.Tensor) -> Array:
        """Return an input, packed by PyTorch, whose copy is faster than ours."""
        if not tensor.is_contiguous() or tensor.data_ptr() % ALIGNMENT or tensor.is_neg():
            tensor = tensor.clone(memory_format=torch.contiguous_format)
            self._scratch.append(tensor)
        return Array(tuple(tensor.shape), _type_name(tensor), tensor.data_ptr())


def _type_name(tensor: torch.Tensor) -> str:
    return _NAMES.get(tensor.dtype) or str(tensor.dtype).removeprefix("torch.")


def _spec(tensor: torch.Tensor) -> Spec:
    return Spec(tuple(tensor.shape), _type_name(tensor))


def _describe(operation: Operation, arguments: Sequence[Any]) -> Sequence[Spec | None]:
    count = len(operation.required) + len(operation.optional)
    specs = [None if each is None else _spec(each) for each in arguments[:count]]
    return operation.describe(specs, arguments[count:])


def _check_places(operation: Operation, tensors: Sequence[Any]) -> None:
    place = tensors[0].device
    for name, tensor in zip(
        (*operation.required, *operation.optional, "out"), tensors, strict=False
    ):
        if tensor is not None and tensor.device != place:
            raise BadParamError(
                f"{operation.name}: {name} is on {tensor.device}, and {operation.required[0]} on "
                f"{place}"
            )


def _packed(results: Sequence[Any], first: torch.Tensor) -> Any:
    tensors = [first.new_empty(0) if each is None else each for each in results]
    return tuple(tensors) if len(tensors) > 1 else tensors[0]


def _run(operation: Operation, arguments: Sequence[Any], out: Any = None) -> list[Any]:
    count, first = len(operation.required) + len(operation.optional), arguments[0]
    _check_places(operation, (*arguments[:count], out))
    if not first.is_cuda:
        _describe(operation, arguments)
        raise BadParamError(
            f"{operation.name}: {operation.required[0]} is on {first.device}, and must be on a GPU"
        )
    if not operation.deterministic and torch.are_deterministic_algorithms_enabled():
        message = f"{operation.name} sums with atomics, and deterministic algorithms are on"
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise NotSupportedError(message)
        warnings.warn(message, stacklevel=2)
    call = _TorchCall(first.device)
    arrays = [None if each is None else call.read(each) for each in arguments[:count]]
    if out is not None:
        out = Array(tuple(out.shape), _type_name(out), out.data_ptr(), out.stride())
    return run(operation, call, arrays, arguments[count:], out)


def _real(operation: Operation, *arguments: Any) -> Any:
    return _packed(_run(operation, arguments), arguments[0])


def _fake(operation: Operation, *arguments: Any) -> Any:
    first, specs = arguments[0], _describe(operation, arguments)
    results = [each and first.new_empty(each.shape, dtype=_TYPES[each.dtype]) for each in specs]
    return _packed(results, first)


def _define(operation: Operation, gradients: Callable[..., Any], save: Any = None) -> Any:
    parameters = [f"Tensor {name}" for name in operation.required]
    parameters += [*(f"Tensor? {name}" for name in operation.optional), *operation.options]
    results = (
        "Tensor" if operation.results == 1 else f"({', '.join(['Tensor'] * operation.results)})"
    )
    _library.define(f"{operation.name}({', '.join(parameters)}) -> {results}")
    for device in ("CUDA", "CPU"):  # for the CPU it raises our error
        _library.impl(operation.name, partial(_real, operation), device)
    name = f"cudnnfe::{operation.name}"
    torch.library.register_fake(name, partial(_fake, operation), lib=_library)
    torch.library.register_autograd(name, gradients, setup_context=save, lib=_library)
    return getattr(torch.ops.cudnnfe, operation.name).default


def _register(forward: Operation, backward: Operation) -> dict[str, Any]:
    """Define both operators. The backward takes dy, and then y or else all the forward's arrays."""
    names = (*forward.required, *forward.optional)

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        y, *saved = output if forward.results > 1 else (output,)
        ctx.mark_non_differentiable(*saved)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*([y] if "y" in backward.required else inputs[: len(names)]), *saved)
        ctx.options = inputs[len(names) :]

    def gradients(ctx: Any, dy: torch.Tensor | None, *_: Any) -> tuple[Any, ...]:
        if dy is None:
            return (None,) * (len(names) + len(ctx.options))
        results = backward_operator(dy, *ctx.saved_tensors, *ctx.options)
        found = dict(zip(names, results if backward.results > 1 else [results], strict=False))
        found["residual"] = found["x"]
        # Autograd rounds each gradient to the type of its tensor.
        wanted = zip(names, ctx.needs_input_grad, strict=False)
        return *(found[name] if needed else None for name, needed in wanted), *[None] * len(
            ctx.options
        )

    def refuse(ctx: Any, *_: Any) -> None:
        raise NotSupportedError(f"{forward.name} has no second derivative")

    backward_operator = _define(backward, refuse)
    return {forward.name: _define(forward, gradients, save), backward.name: backward_operator}


_OPERATORS = {
    **_register(norms.LAYER, norms.LAYER_BACKWARD),
    **_register(norms.RMS, norms.RMS_BACKWARD),
    **_register(softmaxes.PLAIN, softmaxes.PLAIN_BACKWARD),
    **_register(softmaxes.LOG, softmaxes.LOG_BACKWARD),
    **_register(causal.NHW, causal.NHW_BACKWARD),
    **_register(causal.NWH, causal.NWH_BACKWARD),
    **_register(causal.B2B, causal.B2B_BACKWARD),
}


def _is_watched(tensors: Sequence[torch.Tensor]) -> bool:
    """Tell whether a subclass, a mode, a transform or a tracer expects to see the operator."""
    return bool(
        not _PLAIN_CLASSES.issuperset(map(type, tensors))
        or not tensors[0].is_cuda
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    )


def apply(
    operation: Operation, values: Sequence[Any], options: Sequence[Any], out: Any
) -> Sequence[Any]:
    """Run an operation on tensors. torch.compile traces through this."""
    names = (*operation.required, *operation.optional, "out")
    for name, value in zip(names, (*values, out), strict=True):
        if not isinstance(value, torch.Tensor) and (
            value is not None or name in operation.required
        ):
            raise TypeError(
                f"{operation.name}: {name} must be a tensor, as {names[0]} is, not "
                f"{type(value).__name__}"
            )
    tensors = [each for each in (*values, out) if each is not None]
    needs_gradients = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    if needs_gradients and out is not None:
        raise BadParamError(f"{operation.name}: out cannot be used where gradients are needed")
    if not (torch.compiler.is_compiling() or needs_gradients or _is_watched(tensors)):
        # Going through the dispatcher takes longer than most of the kernels do.
        results = _run(operation, (*values, *options), out)
        if out is not None:
            torch.autograd.graph.increment_version(out)
            results[0] = out
        return results
    results = _OPERATORS[operation.name](*values, *options)
    results = results if operation.results > 1 else [results]
    if out is None:
        return results
    expect(f"{operation.name}: out", _spec(out), *_spec(results[0]))
    return [out.copy_(results[0]), *results[1:]]
