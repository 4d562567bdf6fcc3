"""The norms and the softmaxes at many shapes, against the faster of eager and compiled PyTorch."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import cudnnfe as fe

from .figures import Figure, require_agreement
from .machine import cuda_torch
from .processes import in_shares
from .slice_cases import NORMS, ONCE_SLOW, Call, seeded
from .timing import time_on_gpu

SEED = 2  # the kernels' rules were set on seed 1
ROUNDS, CALLS_PER_ROUND, CALLS_IN_A_JIT = 3, 4, 20
FORWARD, BOTH = WAYS = "forward", "both ways"
RIVALS = "eager", "torch.compile"
Work = Callable[[], Any]


def _function(call: Call, module: Any) -> Callable[..., Any]:
    function, axis, row = getattr(module, call.name), call.axis, call.shape[-1:]
    if call.name in NORMS:
        return lambda x, *parameters: function(x, row, *parameters, eps=1e-5)
    return lambda x: function(x, axis)


def _arrays(call: Call, torch: Any, device: str = "cuda") -> list[Any]:
    """Draw dy, x and the parameters."""
    normal = partial(torch.randn, dtype=getattr(torch, call.dtype), device=device)
    order = call.order or range(len(call.shape))
    *outer, inner = (call.shape[axis] for axis in order)
    x = normal(*outer, inner + call.gap)[..., :inner].movedim(tuple(range(len(order))), (*order,))
    count = {"layer_norm": 2, "rms_norm": 1}.get(call.name, 0)
    return [normal(call.shape), x, *(normal(call.shape[-1]) for _ in range(count))]


def _in_pytorch(function: Callable[..., Any], torch: Any, dy: Any, *arrays: Any) -> list[Work]:
    leaves = [each.detach().requires_grad_() for each in arrays]
    forward = partial(function, *leaves)
    return [forward, lambda: torch.autograd.grad(forward(), leaves, dy)]


def _in_cupy(call: Call, *tensors: Any) -> list[Work]:
    """CuPy has no autograd, and takes float16 for bfloat16."""
    given = (x.half() if call.dtype == "bfloat16" else x for x in tensors)
    dy, *arrays = map(import_module("cupy").from_dlpack, given)
    forward = partial(_function(call, fe.ops), *arrays)
    backward = partial(getattr(fe.ops, f"{call.name}_backward"), dy)
    if call.name in NORMS:
        return [forward, lambda: (forward(), backward(arrays[0], call.shape[-1:], *arrays[1:]))]
    return [forward, lambda: backward(forward(), call.axis)]


def _in_jax(call: Call, *tensors: Any) -> list[Work]:
    """Chain many calls in one jit, on row-major arrays, which are all that JAX has."""
    jax, function = import_module("jax"), _function(call, fe.ops)

    def chain(way: str, dy: Any, x: Any, *parameters: Any) -> Any:
        for _ in range(CALLS_IN_A_JIT):
            if way == FORWARD:
                x = function(x, *parameters)
            else:
                x, backward = jax.vjp(function, x, *parameters)
                dy = backward(dy)[0]
        return x if way == FORWARD else (x, dy)

    def work(jitted: Any) -> Any:
        return jax.block_until_ready(jitted(*arrays))

    arrays = [jax.numpy.from_dlpack(each.contiguous()) for each in tensors]
    return [partial(work, jax.jit(partial(chain, way))) for way in WAYS]


def _time_in_a_jit(work: Work) -> float:
    start = perf_counter()
    work()
    return (perf_counter() - start) * 1e6 / CALLS_IN_A_JIT


class Contest:
    """One call, with each side's forward and both ways compiled and ready to run."""

    def __init__(self, call: Call, torch: Any, libraries: Sequence[str]) -> None:
        self.call, self.torch, arrays = call, torch, _arrays(call, torch)
        theirs = _function(call, torch.nn.functional)
        functions = {"ours": _function(call, fe.ops), "eager": theirs}
        functions["torch.compile"] = torch.compile(theirs, dynamic=False)
        self.sides = {side: _in_pytorch(x, torch, *arrays) for side, x in functions.items()}
        sizes = (arrays[0].nbytes * passes // 2 for passes in (2, 5))  # as each way must move
        self.sides["a copy"] = [
            torch.empty(size, dtype=torch.uint8, device="cuda").clone for size in sizes
        ]
        makers = {"CuPy": _in_cupy, "JAX": _in_jax}
        self.sides |= {library: makers[library](call, *arrays) for library in libraries}
        for forward, both in self.sides.values():
            forward(), both()
        ours, eager = ([x(), *both()] for x, both in map(self.sides.get, ("ours", "eager")))  # type: ignore[misc]
        for found, expected in zip(ours, eager, strict=True):
            require_agreement(str(call), found, expected)

    def figures(self) -> Iterator[Figure]:
        """Time the sides in turn."""
        on_gpu = partial(time_on_gpu, torch=self.torch, calls=CALLS_PER_ROUND)
        clocks = {side: _time_in_a_jit if side == "JAX" else on_gpu for side in self.sides}
        for place, way in enumerate(WAYS):
            rounds = [
                {side: clocks[side](works[place]) for side, works in self.sides.items()}
                for _ in range(ROUNDS)
            ]
            times = {side: median(each[side] for each in rounds) for side in self.sides}
            rival = min(RIVALS, key=times.__getitem__)
            note = ", ".join(f"{side} {times[side]:,.1f} µs" for side in (*RIVALS, "a copy"))
            for side in (each for each in times if each not in (*RIVALS, "a copy")):
                group = f"{way}{f', through {side}' * (side != 'ours')}"
                numbers = times[side], rival, times[rival], times[side] / times[rival]
                yield Figure(group, str(self.call), "µs", *numbers, target=1.15, note=note)


def prepared() -> Any:
    """Return PyTorch, ready to compile many shapes beside other processes."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    torch = cuda_torch()
    config = import_module("torch._dynamo").config
    config.recompile_limit = config.accumulated_recompile_limit = 1024
    torch.manual_seed(0)
    return torch


def _ready(calls: Sequence[Call]) -> Callable[[], list[Figure]]:
    torch, libraries = prepared(), [each for each in ("CuPy", "JAX") if find_spec(each.lower())]
    contests = [Contest(call, torch, libraries) for call in calls]
    return lambda: [figure for contest in contests for figure in contest.figures()]


def slices() -> Iterator[Figure]:
    """Compare the GPU time of the calls that were once slow, and of 100 seeded ones."""
    cuda_torch()
    groups: dict[str, list[Figure]] = {}
    for figure in in_shares(_ready, [*ONCE_SLOW, *seeded(SEED)]):
        groups.setdefault(figure.group, []).append(figure)
    for group, figures in groups.items():
        yield from sorted(figures, key=lambda each: -(each.ratio or 0))
        mean = geometric_mean(each.ratio for each in figures if each.ratio)
        yield Figure(group, "geometric mean against PyTorch", "times", mean, target=1.0)
