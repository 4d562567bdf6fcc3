"""Pointwise steps for any number of rows, from few plans.

Their engines take no dynamic shapes, so each shape costs a compilation. Two windows, each a power
of two rows high, cover any array. Where they overlap, both write the same values.
"""

from ..backend.frontend_enums import PointwiseMode_t
from .arrays import Array
from .call import Call
from .graphs import OTHER, Pointwise, X, Y
from .plans import plan_for


def windows(rows: int) -> list[tuple[int, int]]:
    """Return the first row and the height of each window."""
    head = 1 << (rows.bit_length() - 1)
    if head == rows:
        return [(0, head)]
    tail = 1 << (rows - head - 1).bit_length()
    return [(0, head), (rows - tail, tail)]


def pointwise(
    call: Call, mode: PointwiseMode_t, columns: int, x: Array, other: Array | None, y: Array
) -> Array:
    """Queue y = mode(x, other), and return y, which must share no memory with the others."""
    family = Pointwise(mode, columns, x.dtype, other.dtype if other else None, y.dtype)
    arrays = {X: x, Y: y, OTHER: other} if other else {X: x, Y: y}
    for first, height in windows(x.size // columns):
        values = {uid: array.at(first * columns) for uid, array in arrays.items()}
        planned = plan_for(family, height, call.device)
        planned.plan.execute(call.handle, values)
    call.graphs.append(planned.graph)  # once for the step, however many windows it took
    return y
