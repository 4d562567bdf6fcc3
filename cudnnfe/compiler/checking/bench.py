"""One run's memory on the GPU: a plan's tensors at their real size, with guards between them."""

import struct
from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...frontend.execution.parameters import Parameter
from ...model.abi.dtypes import ELEMENTS
from ...model.abi.naming import show_uid
from ...model.layout import Dims, ceiling, packed_strides, rounded_up
from ...model.numeric import Array, ends_of
from ...model.tensor import MAX_AXES, Tensor
from ..kernels.sources import ELEMENT_TYPES, Source, element_type
from ..linking.steps import Argument, Fill, Kernel, Steps
from .machine import Machine, at
from .verification import Comparison, blindness

_GUARD, _UNIT = 1 << 14, 256  # bytes
_BLOCK, _MOST_THREADS, _ELEMENTS_PER_THREAD = 128, 1 << 15, 16
_RARE, _NEAR = 1e-4, 4  # such a share of the elements may lie within so many sampled margins
_AXES = MAX_AXES + 1  # with that of a vector
_TYPES = [*dict.fromkeys(ELEMENT_TYPES.values())]
_CASES = " ".join(f"CASE({number}, {name})" for number, name in enumerate(_TYPES))
PROBES = Source("compiler/checking/probes.cu", (("AXES", _AXES), ("TYPES", _CASES)))
_COUNTS = "compared", "wrong", "zeros_wrong", "scaled_wrong", "finite"
_WORST = "largest", "share", "element", "actual", "value", "margin"
_FINDINGS = np.dtype([(name, np.float64) for name in (*_COUNTS, *_WORST)])


class Expected(NamedTuple):
    """A folded result on the GPU: its values and their margins, dense and in DOUBLE."""

    values: int  # the address
    margins: int
    order: Dims | None  # of the axes in memory
    is_sampled: bool  # the margins come from a few runs, so that a rare one is too narrow


class _View:
    """A tensor's elements from the innermost axis out, beside those of its folded form."""

    def __init__(self, tensor: Tensor, folded: Tensor, order: Dims | None = None) -> None:
        self.tensor, count = tensor, tensor.vector_count
        periods, steps = [*folded.dims], [*packed_strides(folded.shape, order)]
        if count > 1:
            periods, steps = [*periods, count], [*steps, steps[tensor.vector_axis]]
            steps[tensor.vector_axis] *= count
        _, shape, strides = tensor.layout
        self._axes = [*zip(shape, strides, periods, steps, strict=True)]
        moving = (axis for axis, size in enumerate(shape) if size > 1 and strides[axis])
        self._order = sorted(moving, key=strides.__getitem__)
        self.size = prod(shape[axis] for axis in self._order)

    def words(self, cycle: int) -> list[int]:
        """Give the kernels' struct. The dense array holds `cycle` elements, which repeat."""
        axes = [word for axis in self._order for word in self._axes[axis]]
        return [self.size, cycle, len(self._order), *axes, *[0] * (4 * _AXES - len(axes))]

    def index(self, element: int) -> Dims:
        """Give an element's index in the tensor's logical shape."""
        index = [0] * len(self._axes)
        for axis in self._order:
            element, index[axis] = divmod(element, self._axes[axis][0])
        if (count := self.tensor.vector_count) > 1:
            lane, axis = index.pop(), self.tensor.vector_axis
            index[axis] = index[axis] * count + lane
        return tuple(index)


def _threads(size: int) -> int:
    return min(ceiling(size, _ELEMENTS_PER_THREAD * _BLOCK) * _BLOCK, _MOST_THREADS)


def _probe(name: str, size: int, *arguments: Argument) -> Kernel:
    threads = _threads(size)
    return Kernel(PROBES, name, threads // _BLOCK, _BLOCK, (*arguments, threads))


def _steps(launches: Sequence[Kernel | Fill]) -> Steps:
    steps = Steps()
    steps.launches += launches
    return steps


def compile_probes(machine: Machine) -> None:
    """Have the kernels ready."""
    machine.compile(_steps([_probe("compare", 1)]))


class Bench:
    """Lays out the parameters and a workspace, and fills the tensors that have a pattern.

    `tensors` are the graph's, and `folded` their folded forms, both by uid. A pattern repeats over
    the folded form, and that over the tensor. Those that are `free` start as zeros, and a plan may
    do as it likes in them.
    """

    def __init__(
        self,
        machine: Machine,
        parameters: Sequence[Parameter],
        workspace: int,
        tensors: Mapping[int, Tensor],
        folded: Mapping[int, Tensor],
        patterns: Mapping[int, Array],
        free: set[int],
    ) -> None:
        self._machine, self._tensors, self._folded = machine, tensors, folded
        self._parameters = {each.uid: each for each in parameters if not each.by_value}
        starts, end = self._laid_out()
        self._size = end + rounded_up(workspace, _UNIT) + _GUARD
        self._memory = machine.allocate(self._size)
        self.addresses = {uid: self._memory.address + start for uid, start in starts.items()}
        self.workspace, self._workspace_size = self._memory.address + end, workspace
        self._free = [(self.addresses[uid], self._parameters[uid].layout.nbytes) for uid in free]
        self._toggles = self._uploaded({uid: patterns[uid] for uid in starts if uid in patterns})
        ones = Fill(self._size // 4, 4, 0xFFFFFFFF, (at(self._memory.address),))
        zeros = (Fill(size, 1, 0, (at(address),)) for address, size in self._free)
        machine.run(_steps([ones, *zeros, *self._toggles.values()]))

    def _laid_out(self) -> tuple[dict[int, int], int]:
        """Give each tensor's first byte, and the first after them all."""
        starts, end = dict[int, int](), _GUARD
        for host in (each for each in self._parameters.values() if not each.follows):
            followers = ((x.uid, *x.follows) for x in self._parameters.values() if x.follows)
            own = {uid: end + distance for uid, other, distance in followers if other == host.uid}
            starts |= (own := own | {host.uid: end})
            ends = (start + self._parameters[uid].layout.nbytes for uid, start in own.items())
            end = rounded_up(max(ends), _UNIT) + _GUARD
        return starts, end

    def _uploaded(self, patterns: Mapping[int, Array]) -> dict[int, Kernel]:
        parts = [np.ascontiguousarray(x).reshape(-1).view(np.uint8) for x in patterns.values()]
        parts = [np.pad(each, (0, -each.size % _UNIT)) for each in parts]
        self._patterns = self._machine.holding(np.concatenate([np.zeros(_UNIT, np.uint8), *parts]))
        toggles, address = {}, self._patterns.address + _UNIT
        for (uid, pattern), part in zip(patterns.items(), parts, strict=True):
            view = _View(self._tensors[uid], self._folded[uid])
            own = at(self.addresses[uid]), at(address), view.words(pattern.size)
            bits = ELEMENTS[view.tensor.dtype].bits
            toggles[uid] = _probe("toggle_pattern", view.size, *own, bits)
            address += part.size
        return toggles

    def findings(
        self, expected: Mapping[int, Expected], noticed: float
    ) -> tuple[list[Comparison], str]:
        """Compare the results. Also say where else the plan wrote, if it did.

        `noticed` is the relative error that must not pass.
        """
        views = [_View(self._tensors[u], self._folded[u], x.order) for u, x in expected.items()]
        sizes = [_threads(view.size) * _FINDINGS.itemsize for view in views]
        words = self._size // 8
        report = self._machine.allocate(total := sum(sizes) + 8 * _threads(words))
        launches: list[Kernel | Fill] = [x for u, x in self._toggles.items() if u not in expected]
        address = report.address
        for view, (uid, each), size in zip(views, expected.items(), sizes, strict=True):
            places = map(at, (self.addresses[uid], each.values, each.margins, address))
            kind = _TYPES.index(element_type(view.tensor.dtype))
            reals = (struct.pack("d", x) for x in (*ends_of(view.tensor.dtype), 1 + noticed))
            own: list[Argument] = [view.words(self._folded[uid].size), kind, *reals]
            launches.append(_probe("compare", view.size, *places, *own))
            address += size
        spans = (*self._free, (self.workspace, self._workspace_size))
        launches += (Fill(size, 1, 0xFF, (at(start),)) for start, size in spans if size)
        launches.append(_probe("find_strays", words, at(self._memory.address), at(address), words))
        self._machine.run(_steps(launches))
        *parts, strays = np.split(self._machine.read(report.address, total), np.cumsum(sizes))
        results = zip(views, parts, expected.values(), strict=True)
        found = [_compared(view, part, x.is_sampled, noticed) for view, part, x in results]
        first = int(strays.view(np.int64).min())
        return found, self._stray(self._memory.address + 8 * first) if first < words else ""

    def _stray(self, word: int) -> str:
        address = word + int(np.argmax(self._machine.read(word, 8) != 0xFF))
        spans = [("its workspace", self.workspace, self._workspace_size, "")]
        for uid, each in self._parameters.items():
            name = f"tensor {show_uid(uid, each.name)}"
            within = f"wrote between the elements of {name}"
            within = within if each.written else f"changed its input, {name}"
            spans.append((name, self.addresses[uid], each.layout.nbytes, within))
        name, start, size, within = min(
            spans, key=lambda x: max(x[1] - address, address - sum(x[1:3]))
        )
        if address < start:
            return f"it wrote {start - address:,} bytes before {name}"
        if address < start + size:
            return f"it {within}, {address - start:,} bytes in"
        return f"it wrote {address - start - size:,} bytes past the end of {name}"


def _compared(view: _View, part: Array, is_sampled: bool, noticed: float) -> Comparison:
    threads, tensor = part.view(_FINDINGS), view.tensor
    compared, wrong, zeros_wrong, scaled_wrong, finite = (int(threads[x].sum()) for x in _COUNTS)
    worst = threads[threads["share"].argmax()]
    spared = _RARE * compared * is_sampled
    return Comparison(
        tensor.uid,
        compared,
        0 if wrong <= spared and worst["share"] <= _NEAR else wrong,
        float(threads["largest"].max()),
        view.index(int(worst["element"])),
        float(worst["actual"]),
        float(worst["value"]),
        float(worst["margin"]),
        tensor.name,
        blindness(tensor, noticed, zeros_wrong > spared, scaled_wrong > spared or not finite),
    )
