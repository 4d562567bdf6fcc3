"""Graph: the methods that plan, run and save."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...model.abi.elements import wrong_type
from ...model.abi.errors import BadParamError, cudnnException
from ...model.abi.frontend_enums import (
    BehaviorNote_t,
    BuildPlanPolicy_t,
    HeurMode_t,
    KnobType_t,
    NumericalNote_t,
)
from ...model.checks import mistakes
from ...model.files.foreign import Unreadable, reading
from ...model.graph_api.errors import (
    BACKEND,
    BAD_FORMAT,
    BAD_PACK,
    GOOD,
    INVALID,
    NO_ENGINE,
    NO_PLAN,
    NO_RUN,
    UNSET,
    UNSUPPORTED,
    error_t,
    failure,
    reported,
    reporting,
)
from ...model.graph_api.table import choice, flag, integer, items, text
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.native.library import cudnnGetVersion
from ..execution.finding import CudnnFindSamplingTechnique, sampled
from ..execution.timing import stopwatch
from .building import Building, Target
from .plans import Candidate, Knob, Plans
from .running import Pack, Run, is_dry, read_overrides

if TYPE_CHECKING:
    from typing_extensions import Self

    from .saving import Saved

Shapes = Sequence[Sequence[int]]
FIRST = BuildPlanPolicy_t.HEURISTICS_CHOICE


def _each(enum: Any, values: Sequence[Any], where: str) -> list[Any]:
    return [choice(enum)(each, where) for each in items(values, where)]


def _after_handle(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Drop the handle that older C++ passes first."""
    is_given = arguments and isinstance(arguments[0], (Handle, DeviceProperties, type(None)))
    return arguments[1:] if is_given else arguments


class Graph(Building):
    """C++'s `graph::Graph`. Describe it, `validate`, build it and its plans, and `execute`.

    A method that returns `error_t` in C++ raises if it fails; under `no_throw` it returns the bad
    `error_t`. What C++ puts into an out-parameter is returned. A profile may stand for a handle.
    """

    def __copy__(self) -> Self:
        other = type(self)()
        shallow = ("_nodes", "_inputs", "_outputs", "_plans")
        vars(other).update({k: copy(x) if k in shallow else x for k, x in vars(self).items()})
        other._plans.candidates = list(map(copy, self._plans.candidates))
        return other

    # Finding plans

    def _built(self) -> Plans:
        if self._lowered is None:
            raise failure(NO_ENGINE, "call build_operation_graph first")
        if self._target is None:
            raise failure(NO_ENGINE, "build_operation_graph was given no handle and no profile")
        return self._plans

    @reporting(NO_ENGINE)
    def create_execution_plans(self, modes: Sequence[HeurMode_t], /) -> error_t:
        """List the engine configs that some heuristics offer, after any that are there."""
        wanted = _each(HeurMode_t, modes, "create_execution_plans")
        plans, before = self._built(), len(self._plans.candidates)
        if (self._capability() or 75) < 75 and self._version >= 91100:
            raise failure(UNSUPPORTED, "this GPU needs cuDNN 9.10 or an earlier one")
        if self._preferred:
            try:
                plans.add(*self._preferred)
            except cudnnException:
                self._preferred = None
        try:
            if wanted := [mode for mode in wanted if mode is not HeurMode_t.OPENSOURCE]:
                plans.ask(wanted, self._context.sm_count, self._device)
        except cudnnException:
            if len(plans.candidates) == before:
                raise
        return GOOD

    @reporting()
    def create_execution_plan(self, engine: int, knobs: Mapping[KnobType_t, int], /) -> error_t:
        """Add one engine config to that list."""
        where = "create_execution_plan"
        if not isinstance(knobs, Mapping):
            raise wrong_type(where, "a dict of values by KnobType_t", knobs)
        chosen = {choice(KnobType_t)(k, where): integer(v, where) for k, v in knobs.items()}
        self._built().add(integer(engine, where), chosen)
        return GOOD

    def get_execution_plan_count(self) -> int:
        """Return the length of the list, built or not."""
        return len(self._plans.candidates)

    @reporting()
    def get_engine_count(self) -> int:
        """Return how many engines cuDNN has for graphs of this sort."""
        return self._built().graph.getEngineCount()

    @reporting()
    def get_knobs_for_engine(self, engine: int, /) -> list[Knob]:
        """Return an engine's knobs."""
        return self._built().knobs_of(engine)

    # Filters. Those by notes apply to the configs that are listed already.

    def deselect_workspace_greater_than(self, size: int, /) -> Self:
        """Leave out the plans that need more bytes of workspace."""
        self._plans.most_workspace = integer(size, "deselect_workspace_greater_than")
        return self

    def deselect_shared_mem_greater_than(self, size: int, /) -> Self:
        """Leave out the plans that need more bytes of shared memory."""
        self._plans.most_shared_memory = integer(size, "deselect_shared_mem_greater_than")
        return self

    def deselect_engines(self, names: Sequence[str], /) -> Self:
        """Leave out the plans whose names contain one of these, such as "eng4_"."""
        where = "deselect_engines"
        self._plans.barred_names = tuple(text(each, where) for each in items(names, where))
        return self

    def _sift(self, enum: Any, notes: Sequence[Any], keep: bool) -> Self:
        for note in _each(enum, notes, "a filter"):

            def is_barred(x: Candidate, note: Any = note) -> bool:
                held = x.numerical_notes if enum is NumericalNote_t else x.behavior_notes
                return (note in held) != keep

            self._plans.bar(is_barred, f"it {'lacks' if keep else 'has'} the note {note.name}")
        return self

    def select_numeric_notes(self, notes: Sequence[NumericalNote_t], /) -> Self:
        """Keep the plans that have all these notes."""
        return self._sift(NumericalNote_t, notes, True)

    def deselect_numeric_notes(self, notes: Sequence[NumericalNote_t], /) -> Self:
        """Leave out the plans that have any of these notes."""
        return self._sift(NumericalNote_t, notes, False)

    def select_behavior_notes(self, notes: Sequence[BehaviorNote_t], /) -> Self:
        """Keep the plans that have all these notes."""
        return self._sift(BehaviorNote_t, notes, True)

    def deselect_behavior_notes(self, notes: Sequence[BehaviorNote_t], /) -> Self:
        """Leave out the plans that have any of these notes."""
        return self._sift(BehaviorNote_t, notes, False)

    # Building plans

    def _sound(self) -> Plans:
        """Refuse what some engines would take, and then reach memory that is not the graph's."""
        if self._lowered is None:
            raise failure(NO_PLAN, "call build_operation_graph and create_execution_plans first")
        for mistake in mistakes(self._plain):
            raise failure(NO_PLAN, f"no engine can run the graph: {mistake.text}")
        for uid, (base, start) in self._lowered.views.items():
            if (view := self._lowered.graph.tensors.get(uid)) and start % view.alignment:
                place = f"starts {start} bytes into {base}, but promises {view.alignment}"
                raise failure(NO_PLAN, f"{view} {place}: call set_alignment on it")
        return self._plans

    @reporting(NO_PLAN)
    def check_support(self, handle: Target | None = None, /) -> error_t:
        """Check that a listed config passes the filters, and has no known fault."""
        self._sound().check_support()
        return GOOD

    @reporting(NO_PLAN)
    def build_plans(self, /, *arguments: Target | BuildPlanPolicy_t | bool | None) -> error_t:
        """Build the first plan that works, or with the policy ALL each. A handle may lead."""
        return self._build_plans(*_after_handle(arguments))

    def _build_plans(
        self, policy: BuildPlanPolicy_t = FIRST, in_threads: bool = False, /
    ) -> error_t:
        every = choice(BuildPlanPolicy_t)(policy, "build_plans") is not FIRST
        if flag(in_threads, "build_plans"):
            raise failure(NO_PLAN, "build_plans has no threads: call build_plan_at_index in yours")
        self._sound().build_all(every)
        return GOOD

    @reporting(NO_PLAN)
    def build_plan_at_index(self, /, *arguments: Target | int | None) -> error_t:
        """Build one plan of the list, which `execute` then runs. A handle may lead."""
        if len(rest := _after_handle(arguments)) != 1:
            raise TypeError("build_plan_at_index wants an index")
        self._plans.at(index := integer(rest[0], "build_plan_at_index"))
        self._sound().build(index)
        return GOOD

    @reporting()
    def build(
        self, /, *arguments: Target | Sequence[HeurMode_t] | BuildPlanPolicy_t | bool
    ) -> error_t:
        """Take every step from `validate` to `build_plans`: `build(handle, modes, policy)`."""
        if not (rest := _after_handle(arguments)):
            raise TypeError("build wants a list of heuristic modes")
        self.validate()
        self.build_operation_graph(*arguments[: -len(rest)])  # type: ignore[arg-type]
        self.create_execution_plans(rest[0])
        self.check_support()
        return self.build_plans(*rest[1:])

    # What a plan is

    @reporting()
    def get_plan_name(self) -> str:
        """Return the chosen plan's engine and knobs, such as "eng28_k2=4"."""
        return self._plans.at(self._plans.chosen).name

    @reporting()
    def get_plan_name_at_index(self, index: int, /) -> str:
        """Return that for any plan of the list."""
        return self._plans.at(integer(index, "an index")).name

    @reporting()
    def get_engine_and_knobs_at_index(self, index: int, /) -> tuple[int, dict[KnobType_t, int]]:
        """Return what `create_execution_plan` takes to list a plan again."""
        candidate = self._plans.at(integer(index, "an index"))
        return candidate.choice[0], candidate.knobs

    @reporting()
    def get_behavior_notes(self) -> list[BehaviorNote_t]:
        """Return the chosen plan's behaviour notes."""
        if self._plans.chosen == -1:
            raise failure(INVALID, "no plan is chosen: call build_plans first")
        return self.get_behavior_notes_for_plan_at_index(self._plans.chosen)

    @reporting()
    def get_behavior_notes_for_plan_at_index(self, index: int, /) -> list[BehaviorNote_t]:
        """Return those of any plan of the list."""
        return list(self._plans.at(integer(index, "an index")).behavior_notes)

    @reporting()
    def get_workspace_size(self, /, *overrides: Any) -> int:
        """Return the chosen plan's bytes. Other shapes take (handle, uids, shapes, strides)."""
        return self.get_workspace_size_plan_at_index(
            *overrides[:1], self._plans.chosen, *overrides[1:]
        )

    @reporting()
    def get_workspace_size_plan_at_index(self, /, *arguments: Any) -> int:
        """Take (index), or for other shapes (handle, index, uids, shapes, strides)."""
        if len(arguments) == 1:
            return self._plans.run_at(integer(arguments[0], "an index")).size
        if len(arguments) != 5:
            raise TypeError(
                "the workspace for other shapes wants a handle, uids, shapes and strides"
            )
        handle, index, *lists = arguments
        overrides, run = read_overrides(*lists), self._plans.run_at(integer(index, "an index"))
        return run.size_with(handle, overrides) if len(lists[0]) else run.size

    def get_autotune_workspace_size(self) -> int:
        """Return the most bytes that a built plan needs."""
        return max((each.run.size for each in self._plans.candidates if each.run), default=0)

    # Running

    def _run(self, handle: Any, index: int) -> Run:
        """Return a built plan. One for a profile moves to the GPU of the first handle."""
        run = self._plans.run_at(index)
        if run.device is None and isinstance(handle, Handle):
            run = self._plans.candidates[index].run = Run(run.lowered, run.plan, handle.device)
        return run

    def execute(
        self,
        handle: Target,
        pack: Pack,
        workspace: Any = None,
        uids: Sequence[int] = (),
        shapes: Shapes = (),
        strides: Shapes = (),
        /,
    ) -> error_t:
        """Queue the chosen plan. It does not wait for the result.

        `pack` maps tensors or uids to CUDA arrays, addresses or, for scalars, numbers. The
        workspace is managed unless given. The lists give some tensors other shapes for this run.
        """
        index = self._plans.chosen
        return self.execute_plan_at_index(handle, pack, workspace, index, uids, shapes, strides)

    def execute_plan_at_index(
        self,
        handle: Target,
        pack: Pack,
        workspace: Any,
        index: int,
        uids: Sequence[int] = (),
        shapes: Shapes = (),
        strides: Shapes = (),
        /,
    ) -> error_t:
        """Queue any plan that was built."""
        try:
            run = self._run(handle, integer(index, "an index"))
            if not (len(uids) or len(shapes) or len(strides)):
                run.execute(handle, pack, workspace)
            elif self._plans.ignores_overrides(self._plans.at(index)):
                raise failure(NO_RUN, "this plan ignores overrides: set_override_shape_enabled")
            else:
                run.execute_with(handle, pack, workspace, read_overrides(uids, shapes, strides))
        except cudnnException as error:
            return reported(error, BAD_PACK if isinstance(error, BadParamError) else BACKEND)
        return GOOD

    @reporting(NO_RUN)
    def autotune(
        self, handle: Target, pack: Pack, workspace: Any = None, _: None = None, /
    ) -> error_t:
        """Time the built plans. Keep those that ran, the fastest first, and choose that one."""
        plans, times, errors = self._plans, {}, []
        for index, candidate in enumerate(plans.candidates):
            if candidate.run:
                run = partial(self._run(handle, index).execute, handle, pack, workspace, False)
                try:
                    run()
                    times[candidate] = index if is_dry(handle) else self._time(handle, run)
                except cudnnException as error:
                    errors.append(error)
        if not times:
            raise errors[0] if errors else failure(NO_RUN, "call build_plans first")
        plans.candidates, plans.chosen = sorted(times, key=times.__getitem__), 0
        return GOOD

    def _time(self, handle: Any, run: Any) -> float:
        handle.synchronize()
        with stopwatch(handle) as measure:
            stable = CudnnFindSamplingTechnique.CUDNN_FIND_SAMPLE_TILL_STABLE
            return sampled(stable, partial(measure, run))

    @property
    def checked(self) -> bool:
        """Whether the chosen plan was seen to be right on this GPU and cuDNN."""
        run = self._plans.at(self._plans.chosen).run if self._plans.chosen >= 0 else None
        return bool(run and run.plan and run.plan.checked)

    def _as_plan(self) -> Any:
        """Give what `verify` asks of a plan."""
        self._plans.run_at(self._plans.chosen)
        notes = [each._constant for each in self._plans.at(self._plans.chosen).numerical_notes]
        return SimpleNamespace(
            execute=self.execute,
            getAllNumericNotes=lambda: notes,
            getWorkspaceSize=self.get_workspace_size,
            _graph=self._plain,
        )

    @reporting()
    def warmup(self, handle: Target, /) -> error_t:
        """Load the chosen plan's kernels now, so that its first run is as quick as the others."""
        run = self._run(handle, self._plans.chosen)
        if read_target(handle, "warmup") and isinstance(handle, Handle):
            run.warm_up(handle)
        return GOOD

    @reporting()
    def populate_cuda_graph(
        self, handle: Target, pack: Pack, workspace: Any, graph: Any, /
    ) -> error_t:
        """Put the chosen plan's kernels into an empty cudaGraph_t. They use this workspace."""
        run = self._run(handle, self._plans.chosen)
        run.record("cudnnBackendPopulateCudaGraph", handle, pack, workspace, graph)
        return GOOD

    @reporting()
    def update_cuda_graph(
        self, handle: Target, pack: Pack, workspace: Any, graph: Any, /
    ) -> error_t:
        """Give the kernels in such a graph other addresses."""
        run = self._run(handle, self._plans.chosen)
        run.record("cudnnBackendUpdateCudaGraph", handle, pack, workspace, graph)
        return GOOD

    # Saving

    @reporting(NO_PLAN)
    def serialize(self, with_structure: bool = True, /) -> bytes:
        """Return the graph and its chosen plan as bytes, which always hold the structure."""
        from .saving import Saved, written

        if self._plans.chosen == -1 or self._lowered is None:
            raise failure(NO_PLAN, "there is no plan to serialize: call build_plans first")
        chosen, plan = (
            self._plans.at(self._plans.chosen),
            self._plans.run_at(self._plans.chosen).plan,
        )
        notes, tensors = [each.name for each in chosen.numerical_notes], self._numbered_tensors()
        saved = plan.getJsonRepresentation() if plan else None
        return written(Saved(self._lowered, self._plain, tensors, saved, cudnnGetVersion(), notes))

    @reporting(INVALID)
    def deserialize(self, /, *arguments: Any) -> error_t:
        """Become the graph that `serialize` wrote: `(handle, data, enforce_precompiled, warm_up)`.

        The bytes hold GPU code: trust them as you would a program. On another cuDNN the graph is
        planned anew, unless `enforce_precompiled`. Given the JSON of `print`, it adds those nodes.
        """
        from ...model.graph_api.document import WHAT, read_into
        from .saving import opened, parsed

        if not 1 <= len(rest := _after_handle(arguments)) <= 3:
            raise TypeError("deserialize wants the data, after a handle if there is one")
        data, must_load, warms = rest + (False, True)[len(rest) - 1 :]
        document, other = parsed(data), copy(self)
        target: Any = (arguments[0] if len(rest) < len(arguments) else None) or self._device
        if "json_version" not in document:
            other._restore(opened(document), target, must_load)
        elif must_load:
            raise failure(UNSUPPORTED, f"{WHAT} holds no plan")
        else:
            try:
                with reading(WHAT):
                    read_into(other, document)
            except Unreadable as error:
                raise failure(BAD_FORMAT, str(error)) from None
        self.__dict__ = vars(other)
        return self.warmup(target) if warms and self._lowered and not self._nodes else GOOD

    def _restore(self, saved: Saved, target: Any, must_load: bool) -> None:
        from ..execution.plan_builder import load_for
        from ..execution.plan_text import open_plan

        if target is None:
            raise failure(UNSET, "deserialize needs a handle, or set_device_properties")
        self._nodes, self._inputs, self._outputs = [], saved.tensors, []
        self._start(saved.lowered, target)
        self._meaning, self._preferred, plans = saved.meaning, None, self._plans
        if saved.plan and (saved.cudnn == cudnnGetVersion() or must_load):
            plan = load_for(plans.graph, text := open_plan(saved.plan)[0])
            plan._vet_loaded(text)
            plans.candidates, plans.chosen = [Candidate(plan._config)], 0
            plans.at(0).run = plans.run_of(plan)
            return
        if must_load and not is_dry(target):
            raise failure(NO_PLAN, "the graph was serialized in a dry run, so it holds no plan")
        self.create_execution_plans([HeurMode_t.A, HeurMode_t.FALLBACK])
        harmless = "TENSOR_CORE", "STRICT_NAN_PROP", "FULL_PRECISION_MATH", *saved.notes
        self.deselect_numeric_notes([x for x in NumericalNote_t if x.name not in harmless])
        self.build_plans()
