"""Attention and its gradients for `fe.ops.reference`: the SDPA kind, one sequence at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model.abi import enums as c
from ..model.attention.options import BOTTOM_RIGHT
from ..model.kinds.band_mask import BandMask
from ..model.kinds.reduction import reduced
from ..model.kinds.sdpa import AttentionForward
from ..model.kinds.softmax import softmax_of
from ..model.layout import Dims, packed_strides
from ..model.numeric import Array, Values
from ..model.tensor import Tensor

Doubles = NDArray[np.float64]
_Options = dict[str, Any]
_OPTIONS = {
    *"scale causal window bias soft_cap dropout seed kept page_table bias_gradient".split(),
    *"descale_q descale_k descale_v scale_o sinks alibi_slopes deterministic".split(),
    *(f"{kind}seq_len_{side}" for kind in ("", "cu_", "max_") for side in ("q", "kv")),
}


def exact(array: ArrayLike | None, absent: float = 0) -> Doubles:
    """Return an optional array in float64."""
    return np.asarray(absent if array is None else array).astype(np.float64)


def tensor(dims: Dims) -> Tensor:
    """Describe such an array to a kind of operation."""
    return Tensor(c.CUDNN_DATA_DOUBLE, dims, packed_strides(dims), 0, 8)


class _Sequence(AttentionForward):
    """Attention over one sequence. Its values have the options that change the scores too."""

    def _changed(self, values: Values, scores: Array) -> Array:
        if cap := values["soft_cap"]:
            scores = cap * np.tanh(scores / cap)
        scores = scores + values["bias"]
        ahead = np.arange(scores.shape[3]) - np.arange(scores.shape[2])[:, None]
        scores = scores + values["alibi_slopes"] * ahead
        mask, corner = BandMask(x=tensor(scores.shape)), {}
        if values["causal"] == BOTTOM_RIGHT:
            corner = {"seq_len_q": scores.shape[2], "seq_len_kv": scores.shape[3]}
        if values["causal"] or values["window"]:
            scores = mask.compute({"x": scores, **corner})["y"]
        if window := values["window"]:
            mask = mask.replace(left_bound=tensor((1,)), comparison_mode=c.CUDNN_POINTWISE_CMP_GT)
            scores = mask.compute({"x": scores, "left_bound": window, **corner})["y"]
        return scores

    def _weights(self, values: Values) -> tuple[Doubles, Doubles]:
        """Return the probabilities, and what dropout makes of them."""
        weights = softmax_of(self._changed(values, self._scores(values)), values["sinks"])["y"]
        if not self.dropout_probability:
            return weights, weights
        return weights, weights * (values["drawn"] != 0) / (1 - self.dropout_probability)

    def attended(self, values: Values) -> Array:
        """Return the result."""
        return self._weights(values)[1] @ self._heads(values, "v")

    def differentiated(self, values: Values, do: Doubles) -> tuple[Doubles, ...]:
        """Differentiate q, k, v and the bias, for each head of q.

        The backward kind will not do: it has no dropout, and only estimates the cap's slope.
        """
        scores, cap = self._scores(values), values["soft_cap"]
        weights, kept = self._weights(values)
        products = kept * (do @ self._heads(values, "v").swapaxes(2, 3))
        dbias = products - weights * products.sum(3, keepdims=True)
        dscores = dbias * values["scale"] * (1 - np.tanh(scores / cap) ** 2 if cap else 1)
        dq, dk = dscores @ self._heads(values, "k"), dscores.swapaxes(2, 3) @ values["q"]
        return dq, dk, kept.swapaxes(2, 3) @ do, dbias


def _read(q: ArrayLike, k: ArrayLike, v: ArrayLike, options: _Options) -> list[Doubles]:
    """Return q, k and v, times their factors and out of their pages."""
    for name in options.keys() - _OPTIONS:
        raise TypeError(f"attention has no option {name!r}")
    if options.get("dropout") and options.get("kept") is None:
        raise ValueError("the reference cannot draw cuDNN's numbers: give dropout's mask as kept")
    given = {"q": q, "k": k, "v": v}
    arrays = [exact(x) * exact(options.get(f"descale_{n}"), 1).item() for n, x in given.items()]
    if (table := options.get("page_table")) is not None:  # the GPU clips a wrong page too
        pages = np.asarray(table, int)
        pools = (x.take(pages, 0, mode="clip").swapaxes(1, 2) for x in arrays[1:])
        arrays[1:] = [x.reshape(*x.shape[:2], -1, x.shape[-1]) for x in pools]
    return arrays


def _view(x: Doubles, entry: int, side: str, options: _Options) -> Doubles:
    """Return one sequence of the side "q" or "kv", as [1, heads, length, width]."""
    if x.ndim == 3:
        totals = options.get(f"cu_seq_len_{side}")
        totals = options["cu_seq_len_q"] if totals is None else totals
        return x[None, int(totals[entry]) : int(totals[entry + 1])].swapaxes(1, 2)
    lengths = options.get(f"seq_len_{side}")
    return x[entry : entry + 1, :, : None if lengths is None else int(lengths[entry])]


def _sequences(arrays: list[Doubles], options: _Options) -> Iterator[tuple[int, _Sequence, Values]]:
    """Yield each sequence that has scores, with its place in the batch and its values."""
    q, scale = arrays[0], options.get("scale")
    common = {name: options.get(name) for name in ("causal", "window", "soft_cap")}
    common["scale"] = q.shape[-1] ** -0.5 if scale is None else scale
    for name, absent in ("sinks", -np.inf), ("alibi_slopes", 0):
        common[name] = exact(options.get(name), absent).reshape(-1, 1, 1)
    bias, kept = exact(options.get("bias")), exact(options.get("kept"), 1)
    by_score = {"bias": np.array(bias, ndmin=4), "drawn": np.array(kept, ndmin=4)}
    for entry in range(len(options["cu_seq_len_q"]) - 1 if q.ndim == 3 else len(q)):
        sides = zip("qkv", arrays, ("q", "kv", "kv"), strict=True)
        values = {name: _view(x, entry, side, options) for name, x, side in sides}
        tensors = {name: tensor(x.shape) for name, x in values.items()}
        (_, heads, rows, _), keys = values["q"].shape, values["k"].shape[2]
        for name, x in by_score.items():
            values[name] = x[entry if len(x) > 1 else 0, :, :rows, :keys]
        if heads and rows and keys:
            node = _Sequence(**tensors, dropout_probability=options.get("dropout"))
            yield entry, node, values | common


def attention(q: ArrayLike, k: ArrayLike, v: ArrayLike, **options: Any) -> Doubles:
    """Return the result. For a seed, dropout takes `kept`: a 1 for each score that stays."""
    arrays = _read(q, k, v, options)
    o = np.zeros((*arrays[0].shape[:-1], arrays[2].shape[-1]))
    for entry, node, values in _sequences(arrays, options) if o.size else ():
        _view(o, entry, "q", options)[...] = node.attended(values)
    return o * exact(options.get("scale_o"), 1).item()


def attention_backward(
    do: ArrayLike, q: ArrayLike, k: ArrayLike, v: ArrayLike, **options: Any
) -> tuple[Any, ...]:
    """Return the gradients of q, k, v, with `bias_gradient` the bias, and then of any sinks."""
    arrays, do, bias = _read(q, k, v, options), exact(do), options.get("bias")
    dq, dk, dv = map(np.zeros_like, arrays)
    wanted = options.get("bias_gradient") and bias is not None
    dbias = np.zeros((*dq.shape[:3], dk.shape[2])) if wanted else None
    dsinks = np.zeros(dq.shape[1])
    for entry, node, values in _sequences(arrays, options):
        *terms, dscores = node.differentiated(values, _view(do, entry, "q", options))
        for gradient, side, term in zip((dq, dk, dv), ("q", "kv", "kv"), terms, strict=True):
            rows = _view(gradient, entry, side, options)
            rows[...] = reduced(term, rows.shape)
        dsinks -= dscores.sum((0, 2, 3))  # as to raise a sink is to lower all the other scores
        if dbias is not None:
            dbias[entry, :, : dscores.shape[2], : dscores.shape[3]] = dscores[0]
    if dbias is not None:
        shape = np.shape(options["bias"])
        dbias = reduced(dbias, (1,) * (4 - len(shape)) + shape).reshape(shape)
    return (dq, dk, dv, dbias) if options.get("sinks") is None else (dq, dk, dv, dbias, dsinks)
