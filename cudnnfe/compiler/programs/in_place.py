"""Where the results of a program's steps may lie on its other tensors."""

from collections.abc import Sequence

from ...frontend.execution.in_place import Reuse, reuses_in
from ...model.node import Graph
from ..kernels.fusion import Group
from ..linking.pieces import Piece


def reuses_in_steps(graph: Graph, steps: Sequence[Piece]) -> set[Reuse]:
    """Keep those ways to run a graph in place that are still right when its steps run in turn."""
    last_read: dict[int, int] = {}
    first_write: dict[int, int] = {}
    for place, step in enumerate(steps):
        last_read |= {each.uid: place for each in step.reads}
        first_write = {each.uid: place for each in step.writes} | first_write

    def is_right(reuse: Reuse) -> bool:
        read, write = last_read.get(reuse.other, -1), first_write.get(reuse.result, len(steps))
        if reuse.distance or reuse.other in graph.written:  # the steps put each part in its place
            return True
        return read < write or (read == write and _in_one_step(steps[read], reuse))

    return set(filter(is_right, reuses_in(graph)))


def _in_one_step(step: Piece, reuse: Reuse) -> bool:
    if isinstance(step, Group):  # in which a thread loads all that it needs before it stores
        (write,) = (x for tensor, x in step.writes.items() if tensor.uid == reuse.result)
        return all(x == {write.place} for t, x in step.places.items() if t.uid == reuse.other)
    results, others = (
        [(own, start) for own, (home, start) in step.places.items() if home.uid == uid]
        for uid in reuse[:2]
    )
    allowed = reuses_in(step.graph)
    return all(i == j and Reuse(a, b) in allowed for a, i in results for b, j in others)
