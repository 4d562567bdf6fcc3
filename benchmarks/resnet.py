"""GPU time of tuned ResNet-50 layers against PyTorch's fused convolution."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cudnnfe as fe

from .figures import BenchmarkError, Figure
from .machine import cuda_torch, shared_handle
from .timing import compare_on_gpu
from .workloads import ONES, conv_bias_relu, stored

BATCH = 64
ROUNDS, CALLS_PER_ROUND = 40, 20
TOLERANCE = 4e-3  # four units in the last place of a half near 1


class Layer(NamedTuple):
    """A square convolution, padded to keep its size at stride 1."""

    inputs: int
    outputs: int
    size: int
    kernel: int
    stride: int = 1

    def __str__(self) -> str:
        stride = "" if self.stride == 1 else f", stride {self.stride}"
        return f"{self.kernel}x{self.kernel}, {self.inputs}→{self.outputs} at {self.size}{stride}"


# The 3x3 convolution of each stage, one 1x1 that widens and one that narrows.
LAYERS = [
    Layer(64, 64, 56, 3),
    Layer(64, 256, 56, 1),
    Layer(128, 128, 28, 3),
    Layer(256, 256, 14, 3),
    Layer(1024, 256, 14, 1),
    Layer(512, 512, 7, 3),
]


def contenders(
    layer: Layer, torch: Any
) -> tuple[fe.ExecutionPlan_v8, Callable[[], object], Callable[[], object]]:
    """Tune both sides on the same inputs, and check that their results agree."""

    def random(*shape: int, scale: float = 1.0) -> Any:
        values = torch.randn(shape, dtype=torch.half, device="cuda") * scale
        return values.contiguous(memory_format=torch.channels_last)

    inputs, outputs, size, kernel, stride = layer
    x = random(BATCH, inputs, size, size)
    w = random(outputs, inputs, kernel, kernel, scale=(inputs * kernel**2) ** -0.5)
    b = random(1, outputs, 1, 1)
    step, padding = [stride] * 2, [kernel // 2] * 2
    theirs = partial(torch.cudnn_convolution_relu, x, w, b.flatten(), step, padding, ONES, 1)
    expected = theirs()
    arrays = {"x": x, "w": w, "b": b, "y": torch.full_like(expected, torch.nan)}
    layouts = {uid: _channels_last(*array.shape) for uid, array in arrays.items()}
    tensors = {uid: stored(uid, *layout) for uid, layout in layouts.items()}
    dim, strides = layouts["y"]
    operations = conv_bias_relu(**tensors, dim=dim, stride=strides, step=step, padding=padding)
    handle = shared_handle()
    graph = fe.OperationGraphBuilder().setHandle(handle).setOperationGraph(operations).build()
    plan = fe.autotune(graph, handle, progress=False)
    ours = plan.bind(handle, arrays)
    ours()
    if not torch.allclose(arrays["y"], expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise BenchmarkError(f"{plan.getTag()} and PyTorch disagree on {layer}")
    return plan, ours, theirs


def _channels_last(n: int, c: int, h: int, w: int) -> tuple[list[int], list[int]]:
    return [n, c, h, w], [h * w * c, 1, w * c, c]


def resnet() -> Iterator[Figure]:
    """Compare each layer in alternating rounds."""
    torch = cuda_torch()
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    for layer in LAYERS:
        plan, ours, theirs = contenders(layer, torch)
        result = compare_on_gpu(ours, theirs, torch, ROUNDS, CALLS_PER_ROUND)
        tag, tuned = plan.getTag(), plan.getExecutionTime() * 1e3
        yield Figure(
            "ResNet-50 layers, GPU time",
            str(layer),
            "µs",
            against="PyTorch",
            target=1.02,
            note=f"{tag[tag.rindex('eng') :]}, which autotune timed at {tuned:.1f} µs",
            **result._asdict(),
        )
