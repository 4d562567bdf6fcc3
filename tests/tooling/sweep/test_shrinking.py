import cudnnfe as fe
from cudnnfe.compiler.checking.judging import Outcome
from cudnnfe.model.checks import mistakes
from cudnnfe.model.files.writer import to_json
from cudnnfe.runtime.checking import WRONG
from cudnnfe.tooling.sweep.graphs import drawn
from cudnnfe.tooling.sweep.report import Failure
from cudnnfe.tooling.sweep.running import shrunk
from cudnnfe.tooling.sweep.variations import plainer, resized

OUTCOME = Outcome(1, {}, WRONG)


def layer():
    s = fe.Sketch()
    x = s.input("x", [6, 24, 12, 12], strides=[4608, 1, 384, 32])
    y = s.conv(s.abs(x), s.input("w", [40, 24, 3, 3], channels_last=True))
    s.output("y", s.tanh(y + s.input("b", [1, 40, 1, 1])))
    return s._plain


def test_all_that_the_failure_does_not_need_goes():
    def fails(graph):
        convolutions = [each for each in graph.nodes if each.NAME == "CONVOLUTION_FORWARD"]
        return OUTCOME if any(each.w.dims[0] > 8 for each in convolutions) else None

    (node,) = shrunk(Failure(5, layer(), OUTCOME), fails, 60).graph.nodes
    assert node.x.dims[:2] == (1, 1)
    assert node.w.dims[:2] == (10, 1)
    assert node.x.strides[-1] == 1


def test_a_failure_that_needs_everything_stays_as_it_is():
    tried, failure = [], Failure(5, layer(), OUTCOME)
    assert shrunk(failure, lambda graph: tried.append(to_json(graph)), 60) is failure
    assert len(tried) == len(set(tried)) > 5


def test_with_no_time_nothing_is_tried():
    tried, failure = [], Failure(5, layer(), OUTCOME)
    assert (shrunk(failure, tried.append, 0), tried) == (failure, [])


def test_a_size_carries_on_to_those_that_follow_from_it():
    graph = resized(layer(), 12, 7)
    assert {each.dims for each in graph.tensors.values() if each.dims[0] == 6} == {
        (6, 24, 7, 7),
        (6, 40, 5, 5),
    }
    assert resized(layer(), 12, 2) is None  # smaller than the filter


def test_every_plainer_graph_is_valid():
    steps = [(seed, each) for seed in range(150) for each in plainer(drawn(seed))]
    assert len(steps) > 500
    assert [seed for seed, each in steps if mistakes(each)] == []
