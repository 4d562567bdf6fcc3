"""The graphs that `attention` runs, from the layouts of their tensors."""

from collections.abc import Iterator
from typing import Any

from ..compiler.planning.asking import ask
from ..frontend.sketch import Sketch
from ..model.abi.errors import NotSupportedError
from ..model.abi.versions import format_version
from ..model.attention.options import SCALES, Settings
from ..model.tensor import Tensor
from ..quirks.crashes import before_attention
from ..runtime.devices.targets import NativeTarget, capability
from ..runtime.native.library import cudnnGetVersion
from .arrays import ALIGNMENT, DATA_TYPES, ITEM_SIZES, Shape

Layouts = tuple[tuple[str, Shape, str, Shape], ...]  # a name, a shape, a type and strides
_OPTIONAL = "bias seed offset seq_len_q seq_len_kv page_table sinks alibi_slopes".split()
_BY_ENTRY = "len_q", "len_kv", "offsets", "page_table"  # where a part may start at any element
_GRADIENTS = "dq", "dk", "dv", "dbias", "dsinks"


class _Fused:
    """Writes the graph, and vets that it is one plan. In steps it would store every score."""

    def __call__(self, layouts: Layouts, how: Settings, deterministic: bool) -> Sketch:
        """Write the forward or, if there is a "do", the backward.

        A tensor "x" or "dx" is ragged if there is an "x_offsets". The scale is passed by value.
        """
        s, strides = Sketch(), {name: steps for name, _, _, steps in layouts}
        results = [x for x in _GRADIENTS if x in strides] if "do" in strides else ["o", "stats"]
        given: dict[str, Tensor] = {}

        def placed(name: str) -> dict[str, Any]:
            offsets = given.get(f"{name.removeprefix('d')}_offsets")
            return {"strides": strides[name], "offsets": offsets}

        for name, shape, dtype, _ in sorted(layouts, key=lambda x: "offsets" not in x[0]):
            if name not in results:
                unit = ITEM_SIZES[dtype] if name.endswith(_BY_ENTRY) else ALIGNMENT
                given[name] = s.input(
                    name, shape, DATA_TYPES[dtype], alignment=unit, **placed(name)
                )
        options: dict[str, Any] = how._asdict() | {"causal": how.causal or False}
        options |= {name: given[name] for name in _OPTIONAL if name in given}
        options["scale"] = s.input("scale", [1, 1, 1, 1], by_value=True)
        if "do" in given:
            options["deterministic"] = deterministic
            tensors = (given[name] for name in ("do", "q", "k", "v", "o", "stats"))
            made = s.attention_backward(*tensors, bias_gradient="dbias" in strides, **options)
        else:
            options["scales"] = {name: given[name] for name in SCALES if name in given}
            stats = "stats" if "stats" in strides else None
            made = (s.attention(*(given[name] for name in "qkv"), stats=stats, **options),)
        for name, tensor in zip(results, made, strict=False):
            s.output(name, tensor, **placed(name))
        return s

    def vet(
        self, target: NativeTarget, layouts: Layouts, how: Settings, deterministic: bool
    ) -> None:
        """Raise if a GPU has no engine for it, with an option without which it has one."""

        def runs(layouts: Layouts, how: Settings, deterministic: bool = deterministic) -> bool:
            return ask(self(layouts, how, deterministic)._plain, target).engine is not None

        if runs(layouts, how):
            return
        graph = self(layouts, how, deterministic)._plain
        before_attention(graph, cudnnGetVersion(), lambda: capability(target))
        found = {name: (shape, dtype) for name, shape, dtype, _ in layouts}
        widths = f"{found['q'][1]} with widths {found['q'][0][3]} and {found['v'][0][3]}"
        culprits = (name for name, fewer, plainer in _without(layouts, how) if runs(fewer, plainer))
        direction, culprit = " backward" if "do" in found else "", next(culprits, widths)
        if deterministic and runs(layouts, how, False):
            culprit = "deterministic"
        raise NotSupportedError(
            f"on this GPU, cuDNN {format_version(cudnnGetVersion())} has no fused attention"
            f"{direction} for {culprit}. Hopper GPUs take the most options"
        )


def _without(layouts: Layouts, how: Settings) -> Iterator[tuple[str, Layouts, Settings]]:
    for name, usual in Settings._field_defaults.items():
        if getattr(how, name) != usual:
            yield name, layouts, how._replace(**{name: usual})
    endings = {"the bias's gradient": "dbias", "bias": "bias", "packing": "offsets"}
    endings |= {"sinks": "sinks", "alibi_slopes": "alibi_slopes"}
    for name, ending in endings.items():
        yield name, tuple(each for each in layouts if not each[0].endswith(ending)), how


fused = _Fused()
