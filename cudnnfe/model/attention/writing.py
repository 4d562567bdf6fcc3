"""Add attention to a sketch: as the graph API's node, whose operations the sketch then takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..abi import enums as c
from ..abi.errors import NotSupportedError
from ..abi.frontend_enums import DataType_t, DiagonalAlignment_t, TensorReordering_t
from ..abi.versions import format_version
from ..files.writer import usual_name
from ..graph_api.attention import support
from ..graph_api.attention.attributes import Attention, SDPA_attributes, SDPA_backward_attributes
from ..graph_api.attention.scores import Softcap
from ..graph_api.attributes import Attributes, Context
from ..graph_api.description import Description
from ..graph_api.lowering import Lowering
from ..graph_api.tensor import Tensor_attributes
from ..layout import Dims, packed_strides
from ..methods import Operand
from ..node import Node
from ..numeric import FP8
from ..tensor import Tensor
from ..writing.writer import NEW, Writing
from . import limits
from .options import BOTTOM_RIGHT, SCALES, Problem, check, check_gradients

_FLOAT, _ONE = DataType_t.FLOAT, (1, 1, 1, 1)
_TYPES = {each._constant: each for each in DataType_t}
_SCRATCH = {"softmax_sum": "row_sums", "dQ_accum": "dq_sums"}  # C++'s names, and a sketch's


class _IntoSketch(Lowering):
    """Lowers one node to the tensors of a sketch, where `limits` says what is refused.

    A sketch has no views and no workspace. So a view is one more input, and scratch an output.
    """

    chooses_engine = False

    def __init__(self, s: Writing, p: Problem, version: int) -> None:
        owner = Description()
        owner._version, owner._context = version, Context(_TYPES[p.dtype], _FLOAT, _FLOAT)
        super().__init__(owner, is_strict=False)
        self.s, self.p = s, p
        self.results: dict[Tensor_attributes, str] = {}  # each with its name, if it is stored

    # From the sketch

    def given(self, x: Tensor) -> Tensor_attributes:
        """Describe one of the sketch's tensors."""
        made = Tensor_attributes()
        made.dim, made.stride, made.data_type = x.dims, x.strides, _TYPES[x.stored_type]
        made.is_virtual, made.is_pass_by_value = x in self.s._written, x.by_value
        made.ragged_offset = self.given(x.offsets) if x.offsets else None
        self._plain[made] = x
        return made

    def number(self, value: Operand) -> Tensor_attributes:
        """Describe a number, or the tensor that holds it."""
        return self.given(self.s._scalar(value, self.p.q, c.CUDNN_DATA_FLOAT))

    def result(self, dims: Dims, like: Tensor | None = None, name: str = "") -> Tensor_attributes:
        """Describe one in FLOAT, or with another tensor's type and order of the first axes."""
        made = Tensor_attributes().set_is_virtual(not name).set_dim(dims)
        order = (*(axis for axis in like.order if axis != 3), 3) if like else None
        made.stride = packed_strides(dims, order)
        made.data_type = _TYPES[like.stored_type] if like else _FLOAT
        self.results[made] = name
        return made

    def unused(self, stem: str) -> str:
        """Return a name that no tensor has yet."""
        names = (stem, *(f"{stem}{n}" for n in range(2, len(self.s._names) + 2)))
        return next(each for each in names if each not in self.s._names)

    def describe(self, a: Attention) -> None:
        """Set what the forward and the backward share."""
        p, how = self.p, self.p.how
        tensors = {"Q": p.q, "K": p.k, "V": p.v, "Bias": p.bias, "SINK_TOKEN": p.sinks}
        tensors |= {"SEQ_LEN_Q": p.seq_len_q, "SEQ_LEN_KV": p.seq_len_kv}
        tensors |= {"Page_table_K": p.page_table, "Page_table_V": p.page_table}
        if how.dropout:
            tensors |= {"Seed": p.seed, "Offset": p.offset}
            a.dropout_probability = how.dropout
        a.inputs |= {port: self.given(x) for port, x in tensors.items() if x}
        a.inputs["Attn_scale"], a._context = self.number(p.scale), self.owner._context
        a.padding_mask, a.left_bound = bool(p.seq_len_q), how.window
        a.right_bound = 0 if p.is_causal else None
        if how.causal == BOTTOM_RIGHT and (p.is_causal or how.window):
            a.diagonal_alignment = DiagonalAlignment_t.BOTTOM_RIGHT
        if p.alibi_slopes:
            a.alibi_mask, a._slopes = True, self.given(p.alibi_slopes)
        if how.soft_cap:
            soft, cap = Softcap(), self.number(how.soft_cap)
            a.score_mod = lambda graph, x: soft.forward(graph, x, cap)
            a.score_mod_bprop = lambda graph, x: soft.backward(graph, x, cap)

    # To the sketch

    def _view(self, x: Tensor_attributes) -> Tensor:
        base = self._plain[self.views[x][0]]
        name = f"{base.name or usual_name(base.uid)}.T"
        view = replace(base, dims=x.dim, strides=x.stride, uid=NEW, name=None)
        if (earlier := self.s._names.get(name)) and earlier.equals(replace(view, uid=earlier.uid)):
            return earlier
        return self.s._enter(view, name)

    def _new(self, x: Tensor_attributes) -> Tensor:
        held: Any = x.data_type._constant
        if x in self.views:
            return self._view(x)
        if x.pass_by_value is not None:
            number: Tensor = self.s._scalar(x.pass_by_value, self.p.q, held)
            return number
        made = self.s._result(x.dim, x.stride, held)
        made.offsets = self.tensor(x.ragged_offset) if x.ragged_offset else None
        self.s._fix_type(made)
        return self.s._enter(made)

    def tensor(self, x: Tensor_attributes) -> Tensor:
        """Give the sketch's tensor, which is added if it is new."""
        if x not in self._plain:
            self._plain[x] = self._new(x)
        return self._plain[x]

    def operation(self, node: Attributes) -> Node:
        """Keep steps row-major. With a broadcast bias's strides, a reshape would misread them."""
        if (y := node.outputs.get("OUT_0")) and y not in self.results:
            y.stride = packed_strides(y.dim)
        return super().operation(node)

    def _add(self, part: Attributes) -> None:
        node = self.operation(part)
        self.s._add(type(node), **node.ports)
        for x in filter(None, part.outputs.values()):
            if x in self.scratch:
                self.results[x] = self.unused(_SCRATCH[x.name])
            if x.name == "dQ_accum":  # which lies in the kernel's own order
                self.s._change(self._plain[x], reordering=TensorReordering_t.F16x16._constant)
            if node.NAME == "RNG":
                self.s._enter(self._plain[x], self.unused("kept"))

    def add(self, a: Attention, *results: str) -> tuple[Tensor, ...]:
        """Add a node's operations, and return its results at some ports."""
        if self.version < limits.EMPTY_ROWS_SINCE:  # for which `limits` has no rules of its own
            for _, text in a._problems(self):
                cudnn = f"cuDNN {format_version(self.version)}"
                raise NotSupportedError(f"the fused attention of {cudnn} refuses this: {text}")
        parts = self.expanded(a._expand(self))
        for part in parts:
            self._add(part)
        wanted = tuple(self.tensor(a._at(port)) for port in results if a._get(port))
        for x, name in self.results.items():
            if name:
                self.s.output(name, self.tensor(x))
        for made in self._plain.values():
            if made in self.s._exact and made not in wanted and not self.s._readers.get(made):
                self.s._change(made, stored_as=None)  # only the pattern needs it
        return wanted


def forward(s: Writing, p: Problem, stats: str | None, version: int) -> Tensor:
    """Add attention in the form that a cuDNN version runs. `stats` names the statistics."""
    check(p)
    limits.check_forward(p, version)
    w, a = _IntoSketch(s, p, version), SDPA_attributes()
    w.describe(a)
    a.outputs["O"], a.mma_core_mode = w.result(p.result, p.q), DataType_t.HALF
    if stats is not None:
        a.generate_stats, a.outputs["Stats"] = True, w.result((*p.result[:3], 1), name=stats)
    if p.dtype in FP8:
        a.mma_core_mode = DataType_t.FP8_E4M3
        for name, factor in (SCALES | dict(p.scales)).items():
            a.inputs[name[:-1].capitalize() + name[-1].upper()] = w.number(factor)
        for side in "so":
            a.outputs[f"Amax_{side.upper()}"] = w.result(_ONE, name=w.unused(f"amax_{side}"))
    # Dropout and FP8 keep one form, so that "kept" and "k.T" are there on every version. And
    # nothing inside the SDPA operation can read what is computed outside it.
    is_computed = any(x and x.virtual for x in (p.bias, p.sinks, p.alibi_slopes))
    has_one_form = p.how.dropout or p.dtype in FP8 or is_computed
    a.implementation = support.COMPOSITE if has_one_form else support.chosen_form(a, version)
    return w.add(a, "O")[0]


def backward(
    s: Writing,
    p: Problem,
    given: tuple[Tensor, Tensor, Tensor],
    dbias: bool,
    version: int,
    deterministic: bool = False,
) -> tuple[Tensor, ...]:
    """Add the gradients of q, k, v, the bias if asked, and any sinks. `given` is do, o, stats."""
    check_gradients(p, given, dbias)
    limits.check_backward(p, given, dbias, version)
    w, a = _IntoSketch(s, p, version), SDPA_backward_attributes()
    w.describe(a)
    a.is_deterministic_algorithm = deterministic
    a.inputs |= zip(("dO", "O", "Stats"), map(w.given, given), strict=True)
    a.outputs |= {f"d{n}": w.result(x.dims, x) for n, x in zip("QKV", (p.q, p.k, p.v), strict=True)}
    if dbias and p.bias:
        a.outputs["dBias"] = w.result(p.bias.dims).set_data_type(_TYPES[p.bias.stored_type])
    if p.sinks:
        a.outputs["DSINK_TOKEN"] = w.result(p.sinks.dims)
    return w.add(a, "dQ", "dK", "dV", "dBias", "DSINK_TOKEN")
