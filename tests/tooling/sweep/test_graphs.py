import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import cudnnfe as fe
from cudnnfe.compiler.checking.judging import judge
from cudnnfe.frontend.operations.graph import build_graph
from cudnnfe.model.checks import mistakes
from cudnnfe.model.files.writer import to_json
from cudnnfe.model.kinds import KINDS
from cudnnfe.quirks.strides import is_channels_last, is_gapless
from cudnnfe.runtime.checking import BAD, RIGHT
from cudnnfe.runtime.child import Child
from cudnnfe.runtime.native.library import library_path
from cudnnfe.tooling.sweep.graphs import drawn
from cudnnfe.tooling.sweep.jobs import through_builders
from tests.faulty import sketch_of


@pytest.fixture(scope="module")
def graphs():
    return [drawn(seed) for seed in range(3000)]


@pytest.fixture(scope="module")
def nodes(graphs):
    return [node for graph in graphs for node in graph.nodes]


@pytest.fixture(scope="module")
def tensors(graphs):
    return [each for graph in graphs for each in graph.tensors.values() if not each.virtual]


def test_a_seed_fixes_the_graph_in_any_process(graphs):
    code = """if True:
        from cudnnfe.model.files.writer import to_json
        from cudnnfe.tooling.sweep.graphs import drawn
        print(*(to_json(drawn(seed)) for seed in range(150)), sep="", end="")
    """
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    texts = list(map(to_json, graphs[:150]))
    assert printed == "".join(texts)
    assert len(set(texts)) > 145


def test_every_graph_is_valid(graphs):
    assert [seed for seed, graph in enumerate(graphs) if mistakes(graph)] == []


@pytest.mark.cudnn(">=9.29")
def test_cudnn_builds_nine_in_ten(graphs):
    """It refuses some odd layouts outright, mostly those of norms."""
    refused = {}
    for seed, graph in enumerate(graphs[:400]):
        try:
            build_graph(graph, None)
        except fe.cudnnException as error:
            refused[seed] = str(error)
    assert len(refused) < 40, refused


def test_every_kind_is_drawn(nodes):
    missing = set(KINDS.values()) - set(map(type, nodes))
    for seed in range(3000, 10000):  # the rarest kinds are in one graph of 700
        if missing:
            missing -= set(map(type, drawn(seed).nodes))
    assert missing == set()


def test_sizes_range_widely(tensors):
    assert {len(each.dims) for each in tensors} >= {1, 2, 3, 4, 5}
    sizes = {size for each in tensors for size in each.dims}
    assert sizes >= {1, 3, 7, 17}
    assert max(sizes) > 65535


def test_every_layout_is_drawn(tensors):
    images = [each for each in tensors if len(each.dims) == 4 and min(each.dims) > 1]
    layouts = {(each.is_dense(), is_channels_last(each), is_gapless(each)) for each in images}
    row_major, last, permuted, padded = (1, 0, 1), (0, 1, 1), (0, 0, 1), (0, 0, 0)
    assert layouts == {row_major, last, permuted, padded}


@pytest.mark.parametrize("rank", [3, 4])
def test_every_pattern_of_broadcast_is_drawn(nodes, rank):
    binary = [node for node in nodes if node.NAME == "POINTWISE" and "b" in node.reads]
    whole = [node for node in binary if len(node.x.dims) == rank and min(node.x.dims) > 1]
    patterns = {tuple(size > 1 for size in node.b.dims) for node in whole}
    assert len({each for each in patterns if len(each) == rank}) == 2**rank


def test_convolutions_have_unusual_settings(nodes):
    forward = [node for node in nodes if node.NAME == "CONVOLUTION_FORWARD"]
    assert any(node.conv.pre_paddings != node.conv.post_paddings for node in forward)
    assert any(node.x.dims[1] > node.w.dims[1] > 1 for node in forward)
    assert any(node.conv.conv_mode is fe.CUDNN_CONVOLUTION for node in forward)
    assert any(max(node.conv.dilations) > 1 for node in forward)
    assert any(node.alpha != 1 for node in forward)
    assert any(node.x.dtype is not node.w.dtype for node in forward)


def test_most_fusions_are_short(graphs):
    lengths = sorted(len(graph.nodes) for graph in graphs)
    assert {1, 2, 3, 4} <= set(lengths)
    assert lengths[len(lengths) * 9 // 10] <= 6


@pytest.mark.parametrize("name", ["convolution_times_a_row", "matmul_clipped_relu"])
def test_graphs_like_one_keep_its_operations_and_are_valid(name):
    like = sketch_of(name)._plain
    near = [drawn(seed, like) for seed in range(60)]
    assert {each.tag for each in near} == {like.tag}
    assert not any(map(mistakes, near))
    assert len(set(map(to_json, near))) > 30


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
def test_what_the_builder_gives_for_random_graphs_is_right():
    jobs = min(8, len(os.sched_getaffinity(0)))
    environment = os.environ | {"CUDNNFE_LIBRARY": library_path(), "OPENBLAS_NUM_THREADS": "1"}

    def share(first):
        with closing(Child(environment)) as child:
            return [
                (seed, outcome)
                for seed in range(first, 240, jobs)
                for outcome in judge(child, to_json(drawn(seed)), job=through_builders)
                if not outcome.refusal
            ]

    with ThreadPoolExecutor(jobs) as pool:
        found = [each for part in pool.map(share, range(jobs)) for each in part]
    assert [(seed, outcome) for seed, outcome in found if outcome.verdict in BAD] == []
    assert sum(outcome.verdict == RIGHT for _, outcome in found) > 50


def test_attention_is_drawn_as_ordinary_operations_forward_and_backward(graphs):
    tags = [graph.tag for graph in graphs if "EXP" in graph.tag and "SUB" in graph.tag]
    assert any(tag.count("Matmul") == 2 and "TANH_FWD" in tag and "CMP_GT" in tag for tag in tags)
    assert any(tag.count("Matmul") == 5 and "CMP_GE" in tag for tag in tags)
