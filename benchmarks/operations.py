"""`fe.ops` against PyTorch's own functions, eager and compiled."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

import cudnnfe as fe
from cudnnfe.runtime.storage import entries

from .figures import Figure, Unavailable, require_agreement
from .machine import cuda_torch
from .timing import compare, compare_on_gpu, repeat

LARGE, MEDIUM, TINY = (8192, 4096), (1025, 2048), (4, 64)
LOGITS, LONG_ROW = (4096, 50_304), (1, 131_072)
BATCH, CHANNELS, LENGTH, WIDTH, MIXER_WIDTH = 8, 2048, 4096, 4, 7
ROUNDS, CALLS_PER_ROUND = 9, 5
FORWARD, RECORDING, BACKWARD, BOTH = "forward", "forward for gradients", "backward", "both ways"


class Contest(NamedTuple):
    """Two functions of the same arrays, and what to time, with its target against eager PyTorch."""

    title: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    on_gpu: Mapping[str, float | None] = {FORWARD: None, BACKWARD: None}
    in_a_loop: Mapping[str, float | None] = {}  # wall time, which for tiny arrays is the host's


def _row_contests(torch: Any) -> Iterator[Contest]:
    functional, ops = torch.nn.functional, fe.ops

    def norm(name: str, shape: tuple[int, int], parameters: int, **timed: Any) -> Contest:
        def of(module: Any) -> Callable[..., Any]:
            function = getattr(module, name)
            return lambda x, *others: function(x, shape[1:], *others, eps=1e-5)

        shapes = [shape, *[shape[1:]] * parameters]
        return Contest(f"{name} {list(shape)}", of(ops), of(functional), shapes, **timed)

    def softmax(name: str, shape: tuple[int, int], **timed: Any) -> Contest:
        ours, theirs = getattr(ops, name), getattr(torch, name)
        title = f"{name} {list(shape)}"
        return Contest(title, lambda x: ours(x, -1), lambda x: theirs(x, -1), [shape], **timed)

    host: dict[str, Any] = {"on_gpu": {}, "in_a_loop": {FORWARD: 1.0, RECORDING: 1.2, BOTH: 1.3}}
    yield norm("layer_norm", LARGE, 2, on_gpu={FORWARD: 1.05, BACKWARD: None})
    yield norm("layer_norm", MEDIUM, 2, on_gpu={BOTH: 1.1}, in_a_loop={BOTH: 1.1})
    yield norm("layer_norm", TINY, 2, **host)
    yield norm("rms_norm", LARGE, 1)
    yield norm("rms_norm", TINY, 1, **host)
    row = LARGE[1:]
    yield Contest(
        f"layer_norm, residual, GELU {list(LARGE)}",
        lambda x, r, w, b: ops.layer_norm(x, row, w, b, residual=r, activation="gelu"),
        lambda x, r, w, b: functional.gelu(functional.layer_norm(x + r, row, w, b)),
        [LARGE, LARGE, row, row],
        {FORWARD: 0.7, BACKWARD: 1.0},
    )
    for name in ("softmax", "log_softmax"):
        yield softmax(name, LARGE, on_gpu={FORWARD: None, BACKWARD: 1.0})
        yield softmax(name, LOGITS, on_gpu={FORWARD: 1.0, BACKWARD: None})
        yield softmax(name, LONG_ROW, on_gpu={FORWARD: 1.2})
        yield softmax(name, TINY, **host)


def _convolution_contests(torch: Any) -> list[Contest]:
    functional, silu = torch.nn.functional, torch.nn.functional.silu

    def convolve(x: Any, weight: Any, bias: Any = None) -> Any:
        channels, width = weight.shape
        y = functional.conv1d(x, weight[:, None], bias, padding=width - 1, groups=channels)
        return y[..., : x.shape[-1]]

    def block(x: Any, projection: Any, mixer: Any, skip: Any) -> Any:
        p = convolve(x, projection)
        gated = p[:, 1::3] * p[:, 2::3]
        return p[:, 0::3] * (convolve(gated, mixer) + skip[:, None] * gated)

    return [
        Contest(
            "causal_conv1d, SiLU",
            partial(fe.ops.causal_conv1d, activation="silu"),
            lambda x, w, b: silu(convolve(x, w, b)),
            [(BATCH, CHANNELS, LENGTH), (CHANNELS, WIDTH), (CHANNELS,)],
            {FORWARD: 0.5, BACKWARD: None},
        ),
        Contest(
            "causal_conv1d_nwh, SiLU",
            partial(fe.ops.causal_conv1d_nwh, activation="silu"),
            lambda x, w, b: silu(convolve(x.mT, w.T, b)).mT,
            [(BATCH, LENGTH, CHANNELS), (WIDTH, CHANNELS), (CHANNELS,)],
        ),
        Contest(
            "b2b_causal_conv1d",
            fe.ops.b2b_causal_conv1d,
            block,
            [
                (BATCH, 3 * CHANNELS, LENGTH),
                (3 * CHANNELS, WIDTH),
                (CHANNELS, MIXER_WIDTH),
                (CHANNELS,),
            ],
        ),
    ]


def _normal(torch: Any, *shapes: tuple[int, ...]) -> list[Any]:
    return [torch.randn(each, dtype=torch.bfloat16, device="cuda") for each in shapes]


def _works(torch: Any, function: Any, arrays: list[Any], dy: Any) -> dict[str, Callable[[], Any]]:
    leaves = [each.detach().requires_grad_() for each in arrays]
    return {
        FORWARD: partial(function, *arrays),
        RECORDING: partial(function, *leaves),
        BACKWARD: partial(torch.autograd.grad, function(*leaves), leaves, dy, retain_graph=True),
        BOTH: lambda: torch.autograd.grad(function(*leaves), leaves, dy),
    }


def _figures(contest: Contest, torch: Any) -> Iterator[Figure]:
    arrays = _normal(torch, *contest.shapes)
    (dy,) = _normal(torch, contest.ours(*arrays).shape)
    ours = _works(torch, contest.ours, arrays, dy)
    torch.compiler.reset()
    peers = {
        "PyTorch": contest.theirs,
        "torch.compile": torch.compile(contest.theirs, dynamic=False),
    }
    for against, function in peers.items():
        theirs = _works(torch, function, arrays, dy)
        for mine, other in (
            (ours[FORWARD](), theirs[FORWARD]()),
            (ours[BOTH]()[0], theirs[BOTH]()[0]),
        ):
            require_agreement(f"against {against}, {contest.title}", mine, other)
        for clock, targets in (("GPU", contest.on_gpu), ("wall", contest.in_a_loop)):
            for work, target in targets.items():
                if clock == "GPU":
                    timed = compare_on_gpu(ours[work], theirs[work], torch, ROUNDS, CALLS_PER_ROUND)
                else:
                    mine, other = (partial(repeat, each[work], torch) for each in (ours, theirs))
                    timed = compare(mine, other, ROUNDS)
                group, bound = (
                    f"Operations, {clock} time, {work}",
                    target if against == "PyTorch" else None,
                )
                yield Figure(
                    group, contest.title, "µs", against=against, target=bound, **timed._asdict()
                )


def operations() -> Iterator[Figure]:
    """Compare each operation, in alternating rounds, with nothing tuned in the store."""
    torch = cuda_torch()
    torch.manual_seed(0)
    # A compiled backward that may reuse its saved tensors cannot be run again.
    reruns = import_module("torch._functorch.config").patch(donated_buffer=False)
    try:
        with patch.dict(os.environ, {entries.VARIABLE: entries.OFF}), reruns:
            for contest in _row_contests(torch):
                yield from _figures(contest, torch)
            for contest in _convolution_contests(torch):
                yield from _figures(contest, torch)
    except fe.VersionError as error:
        raise Unavailable(error.args[0]) from None
