"""Seeded calls of every operation, forward and backward, against PyTorch in float64.

A case draws shapes, types, options, and for each array its own strides, offset and broadcast axes.
The suite runs a few. With a GPU, this runs more:

    python -m tests.ops.comparison --seed 10000 --count 2000 --jobs 16
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from math import prod
from multiprocessing import get_context
from random import Random

import numpy as np

import cudnnfe as fe
from benchmarks import attention_cases as attention
from tests.ops import cases, oracle
from tests.ops.oracle import TYPES, torch

SHARES = {"attention": 25, "layer_norm": 18, "rms_norm": 16, "softmax": 19, "log_softmax": 19}
SHARES |= dict.fromkeys(cases.CONVOLUTIONS, 1)  # each of which takes seconds to compile
FP8 = torch.float8_e4m3fn


class Draw(Random):
    """`large` allows sizes that would take the stand-in for a GPU too long."""

    def __new__(cls, seed, device):  # Python 3.10's would be given both
        return super().__new__(cls, seed)

    def __init__(self, seed, device):
        super().__init__(seed)
        self.number, self.device, self.large = seed, device, device == "cuda"
        self.numbers = np.random.default_rng(seed)

    def pick(self, *choices):
        return self.choice(choices)

    def chance(self, share):
        return self.random() < share

    def repeated(self, x, axes=None):
        """Sometimes broadcast an array's first slice along some axes."""
        if not self.chance(0.25):
            return x
        free = range(x.ndim) if axes is None else axes
        cut = [slice(1 if i in free and self.chance(0.4) else None) for i in range(x.ndim)]
        return np.broadcast_to(x[tuple(cut)], x.shape)

    def laid(self, x, dtype, writable=False):
        """Return a tensor of x's values that lies among NaN, and is broadcast where x is."""
        shared = [not (step or writable) for step in x.strides]
        values = torch.tensor(x[tuple(slice(1 if each else None) for each in shared)])
        order, rank = list(range(x.ndim)), x.ndim
        style = self.pick("dense", "dense", "outer", "outer", "any", "spaced", "offset")
        if style in ("outer", "any"):
            free = rank - (style == "outer")
            order[:free] = self.sample(order[:free], max(free, 0))
        strides, reach = [0] * rank, 1 + (style == "spaced" and self.chance(0.3))
        for axis in reversed(order):
            gap = self.pick(0, 0, 1, 8) if style in ("outer", "spaced") else 0
            strides[axis], reach = reach, reach * (values.shape[axis] + gap)
        start, filler = self.pick(1, 3, 8) * (style == "offset"), torch.nan
        filler = filler if dtype.is_floating_point else -7
        memory = torch.full([start + reach], filler, device=self.device).to(dtype)
        return memory.as_strided(values.shape, strides, start).copy_(values).expand(x.shape)

    def array(self, shape, dtype, size=1.0):
        return self.laid(self.repeated(np.asarray(size * self.numbers.normal(size=shape))), dtype)

    def maybe(self, shape, dtype):
        return self.array(shape, dtype) if self.chance(0.65) else None

    def out_for(self, x):
        return self.laid(np.ones(x.shape), x.dtype, writable=True) if self.chance(0.5) else None


def assert_near(name, found, exact, allowed):
    assert found.shape == exact.shape, f"{name} has shape {found.shape}"
    error = torch.where(found == exact, 0, (found.double() - exact).abs())
    if wrong := int((~(error <= allowed)).sum()):
        raise AssertionError(f"{name}: {wrong} of {error.numel()} wrong, by {error.max():.3g}")


def largest(x):
    finite = x[x.isfinite()]
    return finite.abs().max().item() if finite.numel() else 0


def hold(name, found, exact, units=1, floor=0):
    """Allow some roundings of each element and of the largest, and a floor for what cancels."""
    unit = units * oracle.TOLERANCES[found.dtype]
    subnormal = torch.finfo(found.dtype).tiny * torch.finfo(found.dtype).eps
    assert_near(name, found, exact, unit * (exact.abs() + largest(exact)) / 2 + floor + subnormal)


# The operations on rows. Each gives its arguments, and the size of the terms that may cancel in
# each array's gradient.


def norm_arguments(d, name):
    inner = d.pick([1], [7], [8], [24], [96], [130], [3, 5], [2, 4, 8], [1001], [1024])
    outer = d.pick([], [1], [5], [33], [2, 3], [2, 1, 7], [0])
    if d.large and d.chance(0.06):
        outer, inner = d.pick(([4099], [1024]), ([3, 700], [4096]), ([3], [9000]), ([9001], [8]))
    shape, dtype, own = [*outer, *inner], d.choice(TYPES), d.choice(TYPES)
    arguments = {
        "x": d.array(shape, dtype, d.pick(1, 1, 0.1, 30)),
        "normalized_shape": inner,
        "weight": d.maybe(inner, own),
        "bias": d.maybe(inner, own),
        "eps": d.pick(1e-5, 1e-3, 0.5),
        "residual": d.maybe(shape, d.pick(dtype, dtype, *TYPES)),
        "activation": d.pick(None, None, *oracle.ACTIVATIONS),
    }
    total = arguments["x"].double() + (0 if (r := arguments["residual"]) is None else r)
    rows = total.reshape(-1, prod(inner))
    rows = rows - rows.mean(1, True) * (name == "layer_norm")
    inverse = largest((rows.square().mean(1) + arguments["eps"]).rsqrt())
    return arguments, {"x": inverse, "residual": inverse, "": len(rows) ** 0.5}


def softmax_arguments(d, name):
    shape = [d.pick(1, 2, 3, 8, 13) for _ in range(d.pick(0, 1, 2, 2, 3, 4))]
    axis = d.randrange(-len(shape), len(shape)) if shape else d.pick(0, -1)
    if shape:
        shape[axis] = d.pick(1, 5, 32, 77, 256, *(1000, 4099, 50257) * (d.large and len(shape) < 4))
    x = np.asarray(d.numbers.normal(size=shape) * d.pick(1, 1, 4) + d.pick(0, 0, 100))
    if shape and d.chance(0.3):
        x = np.where(d.numbers.random(shape) < 0.3, -np.inf, x)
        np.moveaxis(x, axis, 0)[0] = 0
        return {"x": d.laid(x, d.choice(TYPES)), "axis": axis}, {}
    return {"x": d.laid(d.repeated(x), d.choice(TYPES)), "axis": axis}, {}


def convolution_arguments(d, name):
    batch, channels, length = d.pick(1, 2, 5), d.pick(1, 3, 8, 40), d.pick(1, 3, 17, 64, 1025)
    dtype, width, floors = d.choice(TYPES), d.pick(3, 4), {"x": 1, "": (batch * length) ** 0.5}
    if name == "b2b_causal_conv1d":
        floors[""] *= 4  # a term is a product of projections, each rounded to the arrays' type
        return {
            "x": d.array([batch, 3 * channels, length], dtype),
            "weights_proj": d.array([3 * channels, 4], dtype, 0.5),
            "weights_mixer": d.array([channels, width], dtype, 0.5),
            "skip_bias": d.array([channels], dtype),
        }, floors
    order = -1 if name == "causal_conv1d_nwh" else 1
    return {
        "x": d.array([batch, *[channels, length][::order]], dtype),
        "weight": d.array([channels, width][::order], dtype),
        "bias": d.maybe([channels], dtype),
        "activation": d.pick(None, "silu"),
    }, floors


def compare_rows(d, name, function):
    draw = dict.fromkeys(cases.NORMS, norm_arguments)
    draw |= dict.fromkeys(cases.SOFTMAXES, softmax_arguments)
    arguments, floors = draw.get(name, convolution_arguments)(d, name)
    arguments = {key: each for key, each in arguments.items() if each is not None}
    tensors = {key: each for key, each in arguments.items() if torch.is_tensor(each)}
    d.shown = cases.converted(arguments, lambda x: (x.dtype, list(x.shape), x.stride()))
    options = {"dtype": d.choice(TYPES)} if name in cases.SOFTMAXES and d.chance(0.3) else {}
    y = plain_y = function(**arguments, **options)
    if (out := d.out_for(y)) is not None:
        assert function(**arguments, **options, out=out) is out
    dy = d.array(y.shape, y.dtype)
    exact_y, *gradients = oracle.exact(name, dy, arguments)
    exact = dict(zip(tensors, gradients, strict=True))
    single, rounded = oracle.TOLERANCES[torch.float32], oracle.TOLERANCES[y.dtype]
    in_y = single * largest(tensors["x"]) * floors.get("x", 0)
    if "residual" in arguments and d.chance(0.4):
        y, total = function(**arguments, return_sum=True)
        hold("sum", total, tensors["x"].double() + tensors["residual"])
        plain = {key: each for key, each in arguments.items() if key != "residual"}
        hold("y of the sum", y, oracle.exact(name, dy, plain | {"x": total})[0], 1, in_y)

    def differentiated(**given):
        return function(**given, **options)

    y, *found = oracle.differentiate(differentiated, dy, arguments)
    routes = {"autograd": found}
    if not options:
        routes["explicit"] = cases.explicit(fe.ops, name, dy, arguments)[1:]
    for each in (y, plain_y, y if out is None else out):
        hold("y", each, exact_y, cases.units(name, 0), in_y + single * (name == "log_softmax"))
    # A result near 0 may fall on either side of a ReLU, in float32 against float64.
    if arguments.get("activation") == "relu" and y.numel():
        plain = oracle.exact(name, dy, arguments | {"activation": None})[0]
        if plain.abs().min() < 1e-5:
            return
    if name == "softmax":  # whose gradient starts from the rounded result
        floors = {"": 2 * largest(exact_y * dy)}
    elif name == "log_softmax":  # the exponential of a rounded logarithm, times a sum
        floors = {"": largest(dy.double().sum(arguments["axis"])) / 2}
    for route, found in routes.items():
        for key, each in zip(tensors, found, strict=True):
            floor = floors.get(key, floors[""]) * (4 * single if name in cases.NORMS else rounded)
            hold(f"{route} d{key}", each, exact[key], cases.units(name, 1), floor)


# Attention


def attention_case(d, fp8):
    sizes = (1, 1, 2, 19, 64, 127, 128, 128, *(129, 192, 256, 300, 512) * d.large)
    widths = (16, 32, 64, 128) if fp8 else (8, 16, 40, 64, 64, *(72, 128) * d.large)
    heads, groups = d.pick((1, 1), (2, 1), (2, 2), *((4, 2), (3, 3), (6, 2)) * d.large)
    causal, width = d.pick(False, False, True, attention.END), d.choice(widths)
    causal = causal is True if fp8 else causal
    layout = d.pick("", "", "", "lengths", "lengths", "packed", "page")
    free = causal != attention.END and not fp8
    axes = "".join(each for each in "bhqk" if d.chance(0.55)) or "-"
    return attention.Case(
        batch=d.pick(1, 2, 3),
        heads=heads,
        groups=groups,
        queries=d.choice(sizes),
        keys=d.choice(sizes),
        width=width,
        value_width=width if fp8 or d.chance(0.7) else d.choice(widths),
        scale=d.pick(None, None, 0.05, 0.3),
        causal=causal,
        window=None if fp8 else d.pick(None, None, None, 1, 7, 100),
        soft_cap=None if fp8 else d.pick(None, None, None, 2.0),
        dropout=(dropout := d.pick(0.0, 0.0, 0.0, 0.25) * (free and layout != "page")),
        bias=axes * (free and layout != "packed" and d.chance(0.6)),
        lengths=layout == "lengths",
        packed=layout == "packed",
        page=d.pick(1, 16, 64) * (layout == "page"),
        sinks=d.number % 5 == 4 and not (fp8 or dropout),
        alibi=d.number % 3 == 2 and causal is True and not fp8,
        seed=d.number,
    )


def attention_arrays(d, case, dtype):
    """Return the arrays for PyTorch, and the same with NaN wherever nothing may be read."""
    arrays = case.arrays()
    for name in ("q", "k", "v", "do"):
        values = torch.tensor(arrays[name]).to(dtype).double().numpy()
        arrays[name] = d.repeated(values, (0, 1))
    if case.bias:
        mask = d.pick(None, None, -np.inf, torch.finfo(torch.bfloat16).min)
        if mask == -np.inf or (mask and dtype == torch.bfloat16):
            hidden = d.numbers.random(arrays["bias"].shape) < 0.3
            hidden |= d.numbers.random((*hidden.shape[:3], 1)) < 0.2  # whole rows
            arrays["bias"] = np.where(hidden, mask, arrays["bias"])
        sizes = zip(arrays["bias"].shape, case.scores, strict=True)
        shape = [whole if d.chance(0.4) else own for own, whole in sizes]
        arrays["bias"] = np.broadcast_to(arrays["bias"], shape)
    spoilt = dict(arrays)
    for side, names in (("q", ("q", "do")), ("kv", ("k", "v"))) if case.has_lengths else ():
        lengths = arrays[f"seq_len_{side}"]
        lengths[0] = d.pick(lengths[0], lengths[0], 0, arrays[names[0]].shape[2])
        for name in names if d.chance(0.7) else ():
            beyond = np.arange(arrays[name].shape[2]) >= lengths[:, None]
            spoilt[name] = np.where(beyond[:, None, :, None], np.nan, arrays[name])
    return arrays, spoilt


def compare_attention(d, name, function):
    dtype = d.pick(*TYPES[:2] * 6, FP8)
    case = attention_case(d, dtype == FP8)
    arrays, spoilt = attention_arrays(d, case, dtype)
    kept = attention.kept_by_dropout(case, arrays, dtype, d.device) if case.dropout else None
    given = {
        key: d.laid(x, torch.int32 if x.dtype.kind == "i" else dtype)
        for key, x in attention.as_given(case, spoilt).items()
    }
    while case.bias and given["bias"].shape[:1] == (1,) and d.chance(0.5):
        given["bias"] = given["bias"][0]
    d.shown = case, dtype, cases.converted(given, lambda x: (list(x.shape), x.stride()))
    do, options = given.pop("do"), case.options
    options["seed"] = torch.tensor([case.seed, 7], dtype=torch.int32, device=d.device)
    if case.packed:
        options |= {"max_seq_len_q": case.queries, "max_seq_len_kv": case.keys}

    found = {"o": function(**given, **options, out=d.out_for(do))}
    if not case.page and dtype != FP8:
        trained = ["q", "k", "v"]
        if case.trains_bias and arrays["bias"].shape[2:] == case.scores[2:] and d.chance(0.7):
            trained.append("bias")
        trained += ["sinks"] * case.sinks
        if d.chance(0.5):
            leaves = {key: given[key].detach().requires_grad_() for key in trained}
            o = function(**given | leaves, **options)
            gradients = torch.autograd.grad(o, list(leaves.values()), do)
        else:
            options["bias_gradient"] = "bias" in trained
            gradients = fe.ops.attention_backward(do, **given, **options)
            gradients = [each for each in gradients if each is not None]
        found |= {f"d{key}": x for key, x in zip(trained, gradients, strict=False)}
    found = {key: x.detach().double().cpu().numpy() for key, x in found.items()}

    exact = attention.by_pytorch(case, arrays, kept, None, d.device)
    narrow = torch.bfloat16 if dtype == FP8 else dtype
    theirs = attention.by_pytorch(case, arrays, kept, narrow, d.device)
    # The backward starts from the rounded result, whose error does not cancel as the scores' does.
    scale = case.width**-0.5 if case.scale is None else case.scale
    in_scores = abs(exact["o"]).max() * case.value_width**0.5
    in_scores *= 2 if case.dropout else 1  # the forward also rounds 1 / (1 - dropout)
    terms = {
        "dq": scale,
        "dk": scale * (case.queries * case.heads / case.groups) ** 0.5,
        "dbias": 1,
        "dsinks": (case.batch * case.queries) ** 0.5 / 4,
    }
    for key, x in attention.unpacked(case, arrays, found).items():
        floor = in_scores * terms.get(key, 0)
        allowed = torch.finfo(dtype).eps * max(abs(exact[key]).max(), floor)
        allowed += 2 * abs(theirs[key] - exact[key]).max()
        right = torch.tensor(exact[key])
        assert_near(key, torch.tensor(x).reshape(right.shape), right, allowed)


def compare(name, seed, device, function=None):
    """Raise AssertionError, with the arguments, if one seeded call of an operation is wrong."""
    d, how = Draw(seed, device), compare_attention if name == "attention" else compare_rows
    try:
        how(d, name, function or getattr(fe.ops, name))
    except AssertionError as error:
        raise AssertionError(f"{name}, seed {seed}: {error}\n  {d.shown}") from None


def outcome(seed):
    """Give an operation's name, a verdict and its reason, or None if the GPU cannot be used."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:  # an earlier case has ended this process's CUDA context
        return None
    (name,) = Random(f"name {seed}").choices([*SHARES], [*SHARES.values()])
    try:
        compare(name, seed, "cuda")
    except AssertionError as error:
        return name, "wrong", str(error)
    except (fe.cudnnException, RuntimeError) as error:
        refused = isinstance(error, fe.NotSupportedError)
        return name, "refused" if refused else "failed", f"{name}, seed {seed}: {error}"
    return name, "right", ""


def outcomes(seeds, jobs):
    """Yield each seed's outcome. Those that a process could not run go to new processes."""
    left = set(seeds)
    while count := len(left):
        with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
            asked = {pool.submit(outcome, seed): seed for seed in sorted(left)}
            for done in (each for each in as_completed(asked) if each.result()):
                left.remove(asked[done])
                yield done.result()
        if len(left) == count:
            raise SystemExit("the comparison needs a GPU that PyTorch can use")


def main():
    parser, counts = argparse.ArgumentParser(), Counter()
    for flag, usual in (("--seed", 10_000), ("--count", 200), ("--jobs", 8)):
        parser.add_argument(flag, type=int, default=usual)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    for name, verdict, text in outcomes(seeds, options.jobs):
        counts[verdict, name] += 1
        if text or counts.total() % 100 == 0:
            print(counts.total(), verdict, text, flush=True)
    print(*(f"{verdict} {name}: {n}" for (verdict, name), n in sorted(counts.items())), sep="\n")
    return any(verdict in ("wrong", "failed") for verdict, _ in counts)


if __name__ == "__main__":
    raise SystemExit(main())
