"""`fe.ops` against PyTorch's own functions, and what changing shapes cost a layer norm."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean
from time import perf_counter
from typing import Any, NamedTuple

import cudnnfe as fe
from cudnnfe.ops import graphs, plans
from cudnnfe.ops.arrays import BFLOAT16

from .figures import BenchmarkError, Figure, Unavailable
from .machine import cuda_torch, shared_handle
from .timing import compare, compare_on_gpu

ROWS, COLUMNS = 8192, 4096
BATCH, CHANNELS, LENGTH, WIDTH, MIXER_WIDTH = 8, 2048, 4096, 4, 7
ROUNDS, CALLS_PER_ROUND = 9, 5
TOLERANCE = 0.02  # of the norm of the result: PyTorch rounds to bfloat16 between its calls
ROW_COUNTS, PLANS_TIMED = 200, 3


class Contest(NamedTuple):
    """Two functions of the same arrays."""

    title: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    target: float | None = None


def _row_contests(torch: Any) -> list[Contest]:
    functional, ops = torch.nn.functional, fe.ops
    matrix, row = (ROWS, COLUMNS), (COLUMNS,)
    return [
        Contest(
            "layer_norm",
            lambda x, w, b: ops.layer_norm(x, row, w, b),
            lambda x, w, b: functional.layer_norm(x, row, w, b),
            [matrix, row, row],
            1.05,
        ),
        Contest(
            "layer_norm, residual, GELU",
            lambda x, r, w, b: ops.layer_norm(x, row, w, b, residual=r, activation="gelu"),
            lambda x, r, w, b: functional.gelu(functional.layer_norm(x + r, row, w, b)),
            [matrix, matrix, row, row],
            0.7,
        ),
        Contest(
            "rms_norm",
            lambda x, w: ops.rms_norm(x, row, w),
            lambda x, w: functional.rms_norm(x, row, w, 1e-5),
            [matrix, row],
        ),
        Contest("softmax", ops.softmax, partial(torch.softmax, dim=-1), [matrix]),
        Contest("log_softmax", ops.log_softmax, partial(torch.log_softmax, dim=-1), [matrix]),
    ]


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
            0.5,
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


def _repeat(work: Callable[[], object], torch: Any, calls: int) -> None:
    for _ in range(calls):
        work()
    torch.cuda.synchronize()


def _figures(contest: Contest, torch: Any) -> Iterator[Figure]:
    make = partial(torch.randn, dtype=torch.bfloat16, device="cuda")
    arrays = [make(shape) for shape in contest.shapes]
    leaves = [each.detach().requires_grad_() for each in arrays]
    sides = contest.ours, contest.theirs
    results = [side(*leaves) for side in sides]
    dy = make(results[0].shape)
    forward = [partial(side, *arrays) for side in sides]
    backward = [partial(torch.autograd.grad, y, leaves, dy, retain_graph=True) for y in results]
    for ours, theirs in (results, [gradients()[0] for gradients in backward]):
        if not (ours - theirs).float().norm() <= TOLERANCE * theirs.float().norm():
            raise BenchmarkError(f"{contest.title} and PyTorch disagree")
    row = partial(Figure, title=contest.title, unit="µs", against="PyTorch")
    for direction, (ours, theirs) in {"forward": forward, "backward": backward}.items():
        timed = compare_on_gpu(ours, theirs, torch, ROUNDS, CALLS_PER_ROUND)
        target = contest.target if direction == "forward" else None
        yield row(f"Operations {direction}, GPU time", target=target, **timed._asdict())
    ours, theirs = (partial(_repeat, work, torch) for work in forward)
    timed = compare(ours, theirs, ROUNDS, calls=50 if len(dy.shape) == 2 else CALLS_PER_ROUND)
    yield row("Operations forward, wall time in a loop", target=contest.target, **timed._asdict())


def operations() -> Iterator[Figure]:
    """Compare each operation, forward and backward, in alternating rounds."""
    torch = cuda_torch()
    torch.manual_seed(0)
    try:
        for contest in _row_contests(torch) + _convolution_contests(torch):
            yield from _figures(contest, torch)
    except fe.VersionError as error:
        raise Unavailable(error.args[0]) from None


def changing_shapes() -> Iterator[Figure]:
    """Time a cold layer norm over many row counts, against a plan compiled for each."""
    torch, handle = cuda_torch(), shared_handle()
    x = torch.randn(ROWS, COLUMNS, dtype=torch.bfloat16, device="cuda")
    counts = random.Random(0).sample(range(1, ROWS + 1), ROW_COUNTS)
    family = graphs.Forward(
        True, False, None, COLUMNS, BFLOAT16, None, BFLOAT16, BFLOAT16, BFLOAT16
    )

    def plan_seconds(rows: int) -> float:
        start = perf_counter()
        builder = fe.OperationGraphBuilder().setHandle(handle)
        fe.build_plan(builder.setOperationGraph(family.operations(rows)).build())
        return perf_counter() - start

    plan_seconds(ROWS)  # the first also loads the compiler
    each_plan = mean(map(plan_seconds, counts[:PLANS_TIMED]))
    fe.ops.softmax(x)  # registers the operators
    plans.forget()
    start = perf_counter()
    for rows in counts:
        fe.ops.layer_norm(x[:rows], COLUMNS, x[0], x[1])
    torch.cuda.synchronize()
    ours, theirs = perf_counter() - start, each_plan * ROW_COUNTS
    yield Figure(
        "Layer norm with changing shapes",
        f"{ROW_COUNTS} row counts, from cold",
        "s",
        ours,
        f"{ROW_COUNTS} plans",
        theirs,
        ours / theirs,
        target=0.1,
        note=f"the plans' time is {ROW_COUNTS} times the mean of {PLANS_TIMED}",
    )
