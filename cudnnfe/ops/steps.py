"""What an operation queues for arrays of given shapes, as plain data."""

from collections.abc import Callable, Hashable, Mapping
from math import gcd, prod
from typing import NamedTuple

from ..compiler.kernels.sources import Source
from ..compiler.linking import steps as program
from ..compiler.linking.steps import Argument, Fill, Function, Kernel
from ..model.layout import ceiling, span
from .arrays import (
    ALIGNMENT,
    BFLOAT16,
    FLOAT,
    HALF,
    ITEM_SIZES,
    Array,
    Shape,
    Spec,
)

C_TYPES = {HALF: "Half", BFLOAT16: "BFloat16", FLOAT: "float", None: "Absent"}  # as in rows.cuh
_COPY_AXES, _COPY_THREADS = 16, 256
_TILE, LEAST_TILED = 64, 16  # a side as in copy.cu, and the least that is worth one
Values = Mapping[str, Array | float | None]


def source_of(file: str, macros: Mapping[str, object]) -> Source:
    """Name a kernel's code. The macros' names are put in capitals."""
    return Source(file, tuple((name.upper(), value) for name, value in macros.items()))


class GraphKey(NamedTuple):
    """Names a graph without writing it: `make(*arguments)` gives its Sketch or its Program."""

    make: Callable[..., object]
    arguments: tuple[Hashable, ...]

    @property
    def vet(self) -> Callable[..., None] | None:
        """The function's `vet`, if any, which raises for a GPU and arguments that will not do."""
        return getattr(self.make, "vet", None)


class Run(NamedTuple):
    """A program, with an array or a by-value number under each of its tensors' names."""

    key: GraphKey
    values: Values


class Steps(program.Steps):
    """Collects the steps, in order, for a GPU with so many multiprocessors and this capability.

    A Run among them stands for its program's launches, until `Device.linked` has compiled that.
    """

    def __init__(self, units: int, capability: int) -> None:
        super().__init__()
        self.units, self.capability = units, capability
        self.steps: list[Run | program.Launch] = []
        self.shown: GraphKey | None = None  # for `last_graphs`: what our own kernels compute
        self.fitted = self.can_fit = False  # see fitting.py

    def scratch(self, shape: Shape, dtype: str, strides: Shape | None = None) -> Array:
        """Return memory that lasts from the first step that uses it to the last."""
        strides = Spec(shape, dtype, strides).steps
        return Array(shape, dtype, strides, self.buffer(span(shape, strides) * ITEM_SIZES[dtype]))

    def fill(self, array: Array) -> Array:
        """Set an array and its gaps to 0."""
        size, width = ITEM_SIZES[array.dtype], min(ITEM_SIZES[array.dtype], 4)
        if count := span(array.shape, array.strides) * size // width:
            self.steps.append(Fill(count, width, 0, (array,)))
        return array

    def run(self, make: Callable[..., object], *arguments: Hashable, values: Values) -> None:
        """Queue the sketch `make(*arguments)` as a program. A value of None is left out."""
        given = {name: each for name, each in values.items() if each is not None}
        self.steps.append(Run(GraphKey(make, arguments), given))

    def launch(
        self, source: Source, name: str, blocks: int, threads: int, *arguments: Argument
    ) -> None:
        """Queue a kernel of our own."""
        self.steps.append(Kernel(source, name, blocks, threads, arguments))

    def call(self, function: Callable[..., int], *arguments: Array | int, hint: str) -> None:
        """Queue a C function."""
        self.steps.append(Function(function, hint, arguments))

    def copy(self, source: Array, target: Array, *, aligned: bool = False) -> Array:
        """Copy between any two layouts of one shape, and return the target.

        The types may be two of half, bfloat16 and float. `aligned` says that both slots are.
        """
        if not source.size:
            return target
        sizes = ITEM_SIZES[source.dtype], ITEM_SIZES[target.dtype]
        axes = [[1, *sizes]]  # the innermost first, with steps in bytes
        listed = zip(source.shape, source.strides, target.strides, strict=True)
        for size, *steps in sorted(listed, key=lambda axis: abs(axis[2])):
            read, write = steps[0] * sizes[0], steps[1] * sizes[1]
            if [read, write] == [axes[-1][0] * step for step in axes[-1][1:]]:
                axes[-1][0] *= size
            elif size > 1:
                axes.append([size, read, write])
        types = C_TYPES.get(source.dtype), C_TYPES.get(target.dtype)
        if source.dtype == target.dtype:  # which moves as much at a time as all steps allow
            row, outer = axes[0][0] * sizes[0], (step for axis in axes[1:] for step in axis[1:])
            unit = gcd(
                ALIGNMENT if aligned else sizes[0], row, source.offset, target.offset, *outer
            )
            axes[0], types = [row // unit, unit, unit], (f"Bytes<{unit}>",) * 2
        axes = [axis for axis in axes if axis[0] > 1]
        count = prod(size for size, *_ in axes)
        name, blocks = "copy", ceiling(count, _COPY_THREADS)
        inner = next((axis for axis in axes[1:] if axis[1] == sizes[0]), None)  # the source's
        if inner and axes[0][2] == sizes[1] and min(inner[0], axes[0][0]) >= LEAST_TILED:
            axes = [axes[0], inner, *(axis for axis in axes[1:] if axis is not inner)]
            tiles = (ceiling(size, _TILE) if i < 2 else size for i, (size, *_) in enumerate(axes))
            name, blocks = "transpose", prod(tiles)
        layout = [count, len(axes), *(n for axis in axes for n in axis)]
        layout += [0] * 3 * (_COPY_AXES + 1 - len(axes))
        macros = {"from": types[0], "to": types[1], "axes": _COPY_AXES + 1}
        code = source_of("ops/copy.cu", macros | {"tiled": int(name == "transpose")})
        self.launch(code, name, blocks, _COPY_THREADS, source, target, layout)
        return target

    def converted(self, array: Array, dtype: str) -> Array:
        """Return an array, or a copy of it in another type."""
        if array.dtype == dtype:
            return array
        return self.copy(array, self.scratch(array.shape, dtype, array.strides))
