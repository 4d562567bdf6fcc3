"""Seeded, valid graphs of every kind."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from inspect import cleandoc
from math import prod
from random import Random
from typing import Any

from ...frontend.sketch import Sketch
from ...model.abi import enums as c
from ...model.abi.errors import BadParamError, NotSupportedError
from ...model.attention.options import BOTTOM_RIGHT, TOP_LEFT, Problem, settings
from ...model.attention.writing import backward, forward
from ...model.checks import mistakes
from ...model.kinds import KINDS
from ...model.layout import channels_last, packed_strides
from ...model.node import Graph, Node
from ...model.tensor import Tensor
from .variations import FLOATS, near, varied

Order = Sequence[int] | None  # of the axes in memory, outermost first
_HALF, _BFLOAT16, _FLOAT = FLOATS
_INT8, _INT32, _MAX_POOL = c.CUDNN_DATA_INT8, c.CUDNN_DATA_INT32, c.CUDNN_RESAMPLE_MAXPOOL
_WIDTHS = (8, 8, 16, 16, 24, 32, 32, 40, 64, 72, 128)
_SEQUENCE_FIRST = (0, 2, 1, 3)
_ATTENTION_VERSION = 91900  # attention is written as for this cuDNN, whichever one is loaded
_MOST_ELEMENTS, _MOST_REAL_ELEMENTS = 1 << 21, 1 << 22  # of a tensor, so that NumPy keeps up
_REAL_WIDTHS, _REAL_SHARE = (64, 96, 128, 256, 512, 768), 32
_ACTIVATIONS = "relu relu tanh sigmoid elu gelu gelu_approx_tanh softplus swish".split()
_UNARY = "identity neg abs ceil floor exp sin cos erf".split()
_POSITIVE = "log sqrt rsqrt reciprocal".split()
_BINARY = "add add add mul mul sub max min add_square".split()
_POOLS = _MAX_POOL, c.CUDNN_RESAMPLE_AVGPOOL, c.CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING
_OPERATORS = [
    c.cudnnReduceTensorOp_t[f"CUDNN_REDUCE_TENSOR_{x}"] for x in "ADD ADD MAX MIN AMAX MUL".split()
]


class _Draft:
    """One graph in the making. `rate` is how often each choice is an unusual one."""

    def __init__(self, random: Random, is_real: bool) -> None:
        self.random, self.s, self.pick, self.is_real = random, Sketch(), random.choice, is_real
        self.most = _MOST_REAL_ELEMENTS if is_real else _MOST_ELEMENTS
        self.rate = self.pick((0, 0.08, 0.15, 0.3))
        self.dtype = self.pick((_HALF, _HALF, _BFLOAT16, _FLOAT, _FLOAT))
        if self.odd(0.3):
            self.dtype = self.pick((c.CUDNN_DATA_DOUBLE, _INT8, c.CUDNN_DATA_FP8_E4M3))

    def odd(self, weight: float = 1) -> bool:
        return self.random.random() < weight * self.rate

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def size(self) -> int:
        if self.is_real:
            return self.pick((7, 14, 28, 32, 56, 64, 197))
        if self.odd(0.06):
            return self.pick((1025, 4099, 65535, 65536, 70001))
        return self.pick((1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 9, 12, 16, 17))

    def width(self) -> int:
        """Draw a size that engines like to be a multiple of 8."""
        return (
            self.size() if self.odd(1.5) else self.pick(_REAL_WIDTHS if self.is_real else _WIDTHS)
        )

    def size_or_width(self) -> int:
        return self.pick((self.size, self.width))()

    def compute_type(self) -> c.cudnnDataType_t | None:
        return _HALF if self.dtype is _HALF and self.odd(0.5) else None

    def input(
        self, dims: Sequence[int], order: Order = None, dtype: c.cudnnDataType_t | None = None
    ) -> Tensor:
        if prod(dims) > self.most:
            raise BadParamError("too large")
        name, strides = f"in{len(self.s.tensors)}", packed_strides(dims, order)
        return self.s.input(name, dims, self.dtype if dtype is None else dtype, strides=strides)

    def output(self, tensor: Tensor, dtype: c.cudnnDataType_t | None = None) -> Tensor:
        return self.s.output(f"out{tensor.uid}", tensor, dtype)

    def any_tensor(self) -> Tensor:
        rank = self.pick((1, 2, 3, 3, 3, 4, 4, 4, 4, 5))
        last = self.chance(0.75 if rank > 3 else 0.15)
        order = channels_last(rank) if last else tuple(range(rank))
        dims = [self.width() if axis == order[-1] else self.size() for axis in range(rank)]
        return self.input(dims, order)

    def apply(self, method: str, *operands: Tensor | float, **options: float) -> Tensor:
        result: Tensor = getattr(self.s, method)(*operands, **options)
        return result

    def operand(self, x: Tensor) -> Tensor | float:
        """Draw a tensor that broadcasts to x in any pattern, or a number."""
        how = self.random.random()
        if how < 0.1:
            return self.pick((0.5, 2.0, 1.25))
        dims = list(x.dims)
        for axis in range(x.rank) if how >= 0.4 else ():
            kept = axis == x.order[-1] if how < 0.65 else self.chance(0.5)
            dims[axis] = dims[axis] if kept else 1
        dtype = self.dtype if self.dtype in FLOATS or x.dtype is c.CUDNN_DATA_DOUBLE else _FLOAT
        return self.input(dims, x.order, dtype)

    def pointwise(self, x: Tensor) -> Tensor:
        s, how = self.s, self.random.random()
        if how < 0.45:
            other, name = self.operand(x), self.pick(_BINARY)
            return self.apply(name, other, x) if self.chance(0.2) else self.apply(name, x, other)
        if how < 0.5:
            return s.div(x, self.operand(x))
        if how < 0.54:
            other, compared = self.operand(x), self.operand(x)
            alone = isinstance(compared, Tensor) and self.chance(0.3)  # so the mask is broadcast
            mask = self.pick((s.cmp_gt, s.cmp_le))(0.5 if alone else x, compared)
            return s.binary_select(x, other, mask)
        if how < 0.58:
            return self.apply(self.pick(_POSITIVE), s.abs(x) + 1.0)
        if how < 0.68:
            return self.apply(self.pick(_UNARY), x)
        name, settings = self.pick(_ACTIVATIONS), {}
        if name == "relu" and self.chance(0.4):
            settings = {self.pick(("lower", "upper", "slope")): self.pick((0.25, 0.5))}
        elif name in ("elu", "softplus", "swish") and self.chance(0.4):
            settings = {"alpha" if name == "elu" else "beta": self.pick((0.5, 2.0))}
        if how < 0.92:
            return self.apply(name, x, **settings)
        operands = [x, self.input(x.dims, x.order)][:: self.pick((1, -1))]
        return self.apply(f"{name}_backward", *operands, **settings)

    def chain(self, x: Tensor, *lengths: int) -> Tensor:
        """Apply pointwise operations: as many as one of `lengths` says."""
        for _ in range(self.pick(lengths)):
            x = self.pointwise(self.output(x) if x.virtual and self.chance(0.08) else x)
        return x

    def reduced(self, x: Tensor) -> Tensor:
        inner, how = x.order[-1], self.random.random()
        if how < 0.3:
            axes = [inner]
        elif how < 0.55:
            axes = [axis for axis in range(x.rank) if axis != inner]
        else:
            axes = [axis for axis in range(x.rank) if how < 0.65 or self.chance(0.5)]
        operators = _OPERATORS if x.size < 512 else _OPERATORS[:-1]  # no long products
        return self.s.reduce(x, self.pick(operators), axes)

    def finish(self, x: Tensor, *lengths: int) -> None:
        """End with pointwise operations, and at times a reduction."""
        x = self.chain(x, *lengths)
        self.output(self.reduced(x) if self.chance(0.08) and any(lengths) else x)

    def images(self, channels: int, last: float) -> tuple[list[int], Order]:
        axes = self.pick((1, 2, 2, 2, 2, 2, 3))
        dims = [self.size(), channels, *(self.size() + self.pick((0, 2, 4)) for _ in range(axes))]
        return dims, channels_last(axes + 2) if self.chance(last) else None

    def window(self, dims: Sequence[int], sizes: Sequence[int]) -> tuple[list[int], dict[str, Any]]:
        same = self.pick(sizes)
        taps = [self.pick(sizes) if self.odd(2) else same for _ in dims[2:]]
        before = [self.pick((0, n // 2, (n - 1) // 2)) for n in taps]
        after = [self.random.randrange(n) for n in taps] if self.odd(1.5) else before
        stride = [self.pick((1, 1, 1, 2, 2, 3)) for _ in taps]
        return taps, {"padding": before, "post_padding": after, "stride": stride}

    def pooled(self, x: Tensor) -> Tensor:
        taps, geometry = self.window(x.dims, (1, 2, 2, 3, 3))
        return self.s.resample(x, self.pick(_POOLS), taps, **geometry)


def _pointwise(d: _Draft) -> None:
    d.output(d.chain(d.any_tensor(), 1, 1, 2, 3))


def _reduction(d: _Draft) -> None:
    d.output(d.reduced(d.chain(d.any_tensor(), 0, 0, 1, 2)))


def _convolution(d: _Draft, fused: bool = False) -> None:
    s, groups, depthwise = d.s, d.pick((1, 1, 1, 1, 2, 3)), d.chance(0.1)
    channels = d.width if fused else d.size_or_width
    groups, depth = (d.width(), 1) if depthwise else (groups, channels())
    filters = groups * (d.pick((1, 1, 2)) if depthwise else channels())
    filters = groups if fused and d.chance(0.04) else filters
    dims, order = d.images(groups * depth, 0.95 if fused else 0.55)
    taps, geometry = d.window(dims, (1, 1, 2, 3, 3, 3, 5))
    geometry |= {"dilation": d.pick((1, 2)) if d.odd(2) else 1, "flip": d.odd(1.5)}
    geometry["compute"] = d.compute_type()
    w_dims, scratch = [filters, depth, *taps], Sketch()
    y_dims = scratch.conv(scratch.input("x", dims), scratch.input("w", w_dims), **geometry).dims
    prologue, which = (0, 0, 0, 0, 1, 2) if fused else (0,), d.random.random()
    if which < (0.6 if fused else 0.4):
        x = d.input(dims, order)
        if fused and d.chance(0.03):
            x, w_dims[1] = s.concat([x, d.input(dims, order)], 1), 2 * depth
        y = s.conv(d.chain(x, *prologue), d.input(w_dims, order), **geometry)
    elif which < (0.85 if fused else 0.7):
        dy = d.chain(d.input(y_dims, order), *prologue)
        y = s.conv_backward_data(dy, d.input(w_dims, order), dims, **geometry)
    else:
        dy, x = d.input(y_dims, order), d.chain(d.input(dims, order), *prologue)
        y = s.conv_backward_filter(dy, x, w_dims, **geometry)
    ending = d.random.random() if fused else 1
    if ending < 0.05:
        d.output(d.pooled(d.chain(y, 0, 1)))
    elif ending < 0.1:
        for each in s.genstats(d.output(d.chain(y, 0, 1))):
            d.output(each)
    elif ending < 0.12:
        d.output(s.concat([y, d.input(y.dims, order)], 1))
    elif fused:
        d.finish(y, 1, 1, 2, 2, 3)
    else:
        d.output(y, d.pick((None, _FLOAT, _INT32)) if d.dtype is _INT8 else None)


def _matmul(d: _Draft) -> None:
    batch = [d.size() for _ in range(d.pick((0, 1, 1, 1, 1, 1, 1, 2)))]
    m, n, k = d.width(), d.width(), d.width()

    def matrices(rows: int, columns: int) -> Tensor:
        rank = len(batch) + 2
        order = (*range(rank - 2), *d.pick(((rank - 2, rank - 1), (rank - 1, rank - 2))))
        leading = [1 if d.chance(0.15) else size for size in batch]
        return d.chain(d.input([*leading, rows, columns], order), *[0] * 9, 1)

    product = d.s.matmul(matrices(m, k), matrices(k, n), compute=d.compute_type())
    if d.chance(0.04):
        product = d.s.matmul(d.chain(product, 0, 1), matrices(n, d.width()))
    d.finish(product, 0, 0, 1, 1, 2, 3)


def _resample(d: _Draft) -> None:
    s, (dims, order) = d.s, d.images(d.pick((d.size, d.width, d.width))(), 0.65)
    (taps, geometry), how = d.window(dims, (1, 2, 2, 3, 3)), d.random.random()
    mode = d.pick(_POOLS)
    if how < 0.05:
        x, half = d.input(dims, order), Fraction(1, 2)
        bilinear = c.CUDNN_RESAMPLE_BILINEAR
        d.output(s.resample(x, bilinear, 2, stride=half, padding=half, post_padding=1))
    elif how < 0.15:
        del geometry["post_padding"]
        for each in s.max_pool_with_index(d.input(dims, order), taps, **geometry):
            d.output(each)
    elif how < 0.6:
        d.output(d.chain(d.pooled(d.chain(d.input(dims, order), 0, 0, 0, 0, 1)), 0, 0, 0, 1))
    else:
        scratch = Sketch()
        dy = d.input(scratch.resample(scratch.input("x", dims), mode, taps, **geometry).dims, order)
        index = d.input(dy.dims, order, _INT8) if mode is _MAX_POOL else None
        dx = s.resample_backward(dy, dims, mode, taps, index=index, **geometry)
        d.output(d.chain(dx, 0, 0, 0, 1))


def _norm(d: _Draft) -> None:
    by_rows = c.CUDNN_LAYER_NORM, c.CUDNN_RMS_NORM
    by_channels = c.CUDNN_INSTANCE_NORM, c.CUDNN_BATCH_NORM
    s, mode = d.s, d.pick(by_rows * 2 + by_channels * 2)
    if mode in by_rows:
        rows = [d.size() for _ in range(d.pick((1, 1, 2)))]
        columns = [d.width() * d.pick((1, 1, 8))]
        dims, order = rows + columns + d.pick(([], [1], [1, 1], [1, 1], [d.size()])), None
        scale_dims = [1] * len(rows) + dims[len(rows) :]
        statistics = rows + [1] * (len(dims) - len(rows))
    else:
        dims, order = d.images(d.width(), 0.7)
        scale_dims = [1, dims[1], *[1] * (len(dims) - 2)]
        statistics = [1 if mode is c.CUDNN_BATCH_NORM else dims[0], *scale_dims[1:]]
    x, kept = d.input(dims, order), d.pick((_FLOAT, d.dtype)) if order is None else _FLOAT
    scale = d.input(scale_dims, order, kept)
    if d.chance(0.35):
        mean = None if mode is c.CUDNN_RMS_NORM else d.input(statistics, order, _FLOAT)
        dy, inverse = d.chain(d.input(dims, order), *[0] * 7, 1), d.input(statistics, order, _FLOAT)
        has_bias = bool(mean) or d.chance(0.5)
        for each in s.norm_backward(mode, dy, x, scale, mean, inverse, bias=has_bias):
            d.output(each)
        return
    x, bias = d.chain(x, 0, 0, 0, 0, 1), d.input(scale_dims, order, kept) if d.chance(0.8) else None
    if mode is not c.CUDNN_BATCH_NORM and d.chance(0.5):
        y = getattr(s, mode.name.removeprefix("CUDNN_").lower())(x, scale, bias)
    else:
        running = mode is c.CUDNN_BATCH_NORM and d.chance(0.5)
        names = ("running_mean", "running_var") if running else ()
        old: dict[str, Any] = {name: d.input(statistics, order, _FLOAT) for name in names}
        y, *others = s.norm_training(mode, x, scale, bias, **old)
        for each in filter(None, others):
            d.output(each)
    d.output(d.chain(y, 0, 0, 1, 1, 2))


def _attention(d: _Draft) -> None:
    batch, heads, width = d.pick((1, 2, 3)), d.pick((1, 2, 4)), d.pick((16, 32, 64, 72, 128))
    queries, keys = d.pick((1, 17, 64, 130)), d.pick((1, 33, 64, 200))
    order = d.pick((None, _SEQUENCE_FIRST))
    q = d.input([batch, heads * d.pick((1, 2)), queries, width], order)
    k, v = (d.input([batch, heads, keys, width], order) for _ in "kv")
    sides = ("seq_len_q", "seq_len_kv") if d.chance(0.4) else ()
    lengths: dict[str, Any] = {name: d.input([batch, 1, 1, 1], None, _INT32) for name in sides}
    d.output(d.s.sdpa(q, k, v, stats=d.pick((None, "stats")), **lengths))


def _attention_with_options(d: _Draft) -> None:
    """Leave out dropout, which the reference cannot draw, and rows that cuDNN leaves undefined."""
    d.dtype, d.rate = d.pick((_HALF, _BFLOAT16)), d.rate / 8  # a graph has dozens of tensors
    batch, groups, width = d.pick((1, 2, 3)), d.pick((1, 2)), d.pick((16, 32, 64, 72, 128))
    heads, order = groups * d.pick((1, 1, 3)), d.pick((None, _SEQUENCE_FIRST))
    queries, keys = d.pick((1, 17, 64, 128, 130)), d.pick((33, 64, 128, 200, 256))
    queries, keys = (3 * queries, 3 * keys) if d.is_real else (queries, keys)
    causal = d.pick((False, TOP_LEFT, TOP_LEFT, BOTTOM_RIGHT))
    window, softcap = d.pick((None, None, 1, 40)), d.pick((None, None, 2.0))
    how = settings(None, causal, window, softcap, 0)
    q, ports = d.input([batch, heads, queries, width], order), dict[str, Any]()
    if d.chance(0.3):
        ports["bias"] = d.input([d.pick((1, batch)), d.pick((1, heads)), queries, keys])
    goes_back, padded = d.pick(((True, False), (True, False), (False, False), (False, True)))
    for name in ("seq_len_q", "seq_len_kv") if padded else ():
        ports[name] = d.input([batch, 1, 1, 1], None, _INT32)
    dims = [batch, groups, keys, width]
    if padded and keys % 16 == 0 and d.chance(0.5):
        dims = [d.size(), groups, 16, width]
        ports["page_table"] = d.input([batch, 1, keys // 16, 1], None, _INT32)
    problem = Problem(q, d.input(dims, order), d.input(dims, order), how, **ports)
    if goes_back:
        do, o = d.input(q.dims, order), d.input(q.dims, order)
        given = do, o, d.input([*q.dims[:3], 1], None, _FLOAT)
        for each in backward(
            d.s, problem, given, "bias" in ports and d.chance(0.5), _ATTENTION_VERSION
        ):
            d.output(each)
    else:
        d.output(
            forward(d.s, problem, None if padded else d.pick((None, "stats")), _ATTENTION_VERSION)
        )


_FAMILIES: dict[Callable[[_Draft], None] | None, int] = {
    _pointwise: 15,
    _attention_with_options: 2,
    _reduction: 9,
    _convolution: 19,
    (lambda d: _convolution(d, fused=True)): 14,
    _matmul: 14,
    _resample: 11,
    _norm: 10,
    _attention: 1,
    None: 5,  # near the example of any kind
}


def example_of(kind: type[Node]) -> Sketch:
    """Write a kind's example."""
    exec(cleandoc(kind.EXAMPLE), {"s": (sketch := Sketch()), "fe": c})
    return sketch


def drawn(seed: int, like: Graph | None = None, real_sizes: bool = False) -> Graph:
    """Return the graph of a seed. With `like`, it is near that one.

    With `real_sizes`, one graph in 32 has the sizes of a model's layer.
    """
    random = Random(seed)
    (family,) = random.choices(list(_FAMILIES), list(_FAMILIES.values()))
    if like is not None or family is None:
        return near(like or example_of(random.choice(list(KINDS.values())))._plain, random)
    while True:
        with suppress(BadParamError, NotSupportedError):  # such as a window larger than its image
            family(draft := _Draft(random, real_sizes and seed % _REAL_SHARE == 0))
            graph = varied(draft.s._plain, random, draft.rate)
            largest = max(tensor.size for tensor in graph.tensors.values())
            if largest <= draft.most and not mistakes(graph):
                return graph
