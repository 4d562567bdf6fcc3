"""What a known fault of cuDNN is: the graphs and engines that it concerns, and its workaround."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import cleandoc
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..model.kinds.matmul import Matmul
from ..model.kinds.normalization import Norm
from ..model.kinds.pointwise import Pointwise
from ..model.kinds.reduction import Reduction
from ..model.kinds.resample import Resample
from ..model.kinds.sdpa import Attention
from ..model.node import Graph, Node, Product
from ..model.numeric import Array
from ..model.queries import with_mode
from ..model.tensor import Tensor

EXAMPLES = Path(__file__).with_name("examples")
MAX_GRID = 65535  # blocks along the second or third axis of a launch
# cuDNN numbers the engines of a graph by the first of these that it has.
_LEADERS: tuple[type[Any], ...] = (Attention, Product, Norm, Resample, Reduction, Pointwise, Node)
Main = TypeVar("Main", bound=Node, covariant=True)
# From a graph and its seeded inputs by uid, it gives values to put in place of some.
Revealing = Callable[[Graph, dict[int, Array]], dict[int, Array]]


def has_factor(node: Pointwise) -> bool:
    """Tell whether a pointwise operation scales one of its operands."""
    return bool(node.alpha1 != 1 or (node.b and node.alpha2 != 1))


def has_altered_relu(nodes: Collection[Node], mode: str = "RELU_FWD") -> bool:
    """Tell whether a ReLU among some operations has a slope or a clip."""
    relus = (node.pw for node in with_mode(nodes, mode))
    return any(
        r.relu_lower_clip or r.relu_lower_clip_slope or r.relu_upper_clip < 3e38 for r in relus
    )


def reads_a_number(nodes: Collection[Node]) -> bool:
    """Tell whether any of some operations reads a by-value tensor."""
    return any(t.by_value for node in nodes for t in node.reads.values())


def reduces_only_some(node: Reduction, but: Collection[int]) -> bool:
    """Tell whether a reduction keeps some axes and reduces others, leaving those of `but` aside."""
    axes = enumerate(zip(node.x.dims, node.y.dims, strict=False))
    return len({size == kept for axis, (size, kept) in axes if size > 1 and axis not in but}) > 1


class Suspect(Graph, Generic[Main]):
    """A graph, with what the predicates ask about it. `main` is the operation that leads it."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.nodes, graph.flags)
        self.main: Main = next(node for kind in _LEADERS for node in self.every(kind))
        self.fused = len(graph.nodes) > 1
        # Attention has several, and its engines have other numbers than those of a fused matmul.
        self.one_matmul = len(self.every(Matmul)) == 1

    @cached_property
    def outputs(self) -> list[Tensor]:
        """The tensors in the GPU's memory that are written."""
        return [tensor for tensor in self.stored if tensor.uid in self.written]

    @cached_property
    def prologue(self) -> list[Node]:
        """The operations that the main one depends on."""
        reached: list[Node] = [self.main]
        found = set(reached)
        for node in reached:
            for tensor in node.reads.values():
                if (writer := self.writers.get(tensor.uid)) and writer not in found:
                    found.add(writer)
                    reached.append(writer)
        return reached[1:]

    @cached_property
    def epilogue(self) -> list[Node]:
        """The others: those that depend on it, and those beside them."""
        earlier = {self.main, *self.prologue}
        return [node for node in self.nodes if node not in earlier]

    def operands(self, nodes: Collection[Node]) -> list[Tensor]:
        """List the graph's inputs in the GPU's memory that some pointwise operations read."""
        read = (t for node in nodes if isinstance(node, Pointwise) for t in node.reads.values())
        return [t for t in read if not t.by_value and t.uid not in self.written]


Predicate = Callable[[Suspect[Main]], bool]


@dataclass(frozen=True)
class KnownFault:
    """A kind of graph that some of cuDNN's engines take, and then compute wrongly or cannot run.

    name: its heading in the manual's page of faults.
    effect: which graphs, and what happens to them.
    way_round: the workaround.
    engines: the indices of the engines at fault, or None for every one.
    seen_on: the cuDNN versions in which it was seen, on Hopper GPUs.
    """

    name: str
    effect: str
    way_round: str
    engines: frozenset[int] | None
    seen_on: tuple[str, ...]
    _kind: type[Node] | tuple[type[Node], ...] = field(repr=False, compare=False)
    _applies: Predicate[Any] = field(repr=False, compare=False)
    _absent_on: tuple[str, ...] = field(repr=False, compare=False)
    _tags: Sequence[str] = field(repr=False, compare=False)
    _shown_by: Revealing | None = field(repr=False, compare=False)
    _elusive: bool = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.effect} {self.way_round} (Known fault {self.name}.)"

    @property
    def example(self) -> str:
        """The graph file of a small graph that has the fault."""
        return (EXAMPLES / f"{self.name}.json").read_text()


CATALOGUE: list[KnownFault] = []


def fault(
    kind: type[Main] | tuple[type[Main], ...],
    *engines: int,
    seen_on: tuple[str, ...] = ("9.19",),
    absent_on: tuple[str, ...] = (),
    tags: Sequence[str] = (),
    shown_by: Revealing | None = None,
    elusive: bool = False,
) -> Callable[[Predicate[Main]], Predicate[Main]]:
    """Enter a predicate on the graphs that a kind of operation leads. No engines means all.

    Its docstring has a line for the effect, and after a blank one the workaround. Every graph with
    one of the `tags` has the fault, so an errata rule can say it. One that depends on values or
    addresses is `elusive`, and a plan that passes the check may still have it. It may be `shown_by`
    certain inputs, which the check and `verify` then take.
    """

    def enter(applies: Predicate[Main]) -> Predicate[Main]:
        effect, workaround = cleandoc(applies.__doc__ or "").split("\n\n")
        public = applies.__name__, effect, workaround, frozenset(engines) or None, seen_on
        hidden = elusive or shown_by is not None
        CATALOGUE.append(KnownFault(*public, kind, applies, absent_on, tags, shown_by, hidden))
        return applies

    return enter
