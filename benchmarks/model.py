"""A GPT's training step with `fe.ops`, against the same in plain PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from samples.operations.gpt import initial_weights, loss

from .figures import BenchmarkError, Figure
from .machine import cuda_torch
from .processes import in_new_processes
from .timing import compare, repeat

LAYERS, WIDTHS, VOCABULARY, BATCH, LENGTH = 4, (768, 2048), 50_304, 8, 1024
ROUNDS, STEPS_PER_ROUND = 10, 2


def _peak_megabytes(torch: Any, step: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    step()
    return float(torch.cuda.max_memory_allocated()) / 1e6


def _ready(width: int, compiled: bool) -> Callable[[], list[Figure]]:
    torch = cuda_torch()
    placed = {"device": "cuda", "dtype": torch.bfloat16}
    weights = initial_weights(LAYERS, width, VOCABULARY, LENGTH, **placed)
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH + 1), device="cuda")
    function = torch.compile(loss, fullgraph=True, dynamic=False) if compiled else loss

    def step(ours: bool) -> Any:
        value = function(ours, weights, tokens)
        torch.autograd.grad(value, [*weights.values()])
        return value

    sides = partial(step, True), partial(step, False)
    if not abs(sides[0]() / sides[1]() - 1) < 0.02:
        raise BenchmarkError("the two GPTs' losses differ")
    mode, against = ("compiled", "torch.compile") if compiled else ("eager", "PyTorch")
    row = partial(Figure, f"A GPT step, {LAYERS} layers of width {width:,}", against=against)
    torch.cuda.empty_cache()

    def race() -> Iterator[Figure]:
        loops = (partial(repeat, each, torch) for each in sides)
        timed = compare(next(loops), next(loops), ROUNDS, calls=STEPS_PER_ROUND)
        yield row(f"{mode}, wall time", "µs", target=1.0, **timed._asdict())
        ours, theirs = (_peak_megabytes(torch, each) for each in sides)
        yield row(
            f"{mode}, peak memory", "MB", ours, theirs=theirs, ratio=ours / theirs, target=1.0
        )
        torch.cuda.empty_cache()

    return lambda: [*race()]


def model() -> Iterator[Figure]:
    """Compare the forward and backward passes at each width, eager and compiled."""
    cuda_torch()
    jobs = [partial(_ready, *each) for each in product(WIDTHS, (False, True))]
    for figures in in_new_processes(jobs):
        yield from figures
