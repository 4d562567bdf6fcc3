"""The layers with the backward that `wrap` derives, against the one that was written by hand."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cudnnfe as fe

from .figures import Figure, require_agreement
from .layer_cases import Layer, rounded, tuned_to
from .layers import CALLS_PER_ROUND, ROUNDS, TOLERANCE, Contest
from .machine import cuda_torch
from .processes import in_shares
from .timing import compare_on_gpu


class _Unkept(dict[str, Any]):
    """Stands for `Tensors`, and leaves it to `wrap` what to keep."""

    sketch: Any

    def kept(self, name: str, x: Any, wide: bool = False) -> Any:
        return x if wide else rounded(self.sketch, x)


def wrapped(layer: Layer) -> Callable[..., Any]:
    """Make a layer's forward a function of its arrays."""

    def forward(s: Any, *tensors: Any) -> Any:
        t = _Unkept(zip(layer.arrays, tensors, strict=True))
        t.sketch = s
        return layer.forward(s, t)

    return fe.ops.wrap(forward)


def with_gradients() -> list[Layer]:
    """List the layers that have a backward."""
    return [each for each in tuned_to() if each.backward]


def race_for(layer: Layer, torch: Any) -> Callable[[], Figure]:
    """Build both, hold the derived gradients to PyTorch's, and return what times them."""
    by_hand, function = Contest(layer, True, torch), wrapped(layer)
    learning = [by_hand.inputs[name] for name in by_hand.learning]

    def derived() -> tuple[Any, ...]:
        y = function(*by_hand.inputs.values())
        return y, *torch.autograd.grad(y, learning, by_hand.arrays["dy"])

    for name, found, expected in zip(by_hand.results, derived(), by_hand.eager(), strict=True):
        require_agreement(f"{layer.title}: the derived {name}", found, expected, TOLERANCE)

    def race() -> Figure:
        timed = compare_on_gpu(derived, by_hand.ours, torch, ROUNDS, CALLS_PER_ROUND)
        group = "Layers with a derived backward, both ways"
        return Figure(group, layer.title, "µs", against="by hand", target=1.0, **timed._asdict())

    return race


def _ready(places: Sequence[int]) -> Callable[[], list[Figure]]:
    torch = cuda_torch()
    torch.manual_seed(0)
    races = [race_for(with_gradients()[place], torch) for place in places]
    return lambda: [race() for race in races]


def derived() -> Iterator[Figure]:
    """Compare the GPU time of each layer's forward and backward, made in the two ways."""
    cuda_torch()
    yield from in_shares(_ready, range(len(with_gradients())))
