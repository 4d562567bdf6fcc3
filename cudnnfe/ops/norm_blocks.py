"""Share a norm's rows among the threads of norm.cu. Nothing here depends on their number."""

from math import gcd
from typing import NamedTuple

from ..model.layout import ceiling, power_of_two, rounded_up
from .arrays import ALIGNMENT
from .slices import MOST_THREADS, SECTOR, WARP

_PART_THREADS, _STAGED_THREADS = 256, 128
_NARROW = 256  # columns: below so many, any vector under 16 bytes gains by shared memory
_MOST_STAGED = 30 << 10  # bytes, which leaves room for the sums of the parameters' gradients
_FULLER = 1.2  # by how much more elements in a thread must fill the threads, to be worth it


class Budget(NamedTuple):
    """What a kernel has registers for. A thread takes `elements` of a row, or `most` if need be."""

    elements: int
    most: int
    threads: int  # on a multiprocessor
    block: int  # the threads of a block, unless one row needs more
    apart: int  # the rows whose threads lie side by side, if an array is transposed


FORWARD = Budget(32, 32, MOST_THREADS, 128, 8)
BACKWARD = Budget(16, 32, MOST_THREADS // 2, 256, 4)


class Rows(NamedTuple):
    """What the choice depends on."""

    columns: int
    sizes: tuple[int, ...]  # of an element of each array that has rows
    is_packed: bool
    is_transposed: bool


class Block(NamedTuple):
    """The macros of norm.cu and slices.cuh that have these names."""

    vector: int
    lanes: int
    depth: int
    apart: int
    groups: int
    resident: int
    staged: int

    @property
    def elements(self) -> int:
        """Those of a row in each thread."""
        return self.depth * self.vector


def block_for(rows: Rows, budget: Budget) -> Block:
    """Give a row few threads, but enough to hold it and to touch whole sectors."""
    vector = gcd(rows.columns, ALIGNMENT // min(rows.sizes))
    vectors, size = rows.columns // vector, vector * min(rows.sizes)
    apart = (budget.apart if size == ALIGNMENT else 4) if rows.is_transposed else 1
    most = budget.threads // apart
    if rows.columns > most * budget.most:
        lanes = min(_PART_THREADS, budget.threads) // apart
        parts = ceiling(rows.columns, lanes * budget.elements)
        resident = budget.threads // (lanes * apart)
        return Block(vector, lanes, ceiling(vectors, parts * lanes), apart, apart, resident, 0)

    def lanes_for(elements: int, segment: int) -> int:
        least = min(segment // size, vectors)
        team = min(max(ceiling(rows.columns, elements), least), most) * apart
        return (rounded_up(team, WARP) if team > WARP else power_of_two(team)) // apart

    def filled(lanes: int) -> float:
        threads = budget.threads - budget.threads % (lanes * apart)
        return threads * vectors / (lanes * ceiling(vectors, lanes))

    staged = apart == 1 and size < ALIGNMENT and (size == 2 or rows.columns < _NARROW)
    if staged:
        segment = 0 if rows.is_packed else 4 * size
    elif rows.is_transposed:
        segment = ALIGNMENT
    else:
        two, one = (filled(lanes_for(budget.elements, n * SECTOR)) for n in (2, 1))
        segment = 2 * SECTOR if two >= one else SECTOR
    lanes, fewer = lanes_for(budget.elements, segment), lanes_for(budget.most, segment)
    lanes = fewer if filled(fewer) > _FULLER * filled(lanes) else lanes
    groups = max((_STAGED_THREADS if staged else budget.block) // (lanes * apart), 1) * apart
    staged = staged and groups * rows.columns * sum(rows.sizes) <= _MOST_STAGED
    resident = max(budget.threads // (lanes * groups), 1)
    return Block(vector, lanes, ceiling(vectors, lanes), apart, groups, resident, int(staged))
