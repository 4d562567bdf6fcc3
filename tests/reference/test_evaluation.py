from itertools import permutations

import numpy as np
import pytest

import cudnnfe as fe
from tests.graphs import HALF, Mode
from tests.operation_kinds import operation, rng_builder
from tests.reference.sketch import Norm, Pool, Sketch, Type

INF, NAN = np.inf, np.nan
ROUNDINGS = {
    # Ties go to even, and anything past a tie goes up, however little.
    "HALF": {2049: 2048, 2051: 2052, 2049 + 2**-30: 2050, 65520: INF, 2**-25: 0, 2**-24: 2**-24},
    "BFLOAT16": {257: 256, 259: 260, 257 + 2**-30: 258, 1e39: INF, -INF: -INF, NAN: NAN},
    "FP8_E4M3": {17: 16, 19: 20, 17 + 2**-30: 18, 1000: 448, -INF: -448, 3 * 2**-10: 2**-8},
    "FP8_E5M2": {9: 8, 11: 12, 9 + 2**-30: 10, 1e6: 57344, 2**-17: 0, NAN: NAN},
    "INT8": {2.5: 2, 3.5: 4, -2.5: -2, 200: 127, -200: -128, NAN: 0},
    "UINT8": {-1: 0, 300: 255},
    "BOOLEAN": {0: 0, 0.25: 1, -3: 1},
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_a_result_is_rounded_to_its_type(name):
    g, table = Sketch(Type.DOUBLE), ROUNDINGS[name]
    x = g.tensor([1, 1, len(table)])
    y = g.pointwise(Mode.IDENTITY, x, y=g.tensor(x.getDim(), Type[name]))
    actual = g.evaluate({x: list(table)})(y).astype(float).ravel()
    np.testing.assert_array_equal(actual, list(table.values()))


@pytest.mark.parametrize("virtual", [False, True], ids=["input", "virtual"])
def test_other_tensors_are_rounded_too(virtual):
    g = Sketch()
    x = half = g.tensor([1, 1, 1], None if virtual else HALF)
    if virtual:
        half = g.relu(x, g.tensor([1, 1, 1], HALF, virtual=True))
    y = g.relu(half)
    assert g.evaluate({x: 2049})(y).item() == 2048


def test_operations_may_come_in_any_order():
    g = Sketch()
    x, two = g.tensor([1, 1, 2]), g.scalar(3)
    doubled = g.pointwise(Mode.MUL, x, two, y=g.tensor([1, 1, 2], virtual=True))
    negated = g.pointwise(Mode.NEG, x, y=g.tensor([1, 1, 2], virtual=True))
    y = g.pointwise(Mode.SUB, doubled, negated)
    for order in permutations(g.operations):
        results = fe.testing.evaluate(order, {x.getId(): [1, 2], two: 2})
        assert {uid: each.tolist() for uid, each in results.items()} == {y.getId(): [[[3, 6]]]}


@pytest.mark.cudnn(">=9.22")
def test_a_constant_needs_no_input():
    g = Sketch()
    x = g.tensor([1, 1, 2])
    y = g.pointwise(Mode.MUL, x, g.tensor([1, 1, 1], by_value=True, ConstValue=1.5))
    assert g.evaluate({x: [2, 4]})(y).tolist() == [[[3, 6]]]


@pytest.mark.parametrize(
    ("strides", "rows"),
    [([6, 2, 1], [[0, 1], [2, 3], [4, 5]]), ([6, 1, 3], [[0, 3], [1, 4], [2, 5]])],
)
def test_reshape_reads_memory_through_the_new_strides(strides, rows):
    g = Sketch()
    x, y = g.tensor([1, 2, 3]), g.tensor([1, 3, 2], strides=strides)
    g.add("RESHAPE", xDesc=x, yDesc=y)
    assert g.evaluate({x: [[0, 1, 2], [3, 4, 5]]})(y).tolist() == [rows]


def paged_load(table, transposed=False):
    g = Sketch(channels_last=False)
    pages = g.tensor([3, 1, 2, 2])
    indices, length = g.tensor([1, 1, 2, 1], Type.INT32), g.tensor([1, 1, 1, 1], Type.INT32)
    dims, strides = ([1, 1, 2, 4], [8, 8, 1, 2]) if transposed else ([1, 1, 4, 2], None)
    cache = g.tensor(dims, strides=strides, virtual=True)
    ports = {"containerDesc": pages, "pageTableDesc": indices, "sequenceDesc": length}
    g.add("PAGED_CACHE_LOAD", yDesc=cache, **ports)
    y = g.relu(cache)
    return g.evaluate({pages: np.arange(12).reshape(3, 2, 2), indices: table, length: 3})(y)[0, 0]


@pytest.mark.cudnn(">=9.5")
def test_paged_load_follows_the_table_up_to_the_length():
    assert paged_load([2, 1]).tolist() == [[8, 9], [10, 11], [4, 5], [0, 0]]
    assert paged_load([2, 1], transposed=True).tolist() == [[8, 10, 4, 0], [9, 11, 5, 0]]


@pytest.mark.cudnn(">=9.5")
@pytest.mark.parametrize("page", [-1, 3])
def test_a_page_outside_the_pool_is_refused(page):
    with pytest.raises(fe.BadParamError, match="outside the 3"):
        paged_load([0, page])


def test_the_caller_supplies_what_rng_yields():
    g = Sketch()
    x, mask = g.tensor([1, 1, 3]), g.tensor([1, 1, 3], virtual=True)
    g.add("RNG", yDesc=mask, RngDesc=rng_builder().build())
    y = g.pointwise(Mode.MUL, x, mask)
    assert g.evaluate({x: [4, 5, 6], mask: [1, 0, 1]})(y).tolist() == [[[4, 0, 6]]]
    with pytest.raises(fe.BadParamError, match="what the RNG operation yields"):
        g.evaluate({x: [4, 5, 6]})


def test_group_norm_is_refused_by_name():
    g = Sketch()
    x = g.tensor([2, 4, 3, 3])
    try:
        g.norm(Norm.GROUP_NORM, x, g.tensor(x.getDim()))
    except (fe.NotSupportedError, fe.BadParamError):
        pytest.skip("this cuDNN does not build group norm")
    with pytest.raises(fe.NotSupportedError, match="cannot compute GROUP_NORM"):
        g.evaluate({each: np.ones(each.getDim()) for each in g.tensors})


@pytest.mark.parametrize("mode", [Pool.NEAREST, Pool.BILINEAR])
def test_other_interpolation_is_refused_by_name(mode):
    g = Sketch()
    x = g.tensor([1, 1, 4, 4])
    g.resample(mode, [2, 2], [2, 2], [0, 0], xDesc=x, yDesc=g.tensor([1, 1, 2, 2]))
    with pytest.raises(fe.NotSupportedError, match=f"cannot compute {mode.name}"):
        g.evaluate({x: np.ones((4, 4))})


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, fe.BadParamError, "lack tensor 1, the x of pointwise"),
        ({1: np.ones((3, 2))}, fe.BadParamError, r"shape \[1, 2, 3\], but its array \[3, 2\]"),
        ({1: 1.0}, fe.BadParamError, "has shape"),
        ({1: "one"}, TypeError, "real numbers"),
        ({1: np.ones((2, 3), complex)}, TypeError, "real numbers"),
        ({1: np.ones((2, 3), "f4,f4")}, TypeError, "real numbers"),
        ([np.ones((2, 3))], TypeError, "must be a dict"),
    ],
)
def test_bad_inputs_are_refused(inputs, error, message):
    g = Sketch()
    g.relu(g.tensor([1, 2, 3]))
    with pytest.raises(error, match=message):
        g.evaluate(inputs)


def test_a_tensor_given_twice_is_refused():
    with pytest.raises(fe.BadParamError, match="twice"):
        fe.testing.evaluate([operation("POINTWISE")], {"x": 0, ord("x"): 0})


def test_beta_needs_the_old_output():
    g = Sketch()
    x, w, y = (g.tensor([1, 1, 1, 1]) for _ in "xwy")
    g.convolution("y", x, w, y, beta=1)
    with pytest.raises(fe.BadParamError, match="the output that beta scales"):
        g.evaluate({x: 1, w: 1})


def test_the_inputs_are_left_alone():
    g, values = Sketch(Type.DOUBLE), np.array([[[-1.0, 2.0]]])
    x = g.tensor([1, 1, 2])
    y = g.pointwise(Mode.IDENTITY, x)
    g.evaluate({x: values})(y)[...] = 0
    assert values.tolist() == [[[-1, 2]]]
