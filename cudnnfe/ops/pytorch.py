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
from .recipe import recipe_for
from .running import replay, replay_into

_TYPES = {HALF: torch.float16, BFLOAT16: torch.bfloat16, FLOAT: torch.float32}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_PLAIN_CLASSES = {torch.Tensor, torch.nn.Parameter}
_library: Any = torch.library.Library("cudnnfe", "DEF")  # type: ignore[no-untyped-call]
_OPERATORS: dict[str, Any] = {}
_FUNCTIONS: dict[str, Any] = {}  # autograd for the forward operations, without the dispatcher


class _TorchCall(Call):
    """Memory comes from PyTorch's allocator, which follows the stream, so nothing waits."""

    def __init__(self, example: torch.Tensor, device: int) -> None:
        Call.__init__(self, device, torch._C._cuda_getCurrentRawStream(device))
        self._example = example  # contiguous

    def allocate(self, shape: Shape, dtype: str) -> tuple[torch.Tensor, int]:
        example, kind = self._example, _TYPES[dtype]
        if kind is example.dtype and shape == example.shape:
            tensor = torch.empty_like(example)  # the quickest form
        else:
            tensor = example.new_empty(shape, dtype=kind)
        return tensor, tensor.data_ptr()


def _type_name(tensor: torch.Tensor) -> str:
    return _NAMES.get(tensor.dtype) or str(tensor.dtype).removeprefix("torch.")


def _spec(tensor: torch.Tensor) -> Spec:
    return Spec(tuple(tensor.shape), _type_name(tensor))


def _split(operation: Operation, arguments: Sequence[Any]) -> tuple[Sequence[Any], tuple[Any, ...]]:
    """Return an operator's tensors, and its options in a form that can be hashed."""
    count = len(operation.required) + len(operation.optional)
    options = (tuple(each) if isinstance(each, list) else each for each in arguments[count:])
    return arguments[:count], tuple(options)


def _describe(
    operation: Operation, values: Sequence[Any], options: Sequence[Any]
) -> Sequence[Spec | None]:
    return operation.describe([None if each is None else _spec(each) for each in values], options)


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


def _check_determinism(operation: Operation) -> None:
    if torch.are_deterministic_algorithms_enabled():
        message = f"{operation.name} sums with atomics, and deterministic algorithms are on"
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise NotSupportedError(message)
        warnings.warn(message, stacklevel=3)


def _run(
    operation: Operation,
    values: Sequence[Any],
    options: tuple[Any, ...],
    out: Any = None,
    for_backward: bool = False,
) -> list[Any]:
    """Queue an operation on tensors, of which the first is on a GPU."""
    if not operation.deterministic:
        _check_determinism(operation)
    device = values[0].get_device()
    specs: list[tuple[Shape, str] | None] = []
    addresses, packed = [], []
    for tensor in values:
        if tensor is None:
            specs.append(None)
            addresses.append(0)
            continue
        if tensor.get_device() != device:
            _check_places(operation, values)
        address = tensor.data_ptr()
        if address % ALIGNMENT or not tensor.is_contiguous() or tensor.is_neg():
            tensor = tensor.clone(memory_format=torch.contiguous_format)  # faster than our copy
            address = tensor.data_ptr()
        specs.append((tensor.shape, _NAMES.get(tensor.dtype) or _type_name(tensor)))
        addresses.append(address)
        packed.append(tensor)
    recipe = recipe_for(operation, tuple(specs), options, device, for_backward)
    call = _TorchCall(packed[0], device)
    if out is None:
        return replay(recipe, call, addresses)
    _check_places(operation, (*values, out))
    target = Array(*_spec(out), out.data_ptr(), out.stride())
    arrays = [spec and Array(*spec, at) for spec, at in zip(specs, addresses, strict=True)]
    results = replay_into(target, operation, recipe, call, arrays)
    torch.autograd.graph.increment_version(out)
    return [out, *results[1:]]


def _real(operation: Operation, *arguments: Any) -> Any:
    (values, options), first = _split(operation, arguments), arguments[0]
    if not first.is_cuda:
        _check_places(operation, values)
        _describe(operation, values, options)
        raise BadParamError(
            f"{operation.name}: {operation.required[0]} is on {first.device}, and must be on a GPU"
        )
    return _packed(_run(operation, values, options, for_backward=True), first)


def _fake(operation: Operation, *arguments: Any) -> Any:
    first, specs = arguments[0], _describe(operation, *_split(operation, arguments))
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


def _register(forward: Operation, backward: Operation) -> None:
    """Define both operators. The backward takes dy, and then y or else all the forward's arrays."""
    names = (*forward.required, *forward.optional)
    saves_result = "y" in backward.required

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        y, *saved = output if forward.saves else (output,)
        ctx.mark_non_differentiable(*saved)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*([y] if saves_result else inputs[: len(names)]), *saved)
        ctx.options = _split(forward, inputs)[1]

    def gradients(ctx: Any, dy: torch.Tensor | None, *_: Any) -> tuple[Any, ...]:
        if dy is None:
            return (None,) * (len(names) + len(ctx.options))
        results = apply(backward, (dy, *ctx.saved_tensors), ctx.options, None)
        found = dict(zip(names, results, strict=False), residual=results[0])
        # Autograd rounds each gradient to the type of its tensor.
        needed = zip(names, ctx.needs_input_grad, strict=False)
        wanted = [found[name] if is_needed else None for name, is_needed in needed]
        return *wanted, *[None] * len(ctx.options)

    def refuse(ctx: Any, *_: Any) -> None:
        raise NotSupportedError(f"{forward.name} has no second derivative")

    def record(ctx: Any, *arguments: Any) -> Any:
        results = _run(forward, arguments[: len(names)], arguments[len(names) :], None, True)
        output = tuple(results) if forward.saves else results[0]
        save(ctx, arguments, output)
        return output

    _OPERATORS[forward.name] = _define(forward, gradients, save)
    _OPERATORS[backward.name] = _define(backward, refuse)
    methods = {"forward": staticmethod(record), "backward": staticmethod(gradients)}
    function: Any = type(forward.name, (torch.autograd.Function,), methods)
    _FUNCTIONS[forward.name] = function.apply


_register(norms.LAYER, norms.LAYER_BACKWARD)
_register(norms.RMS, norms.RMS_BACKWARD)
_register(softmaxes.PLAIN, softmaxes.PLAIN_BACKWARD)
_register(softmaxes.LOG, softmaxes.LOG_BACKWARD)
_register(causal.NHW, causal.NHW_BACKWARD)
_register(causal.NWH, causal.NWH_BACKWARD)
_register(causal.B2B, causal.B2B_BACKWARD)


def _is_watched() -> bool:
    """Tell whether a compiler, a mode, a transform or a tracer expects to see the operator."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    )


def _refuse_class(operation: Operation, position: int, value: Any) -> None:
    names = (*operation.required, *operation.optional, "out")
    raise TypeError(
        f"{operation.name}: {names[position]} must be a tensor, as {names[0]} is, not "
        f"{type(value).__name__}"
    )


def apply(
    operation: Operation, values: Sequence[Any], options: tuple[Any, ...], out: Any
) -> Sequence[Any]:
    """Run an operation on tensors. torch.compile traces through this."""
    # Going through the dispatcher takes longer than most of the kernels do.
    direct, needs_gradients = not _is_watched() and values[0].is_cuda, False
    for position, value in enumerate((*values, out)):
        if value is None and position >= len(operation.required):
            continue
        if type(value) not in _PLAIN_CLASSES:
            direct = False
            if not isinstance(value, torch.Tensor):
                _refuse_class(operation, position, value)
        needs_gradients = needs_gradients or value.requires_grad
    if not (needs_gradients and torch.is_grad_enabled()):
        if direct:
            return _run(operation, values, options, out)
    elif out is not None:
        raise BadParamError(f"{operation.name}: out cannot be used where gradients are needed")
    function = _FUNCTIONS.get(operation.name) if direct else None
    results = (function or _OPERATORS[operation.name])(*values, *options)
    results = results if operation.results > 1 else [results]
    if out is None:
        return results
    expect(f"{operation.name}: out", _spec(out), *_spec(results[0]))
    return [out.copy_(results[0]), *results[1:]]
