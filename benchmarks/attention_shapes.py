"""Attention at the shapes of real models, and at seeded ones, against eager PyTorch."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

import cudnnfe as fe
from cudnnfe.ops import fitting

from .figures import Figure, require_agreement
from .machine import cuda_torch
from .timing import compare_on_gpu

ROUNDS, CALLS_PER_ROUND, SEEDED = 5, 5, 40
Work = Callable[[], Any]


class Shape(NamedTuple):
    """`groups` counts k's heads. `in_tokens` names the matrices whose heads lie within tokens."""

    batch: int
    heads: int
    groups: int
    queries: int
    keys: int
    width: int
    causal: bool = False
    masked: bool = False
    in_tokens: str = ""

    def __str__(self) -> str:
        words = [f"{[self.batch, self.heads, self.queries, self.width]}"]
        words += [f"{self.keys:,} keys"] * (self.keys != self.queries)
        words += [f"{self.groups} key heads"] * (self.groups != self.heads)
        words += ["causal"] * self.causal + ["padding mask"] * self.masked
        return ", ".join(words + [f"{self.in_tokens} by token"] * bool(self.in_tokens))


OF_MODELS = [
    Shape(64, 12, 12, 197, 197, 64, in_tokens="qkv"),
    Shape(64, 12, 12, 197, 197, 64, in_tokens="q"),
    Shape(4, 32, 8, 1100, 1100, 128, causal=True),
    Shape(16, 8, 8, 4096, 77, 40),
    Shape(32, 12, 12, 300, 300, 64, masked=True),
    *(Shape(1, 32, 8, 1, keys, 128) for keys in (4096, 4000, 32_000)),
    Shape(32, 32, 8, 1, 2100, 128, masked=True),
]


def seeded(seed: int) -> Shape:
    """Draw a shape of self-attention, cross-attention or decoding."""
    random = Random(seed)
    heads, width = random.choice((8, 12, 16, 24, 32, 64)), random.choice((64, 64, 80, 96, 128, 128))
    groups = random.choice([n for n in (heads, heads, heads // 4, 8, 4) if heads % n == 0])
    length, kind = int(2 ** random.uniform(6, 12)), random.choice(("self", "self", "cross", "one"))
    batch = max(int(2 ** random.uniform(16, 18.5)) // (heads * length), 1)
    queries, keys = length, random.randint(20, 1500) if kind == "cross" else length
    if kind == "one":
        queries, keys, batch = 1, 8 * length + random.randrange(8), random.choice((1, 2, 5, 16, 48))
    mask = random.choice(("", "", "padding", "causal", "causal")[: 5 if kind == "self" else 3])
    options = mask == "causal", mask == "padding", random.choice(("", "qkv"))
    return Shape(batch, heads, groups, queries, keys, width, *options)


def works(torch: Any, shape: Shape) -> dict[str, tuple[Work, Work]]:
    """Give our work and PyTorch's in each direction, on the same arrays."""

    def matrix(name: str, heads: int, rows: int) -> Any:
        x = torch.randn(shape.batch, heads, rows, shape.width, device="cuda").bfloat16()
        return x.transpose(1, 2).contiguous().transpose(1, 2) if name in shape.in_tokens else x

    q, do = (matrix("q", shape.heads, shape.queries) for _ in range(2))
    inputs, mask = [q, *(matrix(name, shape.groups, shape.keys) for name in "kv")], None
    if shape.masked:
        lengths = torch.randint(shape.keys // 2, shape.keys, (shape.batch, 1, 1, 1), device="cuda")
        mask = torch.where(torch.arange(shape.keys, device="cuda") < lengths, 0, -torch.inf).to(q)
    ours = partial(fe.ops.attention, causal=shape.causal, bias=mask)
    options = {"is_causal": shape.causal, "enable_gqa": shape.groups != shape.heads}
    theirs = partial(torch.nn.functional.scaled_dot_product_attention, attn_mask=mask, **options)
    leaves = [each.detach().requires_grad_() for each in inputs]

    def both_ways(attend: Callable[..., Any]) -> Any:
        return torch.autograd.grad(attend(*leaves), leaves, do)[0]

    found: dict[str, tuple[Work, Work]] = {
        "forward": (partial(ours, *inputs), partial(theirs, *inputs))
    }
    if shape.queries > 1:
        found["both ways"] = partial(both_ways, ours), partial(both_ways, theirs)
    return found


def figures_of(torch: Any, group: str, shape: Shape) -> Iterator[Figure]:
    """Time a shape that has come back often enough to have its own plans."""
    for direction, (ours, theirs) in works(torch, shape).items():
        for _ in range(2):  # for the forward's plan, and the backward's
            for _ in range(fitting.calls_needed()):
                ours()
            fitting.wait()
        require_agreement(f"attention at {shape}", ours(), theirs())
        timed = compare_on_gpu(ours, theirs, torch, ROUNDS, CALLS_PER_ROUND)._asdict()
        yield Figure(
            f"{group}, {direction}", str(shape), "µs", against="eager", target=1.15, **timed
        )


def _section(torch: Any, group: str, shapes: list[Shape]) -> Iterator[Figure]:
    figures = [figure for shape in shapes for figure in figures_of(torch, group, shape)]
    yield from sorted(figures, key=lambda each: each.group)
    mean = geometric_mean(each.ratio or 0 for each in figures)
    yield Figure(group, "geometric mean against PyTorch", "times", mean, target=1.0)


def new_batches(torch: Any) -> Iterator[Figure]:
    """Time the first call at each batch size, after one call at another."""

    def milliseconds(batch: int) -> float:
        x = (
            torch.randn(batch, 200, 6, 64, device="cuda")
            .bfloat16()
            .transpose(1, 2)
            .requires_grad_()
        )
        torch.cuda.synchronize()
        start = perf_counter()
        torch.autograd.grad(fe.ops.attention(x, x, x), x, x)
        torch.cuda.synchronize()
        return (perf_counter() - start) * 1e3

    milliseconds(16)
    gc.collect()  # or Python's pass over all that PyTorch imported would count as a stall
    worst = max(milliseconds(batch) for batch in range(64, 1, -1))
    title, note = "the longest first call, both ways", "batches of 2 to 64, after one of 16"
    yield Figure("Attention with changing batches", title, "ms", worst, target=10, note=note)


def attention_shapes() -> Iterator[Figure]:
    """Measure GPU time in bfloat16."""
    torch = cuda_torch()
    torch.manual_seed(0)
    yield from _section(torch, "Attention in models", OF_MODELS)
    yield from new_batches(torch)
    yield from _section(torch, "Attention at seeded shapes", [*map(seeded, range(SEEDED))])
