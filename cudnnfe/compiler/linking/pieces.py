"""A graph in pieces, each a kernel still to be written or a graph for cuDNN, and their steps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...frontend.execution.plan import ExecutionPlan_v8
from ...model.abi.dtypes import ELEMENTS
from ...model.files.writer import digest
from ...model.node import Graph
from ...model.tensor import Tensor
from ..kernels.fusion import Group
from ..kernels.writer import written
from .steps import Argument, Kernel, Number, Place, Planned, Steps


class PlanStep(NamedTuple):
    """A graph for cuDNN. `places` has, by uid, the tensor and the element at which each starts."""

    graph: Graph
    places: Mapping[int, tuple[Tensor, int]]
    why: tuple[str, ...] = ()
    operations: frozenset[int] = frozenset()

    @property
    def writes(self) -> list[Tensor]:
        """The tensors whose memory it changes."""
        return [self.places[uid][0] for uid in self.graph.written if uid in self.places]

    @property
    def reads(self) -> list[Tensor]:
        """Those that it reads, or adds to."""
        added = {tensor.uid for node in self.graph.nodes for tensor, _ in node.starts()}
        unread = self.graph.written - added
        return [tensor for uid, (tensor, _) in self.places.items() if uid not in unread]


Piece = Group | PlanStep


def launches_of(
    pieces: Sequence[Piece], uids: Sequence[int], units: int, plans: Mapping[str, ExecutionPlan_v8]
) -> Steps:
    """Write the kernels. The tensors with the `uids` get the slots, and the others are scratch."""
    steps, slots = Steps(), {uid: slot for slot, uid in enumerate(uids)}

    def argument(tensor: Tensor, start: int = 0) -> Argument:
        if tensor.uid not in slots:
            slots[tensor.uid] = steps.buffer(tensor.layout.nbytes)
        slot, offset = slots[tensor.uid], start * ELEMENTS[tensor.dtype].bits // 8
        return Number(slot) if tensor.by_value else Place(slot, offset)

    for piece in pieces:
        if isinstance(piece, Group):
            source, blocks, threads, tensors = written(piece, units)
            launch = Kernel(source, "generated", blocks, threads, tuple(map(argument, tensors)))
            steps.launches.append(launch)
        else:
            plan, places = plans.get(digest(piece.graph)), piece.places
            arguments = tuple(argument(*each) for each in places.values())
            steps.launches.append(Planned(piece.graph, plan, tuple(places), arguments))
    return steps
