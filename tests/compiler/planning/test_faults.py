"""How plans are chosen around a fault. Most of these plant one on a sound convolution."""

import pytest

import cudnnfe as fe
from tests.faulty import engine_of, example_of_fault, offered, sketch_of
from tests.graphs import conv_graph

pytestmark = [
    pytest.mark.cudnn(">=9.10.1"),
    pytest.mark.filterwarnings("error::cudnnfe.KnownFaultWarning"),
]
ADVICE = r"The sums are off\. Add them by hand\. \(Known fault planted\.\)"


@pytest.fixture
def graph(h200):
    return conv_graph(h200)


def test_known_faults_lists_an_entry_for_its_engines_alone(plant, graph, h200):
    fault = plant(3, 5)
    assert [fe.known_faults(graph, n) for n in (3, 4, 5)] == [[fault], [], [fault]]
    assert fe.known_faults(fe.Sketch.from_graph(graph), 3, h200) == [fault]
    assert (fault.effect, fault.way_round) == ("The sums are off.", "Add them by hand.")


def test_known_faults_needs_no_gpu_to_ask_about():
    found = fe.known_faults(sketch_of("bias_add_three_axes"), 1)
    assert [each.name for each in found] == ["broadcast_over_three_axes"]


@pytest.mark.parametrize("position", range(3))
def test_known_faults_refuses_a_wrong_argument(graph, h200, position):
    arguments = [graph, 0, h200]
    arguments[position] = 1.5
    with pytest.raises(TypeError, match="known_faults"):
        fe.known_faults(*arguments)


def test_build_plan_takes_the_next_engine(plant, graph):
    first, second, *_ = offered(graph)
    plant(first)
    assert engine_of(fe.build_plan(graph)) == second
    assert engine_of(fe.build_plan(graph, allow_known_faults=True)) == first


def test_with_no_other_engine_the_error_has_the_way_round(plant, graph):
    plant()
    with pytest.raises(fe.NotSupportedError, match=f"(?s){ADVICE}.*allow_known_faults=True"):
        fe.build_plan(graph)


def test_an_engine_in_doubt_goes_last(plant, graph):
    first, second, *_ = offered(graph)
    plant(first, seen=False)
    assert engine_of(fe.build_plan(graph)) == second


def test_if_all_are_in_doubt_the_best_is_taken_with_a_warning(plant, graph):
    plant(seen=False)
    with pytest.warns(fe.KnownFaultWarning, match=f"may have.*cuDNN 7.6.*{ADVICE}") as caught:
        plan = fe.build_plan(graph)
    assert engine_of(plan) == offered(graph)[0]
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.cudnn("==9.19")
def test_a_fault_that_only_some_values_show_is_refused_too(h200):
    why = fe.explain(example_of_fault("pointwise_into_fp8"), h200)
    assert why.supported is False and "(Known fault pointwise_into_fp8.)" in str(why.reasons[0])


@pytest.mark.cudnn("==9.19")
def test_explain_names_the_fault_and_its_engines(h200):
    why = fe.explain(s := sketch_of("permuted_filter"), h200)
    assert why.supported is False and fe.explain(s, h200, allow_known_faults=True).supported
    assert 28 in why.reasons[0].engines and "(Known fault permuted_filter.)" in str(why.reasons[0])


def test_a_stored_plan_with_a_faulty_engine_is_not_reused(plant, graph, tmp_path):
    store, plan = fe.PlanStore(tmp_path / "plans"), fe.build_plan(graph)
    store.save(plan)
    assert engine_of(store.load(graph)) == engine_of(plan)
    plant(engine_of(plan))
    with pytest.warns(RuntimeWarning, match=f"passed over, as it has a known fault: {ADVICE}"):
        assert store.load(graph) is None
    assert engine_of(store.load(graph, allow_known_faults=True)) == engine_of(plan)


def test_a_check_cannot_run_on_a_profile(graph):
    with pytest.raises(TypeError, match="wants a Handle"):
        fe.build_plan(graph, check=True)


@pytest.mark.gpu
def test_autotune_leaves_a_faulty_engine_out(plant, handle, capsys):
    graph = conv_graph(handle)
    configs = fe.get_heuristics_list([fe.CUDNN_HEUR_MODE_A], graph, fe.AllowAll)
    first = configs[0]._choice()[0]
    others = [each for each in configs if each._choice()[0] != first][:3]
    plant(first)
    plan = fe.autotune(graph, handle, configs=[configs[0], *others], table=True)
    assert engine_of(plan) != first
    assert f"engine {first}: The sums are off" in capsys.readouterr().out
    with pytest.raises(fe.NotSupportedError, match=ADVICE):
        fe.autotune(graph, handle, configs=configs[:1])
    plan = fe.autotune(graph, handle, configs=configs[:1], allow_known_faults=True)
    assert engine_of(plan) == first
