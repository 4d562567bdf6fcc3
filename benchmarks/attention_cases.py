"""Attention's options, alone and in seeded combinations, and what PyTorch makes of them."""

from dataclasses import dataclass, fields, replace
from random import Random
from typing import Any

import numpy as np

import cudnnfe as fe

Arrays = dict[str, Any]
END = "bottom_right"
BY_HEAD = "sinks", "alibi_slopes"


@dataclass(frozen=True)
class Case:
    """Sizes and options. `groups` is the number of k's heads, and `page` the size of a page."""

    batch: int = 2
    heads: int = 4
    groups: int = 4
    queries: int = 24
    keys: int = 40
    width: int = 16
    value_width: int = 16
    scale: float | None = None
    causal: bool | str = False
    window: int | None = None
    soft_cap: float | None = None
    dropout: float = 0.0
    bias: str = ""  # the letters of the axes that it has: of "bhqk"
    sinks: bool = False
    alibi: bool = False
    lengths: bool = False
    packed: bool = False
    page: int = 0
    seed: int = 0

    def __str__(self) -> str:
        own = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return ",".join(f"{name}={x}" for name, x, usual in own if x != usual) or "plain"

    @property
    def options(self) -> dict[str, Any]:
        """Those that are no arrays."""
        names = ("scale", "causal", "window", "soft_cap", "dropout")
        return {name: getattr(self, name) for name in names}

    @property
    def has_lengths(self) -> bool:
        """Whether the sequences differ in length."""
        return self.lengths or self.packed or bool(self.page)

    @property
    def trains_bias(self) -> bool:
        """Whether there is a bias whose gradient cuDNN can give."""
        return bool(self.bias) and not self.soft_cap

    @property
    def scores(self) -> tuple[int, int, int, int]:
        """The shape of the scores."""
        return self.batch, self.heads, self.queries, self.keys

    def arrays(self) -> Arrays:
        """Draw q, k, v, do and the optional inputs, in numbers that both 16-bit types hold."""
        random = np.random.default_rng(self.seed)

        def draw(*shape: int) -> Any:
            return np.round(random.standard_normal(shape) * 32).clip(-127, 127) / 32

        found: Arrays = {
            "q": draw(self.batch, self.heads, self.queries, self.width),
            "k": draw(self.batch, self.groups, self.keys, self.width),
            "v": draw(self.batch, self.groups, self.keys, self.value_width),
            "do": draw(self.batch, self.heads, self.queries, self.value_width),
        }
        if self.bias:
            sizes = zip("bhqk", self.scores, strict=True)
            found["bias"] = draw(*(n if axis in self.bias else 1 for axis, n in sizes))
        for side, most in (("q", self.queries), ("kv", self.keys)) if self.has_lengths else ():
            found[f"seq_len_{side}"] = random.integers(1, most + 1, self.batch, np.int32)
        if self.sinks:
            found["sinks"] = 2 + draw(self.heads)
        if self.alibi:
            found["alibi_slopes"] = 0.5 ** np.arange(2.0, 2 + self.heads)
        return found

    def paged(self, arrays: Arrays) -> Arrays:
        """Return k and v in shuffled pages, the table, and any bias for all the pages' keys."""
        each = -(-self.keys // self.page)
        table = np.random.default_rng(self.seed).permutation(self.batch * each + 3)[3:]
        found: Arrays = {"page_table": table.reshape(self.batch, each).astype(np.int32)}
        spare = each * self.page - self.keys
        for name in "kv":
            x = np.pad(arrays[name], [(0, 0), (0, 0), (0, spare), (0, 0)], constant_values=np.nan)
            pages = x.reshape(self.batch, self.groups, each, self.page, -1).swapaxes(1, 2)
            found[name] = np.full((len(table) + 3, *pages.shape[2:]), np.nan)
            found[name][table] = pages.reshape(-1, *pages.shape[2:])
        if (bias := arrays.get("bias")) is not None and bias.shape[3] > 1:
            stored = bias[tuple(slice(None if step else 1) for step in bias.strides)]
            stored = np.pad(stored, [(0, 0)] * 3 + [(0, spare)]) if bias.strides[3] else stored
            found["bias"] = np.broadcast_to(stored, (*bias.shape[:3], each * self.page))
        return found

    def enlarged(self) -> "Case":
        """Return a case with several of cuDNN's tiles. Its lengths may be those of a plan."""
        sizes = {1: 1, 9: 77, 24: 256, 40: 512 if self.seed % 2 else 333}
        widths: Arrays = {name: 4 * getattr(self, name) for name in ("width", "value_width")}
        window = self.window and 5 * self.window
        return replace(
            self, queries=sizes[self.queries], keys=sizes[self.keys], window=window, **widths
        )


ALONE = [
    Case(),
    Case(scale=0.7),
    Case(groups=2),
    Case(groups=1, value_width=32),
    Case(causal=True),
    Case(causal=END),
    Case(window=5),
    Case(window=5, causal=END),
    Case(window=5, causal=END, lengths=True),
    Case(window=3, queries=40, keys=24, lengths=True),
    Case(causal=END, queries=40, keys=24, lengths=True),
    Case(causal=END, queries=1, lengths=True),
    Case(causal=END, queries=1, window=7, lengths=True),
    *(Case(bias=axes) for axes in ("bhqk", "hqk", "bqk", "qk")),
    Case(soft_cap=1.5),
    Case(dropout=0.25),
    Case(sinks=True),
    Case(sinks=True, window=5, groups=2, lengths=True),
    Case(alibi=True, causal=True),
    Case(alibi=True, causal=True, groups=2, packed=True),
    Case(lengths=True),
    Case(packed=True),
    Case(page=8),
    Case(page=4, queries=1, groups=2, causal=END, window=9),
]


def combination(seed: int) -> Case:
    """Draw options that cuDNN takes together."""
    random = Random(seed)
    pick = random.choice
    causal, layout = pick((False, True, END)), pick(("", "", "lengths", "packed", "page"))
    queries, keys = (pick((9, 24, 40)) for _ in "qk")
    if not layout:
        queries, keys = sorted((queries, keys))
    free = causal != END and layout != "page"
    return Case(
        batch=pick((1, 2, 3)),
        groups=pick((1, 2, 4)),
        queries=queries,
        keys=keys,
        width=pick((16, 32)),
        value_width=pick((16, 32)),
        scale=pick((None, 0.2)),
        causal=causal,
        window=pick((None, None, 2, 7, keys // 2)),
        soft_cap=pick((None, None, 2.0)),
        dropout=pick((0.0, 0.0, 0.2)) * free,
        bias=pick(("", "", "hqk", "bhqk")) * (free and layout != "packed"),
        lengths=layout == "lengths",
        packed=layout == "packed",
        page=8 * (layout == "page"),
        seed=seed,
    )


def _seen(case: Case, arrays: Arrays) -> Any:
    """Say which keys each query sees, one entry and one row at a time."""
    mask = np.zeros((case.batch, 1, case.queries, case.keys), bool)
    for entry in range(case.batch):
        queries = arrays["seq_len_q"][entry] if "seq_len_q" in arrays else case.queries
        keys = arrays["seq_len_kv"][entry] if "seq_len_kv" in arrays else case.keys
        for row in range(queries):
            own = row + (keys - queries if case.causal == END else 0)
            end = min(own + 1, keys) if case.causal or case.window else keys
            start = own + 1 - case.window if case.window else 0
            mask[entry, 0, row, max(start, 0) : max(end, 0)] = True
    return mask


def by_pytorch(
    case: Case, arrays: Arrays, kept: Any = None, dtype: Any = None, device: str = "cpu"
) -> Arrays:
    """Return o and each gradient, computed by default in float64. `kept` is dropout's mask."""
    import torch

    dtype = dtype or torch.float64
    names = [name for name in ("q", "k", "v", "bias", "sinks") if name in arrays]
    given: Arrays = {
        n: torch.tensor(arrays[n], dtype=dtype, device=device).requires_grad_() for n in names
    }
    k, v = (given[name].repeat_interleave(case.heads // case.groups, 1) for name in "kv")
    scores = given["q"] @ k.mT * (case.width**-0.5 if case.scale is None else case.scale)
    if case.soft_cap:
        scores = case.soft_cap * torch.tanh(scores / case.soft_cap)
    scores = scores + given.get("bias", 0)
    if case.alibi:
        ahead = np.arange(case.keys) - np.arange(case.queries)[:, None]
        scores = scores + scores.new_tensor(arrays["alibi_slopes"][:, None, None] * ahead)
    scores = scores.masked_fill(~torch.tensor(_seen(case, arrays), device=device), -torch.inf)
    if case.sinks:
        scores = torch.cat([scores, given["sinks"][:, None, None].expand(*case.scores[:3], 1)], -1)
    empty = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)[..., : case.keys]
    if case.dropout:
        weights = weights * torch.tensor(kept, dtype=dtype, device=device) / (1 - case.dropout)
    o = weights @ v
    o.backward(torch.tensor(arrays["do"], dtype=dtype, device=device))
    found = {"o": o.detach()} | {f"d{name}": x.grad for name, x in given.items()}
    return {name: x.double().cpu().numpy() for name, x in found.items()}


def as_given(case: Case, arrays: Arrays) -> Arrays:
    """Return the arrays as `fe.ops.attention` takes them: in pages, or packed, or as they are."""
    if case.page:
        return arrays | case.paged(arrays)
    if not case.packed:
        return arrays
    found: Arrays = {name: arrays[name] for name in BY_HEAD if name in arrays}
    for side, names in (("q", ("q", "do")), ("kv", ("k", "v"))):
        counts = arrays[f"seq_len_{side}"]
        found[f"cu_seq_len_{side}"] = np.cumsum([0, *counts], dtype=np.int32)
        for name in names:
            rows = [x[:, :n].swapaxes(0, 1) for x, n in zip(arrays[name], counts, strict=True)]
            found[name] = np.concatenate(rows)
    return found


def unpacked(case: Case, arrays: Arrays, results: Arrays) -> Arrays:
    """Give packed results a batch axis again."""
    found = dict(results)
    for name in results.keys() - {"dsinks"} if case.packed else ():
        side, most = ("q", case.queries) if name in ("o", "dq") else ("kv", case.keys)
        parts = np.split(results[name], np.cumsum(arrays[f"seq_len_{side}"])[:-1])
        padded = [np.pad(each, [(0, most - len(each)), (0, 0), (0, 0)]) for each in parts]
        found[name] = np.stack(padded).swapaxes(1, 2)
    return found


def by_cudnnfe(
    case: Case, arrays: Arrays, dtype: Any, device: str, backward: bool = True
) -> Arrays:
    """Return o and each gradient from `fe.ops.attention`. Odd seeds put heads within tokens."""
    import torch

    def tensor(name: str, x: Any) -> Any:
        if x.dtype.kind == "i":
            return torch.tensor(x, device=device)
        if name in BY_HEAD:
            trains = backward and name == "sinks" and not case.page
            return torch.tensor(x, dtype=torch.float32, device=device, requires_grad=trains)
        made = torch.tensor(x, dtype=dtype, device=device)
        if case.seed % 2 and name != "bias" and not case.packed:
            made = made.transpose(1, 2).contiguous().transpose(1, 2)
        fixed = name == "do" or case.page or (name == "bias" and not case.trains_bias)
        return made.requires_grad_(backward and not fixed)

    given = {name: tensor(name, x) for name, x in as_given(case, arrays).items()}
    do, options = given.pop("do"), case.options
    if case.packed:
        options |= {"max_seq_len_q": case.queries, "max_seq_len_kv": case.keys}
    seed = torch.tensor([case.seed, 7], dtype=torch.int32, device=device)
    o = fe.ops.attention(**given, **options, seed=seed)
    if o.requires_grad:
        o.backward(do)
    found = {"o": o.detach()} | {f"d{n}": x.grad for n, x in given.items() if x.requires_grad}
    return unpacked(case, arrays, {name: x.double().cpu().numpy() for name, x in found.items()})


def kept_by_dropout(case: Case, arrays: Arrays, dtype: Any, device: str) -> Any:
    """Read dropout's mask off the results for equal scores, and values that each pick one key."""
    flat = arrays | {n: np.zeros(arrays[n].shape) for n in ("q", "bias") if n in arrays}
    columns = []
    for first in range(0, case.keys, case.value_width):
        picks = np.broadcast_to(np.eye(case.keys, case.value_width, -first), arrays["v"].shape)
        columns.append(by_cudnnfe(case, flat | {"v": picks}, dtype, device, False)["o"] != 0)
    return np.concatenate(columns, 3)[..., : case.keys]


def error_ratios(case: Case, dtype: Any, device: str, arrays: Arrays | None = None) -> Arrays:
    """Give each result's largest error against float64, over PyTorch's in the same type."""
    arrays = arrays or case.arrays()
    kept = kept_by_dropout(case, arrays, dtype, device) if case.dropout else None
    exact, theirs = (by_pytorch(case, arrays, kept, each, device) for each in (None, dtype))
    return {
        name: abs(x - exact[name]).max() / max(abs(theirs[name] - exact[name]).max(), 1e-5)
        for name, x in by_cudnnfe(case, arrays, dtype, device).items()
    }
