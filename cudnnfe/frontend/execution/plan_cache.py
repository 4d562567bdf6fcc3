"""C++'s caches of plans in memory. They are keyed on the whole graph, and threads may share one."""

from _thread import allocate_lock
from operator import index

from ...model.abi.errors import BadParamError
from ...runtime.checking import is_checking
from ...runtime.native.builder import log
from ..operations.graph import OperationGraph_v8
from .plan import ExecutionPlan_v8
from .vetting import Vetting

_key = OperationGraph_v8._identity


class ExecutionPlanCache_v1:
    """One plan for each graph."""

    name = "plan_cache_[unnamed]"

    def __init__(self, name: str, /) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a cache's name is a str, not {type(name).__name__}")
        self.name = name
        self._plans: dict[object, ExecutionPlan_v8] = {}
        self._vetted: set[object] = set()

    def get_name(self) -> str:
        """Return the name that the log shows."""
        return self.name

    def is_fastest_plan_stable(self, graph: OperationGraph_v8, tag: str, /) -> bool:
        """Tell whether the plan that has just won should be cached. Here it always should."""
        return True

    def add_plan_to_cache(self, graph: OperationGraph_v8, plan: ExecutionPlan_v8, /) -> None:
        """Keep a plan for a graph, unless it has one already."""
        if not isinstance(plan, ExecutionPlan_v8):
            raise TypeError(f"a cache holds plans, not {type(plan).__name__}")
        plan._attributes()  # raises if it was not built
        if plan._graph is not None and _key(plan._graph) != _key(graph):
            raise BadParamError(f"the plan {plan.getTag()} was built for a different graph")
        self.get_plan_from_cache(graph)  # which drops one that is wrong
        self._plans.setdefault(_key(graph), plan)
        log(f"{self.name} has a plan for {graph.getTag()}")

    def get_plan_from_cache(self, graph: OperationGraph_v8, /) -> ExecutionPlan_v8 | None:
        """Return the plan of a graph with the same operations and tensors, or None.

        Outside `unchecked`, a plan that is wrong is dropped.
        """
        plan = self._plans.get(key := _key(graph))
        if plan is None or key in self._vetted or not is_checking():
            return plan
        vetting = Vetting(graph._plain, plan._config, plan._made_for)
        if objection := not plan.checked and vetting.once_built(plan):
            log(f"{self.name} dropped {plan.getTag()}, which {objection}")
            self._plans.pop(key, None)
            return None
        self._vetted.add(key)
        return plan


class ExecutionPlanCache_v2(ExecutionPlanCache_v1):
    """The same, but a plan is cached only once it has won a given number of times."""

    def __init__(self, name: str, /) -> None:
        super().__init__(name)
        self._wins: dict[tuple[object, str], int] = {}
        self._wins_needed, self._lock = 1, allocate_lock()

    def set_saturation_count(self, count: int, /) -> None:
        """Set how many wins it takes. The default is 1."""
        self._wins_needed = index(count)

    def is_fastest_plan_stable(self, graph: OperationGraph_v8, tag: str, /) -> bool:
        """Count a win for a plan's tag, and tell whether it has enough."""
        if self._wins_needed == 1:
            return True
        if self.get_plan_from_cache(graph) is not None:
            return False
        with self._lock:
            wins = self._wins[_key(graph), tag] = self._wins.get((_key(graph), tag), 0) + 1
        return wins >= self._wins_needed
