"""Scaled dot-product attention as one operation, and its gradient."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from ..abi import enums as c
from ..layout import Dims, packed_strides
from ..methods import Operand, Writer, method
from ..node import H200, Backward, Drawing, Gradients, Incoming, Node, precise
from ..numeric import Array, Values, cannot, counting, np, unit_roundoff
from ..ports import Input, Output, Setting
from ..shapes import blame, misfit
from ..tensor import Tensor
from .band_mask import BandMask, check_lengths, drawn_lengths, length_ports, lengths
from .matmul import spread
from .paged_cache import gathered
from .reduction import reduced
from .softmax import FAST_EXP, Softmax, softmax_of

_Q, _K, _V = "[B, H, S, D]", "[B, Hk, keys, D]", "[B, Hv, keys, Dv]"
_O, _STATS = "[B, H, S, Dv]", "[B, H, S, 1]"
_SCALE = Input("scalar", "the factor of the scores, by default 1", optional=True)
_SUBGRAPH = (
    Setting("OPERATIONGRAPH", "what changes the scaled scores", optional=True),
    Setting("INT64", "the scores in it", needed=lambda node: node.subgraph),
    Setting("INT64", "its result", needed=lambda node: node.subgraph),
)
_OF_SUBGRAPH = "subgraph", "subgraph_input_uid", "subgraph_output_uid"
_DROPOUT = (
    Input("one INT64", "the seed", needed=lambda node: node.dropout_probability),
    Input("one INT64", "where to start", needed=lambda node: node.dropout_probability),
    Setting("FLOAT", "the share of the probabilities that are dropped", optional=True),
)
_EXAMPLE = 'q, k, v = (s.input(name, [2, 4, 64, 64], fe.CUDNN_DATA_HALF) for name in "qkv")'


def _fp8(meaning: str) -> Input:
    return Input("one FLOAT", f"for FP8, {meaning}", optional=True)


class Attention(Node):
    """What the two share."""

    NARROWS = True
    q, k, v = Input("", ""), Input("", ""), Input("", "")
    subgraph, subgraph_input_uid, subgraph_output_uid = _SUBGRAPH

    def shapes(self) -> dict[str, Dims]:
        """Queries may share the heads of keys and values."""
        for name in "kv":
            if self.q.dims[1] % self.ports[name].dims[1]:
                raise blame(self, "the heads of {} are no multiple of those of {}", "q", name)
        return {}

    @property
    def keys(self) -> int:
        """The most keys that an entry can have."""
        tables = ((self.ports[name], self.ports.get(f"page_table_{name}")) for name in "kv")
        counts = (x.dims[2] * (t.size // t.dims[0] if t else 1) for x, t in tables)
        return int(min(counts))

    @property
    def scores(self) -> int:
        """How many there are: one for each query and key."""
        batch, heads, queries = self.q.dims[:3]
        return batch * heads * queries * self.keys

    def result_type(self, port: str) -> c.cudnnDataType_t:
        """Keep statistics in the compute type."""
        return self.compute_type if port.startswith(("stats", "amax")) else self.q.stored_type

    def roundoff(self, port: str) -> float | None:
        """The probabilities, and their gradients, are rounded to the type of what they multiply."""
        if port in self.ROUNDED:
            return unit_roundoff(self.q.dtype)
        return FAST_EXP if port in ("q", "stats") else None

    ROUNDED: tuple[str, ...]

    def _heads(self, values: Values, name: str) -> Array:
        """Give the keys or the values for each head of the queries."""
        array = values[name] * values.get(f"descale_{name}", np.ones(1)).item()
        if (table := values.get(f"page_table_{name}")) is not None:
            counts = np.broadcast_to(lengths(values, "kv", self.keys).ravel(), self.q.dims[:1])
            array = gathered(array, table, counts, self.keys)
        return spread(array, self.q.dims[:2])

    def _changed(self, values: Values, scores: Array) -> Array:
        """Apply the subgraph and the masks."""
        if self.subgraph:
            known = {t.uid: values[n] for n, t in self.reads.items() if n.startswith("subgraph.")}
            known[self.subgraph_input_uid] = scores
            scores = self.subgraph.run(known, self.subgraph_output_uid)
        rows, columns = counting(scores.shape[2], scores, 1), counting(scores.shape[3], scores)
        seen = rows < lengths(values, "q", len(rows))
        seen = seen & (columns < lengths(values, "kv", self.keys))
        if (blocks := values.get("block_mask")) is not None:  # a bit for 128 by 128 scores
            byte, bit = blocks.astype(int)[..., rows // 128, columns // 1024], columns // 128 % 8
            seen = seen & ((byte >> bit) % 2 == 1)
        return np.where(seen, scores, -np.inf)

    def _scores(self, values: Values) -> Array:
        factor = values.get("scale", 1) * values.get("descale_q", 1)
        return factor * (values["q"] @ self._heads(values, "k").swapaxes(2, 3))[..., : self.keys]

    def defined(self, values: Values) -> Values:
        """Rows beyond an entry's length are not."""
        rows = {
            side: counting(size, values["q"], 1) < lengths(values, side, size)
            for side, size in (("q", self.q.dims[2]), ("kv", self.keys))
        }
        sides = {"o": "q", "stats": "q", "dq": "q", "dk": "kv", "dv": "kv"}
        sides |= {name: "q" for name in self.writes if name.startswith("softmax.")}
        return {name: rows[side] for name, side in sides.items()}

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Keep the scores near 1, name pages that exist, and draw lengths that fit."""
        if port == "scale":
            return np.full(1, self.q.dims[3] ** -0.5)
        if port in ("scale_s", "descale_s"):
            return np.full(1, 16.0 if port == "scale_s" else 1 / 16)
        if port.startswith("page_table"):
            return drawing.random.integers(0, self.ports[port[-1]].dims[0], drawing.size)
        if port == "block_mask":
            return drawing.random.integers(0, 128, drawing.size) | 1
        return drawn_lengths(port, drawing, self.q.dims[2], self.keys)


class AttentionForward(Attention, name="SDPA_FWD"):
    """Attend: o = softmax(scale q kᵀ) v. Keys beyond an entry's length are masked."""

    TITLE, ROUNDED = "SDPA forward", ("v",)
    RAN_ON = H200
    EXAMPLE = f"""
        {_EXAMPLE}
        s.output("o", s.sdpa(q, k, v))
    """

    q = Input(_Q, "the queries")
    k = Input(_K, "the keys, or with a page table their pages")
    v = Input(_V, "the values, or their pages")
    o = Output(_O, "the result")
    stats = Output(_STATS, "the logarithm of each row's sum of exponentials", optional=True)
    scale = _SCALE
    block_mask = Input(
        "B, H, S / 128, keys / 1024", "a bit for each block that is seen", optional=True
    )
    page_table_k = Input("B, 1, pages of an entry, 1", "each entry's pages of keys", optional=True)
    page_table_v = Input("B, 1, pages of an entry, 1", "its pages of values", optional=True)
    seq_len_q, cu_seq_len_q = length_ports("queries")
    seq_len_kv, cu_seq_len_kv = length_ports("keys")
    subgraph, subgraph_input_uid, subgraph_output_uid = _SUBGRAPH
    softmax = Setting(
        "OPERATION_SOFTMAX", "a softmax, for its sink and its statistics", optional=True
    )
    dropout_seed, dropout_offset, dropout_probability = _DROPOUT
    dropout_rng_dump = Output("B, H, S, keys", "1 where a probability was kept", optional=True)
    unfuse_fma = Setting("BOOLEAN", "whether to round before adding, on Blackwell", optional=True)
    descale_q, descale_k, descale_v = (_fp8(f"the factor of {name}") for name in "qkv")
    descale_s = _fp8("the factor of the probabilities once they are rounded")
    scale_s, scale_o = _fp8("their factor before that"), _fp8("the factor of o")
    amax_s = Output("one FLOAT", "the largest probability", optional=True, adds=True)
    amax_o = Output("one FLOAT", "the largest magnitude in o, unscaled", optional=True, adds=True)
    comp_type = Setting("DATA_TYPE", "the type of the sums", optional=True)

    def form(self, port: str) -> str:
        """Pages have a number and a size of their own."""
        form = super().form(port)
        if f"page_table_{port}" not in self.ports:
            return form
        return form.replace("B", f"pages of {port}").replace("keys", f"rows of {port}")

    @cached_property
    def needs(self) -> dict[str, Tensor]:
        """With dropout, what was drawn too."""
        if self.dropout_probability and not self.dropout_rng_dump:
            raise cannot("dropout, unless dropout_rng_dump shows what was drawn")
        return self.reads | ({"drawn": self.dropout_rng_dump} if self.dropout_rng_dump else {})

    def roundoff(self, port: str) -> float | None:
        """Sums in a narrow type add their error to the scores."""
        narrow = port == "q" and self.comp_type is c.CUDNN_DATA_HALF
        return 8 * unit_roundoff(self.comp_type) if narrow else super().roundoff(port)

    def compute(self, values: Values) -> Values:
        """Attend."""
        if self.descale_q and self.descale_q.size > 1:
            raise cannot("attention with a scale for each block")
        scores, inner = self._changed(values, self._scores(values)), self.softmax
        if inner:
            sink = {"sink": values[f"softmax.{inner.sink.uid}"]} if inner.sink else {}
            soft = inner.compute({"x": scores} | sink)
        else:
            soft = softmax_of(scores)
        weights = soft["y"] * values.get("scale_s", 1) * values.get("descale_s", 1)
        if self.dropout_probability:
            weights = weights * (values["drawn"] != 0) / (1 - self.dropout_probability)
        o = weights @ self._heads(values, "v")[:, :, : self.keys]
        largest = {"amax_s": soft["y"], "amax_o": abs(o)}
        of_inner = inner.writes.items() if inner else ()
        return {
            "o": o * values.get("scale_o", 1),
            "stats": soft["stats"],
            "dropout_rng_dump": values.get("drawn"),
            **{name: array.max(keepdims=True) for name, array in largest.items()},
            **{f"softmax.{tensor.uid}": soft[name] for name, tensor in of_inner},
        }

    @property
    def _has_operation(self) -> bool:
        """Whether the backward operation computes the same, with no row left undefined."""
        masks = not self.subgraph or all(isinstance(x, BandMask) for x in self.subgraph.nodes)
        usual = {"q", "k", "v", "o", "stats", "scale", "comp_type", *_OF_SUBGRAPH}
        # For these sizes, cuDNN's fused backward is known to give NaN if all scores are low.
        spills = self.keys % 128 == 64 or self.q.dims[2] == 1
        return masks and self.ports.keys() <= usual and not spills

    def for_backward(self, s: Any) -> Node:
        """Give the statistics too."""
        if self.stats or not self._has_operation:
            return self
        dims = (*self.q.dims[:3], 1)
        return self.replace(
            stats=s._enter(s._result(dims, packed_strides(dims), self.compute_type))
        )

    def gradients(self, s: Backward, d: Incoming) -> Gradients:
        """Use the backward operation where it serves, and else take attention as written out."""
        unwritten = ("block_mask", "page_table", "cu_", "dropout", "descale", "scale_", "amax")
        if any(name.startswith(unwritten) for name in self.ports):
            return {}
        others = (tensor for name, tensor in self.reads.items() if name not in ("q", "k", "v"))
        if not self._has_operation or "stats" in d or any(map(s.wants, others)):
            s.through(partial(self._written_out, s), d)
            return dict.fromkeys(self.reads)
        ports = {name: each for name, each in self.ports.items() if name != "comp_type"}
        found = {name: s.like(self.ports[name]) for name in "qkv"}
        dod = s.as_factor(d["o"], self.q, self.k, self.v)
        s._add(AttentionBackward, dod=dod, **ports, **{f"d{n}": x for n, x in found.items()})
        return found

    def _written_out(self, s: Backward) -> dict[str, Tensor]:
        q, k, v = self.q, self.k, self.v
        if self.seq_len_q:  # as the padding may hold NaN
            q = s.binary_select(q, 0, s.gen_index(q, 2) < self.seq_len_q)
        if self.seq_len_kv:
            k, v = (s.binary_select(x, 0, s.gen_index(x, 2) < self.seq_len_kv) for x in (k, v))
        scores = s.cast(q @ s.transpose(k, (0, 1, 3, 2)), self.compute_type) * (self.scale or 1)
        if self.subgraph:
            known = {self.subgraph_input_uid: scores}
            scores = s.inlined(self.subgraph, known, self.subgraph_output_uid)
        for axis, length in (2, self.seq_len_q), (3, self.seq_len_kv):
            if length:
                scores = s.binary_select(scores, -np.inf, s.gen_index(scores, axis) < length)
        inner = self.softmax or Softmax()
        options = {"sink": inner.sink, "stats_log2": inner.stats_log2}
        soft = s._add(Softmax, x=scores, stats=True, max=True, sum_exp=True, **options)
        of_inner = {f"softmax.{x.uid}": soft.writes[name] for name, x in inner.writes.items()}
        return {"o": s.cast(soft.y, v.stored_type) @ v, "stats": soft.stats, **of_inner}


class AttentionBackward(Attention, name="SDPA_BWD"):
    """The gradients of attention's queries, keys and values."""

    TITLE, ROUNDED = "SDPA backward", ("k", "dod", "o")
    EXAMPLE = f"""
        {_EXAMPLE}
        o, do, stats = s.input("o", like=q), s.input("do", like=q), s.input("stats", [2, 4, 64, 1])
        for name, gradient in zip(("dq", "dk", "dv"), s.sdpa_backward(do, q, k, v, o, stats)):
            s.output(name, gradient)
    """

    q, k, v = Input(_Q, "the queries"), Input(_K, "the keys"), Input(_V, "the values")
    o, stats = Input(_O, "the result"), Input(_STATS, "the forward's statistics")
    dod = Input(_O, "the result's gradient")
    dq, dk, dv = (
        Output(form, f"the gradient of {n}") for n, form in zip("qkv", (_Q, _K, _V), strict=True)
    )
    scale = _SCALE
    seq_len_q, cu_seq_len_q = length_ports("queries")
    seq_len_kv, cu_seq_len_kv = length_ports("keys")
    sink = Input("1, H, 1, 1", "one more score in each row", optional=True)
    dsink = Output("like sink", "its gradient", optional=True)
    max_total_seq_len_q = Setting("INT64", "the most queries in a packed batch", optional=True)
    max_total_seq_len_kv = Setting("INT64", "the most keys in it", optional=True)
    subgraph, subgraph_input_uid, subgraph_output_uid = _SUBGRAPH
    dropout_seed, dropout_offset, dropout_probability = _DROPOUT
    dbias = Output(
        "B or 1, H or 1, S, keys", "the gradient of what the subgraph adds", optional=True
    )

    def compute(self, values: Values) -> Values:
        """Differentiate. The subgraph's slope is a difference quotient, good to nine digits."""
        if self.dropout_probability:
            raise cannot("the dropout in a backward attention")
        # Beyond an entry's length the forward leaves o and the statistics undefined.
        rows = self.defined(values)["o"]
        do, o, stats = (np.where(rows, values[name], 0) for name in ("dod", "o", "stats"))
        scores, step = self._scores(values), 1e-5
        changed = self._changed(values, scores)
        weights = np.exp(np.where(np.isneginf(changed), -np.inf, changed - stats))
        mean = (do * o).sum(3, keepdims=True)
        dscores = dbias = weights * (do @ self._heads(values, "v").swapaxes(2, 3) - mean)
        if self.subgraph:
            rise = self._changed(values, scores + step) - self._changed(values, scores - step)
            dscores = dscores * np.nan_to_num(rise / (2 * step))
        dscores = dscores * values.get("scale", 1)
        terms = {
            "dq": dscores @ self._heads(values, "k"),
            "dk": dscores.swapaxes(2, 3) @ values["q"],
            "dv": weights.swapaxes(2, 3) @ do,
            "dbias": dbias,
            "dsink": -np.exp(values.get("sink", -np.inf) - stats) * mean,
        }
        return {name: reduced(terms[name], tensor.dims) for name, tensor in self.writes.items()}

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Give the o and the statistics that belong to the other inputs."""
        if port not in ("o", "stats"):
            return super().draw(port, drawing)
        values = {name: drawing.other(name) for name in self.reads if name not in ("o", "stats")}
        if any(each is None for each in values.values()):
            return None
        soft = softmax_of(self._changed(values, self._scores(values)), values.get("sink"))
        if port == "stats":
            return np.nan_to_num(soft["stats"], neginf=0)
        return soft["y"] @ self._heads(values, "v")


def _ports(s: Writer, node: Attention, scale: Any, change: Any) -> dict[str, Any]:
    """Add the scale, and the subgraph of a function of the scores, to an operation's ports."""
    s._check(node)
    check_lengths({name: node.ports.get(name) for name in ("seq_len_q", "seq_len_kv")}, node.q)
    for name, table in node.reads.items():
        if name.startswith("page_table") and table.dims[0] != node.q.dims[0]:
            raise blame(node, "{} should have the pages of each entry of {}", name, "q")
    scale = node.q.dims[3] ** -0.5 if scale is None else scale
    ports = node.ports | {"scale": s._scalar(scale, node.q, precise(node.q))}
    if change is None:
        return ports
    scores = s._result((*node.q.dims[:3], node.keys), dtype=precise(node.q))
    graph, results = s._subgraph(change, scores)
    if [each.dims for each in results] != [scores.dims]:
        given = ", ".join(str(list(each.dims)) for each in results)
        raise misfit(f"the function of the scores {list(scores.dims)} returns {given}")
    return ports | {
        "subgraph": graph,
        "subgraph_input_uid": scores.uid,
        "subgraph_output_uid": results[0].uid,
    }


@method
def sdpa(
    s: Writer,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: Operand | None = None,
    scores: Callable[[Tensor], Tensor] | None = None,
    seq_len_q: Tensor | None = None,
    seq_len_kv: Tensor | None = None,
    page_table_k: Tensor | None = None,
    page_table_v: Tensor | None = None,
    stats: str | None = None,
) -> Tensor:
    """Attend with the SDPA operation, on [B, H, S, D]. The scale is by default 1 / sqrt(D).

    `scores` is a function that changes the scaled scores, with this sketch's methods. `stats`
    names an output for the statistics that `sdpa_backward` takes.
    """
    sizes = {"seq_len_q": seq_len_q, "seq_len_kv": seq_len_kv}
    node = AttentionForward(
        q=q, k=k, v=v, page_table_k=page_table_k, page_table_v=page_table_v, **sizes
    )
    kept = None if stats is None else True
    node = s._add(AttentionForward, **_ports(s, node, scale, scores), stats=kept)
    if stats is not None:
        s.output(stats, node.stats)
    return node.o


@method
def sdpa_backward(
    s: Writer,
    do: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    o: Tensor,
    stats: Tensor,
    *,
    scale: Operand | None = None,
    scores: Callable[[Tensor], Tensor] | None = None,
    seq_len_q: Tensor | None = None,
    seq_len_kv: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `sdpa`'s q, k and v."""
    sizes = {"seq_len_q": seq_len_q, "seq_len_kv": seq_len_kv}
    node = AttentionBackward(q=q, k=k, v=v, o=o, stats=stats, dod=do, **sizes)
    node = s._add(AttentionBackward, **_ports(s, node, scale, scores))
    return node.dq, node.dk, node.dv
