"""What is compiled when, what is kept, and the steps that every operation shares."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cudnnfe as fe
from cudnnfe.compiler.kernels.sources import Source
from cudnnfe.compiler.store import cache as store
from cudnnfe.model.conversion import as_graph
from cudnnfe.ops import (
    causal,
    causal_calls,
    device,
    extension,
    norms,
    softmaxes,
    variants,
)
from cudnnfe.ops.arrays import Array, Spec
from cudnnfe.ops.steps import Function, Steps
from cudnnfe.ops.variants import HOST, Variant
from cudnnfe.runtime.gpu import kernels
from cudnnfe.runtime.storage import entries
from tests.ops.cases import check, maker, need_kernels
from tests.ops.oracle import assert_close, torch

X, ROW = Spec((40, 768), "bfloat16"), Spec((768,), "bfloat16")
NORM = (768,), 1e-5, "gelu", 0


@pytest.fixture
def compiled(simulated, monkeypatch):
    """List what the device compiles."""
    listed = []
    for name in ("_code", "_program"):
        real = getattr(simulated, name)
        monkeypatch.setattr(
            simulated, name, lambda x, real=real, **k: listed.append(x) or real(x, **k)
        )
    return listed


def norm_of(x, weight):
    return {"x": x, "normalized_shape": [64], "weight": weight}


def test_row_counts_share_their_kernels(compiled):
    x, weight = maker(device="cpu")(100, 64), maker(device="cpu")(64)
    for rows in range(1, 100, 7):
        check("layer_norm", x[:rows], norm_of(x[:rows], weight))
    assert len(compiled) == 3  # the forward, the backward, and the sums of the weight's gradient


def test_widths_share_a_softmax_kernel(compiled):
    for width in range(513, 1025, 5):
        fe.ops.softmax(torch.ones(width % 3 + 1, width))
    assert len(compiled) == 2  # for rows of whole vectors, and for the others


def test_nothing_is_compiled_after_a_warm_up(compiled, simulated):
    x, weight = maker(device="cpu")(100, 64), maker(device="cpu")(64).requires_grad_()
    seen = []
    fe.ops.warm_up(lambda rows: seen.append(fe.ops.layer_norm(x[:rows], 64, weight)), range(1, 101))
    assert len(seen) == 100 and not any(each.any() for each in seen)
    compiled.clear()
    for rows in (1, 16, 37, 64, 100):
        check("layer_norm", x[:rows], norm_of(x[:rows], weight))
    assert compiled == []


@pytest.mark.parametrize("step", [1, 2])
def test_a_warm_up_leaves_out_as_it_is(step, simulated):
    x = torch.ones(4, 16)[:, ::step]
    fe.ops.warm_up(lambda rows: fe.ops.softmax(x[:rows], out=x[:rows]), [2, 4])
    assert (x == 1).all()


def test_an_out_that_overlaps_itself_is_refused(simulated):
    x, memory = torch.randn(3, 2), torch.zeros(16)
    with pytest.raises(fe.BadParamError, match="elements share memory"):
        fe.ops.softmax(x, out=memory.as_strided((3, 2), (1, 1)))
    woven = fe.ops.softmax(x, out=memory.as_strided((3, 2), (2, 3)))  # which only looks so
    torch.testing.assert_close(woven, x.softmax(1))


def test_zeros_that_have_no_memory_reach_no_kernel(device):
    x = maker(device=device)(4, 16).requires_grad_()
    for y in (fe.ops.softmax(x), fe.ops.layer_norm(x, 16)):
        assert not torch.autograd.grad(y.sgn().sum(), x)[0].any()
    zeros = torch._efficientzerotensor(4, 16, device=device)
    for each in (fe.ops.softmax(zeros), fe.ops.softmax(zeros, out=torch.empty_like(x))):
        assert (each == 1 / 16).all()
    with pytest.raises(fe.BadParamError, match="out has no memory"):
        fe.ops.softmax(x.detach(), out=zeros)


def test_a_warm_up_that_raises_leaves_the_operations_working(simulated):
    with pytest.raises(fe.BadParamError, match="axis is 1"):
        fe.ops.warm_up(lambda axis: fe.ops.softmax(torch.ones(2), axis), [0, 1])
    assert fe.ops.softmax(torch.ones(2)).tolist() == [0.5, 0.5]


def test_a_tuned_warm_up_is_used_and_stored(cuda_torch):
    x, s = maker(torch.bfloat16)(1, 256, 256), fe.Sketch()
    s.output("y", s.input("x", like=x) @ s.input("w", like=x))
    product = fe.ops.wrap(s)
    fe.ops.warm_up(lambda _: product(x, x), [None], tune=True)
    assert_close(product(x, x), x.double() @ x.double(), x.dtype)
    variant = variants.this_thread.variant
    ((make, arguments),) = device.needs(variant.steps)
    graph = as_graph(make(*arguments), "the test")
    assert store.current()._program(graph, variant.device.native, "tuned")


def test_what_is_kept_is_bounded(compiled, simulated, monkeypatch):
    assert variants.variant_for.cache_parameters()["maxsize"] == variants.MAX_VARIANTS
    monkeypatch.setattr(device, "MAX_PARTS", 2)
    first, second, third = (Source("ops/softmax.cu", (("N", each),)) for each in range(3))
    for each in (first, second, first, third, first, second):
        simulated.part(each)
    assert compiled == [first, second, third, second]


def sources():
    """The code of every kernel, in a few forms."""
    strided, odd = X._replace(strides=(1, 40)), Spec((3, 7), "float16")
    odd_row, odd_norm = Spec((7,), "float16"), ((7,), *NORM[1:])
    wide, wide_norm = Spec((2, 50_000), "float32"), ((50_000,), *NORM[1:])
    calls = [
        (norms.LAYER.with_sum, [strided, ROW, ROW, X._replace(dtype="float32")], NORM),
        (norms.RMS.backward, [X, X, ROW, ROW, X, None, X], (*NORM, True)),
        (norms.LAYER.plain, [odd, None, None, None], ((7,), 0.0, "gelu_tanh", 0)),
        (norms.LAYER.backward, [odd, odd, odd_row, odd_row, None, None, None], (*odd_norm, True)),
        (norms.RMS.backward, [wide, wide, None, None, None, None, None], (*wide_norm, True)),
        (softmaxes.LOG, [Spec((2**20, 8), "bfloat16", (2**31, 1))], (0, "")),
        (softmaxes.PLAIN, [odd], (0, "float32")),
        (softmaxes.LOG_BACKWARD, [X, X], (-1, "")),
    ]
    steps = Steps(1, 90)
    steps.converted(steps.scratch((4,), "float16"), "bfloat16")
    for dtype in ("int8", "float16", "float32", "float64"):
        for strides in ((64, 1), (1, 32)):  # 16 bytes at a time, and in tiles
            source = steps.scratch((32, 48), dtype, strides)
            steps.copy(source, steps.scratch((32, 48), dtype), aligned=True)
    every = [steps, *(Variant(*each, HOST).steps for each in calls)]
    return {source for each in every for source in device.needs(each)}


@pytest.mark.parametrize("capability", [75, 90, 120])
def test_nvrtc_compiles_the_kernels(capability, simulated):
    files = {each.file for each in sources() if kernels.compiled(each.text(), capability)}
    assert files == {
        "ops/copy.cu",
        "ops/norm.cu",
        "ops/norm_sums.cu",
        "ops/softmax.cu",
    }


def test_a_second_process_compiles_nothing(h200, tmp_path):
    code = """if True:
        import sys, cudnnfe as fe
        from cudnnfe.compiler.store import cache as store
        if sys.argv[1:]:
            store.compiled = None
        text = 'extern "C" __global__ void nothing() {}'
        print(len(store.machine_code(text, fe.DeviceProperties.named("H200"))))
    """
    unset = {key: each for key, each in os.environ.items() if key != entries.VARIABLE}

    def run(*arguments, **changed):
        command = [sys.executable, "-W", "error", "-c", code, *arguments]
        return subprocess.run(command, env=unset | changed, capture_output=True, check=False)

    first = run(XDG_CACHE_HOME=f"{tmp_path}")
    assert run("stored", XDG_CACHE_HOME=f"{tmp_path}").stdout == first.stdout != b""
    assert (
        b"NoneType" in run("stored", XDG_CACHE_HOME=f"{tmp_path}", CUDNNFE_OPS_STORE="off").stderr
    )
    unwritable = run(XDG_CACHE_HOME="/proc/version")
    assert (unwritable.stdout, unwritable.stderr) == (first.stdout, b"")


def test_a_program_is_moved_onto_its_arrays(simulated):
    s = fe.Sketch()
    x = s.input("x", [32, 64])
    s.output("y", x @ s.input("w", [64, 8]) * s.input("gain", [1, 1], by_value=True))
    program = fe.build_program(s, simulated.target)
    values = {name: Array((), "float32", (), slot, 16 * slot) for slot, name in enumerate("xwy", 5)}
    steps = Steps(1, 90)
    steps.run(lambda: program, values=values | {"gain": 2.5})
    simulated.linked(steps)
    arguments = [each for launch in steps.launches for each in launch.arguments]
    places = {each for each in arguments if isinstance(each, tuple) and each.slot >= 0}
    assert places == {(5, 80), (6, 96), (7, 112)}
    assert [each for each in arguments if isinstance(each, bytes)] == [np.float32(2.5).tobytes()]


SHAPES = st.lists(st.sampled_from([1, 2, 3, 8]), min_size=1, max_size=4) | st.permutations(
    [2, 17, 70]
)


@st.composite
def views(draw, shape, dtype, writable):
    """Draw a view with any order of axes, gaps, direction and, unless it is written, repeats."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    whole = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    whole[...] = np.arange(whole.size).reshape(whole.shape) % 100
    view = whole.transpose(np.argsort(order))[(*(slice(None, None, n) for n in steps), ...)]
    return view if writable or draw(st.booleans()) else np.broadcast_to(view[:1], shape)


@given(st.data(), SHAPES)
def test_a_copy_takes_any_two_layouts(simulated, data, shape):
    pairs = ["i1", "i1"], ["f2", "f2"], ["f8", "f8"], ["f2", "f4"], ["f4", "f2"]
    types = data.draw(st.sampled_from(pairs))
    source, target = (data.draw(views(shape, types[i], bool(i))) for i in range(2))
    target[...] = -1
    arrays = [
        Array(x.shape, x.dtype.name, tuple(n // x.itemsize for n in x.strides), slot)
        for slot, x in enumerate((source, target))
    ]
    steps, addresses = Steps(1, 90), [source.ctypes.data, target.ctypes.data]
    steps.copy(*arrays, aligned=not any(each % 16 for each in addresses))
    assert all(kernels.compiled(each.text(), 90) for each in device.needs(steps))
    simulated.linked(steps)[0](addresses, 0, 0)
    np.testing.assert_array_equal(target, source)


def test_a_convolution_in_parts_starts_each_at_its_own_bytes(simulated, monkeypatch):
    need_kernels("causal_conv1d")
    monkeypatch.setattr(causal_calls, "MAX_ELEMENTS", 8 * 6 * 16)
    arrays = [Spec((19, 6, 16), "float16"), Spec((6, 4), "float16"), Spec((6,), "float16")]
    calls = Variant(causal.NHW, arrays, ("silu",), HOST).steps.steps
    places = [[x[3:] if isinstance(x, Array) else x for x in each.arguments] for each in calls]
    assert places == [
        [(0, start), (1, 0), (2, 0), (3, start), batch, 6, 16, 4, fe.CUDNN_DATA_HALF, 1]
        for start, batch in ((0, 8), (1536, 8), (3072, 3))
    ]


def test_what_only_the_backward_reads_is_scratch_without_one(simulated):
    need_kernels("b2b_causal_conv1d")
    arrays = [Spec(shape, "float32") for shape in [(2, 6, 9), (6, 4), (2, 4), (2,)]]
    plain, saving = (Variant(causal.B2B, arrays, (), HOST, (), each) for each in (False, True))
    assert (plain.results[1], plain.steps.sizes) == (None, {-1: 144})
    assert (saving.results[1], saving.steps.sizes) == (Spec((2, 2, 9), "float32"), {})
    gradients = Variant(causal.B2B_BACKWARD, [saving.results[0], *arrays, None], (), HOST).steps
    assert [len(x.arguments) for x in gradients.steps if isinstance(x, Function)] == [12, 17]


def test_the_wheels_have_the_headers_that_the_convolutions_include(tmp_path):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    extension.linked_headers(tmp_path)
    names = "cooperative_groups.h cuda/std/tuple cuda_bf16.h cuda_fp16.h cuda_runtime.h"
    text = "".join(f"#include <{each}>\n" for each in names.split())
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"a.cu", 0, [], [])
    options = [b"--std=c++17", f"-I{tmp_path}/include".encode()]
    assert not nvrtc.nvrtcCompileProgram(program, len(options), options)[0]
