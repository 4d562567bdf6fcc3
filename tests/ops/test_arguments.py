"""What needs no GPU: checks, version gates, and autograd and tracing over tensors with no data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cudnnfe as fe
from cudnnfe.ops import extension
from cudnnfe.runtime.native.library import library_path
from tests.ops import oracle
from tests.ops.cases import CONVOLUTIONS, NAMES, maker, need_kernels, usual
from tests.ops.oracle import torch

meta = maker(torch.float16, "meta")
BAD = [
    ("layer_norm", {"normalized_shape": [24]}, r"normalized_shape is \[24\].*\[3, 24, 64\]"),
    ("layer_norm", {"normalized_shape": []}, "one or more"),
    ("layer_norm", {"weight": meta(63)}, r"weight has shape \[63\], and must have \[64\]"),
    ("layer_norm", {"bias": meta(64).float()}, "bias is float32, and must be float16"),
    ("layer_norm", {"eps": float("nan")}, "eps is nan"),
    ("rms_norm", {"residual": meta(64)}, "residual has shape"),
    ("rms_norm", {"activation": "tanh"}, "'tanh', and must be None or one of .*'gelu'"),
    ("softmax", {"dtype": torch.float64}, "dtype is float64, and must be"),
    ("softmax", {"axis": 3}, "from -3 to 2"),
    ("softmax", {"axis": 2**70}, "does not fit"),
    ("softmax", {"out": meta(3)}, "out has shape"),
    ("softmax", {"out": meta(3, 24, 64).requires_grad_()}, "where gradients are needed"),
    ("log_softmax", {"x": meta(2, 2).double()}, "x is float64"),
    ("log_softmax", {"x": torch.ones(2, 2)}, "x is on the host, and must be on a GPU"),
    ("causal_conv1d", {"x": meta(24, 64)}, r"must be \[batch, channels, length\]"),
    ("causal_conv1d", {"weight": meta(24, 9)}, "width 9, and cuDNN has kernels for 2 to 8, 16"),
    ("causal_conv1d", {"weight": meta(4, 24)}, r"weight has shape \[4, 24\]"),
    ("causal_conv1d", {"activation": "relu"}, "'relu', and must be"),
    ("causal_conv1d_nwh", {"weight": meta(129, 64)}, "width 129"),
    ("causal_conv1d_nwh", {"bias": meta(24)}, "bias has shape"),
    ("b2b_causal_conv1d", {"x": meta(3, 25, 64)}, "25 channels"),
    ("b2b_causal_conv1d", {"weights_proj": meta(24, 33)}, "weights_proj has width 33"),
    ("b2b_causal_conv1d", {"weights_mixer": meta(8, 1)}, "weights_mixer has width 1"),
]


@pytest.mark.parametrize(("name", "change", "message"), BAD)
def test_a_bad_argument_is_named(name, change, message):
    with pytest.raises(fe.BadParamError, match=message):
        getattr(fe.ops, name)(**usual(name, meta)[0] | change)


@pytest.mark.parametrize(
    "change", [{"bias": 1e-6}, {"eps": "small"}, {"normalized_shape": 64.0}, {"activation": abs}]
)
def test_a_wrong_class_is_a_type_error(change):
    with pytest.raises(TypeError, match=next(iter(change))):
        fe.ops.rms_norm(**usual("rms_norm", meta)[0] | change)


def test_host_arrays_are_refused_not_computed():
    with pytest.raises(fe.BadParamError, match="softmax: x is on the host, and must be on a GPU"):
        fe.ops.softmax(np.ones(3, np.float32))
    with pytest.raises(TypeError, match="wants a CUDA array"):
        fe.ops.softmax([1.0])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_each_tensor_gets_a_gradient_of_its_shape_and_type(name, compiled):
    need_kernels(name)
    (arguments, dy), function = usual(name, meta), getattr(fe.ops, name)
    if compiled:
        torch.compiler.reset()  # as it would skip a function in which an earlier test raised
        function = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    results = oracle.differentiate(function, dy, arguments)
    wanted = [dy, *filter(torch.is_tensor, arguments.values())]
    assert [(each.shape, each.dtype) for each in results] == [
        (each.shape, each.dtype) for each in wanted
    ]


def test_a_second_derivative_is_refused():
    x = meta(4).requires_grad_()
    (dx,) = torch.autograd.grad(fe.ops.softmax(x).sum(), x, create_graph=True)
    with pytest.raises(fe.NotSupportedError, match="no second derivative"):
        dx.sum().backward()


@pytest.mark.parametrize(
    ("name", "since"), [*zip(CONVOLUTIONS, (92200, 92400, 92400), strict=True)]
)
def test_convolutions_are_gated(name, since, monkeypatch):
    monkeypatch.delenv(extension.VARIABLE, raising=False)
    older = fe.testing.assume_version(min(since - 100, fe.cudnnGetVersion()))
    with older, pytest.raises(fe.VersionError, match=extension.VARIABLE) as caught:
        getattr(fe.ops, name)(**usual(name, meta)[0])
    assert caught.value.required == since


@pytest.mark.cudnn(">=9.24")
def test_a_named_library_is_gated_on_its_symbols(monkeypatch):
    arguments, dy = usual("causal_conv1d_nwh", meta)
    monkeypatch.setenv(extension.VARIABLE, str(Path(library_path()).parent))
    with fe.testing.assume_version(91900):
        assert fe.ops.causal_conv1d_nwh(**arguments).shape == dy.shape
    monkeypatch.setenv(extension.VARIABLE, str(Path(library_path()).with_name("libcudnn_cnn.so.9")))
    with pytest.raises(fe.VersionError, match="which is not in"):
        fe.ops.causal_conv1d_nwh(**arguments)


def test_a_named_library_that_does_not_load_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv(extension.VARIABLE, str(tmp_path))
    with pytest.raises(fe.LibraryError, match="which CUDNNFE_EXT_LIBRARY names"):
        fe.ops.causal_conv1d(**usual("causal_conv1d", meta)[0])


def test_neither_numpy_nor_pytorch_is_imported():
    code = (
        "import sys, cudnnfe as fe; fe.ops.layer_norm; print({'numpy', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
