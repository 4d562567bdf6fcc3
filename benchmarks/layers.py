"""Real layers as programs, against eager PyTorch, `torch.compile` and a copy of their bytes."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import cudnnfe as fe

from .figures import Figure, require_agreement
from .layer_cases import Array, Layer, bottleneck, held_out, linear, rounded, tuned_to
from .machine import cuda_torch, shared_handle
from .timing import compare_on_gpu

ROUNDS, CALLS_PER_ROUND = 5, 4
TOLERANCE = 0.1  # of a result's norm: each side rounds to bfloat16 in other places, before ReLUs
Run = Callable[[], Any]


class Tensors(dict[str, Any]):
    """A sketch's tensors by name. An array becomes an input when it is first asked for."""

    def __init__(self, arrays: dict[str, Any], training: bool) -> None:
        self.sketch, self.arrays, self.training = fe.Sketch(), arrays, training
        self.outputs: list[str] = []

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self.sketch.input(name, like=self.arrays[name]))

    def stored(self, name: str, x: Any, dtype: Any = None, strides: Any = None) -> Any:
        """Make an output."""
        self.outputs.append(name)
        self[name] = self.sketch.output(name, x, dtype, strides=strides)
        return self[name]

    def kept(self, name: str, x: Any, wide: bool = False) -> Any:
        """Store what the gradients need, or else round it. A statistic is `wide`."""
        if self.training or wide:
            return self.stored(name, x, fe.CUDNN_DATA_FLOAT if wide else None)
        return rounded(self.sketch, x)

    def unused(self, results: Iterable[Any]) -> None:
        """Store results that nothing reads."""
        for each in results:
            self.stored(f"unused{len(self)}", each)

    def empty(self, name: str, torch: Any, device: str = "cuda") -> Any:
        """Make an output's array."""
        x = self[name]
        dtype = getattr(torch, x.dtype.name.removeprefix("CUDNN_DATA_").lower())
        return torch.empty_strided(x.dims, x.strides, dtype=dtype, device=device)

    def bound(self, torch: Any) -> tuple[Run, int]:
        """Build the program and its outputs. Return a run, and the bytes that it must move."""
        self.program = fe.build_program(self.sketch, shared_handle())
        self.arrays |= {name: self.empty(name, torch) for name in self.outputs}
        values = {name: self.arrays[name].detach() for name in self}
        return self.program.bind(shared_handle(), values), sum(x.nbytes for x in values.values())


def made(array: Array, torch: Any, device: str = "cuda") -> Any:
    """Draw an input."""
    x = torch.randn(array.shape, device=device) * array.scale
    x = torch.randint_like(x, array.classes) if array.classes else x
    x = x.to(getattr(torch, array.dtype))
    return x.contiguous(memory_format=torch.channels_last) if array.channels_last else x


def _listed(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def forward_of(layer: Layer, arrays: dict[str, Any], training: bool) -> tuple[Tensors, list[str]]:
    """Write the forward sketch, and name its results."""
    t = Tensors(arrays, training)
    results = _listed(layer.forward(t.sketch, t))
    names = ["y", *(f"y{n}" for n in range(1, len(results)))]
    for name, x in zip(names, results, strict=True):
        t.stored(name, x)
    return t, names


def backward_of(layer: Layer, arrays: dict[str, Any]) -> tuple[Tensors, list[str]]:
    """Write the backward sketch, and name the inputs that it has gradients for."""
    assert layer.backward
    t = Tensors(arrays, True)
    gradients = layer.backward(t.sketch, t)
    for name, x in gradients.items():
        dtype = getattr(fe, f"CUDNN_DATA_{'FLOAT' if arrays[name].itemsize == 4 else 'BFLOAT16'}")
        t.stored(f"grad_{name}", x, dtype, arrays[name].stride())
    return t, [*gradients]


class Contest:
    """One layer, forward or both ways, with each side ready to run."""

    def __init__(self, layer: Layer, training: bool, torch: Any) -> None:
        self.layer, self.training, self.torch = layer, training, torch
        self.title = f"{layer.title}, {'both ways' if training else 'forward'}"
        self.inputs = {name: made(each, torch) for name, each in layer.arrays.items()}
        self.arrays, self.learning = dict(self.inputs), list[str]()
        start = perf_counter()
        forward, self.results = forward_of(layer, self.arrays, training)
        self.sketches, self.programs = [forward], [forward.bound(torch)]
        if training:
            self.arrays["dy"] = torch.randn_like(self.arrays["y"])
            backward, self.learning = backward_of(layer, self.arrays)
            self.sketches.append(backward)
            self.programs.append(backward.bound(torch))
            self.results += [f"grad_{name}" for name in self.learning]
        self.build_seconds = perf_counter() - start
        for name in self.learning:
            self.inputs[name].requires_grad_()
        self.eager = partial(self._theirs, layer.theirs)
        self.compiled = partial(self._theirs, torch.compile(layer.theirs, dynamic=False))
        self._check()

    @cached_property
    def inductor_seconds(self) -> float:
        """The time of `torch.compile`'s first call."""
        start = perf_counter()
        self.compiled()
        return perf_counter() - start

    def verify_seconds(self) -> float:
        """Time `verify` on the last program."""
        start = perf_counter()
        fe.testing.verify(self.sketches[-1].program, shared_handle())
        return perf_counter() - start

    def ours(self) -> None:
        """Run the programs."""
        for run, _ in self.programs:
            run()

    def _theirs(self, function: Callable[..., Any]) -> tuple[Any, ...]:
        results = _listed(function(self.torch, self.inputs))
        if not self.training:
            return results
        learning = [self.inputs[name] for name in self.learning]
        return *results, *self.torch.autograd.grad(results, learning, self.arrays["dy"])

    def _check(self) -> None:
        self.ours()
        for name, expected in zip(self.results, self.eager(), strict=True):
            require_agreement(f"{self.title}: {name}", self.arrays[name], expected, TOLERANCE)

    def figures(self, group: str) -> Iterator[Figure]:
        """Time it against the faster PyTorch and, if it is bound by memory, against a copy."""
        ours, theirs = self.build_seconds, self.inductor_seconds
        race = partial(
            compare_on_gpu, self.ours, torch=self.torch, rounds=ROUNDS, calls=CALLS_PER_ROUND
        )
        rivals = {"eager": race(self.eager), "torch.compile": race(self.compiled)}
        name = max(rivals, key=lambda each: rivals[each].ratio)
        note = ", ".join(f"{each} {timed.theirs:,.0f} µs" for each, timed in rivals.items())
        row = partial(Figure, group, self.title, "µs", target=1.15)
        yield row(against=name, note=note, **rivals[name]._asdict())
        if self.layer.bound_by_memory:
            size = sum(each for _, each in self.programs) // 2
            source, target = (
                self.torch.empty(size, dtype=self.torch.uint8, device="cuda") for _ in "st"
            )
            yield row(against="a copy", **race(partial(target.copy_, source))._asdict())
        yield Figure(
            f"{group}, cold build",
            self.title,
            "s",
            ours,
            "Inductor",
            theirs,
            ours / theirs,
            target=0.7,
        )
        yield Figure(f"{group}, verify", self.title, "s", self.verify_seconds(), target=3)


def ways(layers: Iterable[Layer]) -> list[tuple[Layer, bool]]:
    """List each layer without and, if it has gradients, with them."""
    return [(x, training) for x in layers for training in (False, True)[: 1 + bool(x.backward)]]


def prepared() -> Any:
    """Return PyTorch, with TF32 as cuDNN has it, and give both sides empty caches."""
    os.environ["CUDNNFE_OPS_STORE"] = "off"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()
    torch = cuda_torch()
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    torch._dynamo.config.recompile_limit = 64
    torch.compile(torch.sigmoid)(
        torch.ones(8, device="cuda")
    )  # so that no layer pays for its start
    for layer in bottleneck(2, 16, 4, 8), linear(512, 64, 1024):  # and so for cuDNN and NVRTC
        Contest(layer, True, torch)
    return torch


def _section(group: str, layers: Iterable[Layer]) -> Iterator[Figure]:
    torch = prepared()
    figures = [x for each in ways(layers) for x in Contest(*each, torch).figures(group)]
    yield from sorted(figures, key=lambda each: each.group)
    ratios = (x.ratio for x in figures if x.ratio and x.against in ("eager", "torch.compile"))
    yield Figure(
        group, "geometric mean against PyTorch", "times", geometric_mean(ratios), target=0.9
    )


def layers() -> Iterator[Figure]:
    """Compare the GPU time of layers, and the time to build them, with PyTorch's."""
    return _section("Layers", tuned_to())


def other_layers() -> Iterator[Figure]:
    """Do that at other sizes."""
    return _section("Layers at other sizes", held_out())
