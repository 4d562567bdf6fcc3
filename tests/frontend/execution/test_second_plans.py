"""One engine config gives any number of plans. cuDNN 9.29 for CUDA 13 would abort on the second."""

import pytest

import cudnnfe as fe
from cudnnfe.frontend.operations.graph import build_graph
from cudnnfe.quirks import crashes

pytestmark = pytest.mark.cudnn(">=9.10.1")
HALF, CONFIG = fe.CUDNN_DATA_HALF, fe.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG
TEXT = fe.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION


@pytest.fixture(autouse=True)
def on_every_version(monkeypatch):
    monkeypatch.setattr(crashes, "TENSOR_IR_SINCE", 0)


def pointwise(s):
    return s.input("x", [4, 8, 16, 32]) * s.input("a", [4, 8, 16, 32])


def convolution(s):
    x = s.input("x", [4, 64, 16, 16], HALF, strides=[16384, 1, 1024, 64])
    return s.conv(x, s.input("w", [64, 64, 3, 3], HALF, strides=[576, 1, 192, 64]), padding=1)


def fusion(s):
    return s.tanh(s.input("x", [1, 256, 128], HALF) @ s.input("w", [1, 128, 64], HALF))


def built(config):
    return fe.ExecutionPlanBuilder().setEngineConfig(config).build()


def scripted(config):
    return fe.Descriptor(fe.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR).set(CONFIG, config).finalize()


def first_plan(write, target, multiprocessors=None):
    s = fe.Sketch()
    s.output("y", write(s))
    heuristics = fe.EngineHeuristicsBuilder().setOperationGraph(build_graph(s._plain, target))
    if isinstance(target, fe.DeviceProperties):
        heuristics.setDeviceProperties(target)
    if multiprocessors:
        heuristics.setSMCount(multiprocessors)
    for config in heuristics.build().getEngineConfig(20):
        try:
            return config, built(config)
        except fe.cudnnException:
            continue
    pytest.skip("none of its configs builds here")


@pytest.mark.parametrize("multiprocessors", [None, 40])
@pytest.mark.parametrize("write", [pointwise, convolution])
def test_a_second_plan_is_the_same_as_the_first(write, multiprocessors, h200):
    config, first = first_plan(write, h200, multiprocessors)
    assert built(config).getJsonRepresentation() == first.getJsonRepresentation()
    third = scripted(config)
    assert scripted(third.get(CONFIG)).get(TEXT) == third.get(TEXT)


@pytest.mark.gpu
@pytest.mark.parametrize("multiprocessors", [None, 40])
@pytest.mark.parametrize("write", [pointwise, convolution, fusion])
def test_it_runs_once_the_first_is_gone(write, multiprocessors, handle):
    config, first = first_plan(write, handle, multiprocessors)
    second = built(config)
    assert (second.getTag(), second.getWorkspaceSize()) == (
        first.getTag(),
        first.getWorkspaceSize(),
    )
    del first
    fe.testing.verify(second, handle)
