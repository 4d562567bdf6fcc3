"""`fe.ops.attention` against PyTorch: its errors, its speed, and what a new length costs."""

import gc
import random
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import cudnnfe as fe

from .attention_cases import ALONE, combination, error_ratios
from .figures import Figure, Unavailable, require_agreement
from .machine import cuda_torch
from .timing import compare, compare_on_gpu

BATCH, HEADS, LENGTH, WIDTH = SHAPE = 4, 16, 4096, 128
WINDOW, SOFT_CAP, PAGE = 1024, 30.0, 64
ROUNDS, CALLS_PER_ROUND, COMBINATIONS, NEW_LENGTHS = 9, 5, 12, 200
Attend = Callable[..., Any]


def _normal(torch: Any, *shape: int) -> Any:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def _sections(*parts: Callable[[Any], Iterator[Figure]]) -> Iterator[Figure]:
    torch = cuda_torch()
    torch.manual_seed(0)
    try:
        for part in parts:
            yield from part(torch)
    except fe.VersionError as error:
        raise Unavailable(error.args[0]) from None


def _errors(torch: Any) -> Iterator[Figure]:
    groups = {"each option alone": ALONE, "combinations": [*map(combination, range(COMBINATIONS))]}
    for title, cases in groups.items():
        found = [
            (ratio if ratio == ratio else float("inf"), f"{name} of {case}")
            for case in cases
            for name, ratio in error_ratios(case.enlarged(), torch.bfloat16, "cuda").items()
        ]
        worst, where = max(found)
        note = f"the worst of {len(cases)} cases: {where}"
        group = "Attention, error against float64 over PyTorch's"
        yield Figure(group, title, "times", float(worst), target=2, note=note)


def _contest(torch: Any, title: str, ours: Attend, rivals: dict[str, Attend]) -> Iterator[Figure]:
    """Time the forward and the backward, each against the rival that is fastest at it."""
    *inputs, do = (_normal(torch, *SHAPE) for _ in range(4))
    leaves = [each.detach().requires_grad_() for each in inputs]

    def works(attend: Attend) -> dict[str, Callable[[], Any]]:
        gradients = partial(torch.autograd.grad, attend(*leaves), leaves, do, retain_graph=True)
        return {"forward": partial(attend, *inputs), "backward": lambda: gradients()[0]}

    mine, theirs = works(ours), {name: works(attend) for name, attend in rivals.items()}
    for direction, work in mine.items():
        timed = {}
        for name, other in theirs.items():
            what = f"against {name}, the {direction} of {title} attention"
            require_agreement(what, work(), other[direction]())
            timed[name] = compare_on_gpu(work, other[direction], torch, ROUNDS, CALLS_PER_ROUND)
        best = min(timed, key=lambda name: timed[name].theirs)
        group = f"Attention {direction} at {list(SHAPE)}, GPU time"
        yield Figure(group, title, "µs", against=best, target=1.0, **timed[best]._asdict())


def _against_backends(torch: Any) -> Iterator[Figure]:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def through(backend: Any, causal: bool, *inputs: Any) -> Any:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal)

    backends = {
        "PyTorch's cuDNN": SDPBackend.CUDNN_ATTENTION,
        "PyTorch's FlashAttention": SDPBackend.FLASH_ATTENTION,
    }
    for title, causal in (("unmasked", False), ("causal", True)):
        rivals: dict[str, Attend] = {n: partial(through, x, causal) for n, x in backends.items()}
        yield from _contest(torch, title, partial(fe.ops.attention, causal=causal), rivals)


def _against_flex(torch: Any) -> Iterator[Figure]:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def blocks(window: int) -> Any:
        def seen(entry: Any, head: Any, query: Any, key: Any) -> Any:
            return (query >= key) & (query - key < window)

        return create_block_mask(seen, None, None, LENGTH, LENGTH, "cuda")

    def capped(score: Any, entry: Any, head: Any, query: Any, key: Any) -> Any:
        return SOFT_CAP * torch.tanh(score / SOFT_CAP)

    flex = torch.compile(flex_attention, dynamic=False)
    contests: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        f"window of {WINDOW}": ({"window": WINDOW}, {"block_mask": blocks(WINDOW)}),
        "causal, soft cap": (
            {"causal": True, "soft_cap": SOFT_CAP},
            {"block_mask": blocks(LENGTH), "score_mod": capped},
        ),
    }
    # A compiled backward that runs twice must not write over what the forward saved.
    with torch._functorch.config.patch(donated_buffer=False):
        for title, (ours, theirs) in contests.items():
            rivals: dict[str, Attend] = {"compiled FlexAttention": partial(flex, **theirs)}
            yield from _contest(torch, title, partial(fe.ops.attention, **ours), rivals)


def _decoding(torch: Any) -> Iterator[Figure]:
    batch, groups = 32, HEADS // 2
    pages = batch * LENGTH // PAGE
    q, (k, v) = _normal(torch, batch, 32, 1, WIDTH), _normal(torch, 2, pages, groups, PAGE, WIDTH)
    table = torch.randperm(pages, device="cuda").int().view(batch, -1)
    lengths = torch.full((batch,), LENGTH, dtype=torch.int32, device="cuda")
    ours = partial(fe.ops.attention, q, k, v, page_table=table, seq_len_kv=lengths)
    timed = compare_on_gpu(ours, partial(torch.empty_like(k).copy_, k), torch, ROUNDS, 20)
    yield Figure(
        "Attention, paged decoding, GPU time",
        f"{batch} sequences of {LENGTH} keys",
        "µs",
        against="a copy that moves as many bytes",
        note=f"it reads {2 * k.nbytes / timed.ours / 1e3:,.0f} GB/s",
        **timed._asdict(),
    )


def _host_time(torch: Any) -> Iterator[Figure]:
    def loop(work: Callable[[], object], calls: int) -> None:
        for _ in range(calls):
            work()

    for length in (128, 100):
        inputs = [_normal(torch, 1, 2, length, 64) for _ in "qkv"]
        ours = partial(fe.ops.attention, *inputs, causal=True)
        theirs = partial(torch.nn.functional.scaled_dot_product_attention, *inputs, is_causal=True)
        timed = compare(partial(loop, ours), partial(loop, theirs), 30, torch.cuda.synchronize)
        group, title = "Attention, host time a call", f"length {length}"
        yield Figure(group, title, "µs", against="PyTorch", target=1.0, **timed._asdict())


def _new_lengths(torch: Any) -> Iterator[Figure]:
    def attend(x: Any) -> float:
        torch.cuda.synchronize()
        start = perf_counter()
        fe.ops.attention(x, x, x, causal=True)
        torch.cuda.synchronize()
        return (perf_counter() - start) * 1e3

    def stall(length: int) -> float:
        """Time a length's first call, less the GPU's time for a second one."""
        first = attend(x := _normal(torch, BATCH, HEADS, length, WIDTH))
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        torch.cuda._sleep(1_000_000)
        events[0].record()
        fe.ops.attention(x, x, x, causal=True)
        events[1].record()
        events[1].synchronize()
        return first - float(events[0].elapsed_time(events[1]))

    for length in (2**power - less for power in range(12, 6, -1) for less in (0, 1)):
        stall(length)
    gc.collect()  # or Python's pass over all that PyTorch imported would count as a stall
    worst = max(map(stall, random.Random(0).sample(range(2, LENGTH + 1), NEW_LENGTHS)))
    group, note = "Attention with changing lengths", "after a warm-up of 12 lengths"
    yield Figure(group, f"the longest stall of {NEW_LENGTHS}", "ms", worst, target=5, note=note)


def attention() -> Iterator[Figure]:
    """Measure speed. What needs PyTorch's compiler comes last."""
    return _sections(_against_backends, _decoding, _host_time, _new_lengths, _against_flex)


def attention_errors() -> Iterator[Figure]:
    """Measure accuracy, which compiles a plan or two for each case."""
    return _sections(_errors)
