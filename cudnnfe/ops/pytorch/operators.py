"""The operations as `torch.ops.cudnnfe`, with their rules for autograd, vmap and compilers.

An operator returns all its results, with an empty tensor for one that is absent. Saved exports name
the operators, so a schema may only gain options that have defaults.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from ...model.abi.errors import NotSupportedError
from ..arrays import Spec
from ..batching import in_one_call
from ..gradients import BackwardWiring
from ..operation import Operation, Options, for_each_operation, register_all
from .calling import apply, queue
from .eager import Shortcut, backward, packed, record
from .tables import FUNCTIONS, OPERATORS, TRANSFORMABLE, spec_of, split

_library: Any = torch.library.Library("cudnnfe", "DEF")  # type: ignore[no-untyped-call]
# torch.moveaxis has no rule for an outer vmap.
_AXES = SimpleNamespace(moveaxis=torch.movedim, broadcast_to=torch.broadcast_to)
_backward = partial(backward, apply)


def _specs(tensors: Sequence[torch.Tensor | None]) -> list[Spec | None]:
    return [None if each is None else spec_of(each) for each in tensors]


def _listed(results: Any) -> Sequence[Any]:
    return results if isinstance(results, (tuple, list)) else (results,)


def _real(name: str, *arguments: Any) -> Any:
    return packed(queue(*split(name, arguments), None, True), arguments[0])


def _fake(name: str, *arguments: Any) -> Any:
    operation, tensors, options = split(name, arguments)
    first: torch.Tensor = tensors[0]

    def empty(spec: Spec) -> torch.Tensor:
        dtype = getattr(torch, spec.dtype)
        if spec.strides is None:
            return first.new_empty(spec.shape, dtype=dtype)
        return first.new_empty_strided(spec.shape, spec.strides, dtype=dtype)

    specs = operation.describe(_specs(tensors), options)
    return packed([each and empty(each) for each in specs], first)


def _mapped(name: str, info: Any, dims: Sequence[int | None], *arguments: Any) -> tuple[Any, Any]:
    operation, tensors, options = split(name, arguments)
    axes, size = dims[: len(tensors)], info.batch_size

    def call(tensors: tuple[Any, ...], options: Options) -> Sequence[Any]:
        return _listed(OPERATORS[name](*tensors, *options))

    def sample(place: int) -> tuple[Any, ...]:
        listed = zip(tensors, axes, strict=True)
        return tuple(x if axis is None else x.select(axis, place) for x, axis in listed)

    specs = [
        x if not x or axis is None else Spec(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)
        for x, axis in zip(_specs(tensors), axes, strict=True)
    ]
    present = [each is not None for each in operation.describe(specs, options)]
    found = in_one_call(operation, tensors, axes, size, options, present, call, _AXES)
    if found is None:
        samples = (call(sample(place), options) for place in range(size))
        found = [(torch.stack(each), 0) for each in zip(*samples, strict=True)]
    results, places = zip(*(x or (tensors[0].new_empty(0), None) for x in found), strict=True)
    return packed(results), packed(places)


def _save(name: str, ctx: Any, inputs: Sequence[Any], output: Any) -> list[Any]:
    """Keep what an operator's backward needs, and return its tensors."""
    (operation, tensors, options), results = split(name, inputs), _listed(output)
    ctx.set_materialize_grads(False)
    ctx.wiring = BackwardWiring(operation, _specs(tensors), options, _specs(results))
    ctx.mark_non_differentiable(*results[ctx.wiring.shown :])
    every = *tensors, *results
    ctx.save_for_backward(*(kept := [every[place] for place in ctx.wiring.kept]))
    return kept


def _refuse_tangents(name: str, *_: object) -> None:
    raise NotSupportedError(
        f"{name} has no forward-mode derivative: use backward, or detach its inputs"
    )


def _function(name: str, **methods: Any) -> Any:
    methods |= {"backward": _backward, "jvp": partial(_refuse_tangents, name)}
    members = {key: staticmethod(each) for key, each in methods.items()}
    return type(name, (torch.autograd.Function,), members | {"generate_vmap_rule": True})


def _plain_function(name: str, forward: Callable[..., Any]) -> Any:
    """Function.apply would spend microseconds on what only torch.func needs."""
    function = _function(name, forward=forward)
    # The engine calls this, and PyTorch's own would look for `backward` in two frames of Python.
    function._backward_cls.apply = lambda ctx, *incoming: backward(apply, ctx, *incoming)
    return super(torch.autograd.Function, function).apply


def _define(operation: Operation) -> None:
    name, count = operation.name, len(operation.required)
    if name in OPERATORS:
        return
    # A wrapped program's names are its user's, and may be anything.
    names = (
        operation.arrays if operation.is_ours else [f"a{i}" for i in range(len(operation.arrays))]
    )
    tensors = [f"Tensor {x}" for x in names[:count]] + [f"Tensor? {x}" for x in names[count:]]
    results = ", ".join(["Tensor"] * len(operation.results))
    results = f"({results})" if len(operation.results) > 1 else results
    _library.define(f"{name}({', '.join((*tensors, *operation.options))}) -> {results}")
    OPERATORS[name] = operator = getattr(torch.ops.cudnnfe, name).default
    operator._op = Shortcut(operation, operator)  # before anything has taken its hash from that
    for device in ("CUDA", "CPU"):  # for the CPU it raises our error
        _library.impl(name, partial(_real, name), device)
    full = f"cudnnfe::{name}"

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        _save(name, ctx, inputs, output)

    def save_for_both(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_forward(*_save(name, ctx, inputs, output))  # or vmap fails before `jvp`

    torch.library.register_fake(full, partial(_fake, name), lib=_library)
    torch.library.register_vmap(full, partial(_mapped, name), lib=_library)
    torch.library.register_autograd(full, _backward, setup_context=save, lib=_library)
    FUNCTIONS[name] = _plain_function(name, partial(record, operation))
    TRANSFORMABLE[name] = _function(
        name, forward=lambda *xs: OPERATORS[name](*xs), setup_context=save_for_both
    ).apply


FUNCTIONS.shared = _plain_function("wrapped", lambda ctx, *xs: record(xs[-1], ctx, *xs[:-1]))
register_all()
for_each_operation(_define)
