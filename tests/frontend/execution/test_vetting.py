"""No route hands out a plan with a known fault. Most of these plant one on a sound convolution."""

import json
import pickle
import warnings

import pytest

import cudnnfe as fe
from cudnnfe.frontend.engines.config import config_for
from tests.faulty import engine_of, offered, sketch_of
from tests.frontend.scripting.scripts import for_target, script, scripted_plans
from tests.graphs import conv_graph
from tests.robustness.fuzz import in_child

pytestmark = [
    pytest.mark.cudnn(">=9.10.1"),
    pytest.mark.filterwarnings("error::cudnnfe.KnownFaultWarning"),
]
ADVICE = r"has a known fault: The sums are off\. Add them by hand\..*fe\.unchecked\(\)"


@pytest.fixture
def graph(h200):
    return conv_graph(h200)


def plan_of(config):
    return fe.ExecutionPlanBuilder().setEngineConfig(config).build()


def listed(graph):
    return fe.get_heuristics_list([fe.CUDNN_HEUR_MODE_A], graph, fe.AllowAll)[:3]


def by_heuristics(graph):
    heuristics = fe.EngineHeuristicsBuilder().setOperationGraph(graph).build()
    return plan_of(heuristics.getEngineConfig(1)[0])


def by_index(graph):
    return plan_of(config_for(graph, *listed(graph)[0]._choice()))


@pytest.mark.parametrize("route", [by_heuristics, by_index])
def test_the_builder_refuses_unless_unchecked(plant, graph, route):
    tag = route(graph).getTag()
    plant()
    with pytest.raises(fe.NotSupportedError, match=f"{tag} {ADVICE}"):
        route(graph)
    with fe.unchecked():
        assert route(graph).getTag() == tag


def test_with_no_throw_the_plan_has_the_status(plant, graph):
    plant()
    with fe.no_throw():
        plan = plan_of(listed(graph)[0])
    assert plan.get_status() == fe.CUDNN_STATUS_NOT_SUPPORTED
    assert "The sums are off" in plan.get_error()


def test_get_plan_passes_over_the_faulty_engine_alone(plant, graph):
    def every(graph):
        return fe.get_heuristics_list([fe.CUDNN_HEUR_MODE_A], graph, fe.AllowAll)

    def engines():
        return [engine_of(x) for x in fe.EngineConfigGenerator([every]).cudnnGetPlan(None, graph)]

    before = engines()
    plant(before[0])
    assert engines() == [each for each in before if each != before[0]] != []


def test_a_doubt_about_a_profile_is_warned_of_once(plant, graph):
    plant(seen=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len([plan_of(config) for config in listed(graph)]) == 3
    (warning,) = caught
    assert (warning.category, warning.filename) == (fe.KnownFaultWarning, __file__)
    assert "may have a fault that was seen on cuDNN 7.6" in str(warning.message)


def from_json(plan, device):
    return fe.ExecutionPlanBuilder().setHandle(device).loadFromJson(plan.getJsonRepresentation())


def from_cpp(plan, device):
    members = json.loads(plan.getJsonRepresentation())
    del members["cudnnfe"]
    return fe.ExecutionPlanBuilder().setHandle(device).loadFromJson(json.dumps(members))


def from_pickle(plan, device):
    return pickle.loads(pickle.dumps(plan))


def from_pickle_with_no_graph(plan, device):
    with fe.unchecked():
        loaded = from_json(plan, device)
    return from_pickle(loaded, device)


def run_dry(plan, graph, device):
    addresses = {uid: uid << 32 for uid in graph._plain.tensors}
    with fe.testing.dry_run():
        plan.execute(device, addresses)


@pytest.mark.parametrize("load", [from_json, from_cpp, from_pickle, from_pickle_with_no_graph])
def test_a_faulty_plan_loads_and_runs_only_if_loaded_unchecked(plant, graph, h200, load):
    plan = fe.build_plan(graph)
    plant(offered(graph)[1])
    run_dry(load(plan, h200), graph, h200)
    plant(engine_of(plan))
    loaded = load(plan, h200)
    assert engine_of(loaded) == engine_of(plan)
    with pytest.raises(fe.NotSupportedError, match=ADVICE):
        run_dry(loaded, graph, h200)
    with fe.unchecked():
        loaded = load(plan, h200)
    run_dry(loaded, graph, h200)


@pytest.mark.gpu
def test_a_faulty_plan_that_was_loaded_runs_by_no_route(plant, handle):
    plan = fe.build_plan(graph := conv_graph(handle))
    plant(engine_of(plan))
    loaded, values = from_json(plan, handle), fe.testing.Trial(graph, handle).values
    pack = fe.VariantPackBuilder().setDataPointers(values).build()
    assert fe.cudnnBackendExecute(handle, loaded, pack) == fe.CUDNN_STATUS_NOT_SUPPORTED
    for run in (loaded.execute, loaded.bind):
        with pytest.raises(fe.NotSupportedError, match=ADVICE):
            run(handle, values)


def test_a_scripted_plan_from_json_does_not_finalize(plant, graph, h200):
    ports = {"json_representation": fe.build_plan(graph).getJsonRepresentation()}
    plant()
    with pytest.raises(fe.NotSupportedError, match=ADVICE):
        script("EXECUTION_PLAN", **ports, **for_target(h200))
    with fe.unchecked():
        script("EXECUTION_PLAN", **ports, **for_target(h200))


def test_a_scripted_plan_does_not_finalize(plant, h200):
    count = len(list(scripted_plans(h200)))
    plant()
    assert list(scripted_plans(h200)) == []
    with fe.unchecked():
        assert len(list(scripted_plans(h200))) == count > 0


def test_a_cache_keeps_a_faulty_plan_for_unchecked_code_alone(plant, graph):
    plant(offered(graph)[0])
    cache, sound = fe.ExecutionPlanCache("plans"), fe.build_plan(graph)
    with fe.unchecked():
        cache.add_plan_to_cache(graph, faulty := by_heuristics(graph))
        assert cache.get_plan_from_cache(graph) is faulty
    assert cache.get_plan_from_cache(graph) is None
    cache.add_plan_to_cache(graph, faulty)
    cache.add_plan_to_cache(graph, sound)
    assert cache.get_plan_from_cache(graph) is sound


@pytest.mark.cudnn("==9.19")
def test_a_new_process_refuses_to_run_a_pickle_with_a_real_fault(h200, tmp_path):
    plan = fe.build_plan(sketch_of("permuted_filter"), h200, allow_known_faults=True)
    (tmp_path / "plan").write_bytes(pickle.dumps(plan))
    code = f"""if True:
        import pickle
        plan = pickle.load(open("{tmp_path}/plan", "rb"))
        import cudnnfe as fe
        with fe.testing.dry_run():
            plan.execute(fe.DeviceProperties.named("H200"), {{}})
    """
    done = in_child(code, tmp_path)
    assert "(Known fault permuted_filter.)" in done.stderr


@pytest.mark.gpu
def test_find_passes_over_the_faulty_engine(plant, handle):
    graph = conv_graph(handle)
    configs = fe.get_heuristics_list([fe.CUDNN_HEUR_MODE_A], graph, fe.AllowAll)
    first = configs[0]._choice()[0]
    configs = [configs[0], *[each for each in configs if each._choice()[0] != first][:3]]
    builder = fe.VariantPackBuilder().setDataPointers(fe.testing.Trial(graph, handle).values)
    pack = builder.setWorkspacePointer(fe.DeviceArray(1 << 24, "uint8")).build()
    once = fe.CudnnFindSamplingTechnique.CUDNN_FIND_SAMPLE_ONCE
    find = fe.EngineConfigGenerator([lambda graph: configs]).cudnnFindPlan[once]
    before = set(map(engine_of, find(handle, graph, pack)))
    plant(first)
    assert first in before
    assert set(map(engine_of, find(handle, graph, pack))) == before - {first} != set()
