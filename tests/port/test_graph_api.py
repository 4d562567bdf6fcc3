"""Code that uses the graph API translates, and runs with no GPU."""

import inspect
from pathlib import Path

import pytest

import cudnnfe as fe

pytestmark = pytest.mark.cudnn(">=9.11")


@pytest.fixture
def module(load):
    return load(Path(__file__).with_name("graph.cpp").read_text())


def test_it_runs_to_its_end_under_dry_run(module):
    with fe.testing.dry_run(fe.DeviceProperties.named("H200")) as runs:
        module["test_a_product"]()
    (run,) = runs
    assert sorted(run.values) == [1, 2, 3]
    assert len(set(run.values.values())) == 3


@pytest.mark.gpu
def test_it_runs_on_the_gpu(module):
    module["test_a_product"]()


def test_attributes_are_copied_as_in_cpp(module):
    _, a, b, _ = module["product"](8)
    assert (a.get_dim(), b.get_dim()) == ([2, 32, 64], [2, 8, 16])


def test_a_failure_is_an_error_t(module):
    assert "shapeless" in module["incomplete"]()


def test_the_overload_with_no_error_t_gives_0_on_failure(module):
    assert module["size_of_no_plan"]() == 0


def test_a_requirement_says_what_failed(module):
    with pytest.raises(AssertionError, match="build_operation_graph"):
        module["test_too_early"]()


def test_a_scalar_keeps_its_type(module):
    assert [each.name for each in module["scalars"]()] == ["FLOAT", "INT64", "DOUBLE"]


def test_every_method_has_a_result_that_the_translator_knows():
    from cudnnfe.port import frontend, graph_api

    variants = {"get_pass_by_value", "get_compile_time_constant"}  # no std::variant translates
    others = {name for name, _ in graph_api._OUT} | variants
    for name in fe.graph.__all__:
        if (type := frontend.named_type(f"cudnn_frontend::graph::{name}")) and type.is_object:
            for method, _ in inspect.getmembers(getattr(fe.graph, name), inspect.isfunction):
                if method[0] != "_" and method not in others:
                    assert frontend.result_of(method, type), (name, method)
