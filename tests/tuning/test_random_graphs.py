import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

import cudnnfe as fe
from tests.random_graphs import FAMILIES, draw

MOST_DRAWS = 1000


def plan_or_none(graph):
    try:
        return fe.build_plan(graph)
    except fe.NotSupportedError:
        return None


def planned(family, target, pool):
    """Yield a family's share of (seed, sketch, plan), from the first seeds that have an engine."""
    seeds, missing = count(), FAMILIES[family]
    while missing:
        sketches = {seed: draw(family, seed) for seed in islice(seeds, missing + 4)}
        assert max(sketches) < MOST_DRAWS, f"too few {family.__name__} graphs have an engine"
        plans = pool.map(plan_or_none, [each.graph(target) for each in sketches.values()])
        for (seed, sketch), plan in zip(sketches.items(), plans, strict=True):
            if plan is not None and missing:
                missing -= 1
                yield seed, sketch, plan


@pytest.mark.gpu
@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_random_graphs_agree_with_the_reference(family, handle):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        cases = list(planned(family, handle, pool))
    reports = []
    for seed, sketch, plan in cases:
        try:
            fe.testing.verify(plan, handle, seed=seed)
        except (fe.testing.VerificationError, fe.cudnnException) as error:
            worst = str(error).splitlines()[0]
            reports.append(f"seed {seed}: {sketch}\n  {plan.getTag()}\n  {worst}")
    if reports:
        pytest.fail("\n".join([f"{len(reports)} of {len(cases)} differ", *reports]), pytrace=False)


def test_there_are_200():
    assert sum(FAMILIES.values()) == 200


@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_seed_fixes_the_graph(family):
    first, second = ([str(draw(family, seed)) for seed in range(40)] for _ in "12")
    assert first == second
    assert len(set(first)) > 35
