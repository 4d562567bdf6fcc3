"""Softmax, its logarithm and their gradients, on the kernel of softmax.cu.

The graph API has no engine for a softmax alone. cudnnSoftmaxForward gives 0 for some slices that
are all -inf, takes one type throughout, and is slower than PyTorch on most rows.
"""

from collections.abc import Sequence
from math import gcd

from ..model.layout import ceiling, power_of_two
from .arrays import ALIGNMENT, FLOAT, ITEM_SIZES, Array
from .slices import MOST_THREADS, SECTOR, WARP, Slices, axes_of, slices_of
from .steps import C_TYPES, Steps, source_of

Arrays = Sequence[Array | None]  # x, None and y, or dy, y and dx

_THREADS = 256  # of a block, unless a slice needs more; half as many where slices are runs
# A thread loads into so many before it computes, or twice as many if that saves threads.
_REGISTERS = 16
_ACROSS = 4  # the most slices to a thread
_LONGEST = 1 << 30  # of a part, as the kernel counts its elements in an int
# Two launches read the arrays twice, and the second takes as long to start as so many elements do.
_TWICE, _LAUNCH = 1.4, 20_000


def _slices(arrays: Arrays, axis: int) -> Slices:
    shape = next(x.shape for x in arrays if x)
    axes = axes_of(shape or (1,), [x and (x.strides or (1,)) for x in arrays])
    return slices_of(axes.pop(axis), axes)


def _spaced(slices: Slices, vector: int, across: bool) -> list[bool]:
    """Tell for each array whether a vector's elements must be moved one by one."""
    inner, *outer = (*slices.others, slices.along) if across else (slices.along, *slices.others)
    shifts = not across and inner.strides[-1] == 1  # a vector then starts where the result's does
    return [
        step != 1 or any((x.strides[array] - shifts * x.strides[-1]) % vector for x in outer)
        for array, step in enumerate(inner.strides)
    ]


def _parts(units: int, tiles: int, elements: int) -> int:
    """Count the blocks to share a tile of so many elements, as few tiles leave the GPU idle."""
    if ceiling(tiles, units) * elements <= _TWICE * tiles * elements / units + _LAUNCH:
        return 1
    return max(2 * units // tiles, 2)


class _Threads:
    """How threads share the slices, in the terms of softmax.cu. Each number is a power of two."""

    def __init__(self, arrays: Arrays, slices: Slices, units: int) -> None:
        size, beside = slices.along.size, slices.others[0].size
        sizes = [ITEM_SIZES[x.dtype] if x else 0 for x in arrays]
        width, is_backward = min(filter(None, sizes)), bool(arrays[1])
        *inputs, result = (slices.is_transposed(place) for place in range(len(arrays)))
        self.across = across = result and any(inputs)
        vector = gcd(_ACROSS, beside) if across else ALIGNMENT // width
        if not across and size % vector and size < 4 * vector:  # which would be mostly edges
            vector = min(vector, 4 if size > 8 else 2)
        self.vector, self.spaced = vector, _spaced(slices, vector, across)
        self.edges = not across and bool(size % vector)
        run, side = (1, vector) if across else (vector, 1)  # of a vector, in elements and in slices
        self.teams, vectors = slices.total // side, ceiling(size, run)

        loaded = zip(sizes[:2], self.spaced, strict=False)
        registers = sum(vector if apart else ceiling(vector * n, 4) for n, apart in loaded if n)
        depth = max(_REGISTERS // registers, 1)
        is_deep = (
            (vector, width) == (_ACROSS, 2) if across else any(inputs) or vectors > _THREADS * depth
        )
        depth *= 2 if is_deep else 1

        # Threads lie side by side as the elements do, so that a warp takes whole sectors.
        lanes = max(power_of_two(ceiling(vectors, depth)), vector * self.edges)
        if result or any(inputs):
            segment = 2 * SECTOR if across else SECTOR if result else SECTOR // 2
            filling = (_THREADS if across else WARP) // lanes
            most = min(power_of_two(ceiling(beside, side)), WARP)
            apart, threads = min(max(segment // (side * width), filling), most), _THREADS
        else:
            lanes = max(lanes, min(SECTOR // (vector * width), power_of_two(size // run)))
            apart, threads = 1, _THREADS // 2
        depth = min(depth, power_of_two(ceiling(vectors, lanes)))
        is_large = is_backward and (not across or vector == _ACROSS)
        lanes = min(lanes, (MOST_THREADS if is_large else MOST_THREADS // 2) // apart)

        parts = _parts(units, ceiling(self.teams, apart), size * apart * side)
        if parts > 1:
            lanes = min(lanes, _THREADS // apart)
            while depth > 2 and parts * lanes * depth > 2 * vectors:
                depth //= 2
        self.lanes, self.depth, self.apart = lanes, depth, apart
        self.threads, self.batch = max(lanes * apart, threads), lanes * depth * run
        self.length = min(ceiling(size, parts * self.batch) * self.batch, _LONGEST)


def write(log: bool, steps: Steps, result: Array, a: Array, b: Array | None, axis: int) -> None:
    """Queue a result from x, or a gradient from dy and y."""
    arrays = [a, b, result]
    slices = _slices(arrays, axis)
    for place, x in enumerate(arrays[:2]):
        if x and slices.wants_copy(place) and slices.along.strides[-1] == 1:
            arrays[place] = steps.copy(x, steps.scratch(x.shape, x.dtype), aligned=True)
    slices = _slices(arrays, axis)
    t = _Threads(arrays, slices, steps.units)
    macros = slices.macros | {"log": int(log), "backward": int(bool(b)), "across": int(t.across)}
    macros |= {"vector": t.vector, "depth": t.depth, "lanes": t.lanes, "apart": t.apart}
    macros |= {"groups": t.threads // t.lanes, "resident": MOST_THREADS // t.threads}
    macros |= {"edges": int(t.edges), "once": int(t.length == t.batch)}
    for name, x, is_spaced in zip(("a", "b", "out"), arrays, t.spaced, strict=True):
        macros |= {name: C_TYPES[x.dtype if x else None], f"{name}_spaced": int(is_spaced)}

    parts = ceiling(slices.along.size, t.length)
    summaries = steps.scratch((parts, slices.total, 2), FLOAT) if parts > 1 else None
    blocks = ceiling(t.teams * t.lanes, t.threads) * parts
    arguments = *arrays, summaries, slices.layout, slices.total, slices.along.size, parts, t.length
    for stage in ("SUMMARIZE", "FINISH") if parts > 1 else ("WHOLE",):
        source = source_of("ops/softmax.cu", macros | {"stage": stage})
        steps.launch(source, "softmax", blocks, t.threads, *arguments)
