"""The forward: as the SDPA operation, or as ordinary ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from ...abi.frontend_enums import DataType_t
from ...kinds.paged_cache import PagedCacheLoad
from ...kinds.sdpa import AttentionForward
from ...kinds.softmax import Softmax
from ...layout import ceiling
from ..attributes import Attributes
from ..errors import INVALID, UNSUPPORTED, failure
from ..tensor import NOT_SET, Tensor_attributes
from .scores import OPERATIONS_SINCE, Inner, virtual
from .support import COMPOSITE, UNIFIED, of_form
from .writer import Writer, dense, swapped

if TYPE_CHECKING:
    from ..lowering import Lowering
    from .attributes import SDPA_attributes

_OF_SOFTMAX = {"SINK_TOKEN": "sink", "Stats": "stats", "Max": "max", "Sum_exp": "sum_exp"}
_OF_DROPOUT = {"Seed": "dropout_seed", "Offset": "dropout_offset", "RNG_DUMP": "dropout_rng_dump"}


def _banded(w: Writer, x: Tensor_attributes) -> Tensor_attributes:
    """One query at the last key has no later ones."""
    a = w.a
    masks_nothing = w.scores[2] == 1 and a._is_from_end and (a.right_bound or 0) >= 0
    return x if masks_nothing and a.left_bound is None else w.banded(x)


def _softmax_operation(w: Writer, a: SDPA_attributes, x: Tensor_attributes) -> Attributes:
    node = Inner.of(Softmax, stats_log2=(a.stats_use_log2 and bool(a._get("Stats"))) or None)
    given = {name: a._get(port) for port, name in _OF_SOFTMAX.items()}
    return w.graph._join(node, {"sink": given.pop("sink"), "x": x}, {"y": virtual(), **given})


def _softmax(w: Writer, a: SDPA_attributes, x: Tensor_attributes) -> Tensor_attributes:
    if w.lowering.version >= OPERATIONS_SINCE:
        return _softmax_operation(w, a, x)._at("y")
    sink, stats, top, total = map(a._get, _OF_SOFTMAX)
    if not w.lowering.is_portable and (bool(top) != bool(total) or (stats and top)):
        raise failure(UNSUPPORTED, "before cuDNN 9.21, ask for Stats, or for both Max and Sum_exp")
    stats = stats or (None if top or total else virtual())
    top, total = top or dense(virtual(), w.rows), total or dense(virtual(), w.rows)
    if sink:
        largest = w.reduced("MAX", x, virtual() if w.lowering.is_strict else None)  # C++'s dims
        w.apply("MAX", largest, sink, into=top)
    else:
        w.reduced("MAX", x, top)
    terms = w.apply("EXP", w.apply("SUB", x, top))
    if sink:
        extra = w.apply("EXP", w.apply("SUB", sink, top))
        w.apply("ADD", w.reduced("ADD", terms), extra, into=total)
    else:
        w.reduced("ADD", terms, total)
    if stats:
        w.apply("ADD", top, dense(w.apply("LOG", total), w.rows), into=stats)
    return w.apply("DIV", terms, total)


def _cache(w: Writer, port: str) -> Tensor_attributes:
    """Give the values, or the transposed keys."""
    a, is_keys = w.a, port == "K"
    if not (table := a._get(f"Page_table_{port}")):
        return w.loaded(port, turned=is_keys)
    pages = a._at(port)
    if not table.ragged_offset and ceiling(a._keys, pages.dim[2]) != table.dim[2]:
        raise failure(INVALID, f"{a._label}: Page_table_{port} does not hold {a._keys} keys")
    y = dense(virtual(pages.data_type), (w.scores[0], pages.dim[1], a._keys, pages.dim[3]))
    if is_keys:
        y.dim, y.stride = swapped(y.dim), swapped(y.stride)
    ports = {"container": pages, "sequence": a._at("SEQ_LEN_KV"), "page_table": table}
    w.graph._join(Inner.of(PagedCacheLoad, comes_last=False), ports, {"y": y})
    return y


def _as_many(w: Writer, a: SDPA_attributes) -> None:
    keys = _cache(w, "K")
    x = dense(w.product(w.loaded("Q"), keys, "qk-"), w.scores)
    x = w.biased(w.descaled(w.times(x, w.scale), "Q", "K"))
    x = _softmax(w, a, _banded(w, w.padded(x) if a.padding_mask else x))
    if a.dropout_probability:
        x = w.times(x, w.drawn(1 - a.dropout_probability), w.rescale())
    elif mask := a._get("Dropout_mask"):
        x = w.times(x, a._at("Dropout_scale"), mask)
    if amax := a._get("Amax_S"):
        w.reduced("AMAX", x, amax)
    x = w.times(x, a._get("Scale_S")).set_data_type(a._at("Q").data_type)
    if a._is_fp8 and not a._has_block_scales:
        w.narrowed(w.product(x, _cache(w, "V"), "q-k"), ("S", "V"), "O")
        return
    w.product(x, _cache(w, "V"), "q-k", a._at("O"))
    if a._is_fp8:
        w.reduced("AMAX", a._at("O"), a._at("Amax_O"))


class _Unified(Attributes):
    """The SDPA operation, with the nodes inside it."""

    KIND, COMES_LAST = AttentionForward, True
    RENAMED: ClassVar = {"Attn_scale": "scale", **_OF_DROPOUT}
    _own: dict[str, Any]
    _inside: list[Attributes]
    _ends: tuple[Tensor_attributes, Tensor_attributes]
    _softmax: Attributes | None = None

    def _fill(self) -> None:
        """Its own tensors are whole."""

    def _tensors(self) -> list[Tensor_attributes]:
        nodes = [*self._inside, *filter(None, [self._softmax])]
        return [*super()._tensors(), *(each for node in nodes for each in node._tensors())]

    def _settings(self, lowering: Lowering) -> dict[str, Any]:
        ports = self._own | {"softmax": self._softmax and lowering.operation(self._softmax)}
        if self._inside:
            ports["subgraph"] = lowering.graph(self._inside)
            uids = (lowering.tensor(x).uid for x in self._ends)
            ports["subgraph_input_uid"], ports["subgraph_output_uid"] = uids
        return ports


def _as_one(w: Writer, a: SDPA_attributes) -> Attributes:
    if a._get("Dropout_mask"):
        raise failure(UNSUPPORTED, f"{a._label}: UNIFIED takes no Dropout_mask")
    node, lowering = _Unified(), w.lowering
    scores = dense(virtual(), w.scores)
    node._ends = scores, _banded(w, w.biased(scores))
    node._inside = lowering.expanded(w.graph._nodes)
    elsewhere = {"Bias", *(() if a.dropout_probability else _OF_DROPOUT)}
    if lowering.version >= OPERATIONS_SINCE and any(map(a._get, _OF_SOFTMAX)):
        softmax = _softmax_operation(w, a, dense(virtual(), w.scores))
        (node._softmax,), elsewhere = lowering.expanded([softmax]), elsewhere | _OF_SOFTMAX.keys()
    node.inputs = {port: x for port, x in a.inputs.items() if port not in elsewhere}
    node.outputs = {port: x for port, x in a.outputs.items() if port not in elsewhere}
    node.inputs["Attn_scale"] = w.scale
    if a.compute_data_type not in (NOT_SET, DataType_t.FLOAT, DataType_t.HALF):
        raise failure(UNSUPPORTED, f"{a._label}: UNIFIED computes in FLOAT or HALF")
    node._own = {
        "comp_type": a._constant() if a.compute_data_type is DataType_t.HALF else None,
        "unfuse_fma": a.unfuse_fma or None,
        "dropout_probability": a.dropout_probability or None,
    }
    return node


def written(a: SDPA_attributes, lowering: Lowering) -> list[Attributes]:
    """Write the forward. A graph that no cuDNN is to take has the form that says most."""
    form, table = a.implementation, a._get("Page_table_K")
    # The SDPA operation has a score for each row of each page.
    ends_early = lowering.is_portable and table and a._keys % a._at("K").dim[2]
    if not lowering.is_strict and (ends_early or any(of_form(a, form, lowering.version))):
        needs_one = a._get("Block_mask") or a._get("CU_SEQ_LEN_Q") or a._get("CU_SEQ_LEN_KV")
        is_asked = form is UNIFIED and not lowering.is_portable
        form = UNIFIED if needs_one or a.stats_use_log2 or is_asked else COMPOSITE
        lowering.version = max(lowering.version, OPERATIONS_SINCE * (form is UNIFIED))
    w = Writer(a, lowering)
    if form is UNIFIED:
        return [_as_one(w, a)]
    _as_many(w, a)
    return w.graph._nodes
