"""The work of a deep graph's kernels grows with its depth, and no faster."""

import re
from itertools import count

import pytest

import cudnnfe as fe
from cudnnfe.compiler.kernels.writer import written
from cudnnfe.compiler.programs.lowering import lowered

IMAGES, ROWS = [4, 8, 6, 6], [4, 100]
MAX_POOL, AVERAGE = fe.CUDNN_RESAMPLE_MAXPOOL, fe.CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING


def softmax(s, x):
    terms = s.exp(x - s.reduce(x, fe.CUDNN_REDUCE_TENSOR_MAX, 1))
    return terms / s.sum(terms, 1)


def sums_again(s, x):
    """Put each row's sum into the next sums, with no broadcast."""
    return s.concat([s.sum(x, 1), x[:, 1:]], 1)


# Each has x's dims, a depth, and a layer. `w` makes a new input.
LAYERS = {
    "max pooling": (IMAGES, 30, lambda s, x, w: s.resample(x, MAX_POOL, 3, stride=1, padding=1)),
    "average": (IMAGES, 30, lambda s, x, w: s.resample(x, AVERAGE, 3, stride=1, padding=1)),
    "pooling's backward": (
        IMAGES,
        30,
        lambda s, x, w: s.resample_backward(x, x.dims, AVERAGE, 3, stride=1, padding=1),
    ),
    "halving": ([1, 1, 256, 256], 8, lambda s, x, w: s.resample(x, MAX_POOL, 2, stride=2)),
    "differences": (ROWS, 60, lambda s, x, w: x[:, 1:] - x[:, :-1]),
    "less a short sum": (IMAGES, 300, lambda s, x, w: x - s.sum(x, 3)),
    "less a long sum": (ROWS, 300, lambda s, x, w: x - s.sum(x, 1)),
    "less two sums": (IMAGES, 40, lambda s, x, w: (y := x - s.sum(x, 3)) - s.sum(y, 2)),
    "repeated sums": ([8, 8], 30, lambda s, x, w: sums_again(s, x)),
    "short softmax": (IMAGES, 150, lambda s, x, w: s.softmax(x)),
    "long softmax": (ROWS, 150, lambda s, x, w: softmax(s, x)),
    "convolution": ([4, 4, 6, 6], 30, lambda s, x, w: s.conv(x, w(4, 4, 3, 3), padding=1)),
    "1 by 1": ([2, 48, 3, 3], 30, lambda s, x, w: s.conv(x, w(48, 48, 1, 1))),
    "data gradient": (
        [4, 4, 6, 6],
        30,
        lambda s, x, w: s.conv_backward_data(x, w(4, 4, 3, 3), x.dims, padding=1),
    ),
    "matmul": ([1, 16, 16], 30, lambda s, x, w: x @ w(1, 16, 16)),
}


def stacked(name, depth):
    (dims, _, layer), s, names = LAYERS[name], fe.Sketch(), count()
    x = s.input("x", dims)
    for _ in range(depth):
        x = layer(s, x, lambda *dims: s.input(f"w{next(names)}", dims))
    s.output("y", x)
    return s._plain


def work(graph):
    """Count the statements that one thread of each kernel runs, by the loops in its source."""
    total = 0
    for kernel in lowered(graph, None, 132):
        times = [1]  # for each open block
        for line in written(kernel, 132).source.generated.splitlines():
            if line.endswith("{"):
                loop = re.search(r"tap\d+ <= (\d+)", line)
                times.append(times[-1] * (int(loop[1]) + 1 if loop else 1))
            elif line.lstrip().startswith("}"):
                times.pop()
            else:
                total += times[-1]
    return total


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_in_a_stack_costs_little_more_than_alone(name):
    depth = LAYERS[name][1]
    assert work(stacked(name, depth)) <= 10 * depth * work(stacked(name, 1))


def test_no_kernel_has_so_many_passes_that_it_compiles_for_minutes():
    kernels = lowered(stacked("long softmax", 150), None, 132)
    assert max(written(each, 132).source.generated.count("share<") for each in kernels) <= 8


@pytest.mark.parametrize("name", ["max pooling", "repeated sums", "long softmax", "convolution"])
def test_a_stack_is_right(name, machine):
    assert len(machine.verify(stacked(name, 4)).steps) > 1


def test_a_matmul_is_not_cut_into_thousands_of_plans(h200):
    s, batch = fe.Sketch(), 2**31
    a, b = (s.input(*x, fe.CUDNN_DATA_HALF) for x in [("a", [batch, 2, 8]), ("b", [batch, 8, 8])])
    s.output("c", a @ b)
    assert [each.engine for each in fe.build_program(s, h200).steps] == ["kernel"]
