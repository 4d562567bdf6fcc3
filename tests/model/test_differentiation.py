import pickle

import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.compiler.linking.steps import Kernel
from cudnnfe.model import manual
from cudnnfe.model.kinds import KINDS
from cudnnfe.model.node import Node
from tests import simulation
from tests.model.gradient_cases import CASES, Case, F, Reduce, listed, method, reduction, torch
from tests.model.reference.oracle import Type

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def names(s, written):
    graph = s._graph
    return sorted(x.name for x in graph.stored if (x.uid in graph.written) == written)


def differentiated(s, inputs):
    """Return the outputs, seeded gradients for them, and the gradients that the backward gives."""
    results, random = fe.testing.evaluate(s, inputs), np.random.default_rng(1)
    outputs = {name: results[name] for name in names(s, True)}
    incoming = {f"d{name}": random.normal(size=y.shape) for name, y in outputs.items()}
    backward, known = fe.grad(s), inputs | outputs | incoming
    found = fe.testing.evaluate(backward, {name: known[name] for name in names(backward, False)})
    return outputs, incoming, {name: found[name] for name in names(backward, True)}


def inputs_of(case):
    return {f"x{place}": x for place, x in enumerate(case.arrays())}


def tolerance(s):
    """These two kinds compute in FLOAT, whatever their inputs are."""
    return 1e-5 if "MOE" in s._graph.tag else 1e-9


def compare_with_pytorch(case):
    s, inputs = case.sketch(), inputs_of(case)
    outputs, incoming, found = differentiated(s, inputs)
    leaves = {n: torch.tensor(x, requires_grad=x.dtype.kind == "f") for n, x in inputs.items()}
    results = listed(case.theirs(*leaves.values()))
    torch.autograd.backward(results, [*map(torch.tensor, incoming.values())])
    expected = dict(zip(outputs, results, strict=True))
    expected |= {f"d{name}": x.grad for name, x in leaves.items() if x.requires_grad}
    assert expected.keys() == (outputs | found).keys()
    for name, actual in (outputs | found).items():
        wanted, error = expected[name].detach().numpy(), tolerance(s)
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), name
        np.testing.assert_allclose(actual, wanted, error, error, err_msg=name)


@each_case
def test_a_rule_agrees_with_pytorch(case):
    compare_with_pytorch(case)


@each_case
def test_a_rule_agrees_with_finite_differences(case):
    s, inputs, random = case.sketch(), inputs_of(case), np.random.default_rng(2)
    (_, incoming, found), step = differentiated(s, inputs), 1e-6

    def loss(name, change):
        results = fe.testing.evaluate(s, inputs | {name: inputs[name] + change})
        return sum((results[key[1:]] * dy).sum() for key, dy in incoming.items())

    for name, gradient in found.items():
        direction = random.normal(size=gradient.shape)
        slope = (loss(name[1:], step * direction) - loss(name[1:], -step * direction)) / (2 * step)
        assert (gradient * direction).sum() == pytest.approx(slope, 1e-5, 1e-6), name


KINKS = np.array([[[0.0, 0, 2], [0, -2, 2], [0, 1, 0]], [[1, 0, -1], [1, 3, 2], [-1, 3, 2]]])
OTHERS = KINKS[::-1].copy()
AT_KINKS = {
    **{name: method(name, [KINKS]) for name in ("abs", "relu")},
    **{name: CASES[name]._replace(inputs=[KINKS, OTHERS]) for name in ("min", "max", "atan2")},
    "pow": method("pow", [abs(KINKS), abs(OTHERS)]),
    "root of a relu": Case([KINKS], lambda s, x: s.sqrt(s.relu(x)), lambda x: x.relu().sqrt()),
    "product of nonzeros": reduction(
        Reduce.MUL_NO_ZEROS, lambda x, *axis, keepdim: x.where(x != 0, 1).prod(*axis, keepdim)
    )._replace(inputs=[KINKS]),
    **{
        name: CASES[name]._replace(inputs=[KINKS])
        for name in ("product", "least", "most", "amax", "norm1", "norm2", "clipped relu")
    },
}


@pytest.mark.parametrize("case", AT_KINKS.values(), ids=AT_KINKS)
def test_at_ties_zeros_and_kinks_it_does_what_pytorch_does(case):
    zero = torch.zeros((), requires_grad=True)
    if case is AT_KINKS["atan2"] and torch.autograd.grad(zero.atan2(zero), zero)[0].isnan():
        pytest.skip("this PyTorch gives NaN at the origin")
    compare_with_pytorch(case)


def test_the_cases_have_every_kind_with_a_rule_and_every_pointwise_mode():
    nodes = [node for case in CASES.values() for node in case.sketch()._graph.nodes]
    ruled = {kind for kind in KINDS.values() if kind.gradients is not Node.gradients}
    assert {type(node) for node in nodes} == ruled
    modes = {each.name.removeprefix("CUDNN_POINTWISE_") for each in fe.cudnnPointwiseMode_t}
    untried = modes - {node.tag for node in nodes}
    assert all(x.startswith(("CMP", "LOGICAL")) or x.endswith("_BWD") for x in untried), untried


def test_every_backward_is_a_program_that_runs_right(h200):
    backwards = (fe.grad(case.sketch(Type.BFLOAT16)) for case in CASES.values())
    programs = [fe.build_program(each, h200) for each in backwards]
    simulation.compiled(x for each in programs for x in each._steps.launches if type(x) is Kernel)
    for program in programs:
        simulation.verify(program)


@pytest.mark.gpu
@each_case
def test_a_backward_runs_right_on_a_gpu(case, handle):
    fe.build_program(fe.grad(case.sketch(Type.BFLOAT16)), handle, check=True)


def linear(dtype=Type.FLOAT):
    s = fe.Sketch()
    x, w = s.input("x", [2, 8, 16], dtype), s.input("w", [1, 16, 8], dtype)
    s.output("y", s.gelu(x @ w * s.input("gain", [1, 1, 1], by_value=True)))
    s.output("z", s.floor(s.input("steps", [2, 8, 16])) + x)
    return s


def test_it_takes_and_gives_only_what_is_asked_for():
    s = linear()
    before = s.to_json()
    assert names(fe.grad(s), True) == ["dw", "dx"]
    assert names(fe.grad(s), False) == ["dy", "dz", "w", "x"]
    assert names(fe.grad(s, "w"), False) == ["dy", "w", "x"]
    assert names(only := fe.grad(s, [s["x"]], ["z"]), False) == ["dz"]
    assert names(only, True) == ["dx"] and s.to_json() == before


def test_a_graph_a_file_and_a_program_have_the_same_backward(h200):
    s = linear()
    backward = fe.grad(s)
    for same in fe.Sketch.from_json(s.to_json()), s.build(h200), fe.build_program(s, h200):
        assert fe.grad(same)._graph.tag == backward._graph.tag
    assert pickle.loads(pickle.dumps(backward)).to_json() == backward.to_json()


def test_gradients_have_their_tensors_types_and_layouts():
    s = fe.Sketch()
    x = s.input("x", [2, 8, 4, 4], Type.HALF, channels_last=True)
    w, b = s.input("w", [8, 8, 3, 3], Type.HALF), s.input("b", [1, 8, 1, 1])
    s.output("y", s.conv(x, w) + b, Type.FLOAT)
    backward = fe.grad(s)
    for name in "xwby":
        gradient = backward[f"d{name}"]
        assert (gradient.dtype, gradient.strides) == (s[name].dtype, s[name].strides)
    products = [node for node in backward._graph.nodes if node.tag.startswith("Conv")]
    assert [x.dtype for node in products for x in node.reads.values()] == [x.dtype] * 4


def test_a_matrix_that_the_batch_shares_is_not_multiplied_out_for_each_entry():
    assert max(each.size for each in fe.grad(CASES["transposed weights"].sketch()).tensors) == 30


@pytest.mark.parametrize(
    ("name", "searches"), [("log-sum-exp", False), ("a maximum that stays", True)]
)
def test_a_maximum_that_cancels_out_is_not_differentiated(name, searches):
    assert ("CMP_EQ" in fe.grad(CASES[name].sketch())._graph.tag) == searches


@pytest.mark.parametrize(("queries", "keys"), [(8, 128), (8, 192), (1, 128)])
def test_attention_keeps_from_the_sizes_at_which_the_fused_backward_gives_nan(queries, keys):
    s = Case([(1, 1, queries, 8), *[(1, 1, keys, 8)] * 2], fe.Sketch.sdpa, None).sketch(Type.HALF)
    assert ("SDPA_BWD" in fe.grad(s)._graph.tag) == ((queries, keys) == (8, 128))


@pytest.mark.cudnn(">=9.10.2")
def test_attention_in_ordinary_operations_has_no_nan_for_a_row_with_no_key():
    s, random = fe.Sketch(), np.random.default_rng(0)
    q, k, v = (s.input(name, [1, 2, 8, 8], Type.HALF) for name in "qkv")
    lengths = {f"seq_len_{x}": s.input(f"{x}s", [1] * 4, Type.INT32) for x in ("q", "kv")}
    with fe.testing.assume_version(91002):
        s.output("o", s.attention(q, k, v, causal=True, **lengths))
    inputs = {name: random.normal(size=q.dims).astype("f2") for name in ("q", "k.T", "v")}
    _, incoming, found = differentiated(s, inputs | {"qs": [[[[5]]]], "kvs": [[[[5]]]]})
    q, k, v = leaves = [torch.tensor(x.astype(float), requires_grad=True) for x in inputs.values()]
    o = F.scaled_dot_product_attention(*(x[:, :, :5] for x in (q, k.mT, v)), is_causal=True)
    o.backward(torch.tensor(incoming["do"][:, :, :5]))
    for name, leaf in zip(inputs, leaves, strict=True):
        np.testing.assert_allclose(found[f"d{name}"], leaf.grad, atol=0.01)


NO_RULE = sorted(
    k.NAME for k in KINDS.values() if k.gradients is Node.gradients and k.NAME != "RNG"
)


@pytest.mark.parametrize("name", NO_RULE)
def test_a_kind_with_no_rule_is_named(name):
    kind, made = manual.named(name), {"fe": fe}
    exec(manual.example(kind), made)
    if name == "BLOCK_SCALE_QUANTIZE":  # whose own outputs are FP8
        made["s"].output("z", made["s"].dequantize(made["y"], made["scale"]))
    with pytest.raises(fe.NotSupportedError, match=f"{kind.TITLE} has no gradient for its"):
        fe.grad(made["s"])


def test_a_kind_with_no_rule_matters_only_on_the_way_to_a_gradient():
    s = fe.Sketch()
    x, w = s.input("x", [2, 4]), s.input("w", [2, 4])
    s.output("y", s.reduce_with(lambda a, b: a * b, [x], 1, [1])[0] * w)
    assert names(fe.grad(s, "w"), True) == ["dw"]
    with pytest.raises(fe.NotSupportedError, match=r"reduction has no gradient for its x = .*'x'"):
        fe.grad(s)


def test_random_numbers_must_be_an_output():
    s = fe.Sketch()
    mask = s.rng([4, 8], bernoulli=0.5)
    s.output("y", s.input("x", [4, 8]) * mask)
    with pytest.raises(fe.NotSupportedError, match=r"random numbers .* make them an output"):
        fe.grad(s)
    s.output("mask", mask)
    assert names(fe.grad(s), False) == ["dy", "mask"]


def test_mistakes_are_named():
    s, clashing = linear(), fe.Sketch()
    clashing.output("y", clashing.input("own", [4]) * clashing.input("down", [4]))
    for call, error, message in [
        (lambda: fe.grad("y"), TypeError, "grad wants a Sketch"),
        (lambda: fe.grad(s, "nothing"), fe.BadParamError, "no tensor named 'nothing'"),
        (lambda: fe.grad(s, "gain"), fe.BadParamError, "'gain'.* is none of the inputs"),
        (lambda: fe.grad(s, outputs="x"), fe.BadParamError, r"outputs .* are \['z', 'y'\]"),
        (lambda: fe.grad(s, "steps"), fe.BadParamError, "the outputs have no gradient"),
        (lambda: fe.grad(clashing), fe.BadParamError, "'down' is a tensor, and also the gradient"),
    ]:
        with pytest.raises(error, match=message):
            call()
