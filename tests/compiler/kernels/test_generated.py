"""Generated kernels against the NumPy reference: in the simulator, and on a GPU."""

from fractions import Fraction
from functools import cache
from random import Random

import pytest

import cudnnfe as fe
from cudnnfe.compiler.kernels import formulas, recording, threads, traced
from cudnnfe.compiler.linking.steps import Kernel
from cudnnfe.compiler.programs import delegating
from cudnnfe.model.editing import with_tensors
from cudnnfe.model.kinds import KINDS
from cudnnfe.model.layout import packed_strides
from cudnnfe.runtime.gpu.kernels import _architecture, compiled
from cudnnfe.tooling.sweep.graphs import drawn, example_of
from cudnnfe.tooling.sweep.variations import near
from tests.compiler.programs.tangles import small_graphs, tangle

MAX, DOUBLE, INT32 = fe.CUDNN_REDUCE_TENSOR_MAX, fe.CUDNN_DATA_DOUBLE, fe.CUDNN_DATA_INT32
HALF, BFLOAT16, FLOAT = fe.CUDNN_DATA_HALF, fe.CUDNN_DATA_BFLOAT16, fe.CUDNN_DATA_FLOAT


def sketched(function, dtype=fe.CUDNN_DATA_FLOAT, dims=(3, 4, 6, 2)):
    s = fe.Sketch()
    s.output("y", function(s, s.input("x", dims, dtype), s.input("b", dims, dtype)))
    return s._plain


def softmax(s, x, axes=1):
    terms = s.exp(x - s.reduce(x, MAX, axes))
    return terms / s.sum(terms, axes)


def in_runs(s, x, b):
    desc = {"operator": fe.CUDNN_REDUCE_TENSOR_ADD, "comp_type": fe.CUDNN_DATA_FLOAT}
    kind = fe.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR
    return s.operation(kind, desc=desc, x=x, y=[3, 2, 2, 1])["y"]


def group_norm(s, x, b):
    y, *statistics = s.norm_training(fe.CUDNN_GROUP_NORM, x, s.input("g", [1, 4, 1, 1]), groups=2)
    for name, each in zip("mv", statistics, strict=False):
        s.output(name, each)
    return y


def nearest(s, x, b):
    return s.resample(
        x, fe.CUDNN_RESAMPLE_NEAREST, 1, stride=Fraction(1, 2), post_padding=Fraction(1, 2)
    )


def overridden(s, x, b):
    sizes = {f"gemm_{n}_override": s.input(n, [3, 1, 1, 1], INT32) for n in "mnk"}
    desc = {"comp_type": fe.CUDNN_DATA_FLOAT, "padding_value": 2.0}
    kind, turned = fe.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, s.transpose(b, [0, 1, 3, 2])
    return s.operation(kind, desc=desc, a=x, b=turned, **sizes)["c"]


def _rare_graphs():
    """What the sweep draws seldom or never."""
    for name in "AVG", "NORM1", "NORM2", "MUL_NO_ZEROS", "MUL":
        operator = getattr(fe, f"CUDNN_REDUCE_TENSOR_{name}")
        yield sketched(lambda s, x, b, operator=operator: s.reduce(s.floor(x), operator, [1, 3]))
    for name in "neg", "abs", "swish", "gelu_approx_tanh", "elu", "exp", "erf", "sin":
        yield sketched(lambda s, x, b, name=name: getattr(s, name)(x), DOUBLE)
    for name in (
        "sub",
        "div",
        "add_square",
        "tanh_backward",
        "sigmoid_backward",
        "softplus_backward",
    ):
        yield sketched(lambda s, x, b, name=name: getattr(s, name)(x, b), DOUBLE)
    yield sketched(lambda s, x, b: s.relu(x, lower=-0.5, upper=1, slope=0.25), DOUBLE)
    yield sketched(lambda s, x, b: x * b + x > b, INT32)
    yield sketched(lambda s, x, b: s.max(x, b) * 1e-300 > b * 1e-300, DOUBLE)
    yield sketched(lambda s, x, b: s.max(x, b) * 1e300 * 1e300 >= b * 1e300 * 1e300, DOUBLE)
    yield sketched(lambda s, x, b: x % -b + x % b)
    yield sketched(lambda s, x, b: ~(x > 0) | (b > 0) & (x < b))
    yield sketched(lambda s, x, b: s.gen_index(x, 2) >= s.gen_index(x, 1))
    yield sketched(
        lambda s, x, b: s.reshape(s.transpose(s.exp(x)[:, 1:, ::2], [3, 1, 0, 2]), [6, -1]) + 1
    )
    yield sketched(
        lambda s, x, b: s.reshape(s.reshape(x * b, [12, 12]), [12, 12], strides=[1, 12]) * 2
    )
    yield sketched(lambda s, x, b: softmax(s, x * b, [0, 2]))
    yield sketched(lambda s, x, b: x - s.log(s.sum(s.exp(x), 3)), fe.CUDNN_DATA_HALF)
    yield sketched(lambda s, x, b: s.sdpa(x, b, b, scores=lambda z: s.tanh(z) * 2))
    yield sketched(lambda s, x, b: s.relu(s.conv(x, b)))
    yield from map(sketched, (in_runs, group_norm, nearest, overridden))


@cache
def rare_graphs():
    return [*_rare_graphs()]


@pytest.mark.parametrize("part", range(4))
def test_a_rare_graph_is_right(part, machine):
    for graph in rare_graphs()[part::4]:
        machine.verify(graph)


@pytest.mark.parametrize("kind", KINDS.values(), ids=lambda each: each.NAME)
def test_each_kind_is_right_with_no_plan(kind, machine):
    example = example_of(kind)._plain
    for graph in example, near(example, Random(0)):
        if max(each.size for each in graph.tensors.values()) <= 200_000:
            assert {each.engine for each in machine.verify(graph).steps} == {"kernel"}


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_drawn_and_tangled_graphs_are_right_with_no_plan(first, machine):
    for graph in *small_graphs(range(first, first + 20)), *map(tangle, range(first, first + 10)):
        machine.verify(graph)


@pytest.mark.parametrize("plans", [False, True])
def test_small_graphs_are_right_when_they_are_taken_for_large_ones(plans, machine, monkeypatch):
    for module in traced, recording, formulas:
        monkeypatch.setattr(module, "LARGE", 16)
    monkeypatch.setattr(threads, "_WORTH_SPLITTING", 64)
    monkeypatch.setattr(threads, "_LEAST_PART", 256)
    monkeypatch.setattr(delegating, "_WORTH_TIMING", 0)
    for graph in *small_graphs(range(200, 215)), *map(tangle, range(200, 210)):
        machine.verify(graph, plans)


def test_graphs_that_once_misled_the_tolerance_and_the_catalogue(machine):
    machine.verify(drawn(6541))  # an input of RELU_BWD whose margin spans both clips
    machine.verify(tangle(6231), plans=True)  # an index before a convolution


def test_an_operation_in_place_keeps_its_result(machine):
    graph = sketched(lambda s, x, b: s.exp(x) + b)
    machine.verify(
        with_tensors(graph, lambda t: {"uid": ord("b"), "name": "b"} if t.name == "y" else None)
    )


def normalized(mode, **options):
    def function(s, x):
        g = s.input("g", [1, x.dims[1], 1, 1])
        y, mean, inverse = s.norm_training(mode, x, g, **options)[:3]
        s.output("mean", mean), s.output("inverse", inverse)
        return y

    return function


def pooled(s, x):
    y, index = s.max_pool_with_index(x, 3, stride=2, padding=1)
    s.output("index", index)
    return y


def cross_entropy(s, x):
    top, chosen = s.reduce(x, MAX, 1), s.cmp_eq(s.gen_index(x, 1), s.input("l", [5, 1], INT32))
    return s.log(s.sum(s.exp(x - top), 1)) + top - s.sum(s.binary_select(x, 0, chosen), 1)


def rotated(s, x):
    table = s.input("table", [1, *x.dims[1:]], BFLOAT16)
    return x * table + s.concat([-x[..., 24:], x[..., :24]], 2)


LAST = 0, 2, 3, 1
# Each takes another path through threads.py: a function, x's dims and order, and its kernels
SHAPES = {
    "odd size": (lambda s, x: s.exp(x) + 1, [3, 1001], None, 1),
    "two vectors a thread": (lambda s, x: -x, [2**23 + 2**19 + 3], None, 1),
    "transpose": (lambda s, x: s.identity(s.transpose(x, [1, 0])), [192, 80], None, 1),
    "short rows": (lambda s, x: softmax(s, x), [3001, 24], None, 1),
    "odd rows": (lambda s, x: softmax(s, x), [37, 1001], None, 1),
    "rows in registers": (lambda s, x: softmax(s, x), [3, 30_001], None, 1),
    "split rows": (lambda s, x: softmax(s, x), [2, 150_001], None, None),
    "columns": (lambda s, x: softmax(s, x, 0), [300, 72], None, 1),
    "split columns": (lambda s, x: s.sum(x, 0), [9000, 40], None, 2),
    "odd columns": (lambda s, x: s.sum(x, 0), [9000, 37], None, 2),
    "one result": (lambda s, x: s.reduce(x, MAX, [0, 1]), [700, 701], None, 2),
    "batch norm": (normalized(fe.CUDNN_BATCH_NORM), [8, 24, 40, 40], LAST, 3),
    "batch norm in NCHW": (normalized(fe.CUDNN_BATCH_NORM), [8, 24, 40, 39], None, None),
    "group norm": (normalized(fe.CUDNN_GROUP_NORM, groups=4), [2, 40, 64, 64], LAST, None),
    "max pooling": (pooled, [2, 16, 21, 20], LAST, 1),
    "cross-entropy": (cross_entropy, [5, 5003], None, 1),
    "slices and a concat": (rotated, [6, 50, 48], None, 1),
    "depthwise": (
        lambda s, x: s.conv(x, s.input("w", [16, 1, 3, 3], BFLOAT16), padding=1),
        [4, 16, 33, 32],
        LAST,
        2,
    ),
}


def shaped(name):
    (function, dims, order, _), s = SHAPES[name], fe.Sketch()
    y = function(s, s.input("x", dims, BFLOAT16, strides=packed_strides(dims, order)))
    s.output("y", y, strides=packed_strides(y.dims, order))
    return s


@pytest.mark.parametrize("name", SHAPES)
def test_each_way_to_share_the_work_is_right(name, machine):
    count, steps = SHAPES[name][-1], machine.verify(shaped(name)).steps
    assert count in (None, len(steps))


def sources(graph, target):
    launches = fe.build_program(graph, target, plans=False)._steps.launches
    return [each.source for each in launches if isinstance(each, Kernel)]


@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90, 100, 120])
def test_the_kernels_compile_for_each_architecture(architecture, h200):
    if _architecture(architecture) != f"sm_{architecture}":
        pytest.skip("needs a later NVRTC")
    kinds = (kind for name, kind in KINDS.items() if kind.NAME in ("RNG", "BLOCK_SCALE_QUANTIZE"))
    names = "odd rows", "rows in registers", "batch norm", "max pooling"
    for graph in *map(shaped, names), *map(example_of, kinds), *rare_graphs()[8:10]:
        for source in sources(graph, h200):
            assert compiled(source.text(), architecture).startswith(b"\x7fELF")


@pytest.mark.cudnn(">=9.10")
@pytest.mark.parametrize(("size", "is_wide"), [(2**30, False), (2**31 + 8, True)])
def test_indices_have_64_bits_only_where_they_must(size, is_wide, h200):
    (source,) = sources(sketched(lambda s, x, b: x + b, HALF, [size]), h200)
    assert ("long long" in source.generated) == is_wide and "load<" not in source.generated


@pytest.mark.cudnn(">=9.10")
def test_a_long_chain_takes_kernels_in_proportion(h200):
    def chain(s, x, b):
        for _ in range(length // 2):
            x = s.tanh(x * b)
        return x

    sizes = []
    for length in 400, 4000:  # noqa: B007
        sizes.append(sum(len(x.generated) for x in sources(sketched(chain), h200)))
    assert sizes[1] < 11 * sizes[0]
