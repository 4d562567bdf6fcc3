"""Calls of the norms and the softmaxes, at sizes, axes and layouts of every kind."""

from random import Random
from typing import NamedTuple

NORMS, SOFTMAXES = ("layer_norm", "rms_norm"), ("softmax", "log_softmax")


class Call(NamedTuple):
    """x has its axes in memory in `order`, and a `gap` of elements after each innermost run."""

    name: str
    shape: tuple[int, ...]
    axis: int = -1
    dtype: str = "bfloat16"
    order: tuple[int, ...] = ()
    gap: int = 0

    def __str__(self) -> str:
        notes = [f"{self.name} {list(self.shape)}", self.dtype]
        notes += [f"axis {self.axis}"] * (self.axis != -1)
        notes += [f"order {list(self.order)}"] * bool(self.order)
        return ", ".join(notes + [f"gap {self.gap}"] * bool(self.gap))


ONCE_SLOW = [
    Call("layer_norm", (200_704, 96)),
    Call("layer_norm", (16_384, 1001)),
    Call("layer_norm", (4095, 12_288)),
    Call("rms_norm", (524_288, 64)),
    Call("softmax", (65_536, 64), 0),
    Call("softmax", (64, 1024, 512), 1),
]


def _size(random: Random, least_bits: float, most_bits: float) -> int:
    """Draw a size evenly over its logarithm. Two in three are rounded as a model's would be."""
    size = int(2 ** random.uniform(least_bits, most_bits))
    unit = random.choice([1, 8, 64])
    return size - size % unit if size > unit else size


def _drawn(random: Random) -> Call:
    name = random.choice(NORMS + SOFTMAXES)
    dtype = random.choice(["bfloat16", "bfloat16", "float16", "float32"])
    width = _size(random, 4, 15 if name in NORMS else 17)
    rows = max(int(2 ** random.uniform(18, 26)) // width, 1)
    inner = min(_size(random, 2, 12), rows)
    outer, layout = rows // inner, random.random()
    if name in SOFTMAXES and random.random() < 0.4:
        return Call(name, (outer, width, inner), 1, dtype, (0, 2, 1) * (layout < 0.2))
    if layout < 0.2:
        return Call(name, (outer, inner, width), -1, dtype, random.choice([(0, 2, 1), (1, 0, 2)]))
    return Call(name, (rows, width), -1, dtype, gap=random.choice([3, 64]) * (layout < 0.3))


def seeded(seed: int, count: int = 100) -> list[Call]:
    """Draw calls of 2**18 to 2**26 elements."""
    random = Random(seed)
    return [_drawn(random) for _ in range(count)]
