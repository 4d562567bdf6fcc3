"""Turn a graph into steps: cuDNN's plans for the heavy work, and generated kernels for the rest."""

from functools import partial

from ...model.abi import enums as c
from ...model.abi.errors import NotSupportedError
from ...model.attention.pattern import roles_in
from ...model.checks import running_order
from ...model.kinds.rng import Rng
from ...model.kinds.signal import Signal
from ...model.node import Graph, Node
from ...model.reference.evaluation import computed
from ...model.reference.flash import as_fused
from ..kernels.formulas import formula, precision_of
from ..kernels.fusion import fused
from ..kernels.memory import Store
from ..linking.pieces import Piece, PlanStep
from .choosing import Judge
from .delegating import Delegation
from .values import Values


class _Lowering:
    def __init__(self, graph: Graph, judge: Judge | None, units: int) -> None:
        self.graph = graph
        self.values: Values = Values(
            graph, units, lambda a, b: cudnn.matmul(a, b) if cudnn else None
        )
        self.cudnn = cudnn = Delegation(self.values, judge) if judge else None
        self.behind: dict[int, frozenset[int]] = {}  # the operations in each result, in no step yet

    def steps(self) -> list[Piece]:
        graph, values, order = self.graph, self.values, running_order(self.graph.nodes)
        numbers, done = {node: number for number, node in enumerate(graph.nodes)}, set[int]()
        for number, node in zip(order, as_fused([graph.nodes[n] for n in order]), strict=True):
            if number in done:
                continue
            first, values.fused = len(values.memory.steps), []
            try:
                self._lower(node)
            except NotSupportedError as error:
                raise NotSupportedError(
                    f"nothing can run operation {number} ({node.title}): no engine takes it, and "
                    f"{error.args[0]}"
                ) from None
            done |= (own := frozenset([number, *(numbers[each] for each in values.fused)]))
            self._credit(node, own, first)
        results = [values.homes[uid] for uid in graph.written if uid in values.homes]
        steps: list[Piece] = fused(values.memory.steps, results)  # type: ignore[arg-type]
        return [each for each in steps if each.writes]

    def _credit(self, node: Node, own: frozenset[int], first: int) -> None:
        """Note which operations the steps from `first` on serve, and which are still to be done."""
        steps = self.values.memory.steps
        earlier = frozenset[int]().union(*(self.behind.get(x.uid, ()) for x in node.reads.values()))
        plans = [place for place in range(first, len(steps)) if isinstance(steps[place], PlanStep)]
        for place, step in enumerate(steps[first:], first):
            if isinstance(step, Store):
                prepares = plans and place < plans[0]
                step.operations = earlier if prepares and earlier else own | earlier
            elif isinstance(step, PlanStep):
                steps[place] = step._replace(operations=own | earlier if place == first else own)
        left = own if steps[first:] else own | earlier
        for tensor in node.writes.values():
            self.behind[tensor.uid] = left if tensor.virtual and not plans else frozenset()

    def _lower(self, node: Node) -> None:
        values, written = self.values, {each.uid for each in node.writes.values()}
        needs = node.reads | ({"old": node.writes[node.blended]} if node.blended else {})
        arrays = {port: values.of(tensor) for port, tensor in needs.items()}
        for port in (port for port, tensor in node.reads.items() if tensor.uid in written):
            arrays[port] = values.memory.stored(arrays[port])  # before it is overwritten
        arrays = {port: x.in_precision(precision_of(node)) for port, x in arrays.items()}
        if self.cudnn and self.cudnn.takes(node, arrays):
            return
        self._refuse_unwritable(node)
        homes = {port: values.homes.get(each.uid, each) for port, each in node.writes.items()}
        own = node.replace(**{n: x for n, x in homes.items() if x.dims != node.writes[n].dims})
        results = computed(own, arrays, partial(formula, own, memory=values.memory))
        for port, tensor in node.writes.items():
            if port != "flag":
                values.settle(tensor, results[port])
        if isinstance(node, Signal):  # after all that comes before it
            values.memory.steps.append(PlanStep(Graph(()), {}))
            flag = arrays["x"].array(node.value or 0)
            values.settle(node.flag, flag.broadcast_to(node.flag.shape))

    def _refuse_unwritable(self, node: Node) -> None:
        if isinstance(node, Signal) and node.mode is c.CUDNN_SIGNAL_WAIT:
            raise NotSupportedError("no kernel of ours waits for a flag")
        drops = isinstance(node, Rng) and node.certain is None and node.y.virtual
        roles = roles_in(self.graph) if drops and self.cudnn else None
        if (roles and roles.has_statistics) or node.ports.get("dropout_probability"):
            raise NotSupportedError("attention's other direction would draw other numbers")


def lowered(graph: Graph, judge: Judge | None, units: int) -> list[Piece]:
    """Turn a valid graph into steps for a GPU with so many multiprocessors.

    With no judge, none is a plan of cuDNN's. It raises NotSupportedError if nothing can run it.
    """
    return _Lowering(graph, judge, units).steps()
