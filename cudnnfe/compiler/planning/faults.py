"""Keep the plans that fail the check, or have a known fault, away from the user."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...frontend.engines.config import EngineConfig_v8
from ...frontend.execution.plan import ExecutionPlan_v8
from ...frontend.execution.vetting import Vetting, engine_faults
from ...frontend.operations.graph import OperationGraph_v8
from ...model.abi.elements import integer
from ...model.abi.errors import NotSupportedError
from ...model.conversion import as_graph
from ...quirks.fault import KnownFault
from ...runtime.checking import BLIND, checking
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.warning import warn_caller
from .search import Search

_MOST_FAILURES = 3  # configs of one engine, after which its others are not compiled


@checking(True)
def known_faults(
    graph: Any, engine_index: int, target: Handle | DeviceProperties | None = None, /
) -> list[KnownFault]:
    """List the ways in which an engine is known to get a graph or a Sketch wrong.

    `target` is by default the graph's. A fault stays in the list on a cuDNN or a GPU where it has
    not been looked for.
    """
    native = read_target(target, "known_faults") or getattr(graph, "_target", None)
    engine = integer(engine_index, "known_faults' engine_index")
    return list(engine_faults(as_graph(graph, "known_faults"), engine, native))


class Screen(Search):
    """A search that leaves out the configs that are known to be wrong, and puts suspects last.

    `allow` and `check` are `build_plan`'s options. Each plan must then pass `admits`.
    """

    def __init__(
        self,
        graph: OperationGraph_v8,
        allow: bool = False,
        configs: Iterable[EngineConfig_v8] | None = None,
        check: bool | None = None,
    ) -> None:
        super().__init__(graph)
        self._allow, self._configs, self._check = allow, configs, check
        # A known fault, or else what the check found, with the engines that it kept out
        self.blocked: dict[KnownFault | str, dict[int, None]] = {}
        self._failures: dict[int, list[str]] = {}

    def _vetting(self, config: EngineConfig_v8) -> Vetting:
        return Vetting(self.graph._plain, config, self.graph._target, self._check, self._allow)

    def _stands(self, vetting: Vetting, objection: str) -> bool:
        if objection:
            engine = vetting.config._choice()[0]
            (failures := self._failures.setdefault(engine, [])).append(objection)
            for cause in vetting.blamed or failures[:1]:
                self.blocked.setdefault(cause, {})[engine] = None
        return not objection

    def _is_hopeless(self, vetting: Vetting) -> bool:
        """Tell whether the engine has failed so often that another config would only cost time."""
        if not self._failures:
            return False
        failures = self._failures.get(vetting.config._choice()[0], ())
        return len(failures) >= (1 if vetting.faults else _MOST_FAILURES)

    def __iter__(self) -> Iterator[EngineConfig_v8]:
        def in_order() -> Iterator[Vetting]:
            suspects = []
            for config in Search.__iter__(self) if self._configs is None else self._configs:
                if (vetting := self._vetting(config)).faults:
                    suspects.append(vetting)
                else:
                    yield vetting
            yield from suspects

        for vetting in in_order():
            if not self._is_hopeless(vetting) and self._stands(vetting, vetting.before_building()):
                yield vetting.config

    def admits(self, plan: ExecutionPlan_v8, inputs: Mapping[Any, Any] | None = None) -> bool:
        """Check a plan of one of those configs."""
        vetting = self._vetting(plan._config)
        return self._stands(vetting, vetting.once_built(plan, inputs=inputs))

    def chosen(self, plan: ExecutionPlan_v8) -> ExecutionPlan_v8:
        """Return a plan, with a warning if it is in doubt. `check=True` insists on a verdict."""
        self._vetting(plan._config).warn_of_doubt()
        if self._check and not plan.checked:
            if not (why := plan._why_unchecked).startswith(BLIND):
                raise NotSupportedError(why)
            warn_caller(f"{plan.getTag()}: {why}", RuntimeWarning)
        return plan

    def objections(self) -> dict[str, tuple[int, ...]]:
        """Say what kept engines out, each with their indices."""
        found = {}
        for cause, engines in self.blocked.items():
            named = f"engine{'s' * (len(engines) > 1)} {', '.join(map(str, engines))}"
            found[f"{named}: {cause}"] = tuple(engines)
        return found

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of the known faults among those."""
        return tuple(each.name for each in self.blocked if isinstance(each, KnownFault))

    def failure(self) -> NotSupportedError:
        """Give the objections, if they are why nothing is left."""
        if not self.blocked:
            return super().failure()
        known = len(self.faults) == len(self.blocked)
        what = "has a known fault" if known else "gets it wrong"
        ways = "fe.build_program(graph) runs it, and allow_known_faults=True takes one anyway"
        head = f"each engine that takes {self.graph.getTag():.200} {what}"
        return NotSupportedError("\n  ".join([head, *self.objections(), ways]))
