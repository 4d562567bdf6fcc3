"""Write a group of stores as a kernel in CUDA C."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from math import isfinite, isnan, prod
from textwrap import indent
from typing import NamedTuple

import numpy as np

from ...model.tensor import Tensor
from .fusion import Group, Write
from .memory import split_variable
from .scalars import LEAST, MOST, SPELLINGS, Reducer
from .sources import Source, element_type
from .terms import ALWAYS, ZERO, Kind, Term, loads_in, walk
from .threads import Access, Threads

_NAMES = {Kind.TRUTH: "bool", Kind.FLOAT: "float", Kind.DOUBLE: "double"}
_UNROLLED_TAPS = 9
_FORGETFUL_FROM = 32  # elements of a row in a thread, whose results would not fit in registers


class Generated(NamedTuple):
    """A kernel and its launch. It takes each tensor's address, or by value its number."""

    source: Source
    blocks: int
    threads: int
    tensors: tuple[Tensor, ...]


def _whole_type(largest: int) -> str:
    return "int" if largest < 2**31 else "long long"


def _type(x: Term) -> str:
    return _NAMES.get(x.kind) or _whole_type(max(-x.low - 1, x.high))


def _literal(value: float, kind: Kind) -> str:
    if kind is Kind.TRUTH:
        return str(value).lower()
    if kind is Kind.WHOLE:
        return (
            f"({value + 1}ll - 1)"
            if value < -(2**31)
            else f"({value})"
            if value < 0
            else str(value)
        )
    with np.errstate(over="ignore"):
        value = float(np.float32(value)) if kind is Kind.FLOAT else float(value)
    if not isfinite(value):
        return (
            f"{_NAMES[kind]}({'NOT_A_NUMBER' if isnan(value) else '-' * (value < 0) + 'ENDLESS'})"
        )
    text = f"{value!r}{'f' * (kind is Kind.FLOAT)}"
    return f"({text})" if text[0] == "-" else text


def _neutral(reducer: Reducer, x: Term) -> str:
    ends = {LEAST: x.high, MOST: x.low} if x.kind is Kind.WHOLE else {}
    return _literal(ends.get(reducer, reducer.neutral), x.kind)


class _Scope:
    """A block of statements, with the variables that it brings and the terms that it has named."""

    def __init__(self, outer: _Scope | None, variables: Mapping[Term, str]) -> None:
        self.outer, self.names = outer, {x: name for x, name in variables.items() if x is not ZERO}
        self.variables: frozenset[Term] = frozenset(
            [*self.names, *(outer.variables if outer else ())]
        )
        self.lines: list[str] = []

    def find(self, x: Term) -> str | None:
        return self.names.get(x) or (self.outer.find(x) if self.outer else None)

    def home(self, variables: frozenset[Term]) -> _Scope:
        """Return the outermost block that has some variables."""
        return (
            self.outer.home(variables) if self.outer and variables <= self.outer.variables else self
        )

    @contextmanager
    def nested(
        self, head: str, variables: Mapping[Term, str] = {}, end: str = ""
    ) -> Iterator[_Scope]:
        """Add a block once it is complete, after whatever was hoisted out of it."""
        yield (inner := _Scope(self, variables))
        body = indent("\n".join(inner.lines), "    ")
        self.lines.append(f"{head} {{\n{body}\n}}{end}")


class _Writer:
    def __init__(self, group: Group, units: int) -> None:
        by_element = [x for x in group.writes.values() if not x.per_row]
        last = [group.level(x[:3]) + 1 for x in by_element]
        self.passes = max((*(each.level for each in group.totals.values()), *last))
        roots = [*(x for each in group.writes.values() for x in each[:3]), *group.totals]
        roots += [each.value for each in group.totals.values()]
        self.threads = threads = Threads(group, roots, self.passes, units)
        new = dict(zip(roots, threads.roots, strict=True))
        self.writes = {t: Write(*map(new.get, x[:3]), x.per_row) for t, x in group.writes.items()}  # type: ignore[call-arg, arg-type]
        self.totals = [
            (level, new[x], new[value], reducer)
            for x, (value, reducer, level) in group.totals.items()
        ]
        tensors = dict.fromkeys((*(x.detail for x in loads_in(threads.roots)), *self.writes))
        self.pointers = {tensor: f"p{place}" for place, tensor in enumerate(tensors)}
        self.lane, self._numbers = threads.lane, count()
        self.top = _Scope(None, {threads.row: "row", split_variable(group.leader.splits): "split"})
        self.held: dict[Term, str] = {}  # the vectors that stay in registers

    def _name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    # Terms

    def value(self, root: Term, scope: _Scope) -> str:
        """Name a term's value. Each part is computed once, as far outside as it can be."""

        def is_leaf(x: Term) -> bool:
            return bool(scope.find(x)) or x.op in ("constant", "loop") or self._is_vector(x)

        for x in (each for each in walk([root], is_leaf) if not scope.find(each)):
            home = scope.home(x.free)
            if x.op == "constant":
                home.names[x] = _literal(x.detail, x.kind)
            elif x.op == "loop":
                self._loop(x, scope.home(x.free - {self.lane}))
            else:
                text, name = self._expression(x, home), self._name("t")
                home.lines.append(f"const {_type(x)} {name} = {text};")
                home.names[x] = name
        return str(scope.find(root))

    def _is_vector(self, x: Term) -> bool:
        return x.op == "load" and Access(x.detail, *x.args).is_vector(self.lane)

    def _expression(self, x: Term, scope: _Scope) -> str:
        if self._is_vector(x):
            return f"{self._pack(x, scope)}[lane]"
        args = [str(scope.find(each)) for each in x.args]
        if x.op == "sum":
            weights, constant = x.detail
            sizes = (abs(n) * max(-y.low, y.high) for n, y in zip(weights, x.args, strict=True))
            suffix = "ll" * (sum(sizes) + abs(constant) >= 2**31)
            products = (f"{n}{suffix} * {y}" for n, y in zip(weights, args, strict=True))
            return " + ".join([*products, *[str(constant)] * bool(constant)])
        if x.op in ("quotient", "remainder"):
            return (
                f"(unsigned {_type(x.args[0])})({args[0]}) {'/%'[x.op == 'remainder']} {x.detail}u"
            )
        if x.op == "round":
            return f"rounded<{element_type(x.detail)}>({args[0]})"
        if x.op == "load":
            element, pointer = element_type(x.detail.dtype), self.pointers[x.detail]
            if x.detail.by_value:
                return f"{element}::read({pointer})"
            text = f"load<{element}>({pointer}, {args[0]})"
            return text if x.args[1] is ALWAYS else f"{args[1]} ? {text} : 0"
        if (x.op, x.kind) == ("multiply", Kind.WHOLE):
            args[0] = f"({_type(x)}){args[0]}"
        return SPELLINGS[x.op].format(*args)

    def _declared(self, tensor: Tensor, name: str) -> str:
        return f"Pack<{element_type(tensor.dtype)}, {self.threads.vector}> {name};"

    def _moved(self, pack: str, verb: str, access: Access, scope: _Scope) -> str:
        """Load or store a vector, as far as it lies in its row."""
        lanes = "lanes" if self.threads.step in access.place.free else "all"
        lanes = "lanes" if not self.threads.is_across and self.threads.steps == 1 else lanes
        guard = "" if access.mask is ALWAYS else f"if ({self.value(access.mask, scope)}) "
        place = self.value(access.place - self.lane, scope)
        return f"{guard}{pack}.{verb}({self.pointers[access.tensor]}, {place}, {lanes});"

    def _pack(self, load: Term, scope: _Scope) -> str:
        if name := self.held.get(load):
            return f"{name}[k]"
        home, name = scope.home(load.free - {self.lane}), self._name("pack")
        if not self.threads.is_across:  # where `lanes` is known
            home = self._stepping if self._stepping.variables >= home.variables else home
        moved = self._moved(name, "load", Access(load.detail, *load.args), home)
        home.lines += self._declared(load.detail, name), moved
        return name

    @contextmanager
    def _lanes(self, scope: _Scope, guarded: bool = True) -> Iterator[_Scope]:
        head = f"#pragma unroll\nfor (int lane = 0; lane < {self.threads.vector}; lane++)"
        with scope.nested(head, {self.lane: "lane"}) as inner:
            inner.lines += ["if (!lanes.has(lane)) continue;"] * (
                guarded and not self.threads.is_across
            )
            yield inner

    def _start(self, x: Term, reducer: Reducer, scope: _Scope, by_lane: bool) -> str:
        """Declare what a reduction is gathered in."""
        name, size = self._name("total"), self.threads.vector if by_lane else 1
        scope.lines.append(f"{_type(x)} {name}[] = {{{', '.join([_neutral(reducer, x)] * size)}}};")
        return name

    def _gather(self, total: str, value: Term, reducer: Reducer, scope: _Scope) -> None:
        joined = SPELLINGS[reducer.function].format(total, self.value(value, scope))
        scope.lines.append(f"{total} = {joined};")

    def _loop(self, x: Term, scope: _Scope) -> None:
        """Name a loop's result outside the loop over the lanes, so that later ones have it too."""
        (tap, value), by_lane, counter = x.args, self.lane in x.free, self._name("tap")
        if by_lane and not self.threads.is_across:
            scope = self._stepping if self._stepping.variables >= scope.variables else scope
        total = f"{self._start(x, x.detail, scope, by_lane)}[{'lane' if by_lane else 0}]"
        head = (
            f"for ({_whole_type(tap.high + 1)} {counter} = 0; {counter} <= {tap.high}; {counter}++)"
        )
        inner = prod(each.args[0].high + 1 for each in walk([x]) if each.op == "loop")
        times = tap.high + 1 if inner <= _UNROLLED_TAPS else 1 + (inner == tap.high + 1)
        head = f"#pragma unroll {times}\n{head}"
        with scope.nested(head, {tap: counter}) as turn:
            if by_lane:
                with self._lanes(turn) as lanes:
                    self._gather(total, value, x.detail, lanes)
            else:
                self._gather(total, value, x.detail, turn)
        scope.names[x] = total

    # Statements

    @contextmanager
    def _steps(self, scope: _Scope, condition: str = "true") -> Iterator[_Scope]:
        """Go through the vectors of a batch."""
        t = self.threads
        with scope.nested(f"#pragma unroll\nfor (int k = 0; k < {t.depth}; k++)") as each:
            step = f"((split * {t.batches} + batch) * {t.depth} + k) * {t.along} + along"
            each.lines.append(f"const Index step = {step};")
            if t.shift is not ZERO or (not t.is_across and t.length % t.vector):
                start = f"step * {t.vector} - {self.value(t.shift, self.top)}"
                lanes = f"Lanes({start}, {t.length}, {t.vector})"
                head = f"if ({condition}) within<{t.vector}>({lanes}, [&](Lanes lanes) INLINED"
                end = ");"
            else:
                exact = t.steps == t.splits * t.batches * t.depth * t.along
                inside = condition if exact else f"{condition} && step < {t.steps}"
                head, end = f"if (const Lanes lanes = all; {inside})", ""
            with each.nested(head, {t.step: "step"}, end) as self._stepping:
                yield self._stepping

    def _stores(self, writes: Mapping[Tensor, Write], scope: _Scope, lanes: _Scope) -> list[str]:
        """Compute all values before any is stored, as a result may lie on an input.

        It returns the statements that must follow the loop over the lanes.
        """
        inside, after = [], []
        for tensor, (place, mask, value, _) in writes.items():
            plain = value.args[0] if (value.op, value.detail) == ("round", tensor.dtype) else value
            text, access = self.value(plain, lanes), Access(tensor, place, mask)
            if access.is_vector(self.lane):
                scope.lines.append(self._declared(tensor, pack := self._name("result")))
                inside.append(f"{pack}.set(lane, {text});")
                after.append(self._moved(pack, "store", access, scope))
                continue
            stored = f"{self.pointers[tensor]}, {self.value(place, lanes)}, {text}"
            guard = "" if mask is ALWAYS else f"if ({self.value(mask, lanes)}) "
            inside.append(f"{guard}store<{element_type(tensor.dtype)}>({stored});")
        lanes.lines += inside
        return after

    def _pass(self, number: int) -> None:
        """Go along the row once, for the reductions of one level and at last for the stores."""
        t, top, last = self.threads, self.top, number == self.passes
        totals = [each[1:] for each in self.totals if each[0] == number]
        writes = {x: write for x, write in self.writes.items() if last and not write.per_row}
        names = [self._start(x, reducer, top, t.is_across) for x, _, reducer in totals]
        roots = [*(value for _, value, _ in totals), *(y for x in writes.values() for y in x[:3])]
        self.held = self.held if t.batches == 1 else {}
        fresh = [x for x in loads_in(roots) if t.is_streamed(x) and x not in self.held]
        if t.depth * t.vector > _FORGETFUL_FROM:
            top.lines += [f"forget({name});" for name in self.held.values()]
        with top.nested(f"for (Index batch = 0; batch < {t.batches}; batch++)") as batch:
            for load in fresh:
                self.held[load] = self._name("held")
                declared = self._declared(load.detail, f"{self.held[load]}[{t.depth}]")
                (top if t.batches == 1 else batch).lines.append(declared)
            if fresh:
                with self._steps(batch) as step:
                    for load in fresh:
                        access = Access(load.detail, *load.args)
                        step.lines.append(
                            self._moved(f"{self.held[load]}[k]", "load", access, step)
                        )
            with self._steps(batch, "wanted") as step:
                with self._lanes(step) as lanes:
                    for name, (_, value, reducer) in zip(names, totals, strict=True):
                        total = f"{name}[{'lane' if t.is_across else 0}]"
                        self._gather(total, value, reducer, lanes)
                    after = self._stores(writes, step, lanes)
                step.lines += after
        for name, (x, _, reducer) in zip(names, totals, strict=True):
            joined = SPELLINGS[reducer.function].format("a", "b")
            shape = f"{t.across if t.is_across else 1}, {t.along}, {t.across * t.along}"
            top.lines.append(
                f"share<{shape}>({name}, shared, [](auto a, auto b) {{ return {joined}; }});"
            )
            top.names[x] = f"{name}[{'lane' if self.lane in x.free else 0}]"

    def _parameter(self, tensor: Tensor) -> str:
        """A tensor of another size than every result cannot be overwritten in place."""
        bits, name = f"{element_type(tensor.dtype)}::Bits", self.pointers[tensor]
        if tensor.by_value or tensor in self.writes:
            return f"{bits}{'' if tensor.by_value else '*'} {name}"
        apart = all(each.size != tensor.size for each in self.writes)
        return f"const {bits}*{' __restrict__' * apart} {name}"

    def kernel(self) -> Generated:
        t, top = self.threads, self.top
        inner, outer = ("across", "along") if t.is_across else ("along", "across")
        threads, rows = t.along * t.across, t.row.high + 1
        reach = t.splits * t.batches * t.depth * t.along * t.vector
        width = min(t.across, 32) * t.vector if t.is_across else 1
        size = max((8 if x.kind is not Kind.FLOAT else 4 for _, x, _, _ in self.totals), default=0)
        top.lines += [
            f"using Index = {_whole_type(max(reach, t.tiles * t.across))};",
            f"const Lanes all(0, {t.vector});",
            f"const int {inner} = threadIdx.x % {getattr(t, inner)};",
            f"const int {outer} = threadIdx.x / {getattr(t, inner)};",
            f"const Index split = blockIdx.x / {t.tiles};",
            f"const Index own = Index(blockIdx.x % {t.tiles}) * {t.across} + across;",
            f"const bool wanted = {'true' if rows == t.tiles * t.across else f'own < {rows}'};",
            f"const Index row = wanted ? own : {rows - 1};  // which still meets the others",
        ]
        if size:
            top.lines.append(f"__shared__ double shared[{-(-threads // 32 * width * size // 8)}];")
        for number in range(1, self.passes + 1):
            self._pass(number)
        if by_row := {tensor: write for tensor, write in self.writes.items() if write.per_row}:
            with top.nested("__syncthreads();\nif (wanted && !along)") as first:
                if t.is_across:
                    with self._lanes(first) as lanes:
                        after = self._stores(by_row, first, lanes)
                    first.lines += after
                else:
                    self._stores(by_row, first, first)
        parameters = ",\n    ".join(map(self._parameter, self.pointers))
        head = f'extern "C" __global__ void __launch_bounds__({threads}) generated'
        head += f"(\n    {parameters}\n)"
        body = indent("\n".join(top.lines), "    ")
        source = Source("compiler/kernels/generated.cuh", (), f"{head} {{\n{body}\n}}\n")
        return Generated(source, t.tiles * t.splits, threads, tuple(self.pointers))


def written(group: Group, units: int) -> Generated:
    """Return a group's kernel, for a GPU with so many multiprocessors."""
    return _Writer(group, units).kernel()
