"""What a sweep's processes do, besides trying every engine."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from ...compiler.checking.judging import Job, Outcome, handle_on, tried
from ...compiler.checking.trial import Trial
from ...compiler.checking.verdicts import in_numpy, verdict_on
from ...compiler.planning.search import Search, aimed_at, plan_from
from ...compiler.programs.building import build_program
from ...frontend.engines.config import config_for
from ...frontend.execution.plan_builder import ExecutionPlanBuilder_v8
from ...frontend.operations.graph import OperationGraph_v8
from ...model.abi.errors import NotSupportedError, cudnnException
from ...model.files.reader import parse_whole
from ...quirks.catalogue import CATALOGUE
from ...runtime.checking import CRASHED, FAILED
from ..tracing.trace import trace


def through_builders(
    text: str, done: Collection[int], only: int | None, device: int | None
) -> Iterator[Outcome]:
    """Run the first plan that the builder gives out, as C++'s usual loop does.

    The first plan that it refuses of each engine is run too, unless that failed to run there.
    """
    handle, refused = handle_on(device), set(done)
    try:
        graph = aimed_at(OperationGraph_v8.from_json(text, handle), None, "a sweep")
    except cudnnException:
        return
    for config in (each for each in Search(graph) if each._choice()[0] not in refused):
        try:
            plan = ExecutionPlanBuilder_v8().setEngineConfig(config, graph.getTag()).build()
        except cudnnException as error:
            if "fe.unchecked()" not in (why := error.args[0]):
                continue
            refused.add(config._choice()[0])
            ran = f"({FAILED})" not in why and f"({CRASHED})" not in why
            for outcome in tried(config, handle, None, in_numpy) if ran else ():
                yield outcome._replace(refusal=why)
            if not ran:
                yield Outcome(*config._choice(), FAILED, refusal=why)
        else:
            for outcome in tried(config, handle, plan, in_numpy):
                yield outcome._replace(checked=plan.checked)
            return


def without_catalogue(
    job: Job, text: str, done: Collection[int], only: int | None, device: int | None
) -> Iterator[Outcome]:
    """Do a job with the check alone. This process then has no catalogue for good."""
    CATALOGUE.clear()
    return job(text, done, only, device)


def through_build_program(
    text: str, done: Collection[int], only: int | None, device: int | None, plans: bool = True
) -> Iterator[Outcome]:
    """Run what `build_program` gives."""
    handle = handle_on(device)
    try:
        program = build_program(parse_whole(text)[0], handle, plans=plans)
    except NotSupportedError as error:
        yield Outcome(None, {}, "refused", error.args[0])
        return
    verdict, detail = verdict_on(program, handle, in_numpy)
    steps = " ".join(f"{each.tag}:{each.engine}" for each in program.steps)
    yield Outcome(None, {}, verdict, f"{detail} Steps: {steps}".strip(), checked=program.checked)


def through_kernels(
    text: str, done: Collection[int], only: int | None, device: int | None
) -> Iterator[Outcome]:
    """Run a program that has no plan of cuDNN's."""
    return through_build_program(text, done, only, device, plans=False)


def reproduction(text: str, outcome: Outcome) -> Iterator[str]:
    """Yield C++ programs that go ever further towards a failure, as the next step may crash."""
    handle = handle_on(None)
    for steps in range(3):
        with trace() as calls, suppress(cudnnException):
            graph = aimed_at(OperationGraph_v8.from_json(text, handle), None, "a sweep")
            if steps and outcome.engine is None:
                list(Search(graph))
            elif steps and outcome.engine is not None:
                plan = plan_from(config_for(graph, outcome.engine, outcome.knobs))
                if steps > 1:
                    plan.execute(handle, (trial := Trial(graph, handle)).values)
                    handle.synchronize()
                    del trial
        yield calls.to_cpp()
