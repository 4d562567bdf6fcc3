# cython: binding=True
"""From nodes to the graph that cuDNN gets, with what a run supplies beyond the user's pack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from ..abi.errors import VersionError
from ..abi.frontend_enums import KnobType_t, error_code_t
from ..abi.versions import NEEDS
from ..node import FLAGS, Graph, Node
from ..tensor import Tensor
from .attributes import Attributes, Context
from .errors import BACKEND, INVALID, NO_SHAPE, UNSUPPORTED, Problem, failure
from .tensor import Tensor_attributes

if TYPE_CHECKING:
    from .description import Description

_RIGHT_MASKS_SINCE = 91002  # before it a masked score is finite


class Lowered(NamedTuple):
    """A graph, and by uid its tensors that the user does not give.

    views: each lies in another tensor's memory, some bytes in. That one may have the same uid.
    scratch: the bytes of each in the workspace. Those in `zeroed` start as zeros.
    constants: the numbers of each, which lie in the GPU's memory.
    fixed: the scalars whose value no run can change.
    """

    graph: Graph
    views: dict[int, tuple[Tensor, int]]
    scratch: dict[int, int]
    zeroed: list[int]
    constants: dict[int, Sequence[float]]
    fixed: list[int]


def assign_uids(tensors: Iterable[Tensor_attributes]) -> list[Tensor_attributes]:
    """Give each tensor and its offsets the lowest uid that is free. List each once."""
    distinct: dict[Tensor_attributes, None] = {}
    for each in tensors:
        distinct[each] = None
        if each.ragged_offset is not None:
            distinct[each.ragged_offset] = None
    taken: dict[int, Tensor_attributes] = {}
    for each in distinct:
        if each.uid is not None and (other := taken.setdefault(each.uid, each)) is not each:
            raise failure(INVALID, f"{other._label} and {each._label} both have the uid {each.uid}")
    if len(taken) < len(distinct):
        free = (uid for uid in count(1) if uid not in taken)
        for each in distinct:
            if each.uid is None:
                each.uid = next(free)
    return list(distinct)


class Lowering:
    """One pass over a graph's nodes, for one cuDNN and one GPU.

    is_portable: the result is for the reference and for programs. It computes the same from the
        user's tensors alone, and cuDNN need not have an engine for it.
    is_strict: what C++ calls unsupported is refused.
    """

    chooses_engine = True  # whether whoever plans the graph heeds `preferred`

    def __init__(
        self, owner: Description, is_portable: bool = False, is_strict: bool = True
    ) -> None:
        self.owner, self.is_portable, self.is_strict = owner, is_portable, is_strict
        self.version = max(owner._version, _RIGHT_MASKS_SINCE * is_portable)
        self.views: dict[Tensor_attributes, tuple[Tensor_attributes, int]] = {}
        self.scratch: dict[Tensor_attributes, int] = {}
        self.zeroed: list[Tensor_attributes] = []
        self.constants: dict[Tensor_attributes, Sequence[float]] = {}
        self.preferred: tuple[int, dict[KnobType_t, int]] | None = None  # an engine, and knobs
        self._plain: dict[Tensor_attributes, Tensor] = {}
        self._names: set[str] = set()

    # For the nodes

    @cached_property
    def capability(self) -> int | None:
        """The GPU's compute capability, such as 90, if it is known."""
        return self.owner._capability()

    def new_graph(self, context: Context) -> Description:
        """Make a graph for the parts of a node."""
        graph = type(self.owner)()
        graph._context, graph._version = context, self.version
        return graph

    @cached_property
    def _results(self) -> set[Tensor_attributes | None]:
        return {each for node in self.owner._nodes for each in node.outputs.values()}

    def is_given(self, x: Tensor_attributes) -> bool:
        """Tell whether a tensor lies in memory that the user gives, and the graph only reads."""
        return x in self.views or not (x.is_virtual or x.is_pass_by_value or x in self._results)

    def add_view(self, view: Tensor_attributes, x: Tensor_attributes, start: int) -> None:
        """Let a tensor lie in the memory of such a one, some bytes in."""
        base, earlier = self.views.get(x, (x, 0))
        self.views[view] = base, earlier + start

    # Inference

    def _refuse(self, node: Attributes, problems: Iterable[Problem]) -> None:
        for code, text in problems:
            if self.is_strict or code is not UNSUPPORTED:
                raise failure(code, f"{node._label}: {text}")

    def settle(self, node: Attributes, expands: bool = False) -> list[Attributes]:
        """Check a node and infer its tensors. Return it or, if asked, its operations."""
        try:
            self._refuse(node, node._problems(self))
            node._fill()
            node._infer()
            parts = node._expand(self) if expands else None
            self._refuse(node, node._late_problems(self))
        except (IndexError, ZeroDivisionError) as error:
            given = ", ".join(f"{port} {list(x.dim)}" for port, x in node.inputs.items() if x)
            problem = f"{node._label}: its tensors and settings do not fit each other: {given}"
            raise failure(NO_SHAPE, problem) from error
        return [node] if parts is None else self.expanded(parts)

    def expanded(self, nodes: Iterable[Attributes]) -> list[Attributes]:
        """Do that for each of some nodes, and list the operations."""
        return [each for node in nodes for each in self.settle(node, expands=True)]

    # Plain data

    def has(self, constant: str) -> bool:
        """Tell whether the graph may use one of cuDNN's constants."""
        return not self.is_strict or self.version >= NEEDS.get(constant, 0)

    def need(self, constant: str, code: error_code_t = UNSUPPORTED) -> None:
        """Raise unless it may."""
        if not self.has(constant):
            error = VersionError(constant, NEEDS[constant], self.version)
            error.code = code
            raise error

    def tensor(self, x: Tensor_attributes) -> Tensor:
        """Give a tensor's plain form. Names need not differ in C++, but here they are keys."""
        if (plain := self._plain.get(x)) is None:
            x._check()
            if x.compile_time_constant is not None:
                self.need("CUDNN_ATTR_TENSOR_CONSTANT_VALUE", BACKEND)
            if x.ragged_offset_multiplier != 1:
                self.need("CUDNN_ATTR_TENSOR_RAGGED_OFFSET_MULTIPLIER", BACKEND)
            offsets = self.tensor(x.ragged_offset) if x.ragged_offset else None
            plain = self._plain[x] = x._as_tensor(offsets)
            plain.virtual &= x not in self.views
            if x.name in self._names:
                plain.name = f"{x.name}#{x.uid}"
            elif x.name:
                self._names.add(x.name)
        return plain

    def operation(self, node: Attributes) -> Node:
        """Give a node's plain form."""
        self.need(node.KIND.TYPE.name)
        for port in node.NEEDED:
            node._at(port)
        wires = (*node.inputs.items(), *node.outputs.items())
        ports = {node.RENAMED.get(port) or port.lower(): self.tensor(x) for port, x in wires if x}
        return node.KIND(**ports | node._settings(self))

    def graph(self, nodes: Sequence[Attributes], flags: tuple[str, ...] = ()) -> Graph:
        """Give the plain form of some operations, in C++'s order."""
        first: list[Node] = []
        last: list[Node] = []
        for node in nodes:
            (last if node.COMES_LAST else first).append(self.operation(node))
        return Graph((*first, *last), flags)

    def lowered(self) -> Lowered:
        """Expand the whole graph."""
        owner = self.owner
        nodes = self.expanded(owner._nodes)
        used = [each for node in nodes for each in node._tensors()]
        bases = [base for base, _ in self.views.values()]
        # The only view of an input that nothing else reads stands in for it, as in C++.
        uses = Counter([*used, *bases]) if bases else {}
        heirs = {
            view: base
            for view, (base, start) in self.views.items()
            if view.uid is None and uses[base] == 1 and not start and view not in self._results
        }
        assign_uids([*(heirs.get(x, x) for x in used), *bases, *owner._declared])
        for view, base in heirs.items():
            view.uid = base.uid
        for each in used:
            self.tensor(each)
        asked = (x for x in FLAGS if getattr(owner._context, f"is_{x}_enabled"))
        flags = tuple(
            x for x in asked if self.has(f"CUDNN_ATTR_OPERATIONGRAPH_IS_{x.upper()}_ENABLED")
        )
        views = {x.get_uid(): (base._as_tensor(), n) for x, (base, n) in self.views.items()}
        own = set(owner._inputs)
        return Lowered(
            self.graph(nodes, flags),
            views,
            {x.get_uid(): size for x, size in self.scratch.items()},
            [x.get_uid() for x in self.zeroed],
            {x.get_uid(): numbers for x, numbers in self.constants.items()},
            [x.get_uid() for x in self._plain if x.pass_by_value is not None and x not in own],
        )
