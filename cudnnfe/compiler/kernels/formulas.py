"""Each kind of operation on traced arrays. Most need nothing here, as their NumPy function serves.

The others are those whose NumPy works on whole windows or runs, where a kernel wants one element.
"""

from fractions import Fraction
from functools import partial, singledispatch
from math import ceil, inf, lcm, pi, prod
from typing import Any, NamedTuple

import numpy as np

from ...model.abi import enums as c
from ...model.abi.dtypes import is_whole
from ...model.abi.errors import NotSupportedError
from ...model.kinds.convolution import Convolution
from ...model.kinds.moe import Experts, GroupedMatmul, routes, scatters
from ...model.kinds.resample import Resample, ResampleBackward, ResampleForward
from ...model.kinds.reshape import Reshape
from ...model.kinds.rng import Rng
from ...model.kinds.sdpa import AttentionBackward
from ...model.layout import Dims, rounded_up, span
from ...model.node import Node
from . import scalars
from .memory import Index, load, scratch
from .recording import Recording
from .scalars import LEAST, MOST, SUM, call, select
from .terms import ALWAYS, ZERO, Kind, Term, linear, raveled, term, whole
from .traced import LARGE, Traced, concatenated

Arrays = dict[str, Traced]


def precision_of(node: Node) -> Kind:
    """Choose an operation's reals. A subgraph's slope is a difference quotient, so in DOUBLE."""
    slopes = isinstance(node, AttentionBackward) and node.subgraph
    exact = node.compute_type is c.CUDNN_DATA_DOUBLE or is_whole(node.compute_type)
    return Kind.DOUBLE if exact or slopes else Kind.FLOAT


@singledispatch
def formula(node: Node, values: Arrays, memory: Recording) -> Arrays:
    """Compute an operation's results, unrounded and before any blending."""
    return node.compute(values)


# Convolutions


def convolved(node: Convolution, values: Arrays, shape: Dims, memory: Recording) -> Traced:
    """Compute the one of the images, the filters and the result that has this shape."""
    (images, filters, result), axes = node.NAMES, node.conv.axes()
    rank, (wanted,) = len(axes), {*node.NAMES} - values.keys()
    x_dims, w_dims, y_dims = (
        values[name].shape if name in values else shape for name in node.NAMES
    )
    batch, image, taps, out = x_dims[0], x_dims[-rank:], w_dims[-rank:], y_dims[-rank:]
    depth = w_dims[-rank - 1]
    groups = prod(x_dims[1:-rank]) // depth
    count = prod(y_dims[1:-rank]) // groups
    shapes = {
        images: (batch, groups, depth, *image),
        filters: (groups, count, depth, *taps),
        result: (batch, groups, count, *out),
    }
    arrays = {
        name: x.reshape(shapes[name]).reused(prod(y_dims) * depth * prod(taps))
        for name, x in values.items()
    }
    if filters in arrays and prod(shape) >= LARGE:  # so that a thread's filters are neighbours
        channels = (2, 0, 1) if wanted == result else (1, 0, 2)
        arrays[filters] = memory.stored(arrays[filters], (*range(3, 3 + rank), *channels))
    summed = {result: (depth, *taps), images: (count, *taps), filters: (batch, *out)}[wanted]
    flips = node.conv.conv_mode is c.CUDNN_CONVOLUTION

    def element(index: Index, mask: Term) -> Term:
        own, (other, *inner) = index[3 : 3 + rank], index[3 + rank :]
        if wanted == filters:
            n, (g, k, ch), tap, pixel = other, index[:3], own, inner
        elif wanted == result:
            (n, g, k), ch, tap, pixel = index[:3], other, tuple(inner), list(own)
        else:
            (n, g, ch), k, tap, pixel = index[:3], other, tuple(inner), []
        inside, places = ALWAYS, []
        for axis, (before, _, dilation, stride) in enumerate(axes):
            turned = whole(taps[axis] - 1) - tap[axis] if flips else tap[axis]
            reach = turned * dilation - before
            if wanted == images:
                pixel.append((own[axis] - reach) // stride)
                inside &= ((own[axis] - reach) % stride < 1) & pixel[axis].within(out[axis])
            else:
                places.append(pixel[axis] * stride + reach)
                inside &= places[axis].within(image[axis])
        at = {images: (n, g, ch, *places), filters: (g, k, ch, *tap), result: (n, g, k, *pixel)}
        edged = result if wanted == images else images
        factors = [
            select(inside, x.at(at[name], mask & inside), ZERO)
            if name == edged
            else x.at(at[name], mask)
            for name, x in arrays.items()
        ]
        return call("multiply", *factors, precision=first.precision)

    first, second = arrays.values()
    products = first.derived((*shapes[wanted], *summed), element, second)
    return memory.summed(products, (*range(3 + rank, products.ndim),)).reshape(shape)


@formula.register
def _convolution(node: Convolution, values: Arrays, memory: Recording) -> Arrays:
    ((port, y),), factors = node.writes.items(), {name: values[name] for name in node.FACTORS}
    return {port: convolved(node, factors, y.shape, memory) * node.ports.get("alpha", 1)}


# Pooling and upsampling


class _Axis(NamedTuple):
    """Result o reads `taps` pixels, from (step * o + start) // unit on."""

    source: int
    results: int
    taps: int
    step: int
    start: int
    unit: int

    def first(self, o: Term) -> Term:
        return (o * self.step + self.start) // self.unit

    @property
    def padding(self) -> tuple[int, int]:
        """How far the windows reach before the first pixel, and after the last."""
        low, high = (self.first(whole(o)).low for o in (0, self.results - 1))
        return max(-low, 0), max(high + self.taps - self.source, 0)


class _Windows:
    """Every window of a resampling, as an array with the taps on more axes at its end."""

    def __init__(self, node: Resample, like: Traced) -> None:
        self.node, self.like, self.axes = node, like, []
        for axis, (size, stride, before, _) in enumerate(node.desc.axes()):
            node.check_axis(axis)
            taps = {"NEAREST": 1, "BILINEAR": 2}.get(node.mode, int(size))
            start = (size - 1) / 2 * (node.mode in ("NEAREST", "BILINEAR")) - before
            unit, sizes = lcm(stride.denominator, Fraction(start).denominator), node.images
            ends = sizes[0][axis], sizes[1][axis]
            self.axes.append(_Axis(*ends, taps, int(stride * unit), int(start * unit), unit))
        self.rank, self.taps = len(self.axes), tuple(each.taps for each in self.axes)
        excludes = node.mode == "AVGPOOL_EXCLUDE_PADDING"
        self.repeats_edges = node.desc.padding_mode is c.CUDNN_EDGE_VAL_PAD and not excludes
        pools = node.mode == "MAXPOOL" and node.desc.padding_mode is c.CUDNN_NEG_INF_PAD
        self.filler = -inf if pools else 0

    def last_axes(self, x: Traced) -> Dims:
        return (*range(x.ndim - self.rank, x.ndim),)

    def of(self, x: Traced) -> Traced:
        """Return each result's window."""
        rank, shape = self.rank, (*x.shape[: -self.rank], *(each.results for each in self.axes))
        x, filler = x.reused(prod(shape) * prod(self.taps)), x.array(self.filler).at(())

        def element(index: Index, mask: Term) -> Term:
            inside, places = ALWAYS, []
            for axis, o, tap in zip(
                self.axes, index[-2 * rank : -rank], index[-rank:], strict=True
            ):
                place = axis.first(o) + tap
                if self.repeats_edges:
                    place = call("minimum", call("maximum", place, ZERO), whole(axis.source - 1))
                inside &= place.within(axis.source)
                places.append(place)
            return select(inside, x.at((*index[: -2 * rank], *places), mask & inside), filler)

        return x.derived((*shape, *self.taps), element)

    def weights(self) -> Any:
        """Return the share of each tap, in a mode that is linear."""
        weights: Any = 1
        for number, axis in enumerate(self.axes):
            o, tap = (
                self.like.counting(size, 2 * self.rank - 1 - place)
                for size, place in ((axis.results, number), (axis.taps, self.rank + number))
            )
            centre = o * axis.step + axis.start
            if self.node.mode == "BILINEAR":
                weights = weights * (1 - abs(tap - centre % axis.unit / axis.unit))
            elif self.node.mode == "AVGPOOL_EXCLUDE_PADDING":
                weights = weights / (
                    (centre + axis.taps).clip(0, axis.source) - centre.clip(0, axis.source)
                )
            else:
                weights = weights / axis.taps
        return weights

    def places(self) -> Traced:
        """Return each tap's place in its window."""
        return self.like.counting(prod(self.taps), 0).reshape(self.taps)

    def maximum(self, x: Traced) -> tuple[Traced, Traced]:
        """Return each window's maximum, and its first place there."""
        if self.node.desc.nan_propagation is c.CUDNN_NOT_PROPAGATE_NAN:
            x = np.isnan(x).where(-inf, x)
        windows = self.of(x)
        top = windows.looped(MOST, axes := self.last_axes(windows))

        def element(index: Index, mask: Term) -> Term:  # so the maximum is not stored for this
            value, most = windows.at(index, mask), top.at(index[: -self.rank], mask)
            found = call("or", call("equal", value, most), call("not_equal", value, value))
            return select(found, raveled(index[-self.rank :], self.taps), whole(prod(self.taps)))

        return top, windows.derived(windows.shape, element, top).looped(LEAST, axes)

    def spread(self, shares: Traced) -> Traced:
        """Undo `of`: add up, for each pixel, what the windows over it hold."""
        rank = self.rank
        paddings = [axis.padding if self.repeats_edges else (0, 0) for axis in self.axes]
        sizes = [axis.source + sum(each) for axis, each in zip(self.axes, paddings, strict=True)]
        overlaps = [ceil(Fraction(axis.taps * axis.unit, axis.step)) for axis in self.axes]

        def element(index: Index, mask: Term) -> Term:
            inside, results, taps = ALWAYS, [], []
            pixels = zip(self.axes, paddings, index[-2 * rank : -rank], index[-rank:], strict=True)
            for axis, (before, _), pixel, back in pixels:
                last = ((pixel - before + 1) * axis.unit - 1 - axis.start) // axis.step
                results.append(o := last - back)
                taps.append(tap := pixel - before - axis.first(o))
                inside &= o.within(axis.results) & tap.within(axis.taps)
            share = shares.at((*index[: -2 * rank], *results, *taps), mask & inside)
            return select(inside, share, ZERO)

        parts = shares.derived((*shares.shape[: -2 * rank], *sizes, *overlaps), element)
        x = parts.looped(SUM, self.last_axes(parts))
        for axis, (before, after) in zip(self.last_axes(x), paddings, strict=True):
            x = _onto_edges(x, axis, before, after) if before or after else x
        return x


def _onto_edges(x: Traced, axis: int, before: int, after: int) -> Traced:
    """Add the padding of an axis to the edges that it repeats."""
    size = x.shape[axis]
    if size == before + 1 + after:
        return x.sum(axis, keepdims=True)
    first, middle, last = x.memory.stored(x).split([before + 1, size - after - 1], axis)
    return concatenated(
        [first.sum(axis, keepdims=True), middle, last.sum(axis, keepdims=True)], axis
    )


@formula.register
def _resampling(node: ResampleForward, values: Arrays, memory: Recording) -> Arrays:
    windows = _Windows(node, x := values["x"])
    if node.mode == "MAXPOOL":
        top, index = windows.maximum(x)
        return {"y": top * node.alpha, "idx": index}
    shares = windows.of(x).times(windows.weights())
    return {"y": memory.summed(shares, windows.last_axes(shares)) * node.alpha}


@formula.register
def _resampling_gradient(node: ResampleBackward, values: Arrays, memory: Recording) -> Arrays:
    windows = _Windows(node, dy := values["dy"])
    ones = (1,) * windows.rank
    dy = dy.reused(dy.size * prod(windows.taps)).reshape(*dy.shape, *ones)
    if node.mode != "MAXPOOL":
        shares = dy.times(windows.weights())
    elif "idx" in values or "x" in values:
        index = values["idx"] if "idx" in values else memory.stored(windows.maximum(values["x"])[1])
        chosen = partial(_if_equal, ZERO)
        shares = dy.mapped(chosen, dy, index.reshape(dy.shape), windows.places(), reuses=False)
    else:
        raise NotSupportedError("it has neither an index nor x")
    return {"dx": windows.spread(shares) * node.alpha}


def _if_equal(otherwise: Term, x: Term, first: Term, second: Term) -> Term:
    return select(call("equal", first, second), x, otherwise)


# The others


@formula.register
def _reshape(node: Reshape, values: Arrays, memory: Recording) -> Arrays:
    x, given, y = values["x"], node.x, node.y
    if node.mode is c.CUDNN_RESHAPE_LOGICAL:
        return {"y": x.reshape(y.dims)}
    size = span(given.dims, given.strides)
    if given.is_dense(given.order):
        flat = x.transpose(given.order).ravel()
    else:
        spaced = scratch(x.dtype or scalars.type_for(x.term), given.dims)
        spaced.strides = given.strides
        memory.store(x, spaced)
        flat = Traced(memory, [size], lambda at, mask: load(spaced, at[0], mask), {}, x.precision)

    def element(index: Index, mask: Term) -> Term:
        place = linear(zip(index, y.strides, strict=True))
        return flat.at((place,), mask & (place < size))

    view = flat.derived(y.dims, element)
    view.dtype = x.dtype
    return {"y": view}


@formula.register
def _random(node: Rng, values: Arrays, memory: Recording) -> Arrays:
    """Draw with Philox, which the seed keys and the offset moves on. cuDNN's numbers differ."""
    desc, size = node.desc, node.y.size
    start = Traced(memory, (), lambda *_: ZERO, {}, Kind.FLOAT)
    seed, offset = values.get("seed", node.seed), values.get("offset", 0)

    def fractions(first: int) -> Any:
        """Draw numbers from 0 to before 1."""
        words = start.mapped(_random_word, seed, offset, start.counting(size, 0) + first)
        return words.reshape(node.y.shape) // 256 * 2.0**-24

    if desc.distribution is c.CUDNN_RNG_DISTRIBUTION_BERNOULLI:
        return {"y": fractions(0) < desc.bernoulli_dist_probability}
    if desc.distribution is c.CUDNN_RNG_DISTRIBUTION_UNIFORM:
        low, high = desc.uniform_dist_minimum, desc.uniform_dist_maximum
        return {"y": fractions(0) * (high - low) + low}
    radii = np.sqrt(-2 * np.log(1 - fractions(0)))
    normal = radii * np.cos(2 * pi * fractions(rounded_up(size, 4)))
    return {"y": normal * desc.normal_dist_standard_deviation + desc.normal_dist_mean}


def random_words(seed: Traced, offset: int, shape: Dims, order: Dims) -> Traced:
    """Draw 32 bits for each element. Those that are neighbours in an order share their work."""
    lying = seed.counting(prod(shape), 0).reshape([shape[axis] for axis in order])
    places = lying.transpose(np.argsort(order).tolist())
    return seed.mapped(_random_word, seed, offset, places, reuses=False)


def _random_word(*numbers: Term) -> Term:
    wholes = (scalars.converted(each, Kind.WHOLE) for each in numbers)
    return term("random", Kind.WHOLE, *wholes, bounds=(0, 2**32 - 1))


def _experts_of(node: Experts, starts: Any, rows: Any) -> Any:
    """Give each row's expert, or -1 if it is in no run."""
    count = node.ports[node.WEIGHTS].dims[0]
    run = (starts.reshape(-1, 1) <= rows).sum(0) - 1
    runs = starts.size - (starts.size % count == 1)
    return np.where((run >= 0) & (run < runs), run % count, -1)


@formula.register
def _experts(node: Experts, values: Arrays, memory: Recording) -> Arrays:
    """Give every expert all the rows, and keep its own."""
    tokens, grouped = values["token"], isinstance(node, GroupedMatmul)
    rows = tokens.counting(node.ports[node.ROWS].dims[1], 0)
    expert = memory.stored(_experts_of(node, values["first_token_offset"], rows))
    if not grouped:
        own = expert[:, None] == tokens.counting(node.ports[node.WEIGHTS].dims[0], 2)
        a, b = (own.where(x, 0).rounded(x.dtype) for x in (tokens, values["doutput"]))
        return {"dweight": a.swapaxes(1, 2) @ b}
    assert isinstance(node, GroupedMatmul)
    if routes(node) and not scatters(node):
        tokens = tokens[..., values["token_index"].reshape(-1, 1), tokens.counting(node.terms, 0)]
    every, columns = tokens @ values["weight"], tokens.counting(node.output.dims[2], 0)
    result = (expert[:, None] >= 0).where(every[expert[:, None], rows[:, None], columns], 0)
    if scatters(node):
        targets = (values["token_index"] * node.top_k + values["token_ks"]).reshape(-1, 1)
        sources = (targets == rows).where(rows[:, None], -1).max(0)
        result = result[(sources < 0).where(rows, sources)[:, None], columns]
    return {"output": result[None]}
