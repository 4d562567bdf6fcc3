"""The steps of the norms, on the kernels of norm.cu.

cuDNN compiles a plan for each number of rows, and fuses nothing into a backward norm.
"""

from math import prod
from typing import Any

from ..model.layout import ceiling, packed_strides, power_of_two
from . import norm_blocks, norm_graphs
from .arrays import FLOAT, ITEM_SIZES, Array
from .norm_blocks import Budget, Rows
from .operation import Options
from .slices import Axis, Slices, axes_of, merged, slices_of
from .steps import C_TYPES, GraphKey, Steps, source_of

_STRIDED = "x", "residual", "dy", "sum"  # as in norm.cu's Layout
_TYPED = *_STRIDED, "weight", "bias", "out"
_ABSENT = C_TYPES[None]
_USUAL = dict.fromkeys(("backward", "saved", "summarize", "ahead", "early"), 0)
_SUMS_THREADS, _SUMS_BATCH, _SUMS_LANES = 1024, 12, 128  # the first two are as in norm_sums.cu


def _slices(arrays: dict[str, Array], normalized: int, mapped: int) -> Slices:
    """The last array of the layout numbers the rows."""
    shape = arrays["x"].shape
    strides = [x and x.strides for x in map(arrays.get, _STRIDED)]
    axes = axes_of(shape, [*strides, packed_strides(shape[:-normalized]) + (0,) * normalized])
    inner = [each.strides for each in axes[-normalized:] if each.size > 1]
    along = Axis(prod(shape[-normalized:]), inner[-1] if inner else (1,) * len(axes[0].strides))
    return slices_of(along, axes[:-normalized], mapped)


class _Call:
    """One call's arrays, by their names in norm.cu, and how threads share them."""

    def __init__(
        self,
        steps: Steps,
        budget: Budget,
        centered: bool,
        options: Options,
        statistics: Array | None,
        **given: Array | None,
    ) -> None:
        normalized_shape, self.eps, activation, mapped = options
        arrays = {name: x for name, x in given.items() if x}
        shape, normalized = arrays["x"].shape, len(normalized_shape)
        slices = _slices(arrays, normalized, mapped)
        for place, name in enumerate(_STRIDED):
            if x := arrays.get(name):
                runs = merged(reversed(axes_of(shape, [x.strides])[-normalized:]))
                if len(runs) > 1 or slices.wants_copy(place):
                    arrays[name] = steps.copy(x, steps.scratch(shape, x.dtype), aligned=True)
        self.steps, self.arrays = steps, arrays
        self.slices = slices = _slices(arrays, normalized, mapped)
        self.samples, self.columns = prod(shape[:mapped]), slices.along.size
        self.rows = slices.total // self.samples
        means = statistics.at(slices.total) if statistics and centered else None
        self.inputs = *map(arrays.get, ("x", "residual", "weight", "bias")), statistics, means

        matrices = [arrays[name] for name in (*_STRIDED, "out") if name in arrays]
        self.is_packed = all(x.is_packed for x in matrices)
        is_transposed = any(map(slices.is_transposed, range(len(_STRIDED))))
        sizes = tuple(ITEM_SIZES[x.dtype] for x in matrices)
        rows = Rows(self.columns, sizes, self.is_packed, is_transposed)
        self.block = block = norm_blocks.block_for(rows, budget)
        self.parts = ceiling(self.columns, block.lanes * block.elements)

        types = {name: x.dtype for name, x in arrays.items()}
        self.macros = slices.macros | block._asdict() | _USUAL | {"parameter": _ABSENT}
        self.macros |= {"columns": self.columns, "packed": int(self.is_packed)}
        self.macros |= {"centered": int(centered), "activation": activation}
        self.macros |= {name: C_TYPES[types.get(name)] for name in _TYPED}
        for place, name in enumerate(_STRIDED):
            unaligned = any(each.strides[place] % block.vector for each in slices.others)
            self.macros[f"{name}_spaced"] = int(unaligned or slices.along.strides[place] != 1)
        graph = centered, (slices.total, self.columns), activation, bool(statistics)
        steps.shown = GraphKey(norm_graphs.sketch, (*graph, tuple(types.items())))

    def launch(self, *arrays: Array | None, tiles: int = 0, **own: object) -> None:
        """Queue norm.cu with some macros of its own. By default each tile has its own blocks."""
        source = source_of("ops/norm.cu", self.macros | own)
        tiles = tiles or ceiling(self.rows, self.block.groups)
        grid = self.samples * tiles * self.parts, self.block.lanes * self.block.groups
        arguments = *self.inputs, *arrays, self.slices.layout, self.rows, tiles, self.eps
        self.steps.launch(source, "normalize", *grid, *arguments)

    def sums_of_parts(self) -> Array | None:
        """Return memory for two sums of each part of each row, if rows are in parts."""
        shape = self.slices.total, self.parts, 2
        return self.steps.scratch(shape, FLOAT) if self.parts > 1 else None


def forward(
    centered: bool,
    steps: Steps,
    y: Array,
    total: Array | None,
    statistics: Array | None,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    *options: Any,
) -> None:
    """Queue total = x + residual, and y = activation(norm(total) * weight + bias)."""
    arrays = {"x": x, "residual": residual, "weight": weight, "bias": bias, "sum": total, "out": y}
    call = _Call(steps, norm_blocks.FORWARD, centered, options, statistics, **arrays)
    if moments := call.sums_of_parts():
        call.launch(moments, None, None, summarize=1)
    half_a_wave = steps.units * call.block.resident // 2
    call.launch(moments, total, y, ahead=0 if moments else half_a_wave)


def backward(
    centered: bool,
    steps: Steps,
    dx: Array,
    d_weight: Array | None,
    d_bias: Array | None,
    dy: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    statistics: Array | None,
    d_sum: Array | None,
    *options: Any,
) -> None:
    """Queue the gradients. What the forward never stored is computed again."""
    budget = norm_blocks.BACKWARD
    if weight and bias:  # an element then takes four registers, and not three
        budget = budget._replace(most=budget.most * 3 // 4)
    arrays = {"x": x, "residual": residual, "weight": weight, "bias": bias, "sum": d_sum}
    call = _Call(steps, budget, centered, options, statistics, **arrays, dy=dy, out=dx)
    block, wanted = call.block, d_weight or d_bias
    if moments := None if statistics else call.sums_of_parts():
        call.launch(moments, None, None, summarize=1, sum=_ABSENT)
    given = moments, call.arrays.get("sum"), call.arrays["dy"], dx, call.sums_of_parts()
    call.macros |= {"backward": 1, "saved": int(bool(statistics))}
    if call.parts > 1:
        call.launch(*given, None, None, summarize=1)

    # Blocks stay for many rows, as each leaves a share of the parameters' gradients.
    room = max(steps.units * block.resident // (call.samples * call.parts), 1)
    tiles, shares = min(ceiling(call.rows, block.groups), room), [d_weight, d_bias]
    if tiles > 1:
        shares = [x and steps.scratch((call.samples, tiles, call.columns), FLOAT) for x in shares]
    has_room = block.elements <= budget.elements  # for the next tile, in registers or shared memory
    early = has_room and not (block.staged and call.is_packed)
    call.macros |= {"early": int(early), "ahead": 1 + bool(has_room or block.staged)}
    call.launch(*given, *shares, tiles=tiles, parameter=C_TYPES[wanted.dtype if wanted else None])
    if wanted and tiles > 1:
        source = source_of("ops/norm_sums.cu", {"out": C_TYPES[wanted.dtype]})
        width = _SUMS_THREADS // min(power_of_two(ceiling(tiles, _SUMS_BATCH)), _SUMS_LANES)
        blocks = ceiling(call.columns, width)
        arguments = *shares, d_weight, d_bias, tiles, call.columns, width, blocks
        steps.launch(source, "sums", 2 * call.samples * blocks, _SUMS_THREADS, *arguments)
