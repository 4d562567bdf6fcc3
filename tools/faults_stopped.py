"""Count the catalogue's examples that the check stops with no help from the catalogue. Needs a GPU.

    python -m tools.faults_stopped [JOBS]

An example fails if a plan of one of its entry's engines does: by the check, or else by `verify`,
which has the inputs that the catalogue knows to show a fault.
"""

import sys
from collections.abc import Collection, Iterator
from functools import partial

from cudnnfe.compiler.checking.checker import checked
from cudnnfe.compiler.checking.judging import Outcome, handle_on, judge, tried
from cudnnfe.compiler.planning.search import Search, aimed_at, plan_from
from cudnnfe.frontend.operations.graph import OperationGraph_v8
from cudnnfe.model.abi.errors import cudnnException
from cudnnfe.quirks.catalogue import CATALOGUE, catalogue_matches
from cudnnfe.quirks.fault import KnownFault
from cudnnfe.runtime.checking import BAD
from cudnnfe.runtime.child import Child
from cudnnfe.tooling.children import Children


def _outcomes(
    engines: Collection[int] | None, text: str, done: Collection[int], *_: object
) -> Iterator[Outcome]:
    handle, entries, seen = handle_on(None), CATALOGUE[:], set(done)
    try:
        graph = aimed_at(OperationGraph_v8.from_json(text, handle), None, "an example")
    except cudnnException:
        return
    for config in Search(graph):
        if (engine := config._choice()[0]) in seen or (engines and engine not in engines):
            continue
        try:
            plan = plan_from(config)
        except cudnnException:
            continue
        seen.add(engine)
        CATALOGUE.clear()
        catalogue_matches.answers.clear()
        verdict, detail = checked(graph._plain, plan, handle._native)
        CATALOGUE[:] = entries
        catalogue_matches.answers.clear()
        if verdict in BAD:
            yield Outcome(engine, {}, verdict, refusal=detail)
        else:
            yield from tried(config, handle, plan)


def _judged(child: Child, fault: KnownFault) -> list[Outcome]:
    outcomes = judge(child, fault.example, job=partial(_outcomes, fault.engines), timeout=120)
    return [each for each in outcomes if each.verdict in BAD and each.engine is not None]


def main() -> None:
    """Print each example that fails and is not stopped, and the counts."""
    failing, stopped = 0, 0
    with Children(int(sys.argv[1]) if sys.argv[1:] else 8, lambda *_: None) as children:
        for fault, bad in zip(CATALOGUE, children.each("", _judged, CATALOGUE), strict=True):
            missed = [each for each in bad if not each.refusal]
            failing, stopped = failing + bool(bad), stopped + bool(bad and not missed)
            for each in missed:
                print(f"missed {fault.name}, engine {each.engine}: {each.detail}", flush=True)
            if not bad:
                print(f"{fault.name} does not fail here", flush=True)
    print(f"{failing} of {len(CATALOGUE)} examples fail, and the check stops {stopped}")


if __name__ == "__main__":
    from tools.faults_stopped import main as by_name  # so that the children can find its functions

    by_name()
