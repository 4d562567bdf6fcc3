"""The steps that bring a call's arrays to cuDNN's plan for attention, and its results back.

Arrays that are shorter than the plan are given to it as ragged tensors, of which cuDNN touches only
each entry's own rows, so they mostly stay where they are. With a bias, pages, FP8 or an older cuDNN
they are padded instead: copied into zeros of the plan's size.

The same holds for arrays with lengths, as cuDNN reads the padding of a dense tensor, which may
hold NaN. Pages are too large to copy, so their result is mended.
"""

from math import prod
from typing import Any

from ..compiler.kernels.sources import Source
from ..compiler.linking.steps import Argument
from ..model.attention.options import SCALES
from ..model.layout import ceiling, packed_strides, rounded_up
from . import attention_rows
from .arrays import ALIGNMENT, BFLOAT16, FLOAT, ITEM_SIZES, Array, Shape, Spec
from .attention_graphs import fused
from .attention_plan import BY_HEAD, Plan, Side

INT32, INT64 = "int32", "int64"
FACTORS = ("descale_q", "descale_k", "descale_v", "scale_o")
_KERNELS, _THREADS = Source("ops/attention.cu", ()), 256
_MATRICES = ("q", "k", "v", "o", "do", "dq", "dk", "dv")
_QUERY_SIDE = ("q", "o", "stats")
Arrays = dict[str, Array]


def is_direct(array: Spec | Array, strides: Shape) -> bool:
    """Tell whether cuDNN can move an array's rows 16 bytes at a time."""
    unit = ALIGNMENT if ITEM_SIZES.get(array.dtype) == 1 else ALIGNMENT // 2
    outer = (step for size, step in zip(array.shape[:-1], strides, strict=False) if size > 1)
    return strides[-1:] == (1,) and all(step > 0 and step % unit == 0 for step in outer)


def _tidied(array: Array) -> Array:
    """Give the axes of 1 strides that cuDNN takes, and that say nothing of a length."""
    axes = zip(array.shape, array.strides, packed_strides(array.shape), strict=True)
    return array._replace(strides=tuple(own if size > 1 else usual for size, own, usual in axes))


def _vector(array: Array) -> Array:
    return array.at(0, array.size, 1, 1, 1)


class Call(Plan):
    """Writes the steps of one call."""

    def __init__(self, *call: Any) -> None:
        super().__init__(*call)
        self.values: Arrays = {}  # what the graph's tensors are
        self.places: dict[str, Shape] = {}  # the steps to a ragged one's sequence, fold and token
        self.moves: list[tuple[str, Array | None, Array]] = []  # each with its source and target
        bias = self.given.get("bias")
        self.huge_bias = bool(bias and bias.dtype == BFLOAT16)  # or so it may be

    def _launch(self, name: str, count: int, *arguments: Argument) -> None:
        blocks = ceiling(count, _THREADS)
        self.steps.launch(_KERNELS, name, blocks, min(count, _THREADS), *arguments)

    def _side_of(self, name: str) -> Side:
        return self.queries if name.removeprefix("d") in _QUERY_SIDE else self.keys

    def _folded(self, x: Array) -> Array:
        """View [batch, heads, rows, width] as [batch, folds, heads of an entry, rows, width]."""
        each, (batch, head, *inner) = x.shape[1] // self.folds, x.strides
        shape = x.shape[0], self.folds, each, *x.shape[2:]
        return x._replace(shape=shape, strides=(batch, each * head, head, *inner))

    def _staged(self, name: str, x: Array, stand_in: Array) -> Array:
        """Note the move between an array and what stands for it, or the zeros that it needs."""
        if stand_in is not x:
            self.moves.append((name, x, stand_in) if name in self.given else (name, stand_in, x))
        elif name in self.made and self.has_lengths:
            self.moves.append((name, None, x))
        return stand_in

    # How an array reaches cuDNN

    def _as_padded(self, name: str, array: Array) -> Array:
        x, rows = self._folded(array), self._side_of(name).planned
        shape = self.entries, *x.shape[1:3], rows, x.shape[4]
        unclean = name in self.given and self._side_of(name).lengths and not self.paged
        changed = name == "do" and self.huge_bias
        stays = shape == x.shape and not (unclean or changed or self.is_shared)
        x = self._staged(name, x, x if stays else self.steps.scratch(shape, x.dtype))
        dims = self.entries, *shape[2:]
        return _tidied(x._replace(shape=dims, strides=(x.strides[0], *x.strides[2:])))

    def _as_unpacked(self, name: str, array: Array) -> Array:
        (_, heads, width), (token, head, _), side = array.shape, array.strides, self._side_of(name)
        shape = self.entries, 1, heads, side.most, width  # `_move` finds where each entry starts
        padded = self.steps.scratch((self.entries, heads, side.planned, width), array.dtype)
        if name in self.made:
            self.steps.fill(array)
        packed = array._replace(shape=shape, strides=(0, 0, head, token, 1))
        self._staged(name, packed, self._folded(padded))
        return padded

    def _as_stats(self, array: Array) -> Array:
        x = self._folded(array._replace(shape=(*array.shape, 1), strides=(*array.strides, 1)))
        dims = self.entries, x.shape[2], self.queries.planned, 1
        if not (self.masked or (self.backward and "bias" in self.given)):  # see `usable`
            return array.at(0, *dims)
        planned = self.steps.scratch(dims, FLOAT)
        self._staged("stats", x, planned.at(0, self.entries // self.folds, self.folds, *dims[1:]))
        return planned

    def _ragged_steps(self, x: Array) -> Shape | None:
        """Return the steps of a folded array, if cuDNN can take it as a ragged tensor."""
        (batch, folds, heads, rows, width), (entry, fold, head, token, _) = x.shape, x.strides
        head = head if heads > 1 else width
        token = token if rows > 1 else heads * head
        fold = fold if folds > 1 else rows * token
        entry = entry if batch > 1 else folds * fold
        if self.backward:  # in which an array and its gradient share their offsets
            dense = packed_strides((batch, folds, rows, heads, width))
            fits = (entry, fold, token, head) == dense[:4]
        else:
            nested = entry >= folds * fold and fold >= rows * token and token >= heads * head
            fits = nested and entry % token == fold % token == 0
        return (entry, fold, head, token) if fits else None

    def _as_ragged(self, name: str, array: Array) -> Array:
        if self.packed:
            (rows, heads, width), (token, head, _) = array.shape, array.strides
            x = array._replace(shape=(1, 1, heads, rows, width), strides=(0, 0, head, token, 1))
        else:
            x = self._folded(array)
        own = x
        if self._ragged_steps(x) is None:
            own = self.steps.scratch(x.shape, x.dtype, packed_strides(x.shape, (0, 1, 3, 2, 4)))
        if not self.packed:
            self._staged(name, x, own)
        elif name in self.made:  # which is row-major. Some of its rows may be of no sequence.
            self.steps.fill(array)
        elif own is not x:
            self.steps.copy(x, own, aligned=True)
        entry, fold, head, token = self._ragged_steps(own) or ()
        self.places[name.removeprefix("d")] = entry, fold, token
        shape = self.entries, x.shape[2], self._side_of(name).planned, x.shape[4]
        return own._replace(shape=shape, strides=(shape[2] * token, head, token, 1))

    def _place_bias(self, bias: Array) -> None:
        """Give cuDNN the bias with every key, and store nothing twice where it is broadcast."""
        steps, more, dbias = self.steps, 4 - len(bias.shape), self.made.get("dbias")
        shape = (1,) * more + bias.shape
        strides = [
            step * (n > 1) for n, step in zip(shape, (0,) * more + bias.strides, strict=True)
        ]
        rows, keys = self.queries.planned, self.keys.planned
        stored = (
            *(n if step else 1 for n, step in zip(shape[:3], strides, strict=False)),
            self.keys.most,
        )
        by_entry = strides[0] or (self.is_shared and self.batch == 1 and not dbias)  # as for others
        dims = self.entries if by_entry else 1, stored[1], rows if strides[2] else 1, keys
        x = bias._replace(shape=stored, strides=tuple(strides))
        is_changed = stored != dims or keys % 8 or self.huge_bias or self.is_shared
        if is_changed or not is_direct(x, x.strides):
            x = steps.scratch((*dims[:3], rounded_up(keys, 8)), x.dtype)
            numbers = [*stored[::-1], *x.shape[::-1], *strides[::-1], int(self.huge_bias)]
            self._launch("place_bias", x.size // 8, x, bias, numbers)
            x = x._replace(shape=dims)
        if self.backward:  # which is wrong for one row that all queries share, unless by its stride
            shared = [step * (n > 1) for n, step in zip(dims, x.strides, strict=True)]
            outer = (self.entries if shape[0] > 1 else 1, shape[1]) if dbias else dims[:2]
            dims = *outer, rows, keys
            x = x._replace(shape=dims, strides=tuple(shared))
        self.values["bias"] = _tidied(x)
        if dbias:
            whole = dbias.at(0, *dims) if shape == dims else steps.scratch(dims, x.dtype)
            self.values["dbias"] = steps.fill(whole)  # the kernel may skip what is masked

    # The small tensors

    def _describe(self) -> None:
        """Queue each entry's lengths and offsets."""
        steps, values, sides = self.steps, self.values, (self.queries, self.keys)
        for name in ("seq_len_q", "seq_len_kv"):
            values[name] = _vector(steps.scratch((self.entries,), INT32))
        for name in self.places:
            values[f"{name}_offsets"] = _vector(steps.scratch((self.entries + 1,), INT64))
        numbers = [self.entries, self.batch * self.folds, self.folds]
        for side, name in zip(sides, "qk", strict=True):
            numbers += [side.most, self.given[name].shape[0]]
        numbers += [step for name in "qokv" for step in self.places.get(name, (0, 0, 0))]
        written = (
            values["seq_len_q"],
            values["seq_len_kv"],
            *(values.get(f"{x}_offsets") for x in "qokv"),
        )
        read = *(side.lengths for side in sides), *(side.totals for side in sides)
        names = "dq" if self.backward else "o", "dk", "dv"
        packed = [self.made.get(name) if self.packed else None for name in names]
        numbers += [x.strides[0] * ITEM_SIZES[x.dtype] // ALIGNMENT if x else 0 for x in packed]
        self._launch("describe", self.entries + 1, *written, *read, *packed, numbers)

    def _widen(self, table: Array) -> None:
        pages, _, size, _ = self.given["k"].shape
        wide = self.steps.scratch((self.entries, 1, self.keys.planned // size, 1), INT32)
        if self.entries > self.batch:
            self.steps.fill(wide)
        self._launch("widen", wide.size, wide, table, *table.shape, wide.shape[2], pages)
        self.values["page_table"] = wide

    def _numbers(self, part: int) -> None:
        """Queue dropout's seed, for one part of the batch, and FP8's factors."""
        random = factors = None
        if self.how.dropout:
            random = self.steps.scratch((4,), INT64)
            self.values |= {"seed": random.at(0, 1, 1, 1, 1), "offset": random.at(2, 1, 1, 1, 1)}
        if self.is_fp8:
            factors = self.steps.scratch((24,), FLOAT)
            names = enumerate((*FACTORS, "scale_s", "descale_s"))
            self.values |= {name: factors.at(4 * i, 1, 1, 1, 1) for i, name in names}
        given = random, self.given.get("seed"), factors, *map(self.given.get, FACTORS)
        self._launch("numbers", 1, *given, SCALES["scale_s"], part)

    def _move(self, name: str, source: Array | None, target: Array) -> None:
        side = self._side_of(name)
        lengths = self.values.get("seq_len_q" if side is self.queries else "seq_len_kv")
        unit = 1 if name == "stats" else ALIGNMENT // ITEM_SIZES[target.dtype]
        numbers = [target.shape[4] // unit, *target.shape[3::-1]]
        count = prod(numbers)
        numbers += [step // unit for x in (source or target, target) for step in x.strides[3::-1]]
        if name == "stats":
            self._launch("move_stats", count, target, source, lengths, numbers)
        else:
            totals = (side.totals, None) if name in self.made else (None, side.totals)
            self._launch("move_rows", count, target, source, *totals, lengths, numbers)

    def _entries(self, name: str, first: int, count: int) -> Array:
        """Return the part of a tensor of the graph that some entries use."""
        x = self.values[name]
        if x.shape[0] == 1 or (self.paged and name in "kv"):
            return x
        if name.endswith("offsets"):
            count += 1  # the last entry's end
        skipped = 0 if name.removeprefix("d") in self.places else first * x.strides[0]
        part = x._replace(shape=(count, *x.shape[1:]), offset=x.at(skipped).offset)
        return _tidied(part) if name == "bias" else part

    def _run(self) -> None:
        """Queue the plan, once for each part of a batch that is too large for it."""
        each, scratch, how = self.each, self.steps.scratch, self.how._replace(scale=None)
        own: dict[str, Array | float] = {"scale": self.how.scale_for(self.given["q"].shape[-1])}
        if self.is_fp8:
            own |= {name: scratch((1,), FLOAT) for name in ("amax_s", "amax_o")}
        if self.backward:
            own["row_sums"] = scratch((each, *self.values["stats"].shape[1:]), FLOAT)
            own["dq_sums"] = scratch((each, *self.values["q"].shape[1:]), FLOAT)
        for part, first in enumerate(range(0, self.entries, each)):
            if self.how.dropout or self.is_fp8:
                self._numbers(part)
            count = min(each, self.entries - first)
            values = {name: self._entries(name, first, count) for name in self.values}
            layouts = tuple((name, *x[:3]) for name, x in values.items())
            own |= {f"{name}.T": values[name] for name in "kv"}
            self.steps.run(
                fused, layouts, how, self.deterministic and self.backward, values=own | values
            )

    def queue(self) -> None:
        """Queue the plan, and all that comes before and after it."""
        arrays = {**self.given, **self.made}
        for name in (each for each in _MATRICES if each in arrays):
            if self.paged and name in "kv":
                self.values[name] = _tidied(arrays[name])
            elif self.unpacks:
                self.values[name] = self._as_unpacked(name, arrays[name])
            elif self.ragged:
                self.values[name] = self._as_ragged(name, arrays[name])
            else:
                self.values[name] = self._as_padded(name, arrays[name])
        if "stats" in arrays:
            self.values["stats"] = self._as_stats(arrays["stats"])
        if "bias" in arrays:
            self._place_bias(arrays["bias"])
        for name in (each for each in (*BY_HEAD, "dsinks") if each in arrays):
            self.values[name] = arrays[name].at(0, 1, arrays[name].size, 1, 1)
        if "dsinks" in arrays:
            self.steps.fill(arrays["dsinks"])
        if self.masked:
            self._describe()
        if self.paged:
            self._widen(arrays["page_table"])
        for move in (each for each in self.moves if each[0] in self.given):
            self._move(*move)
        if self.backward and self.huge_bias:
            attention_rows.share_out(self.steps, self.values, self.how)
        self._run()
        if self.paged:
            attention_rows.mend(self.steps, self.values, self.how)
        for move in (each for each in self.moves if each[0] in self.made):
            self._move(*move)
        if (dbias := self.made.get("dbias")) and dbias.slot != self.values["dbias"].slot:
            shape = (1,) * (4 - len(dbias.shape)) + dbias.shape
            self.steps.copy(self.values["dbias"]._replace(shape=shape), dbias.at(0, *shape))
