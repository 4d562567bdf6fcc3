import re

import pytest

import cudnnfe as fe
from cudnnfe.model.files.reader import read
from cudnnfe.model.node import Graph
from cudnnfe.quirks.catalogue import CATALOGUE, catalogue_matches
from cudnnfe.quirks.fault import EXAMPLES
from cudnnfe.tooling.sweep.graphs import drawn
from tests.faulty import CRASHES, ENGINES, FOLDER, sketch_of

each_fault = pytest.mark.parametrize("fault", CATALOGUE, ids=lambda fault: fault.name)


@each_fault
def test_an_example_has_its_own_fault(fault):
    assert fault in catalogue_matches(fe.Sketch.from_json(fault.example)._plain)


def test_names_and_examples_pair_off():
    assert sorted(each.name for each in CATALOGUE) == sorted(x.stem for x in EXAMPLES.iterdir())


def test_an_entry_says_in_sentences_what_happens_and_what_to_do():
    texts = [text for each in CATALOGUE for text in (each.effect, each.way_round)]
    assert [text for text in texts if not (text[0].isupper() and text.endswith("."))] == []
    assert [x.name for x in CATALOGUE if not x.seen_on or set(x.seen_on) & set(x._absent_on)] == []


@pytest.mark.parametrize("name", ENGINES)
def test_each_engine_that_was_seen_to_fail_is_listed(name):
    found = catalogue_matches(read(FOLDER / f"{name}.json"))
    listed = [n for n in ENGINES[name] if any(x.engines is None or n in x.engines for x in found)]
    assert listed == ENGINES[name]


def test_every_file_is_accounted_for():
    assert sorted([*ENGINES, *CRASHES]) == sorted(each.stem for each in FOLDER.iterdir())


@pytest.mark.cudnn("==9.19")
@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("matmul_clipped_relu", 7),
        ("matmul_relu_to_half", 7),
        ("depthwise_data_gradient_uneven_padding", 0),
        ("bfloat16_pooling", 2),
    ],
)
def test_an_engine_that_was_seen_to_be_right_is_left_alone(name, engine, h200):
    assert fe.known_faults(sketch_of(name), engine, h200) == []


def image(s, name, dims):
    return s.input(name, dims, fe.CUDNN_DATA_HALF, channels_last=True)


def matrix(s, name, dims):
    return s.input(name, dims, fe.CUDNN_DATA_HALF)


EVERYDAY = {
    "convolution layer": lambda s: s.relu(
        s.conv(image(s, "x", [4, 16, 8, 8]), image(s, "w", [32, 16, 3, 3]), padding=1)
        + image(s, "b", [1, 32, 1, 1])
    ),
    "linear layer": lambda s: s.gelu(
        s.matmul(matrix(s, "x", [1, 32, 64]), matrix(s, "w", [1, 64, 16]))
        + matrix(s, "b", [1, 1, 16])
    ),
    "bias add": lambda s: image(s, "x", [32, 16, 1, 1]) + image(s, "b", [1, 16, 1, 1]),
    "layer norm": lambda s: s.layer_norm(
        matrix(s, "x", [8, 64, 1, 1]), *(matrix(s, name, [1, 64, 1, 1]) for name in "wb")
    ),
    "pooling": lambda s: s.resample(image(s, "x", [2, 16, 8, 8]), fe.CUDNN_RESAMPLE_MAXPOOL, 2),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_an_everyday_graph_matches_no_entry(name):
    s = fe.Sketch()
    s.output("y", EVERYDAY[name](s))
    assert catalogue_matches(s._plain) == []


def test_the_predicates_take_any_valid_graph_and_most_match_a_drawn_one():
    matched = {each for seed in range(2500) for each in catalogue_matches(drawn(seed))}
    assert len(matched) > 0.6 * len(CATALOGUE)


def test_an_empty_graph_matches_none():
    assert catalogue_matches(Graph(())) == []


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
@pytest.mark.parametrize("name", ENGINES)
def test_build_plan_is_right_or_refuses(name, handle):
    try:
        plan = fe.build_plan(sketch_of(name), handle)
    except fe.NotSupportedError as error:
        assert re.search("Known fault |failed the check|this cuDNN", str(error))
    else:
        assert fe.testing.verify(plan, handle).passed
