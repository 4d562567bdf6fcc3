"""Share a kernel's elements among threads, so that neighbours touch neighbouring memory.

A kernel has rows, each with elements that are reduced together. One with no reduction is a single
row. A thread moves a vector at a time: along its row or, if the rows are what lies innermost in
memory, across several.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from statistics import median_low
from typing import NamedTuple

from ...model.abi.dtypes import ELEMENTS
from ...model.layout import Dims, ceiling, power_of_two
from ...model.tensor import Tensor
from .fusion import Group
from .memory import order_in, traffic
from .scalars import call, converted
from .terms import (
    ZERO,
    Kind,
    Term,
    is_multiple,
    loads_in,
    raveled,
    substituted,
    unraveled,
    variable,
    walk,
)

_WIDEST_ACCESS, _LONGEST_VECTOR = 128, 8  # in bits, and in elements
_WARP, _THREADS, _MOST_THREADS = 32, 128, 1024
_IN_FLIGHT, _MOST_HELD = 4, 8  # the vectors that a thread loads at a time, and can keep
_ACROSS = 8  # the threads that lie side by side where a vector has several rows
_TILE, _INNER_TILE = 64, 16  # the sides of what a block and a warp transpose
_WAVES = 6  # the blocks for each multiprocessor, where rows are split
_WORTH_SPLITTING, _LEAST_PART = 1 << 18, 1 << 13  # elements


class Access(NamedTuple):
    """A load or a store."""

    tensor: Tensor
    place: Term
    mask: Term

    def is_vector(self, lane: Term) -> bool:
        """Tell whether the lanes of a thread have neighbours, from an aligned address on."""
        if lane not in self.place.free or lane in self.mask.free | (self.place - lane).free:
            return False
        bits = ELEMENTS[self.tensor.dtype].bits
        piece = min(bits * (lane.high + 1), _WIDEST_ACCESS)
        return 8 <= piece <= 8 * self.tensor.alignment and is_multiple(
            self.place - lane, piece // bits
        )


def splits_for(rows: int, length: int, across: bool, units: int) -> int:
    """Choose into how many parts to cut each row, for a GPU with so many multiprocessors."""
    blocks = ceiling(rows, _ACROSS * _LONGEST_VECTOR) if across else rows
    least = _LEAST_PART // (_ACROSS * _LONGEST_VECTOR if across else 1)
    if rows * length < _WORTH_SPLITTING or blocks >= 2 * units or length <= 4 * least:
        return 1
    return min(ceiling(_WAVES * units, blocks), length // least)


def _tiled(place: Term, outer: int, inner: int) -> Term:
    """Walk a matrix in tiles within tiles, so that it and its transpose are touched in runs."""
    sides = [
        (size // (block := gcd(size, _TILE)), block // (warp := gcd(size, _INNER_TILE)), warp)
        for size in (outer, inner)
    ]
    digits = unraveled(place, [size for pair in zip(*sides, strict=True) for size in pair])
    return raveled((*digits[::2], *digits[1::2]), (*sides[0], *sides[1]))


class Threads:
    """A group's terms in the variables of a thread: its `row`, its `step` along it, and a `lane`.

    A block has `along` threads to a row, and `across` such sets. Each loads `depth` vectors at a
    time, in `batches`. With one batch a row stays in registers from one pass to the next.
    """

    def __init__(self, group: Group, roots: Sequence[Term], passes: int, units: int) -> None:
        leader = group.leader
        self._shape, self._index, self._order = leader.shape, leader.index, leader.order
        self._reduced = leader.reduced if leader.reducer else self._order
        self.rows = group.rows if leader.reducer else 1
        self.length = group.size // self.rows
        inner = [axis for axis in self._order if self._shape[axis] > 1][-1:]
        self.is_across = bool(inner) and inner[0] not in self._reduced

        stores = [Access(tensor, *x[:2]) for tensor, x in group.writes.items() if not x.per_row]
        loads = [Access(x.detail, *x.args) for x in sorted(loads_in(roots), key=traffic)[::-1]]
        large = [x for x in (*stores, *loads) if 2 * x.tensor.size >= group.size]
        self._row, self._place = variable("flat row", self.rows), variable("flat", self.length)
        flat = self._flattened(self._place if leader.reducer else self._transposing(large))
        first = (*stores, *loads)[:1]
        self._choose_vector(large or first, [self._in(each, flat) for each in first])
        self.roots = self._counting_in_floats(substituted(substituted(roots, flat), self._by_lane))

        self.splits, self.batches = leader.splits, 1
        streams = [x for x in loads_in(self.roots) if self.is_streamed(x)]
        held = sum(ELEMENTS[x.detail.dtype].bits * self.vector for x in streams) / _WIDEST_ACCESS
        if leader.reducer:
            self._share_rows(max(held, 1), passes, units)
        else:
            self.along, self.across = min(max(power_of_two(self.steps), _WARP), _THREADS), 1
            is_long = self.steps >= 8 * _MOST_THREADS * units
            self.depth = max(int(_IN_FLIGHT / max(held, 1)), 1) if is_long else 1
            self.splits = ceiling(self.steps, self.along * self.depth)
        self.tiles = ceiling(self.row.high + 1, self.across)

    def _flattened(self, place: Term) -> dict[Term, Term]:
        """Give each axis's variable from the number of a row and of an element, in memory order."""
        changes: dict[Term, Term] = {}
        for flat, reduced in (self._row, False), (place, True):
            axes = [axis for axis in self._order if (axis in self._reduced) is reduced]
            digits = unraveled(flat, [self._shape[axis] for axis in axes])
            changes |= {self._index[axis]: x for axis, x in zip(axes, digits, strict=True)}
        return {own: x for own, x in changes.items() if own is not ZERO}

    def _transposing(self, large: Sequence[Access]) -> Term:
        """Number the elements in tiles, if a large tensor has another innermost axis."""
        for access in large:
            inner = order_in(access.place, self._index)[-1]
            if self._index[inner] in access.place.free and inner != self._order[-1]:
                after: Dims = self._order[self._order.index(inner) + 1 :]
                columns = prod(self._shape[axis] for axis in after)
                return _tiled(self._place, self.length // columns, columns)
        return self._place

    def _in(self, access: Access, changes: dict[Term, Term]) -> Access:
        return Access(access.tensor, *substituted(access[1:], changes))

    def _vectors(self, most: int, main: Access) -> Iterator[tuple[int, Term]]:
        """Yield lengths for a vector, the best first, each with how far before a row it starts."""
        for vector in (most >> n for n in range(most.bit_length() - 1)):
            if not self.is_across or self.rows % vector == 0:
                yield vector, ZERO
            start = main.place - self._place
            if not self.is_across and self.rows > 1 and start.free == {self._row}:
                yield vector, start % vector

    def _choose_vector(self, large: Sequence[Access], first: Sequence[Access]) -> None:
        """Take the longest with which the first store, or else the largest load, is one."""
        usual = median_low([ELEMENTS[each.tensor.dtype].bits for each in large] or [32])
        most = min(_WIDEST_ACCESS // usual, _LONGEST_VECTOR)
        for main in first:
            for vector, shift in self._vectors(most, main):
                self._use(vector, shift)
                if self._in(main, self._by_lane).is_vector(self.lane):
                    return
        self._use(1, ZERO)

    def _use(self, vector: int, shift: Term) -> None:
        self.vector, self.lane = vector, variable("lane", vector)
        self.steps = self.length if self.is_across else ceiling(self.length + shift.high, vector)
        self.row = variable("row", self.rows // vector if self.is_across else self.rows)
        self.step = variable("step", self.steps)
        (self.shift,) = substituted([shift], {self._row: self.row})
        if self.is_across:
            row, place = self.row * vector + self.lane, self.step
        else:
            row, place = self.row, self.step * vector + self.lane - self.shift
        changes = {self._row: row, self._place: place}
        self._by_lane = {own: x for own, x in changes.items() if own is not ZERO}

    def _counting_in_floats(self, roots: Sequence[Term]) -> list[Term]:
        """Convert an index once for all lanes, as that is slow. FLOAT holds it exactly."""
        changes = {}
        for x in (each for each in walk(roots) if (each.op, each.kind) == ("convert", Kind.FLOAT)):
            index, lane = x.args[0], self.lane
            small = index.kind is Kind.WHOLE and max(-index.low, index.high) < 2**23
            if small and lane in index.free and lane not in (index - lane).free:
                changes[x] = call("add", *(converted(y, Kind.FLOAT) for y in (index - lane, lane)))
        return substituted(roots, changes)

    def is_streamed(self, load: Term) -> bool:
        """Tell whether a load is a vector that no other thread has, and can be made early."""
        own = {self.row, self.step, self.lane} - {ZERO}
        large = 2 * load.detail.size >= self.rows * self.length
        plain = large and load.free == own and not any(x.op == "total" for x in walk(load.args))
        return plain and Access(load.detail, *load.args).is_vector(self.lane)

    def _share_rows(self, held: float, passes: int, units: int) -> None:
        steps, rows = ceiling(self.steps, self.splits), self.row.high + 1
        busy = rows * self.steps >= units * _MOST_THREADS  # else latency decides
        depth = max(int((_MOST_HELD if passes > 1 else _IN_FLIGHT) / held), 1)
        least = min(power_of_two(rows), _ACROSS if busy else 2) if self.is_across else 1
        wanted = power_of_two(ceiling(steps, depth if busy else 1))
        self.along = min(wanted, (_THREADS if busy else _MOST_THREADS // 2) // least)
        if passes > 1:
            most = _MOST_THREADS // least
            self.along = min(wanted, most // 2)
            self.along *= 2 if steps > self.along * depth else 1
            depth = depth if steps <= self.along * depth else ceiling(depth, 2)
        self.depth = min(depth, ceiling(steps, self.along))
        if steps <= 2 * self.along * self.depth and passes == 1:
            self.depth = ceiling(steps, self.along)
        self.batches = ceiling(steps, self.along * self.depth)
        filling = min(_THREADS // self.along, power_of_two(rows))
        self.across = max(least, filling, _WARP // self.along, 1)
