"""Attention in one call, on cuDNN's fused engines."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from ..model.abi.errors import NotSupportedError
from ..model.attention.limits import MOST_ENTRIES
from ..model.attention.options import TOP_LEFT
from . import attention_decoding
from .arrays import FLOAT, FLOATS, Shape, Spec, expect, like
from .attention_checks import Checked, laid_like
from .attention_plan import BY_HEAD
from .attention_steps import FACTORS, Arrays, Call, is_direct
from .frameworks import apply, is_tensor
from .operation import Batching, Gradient, Operation, Options, register
from .options import read_integer, read_real
from .steps import Steps

Causal = bool | Literal["top_left", "bottom_right"]
Names = tuple[str, ...]
_MATRICES = ("q", "k", "v")
_OTHERS = ("bias", "seed", "seq_len_q", "seq_len_kv", "cu_seq_len_q", "cu_seq_len_kv")
_OPTIONS = (
    "float? scale",
    "str causal",
    "int? window",
    "float? soft_cap",
    "float dropout",
    "SymInt? max_seq_len_q",
    "SymInt? max_seq_len_kv",
)
_DROPOUT = _OPTIONS.index("float dropout")
_BATCHING = Batching(
    dict.fromkeys("q k v o stats do dq dk dv seq_len_q seq_len_kv".split(), 0),
    barred_by=("bias", "seed", "cu_seq_len_q", *BY_HEAD),
)


def _named(names: Sequence[str], given: Sequence[Any]) -> tuple[dict[str, Any], Options]:
    """Return the arrays that are there, by name, and what comes after them."""
    found = {name: each for name, each in zip(names, given, strict=False) if each is not None}
    return found, tuple(given[len(names) :])


def _check_forward(arrays: dict[str, Spec], options: Options) -> dict[str, Spec | None]:
    call = Checked(arrays, options)
    call.refuse_unsupported(backward=False)
    return {"o": laid_like(arrays["q"], call.result), "stats": Spec(call.scores[:3], FLOAT)}


def _check_backward(arrays: dict[str, Spec], options: Options) -> dict[str, Spec | None]:
    call, q, bias_gradient = Checked(arrays, options[:-1]), arrays["q"], options[-1]
    call.refuse_unsupported(backward=True)
    expect("do", arrays["do"], call.result, *FLOATS)  # of any float type, as Inductor may widen it
    expect("o", arrays.get("o"), call.result, q.dtype)
    expect("stats", arrays.get("stats"), call.scores[:3], FLOAT)
    bias = arrays.get("bias") if bias_gradient else None
    if bias and (1, 1, *bias.shape)[-2:] != call.most:
        raise NotSupportedError(
            f"attention has no gradient for a bias of shape {list(bias.shape)}: expand its last "
            f"two axes to {list(call.most)}"
        )
    matrices = {f"d{name}": laid_like(arrays[name], arrays[name].shape) for name in _MATRICES}
    return {**matrices, "dbias": like(bias), "dsinks": like(arrays.get("sinks"), FLOAT)}


def _write(steps: Steps, arrays: Arrays, made: Arrays, options: Options, repeats: bool) -> None:
    specs = {name: Spec(*x[:3]) for name, x in arrays.items()}
    call = Checked(specs, options[: len(_OPTIONS)])
    if 0 in call.scores or not all(arrays[name].size for name in _MATRICES):
        for result in made.values():
            steps.fill(result)
        return
    if call.scores[1] > MOST_ENTRIES:
        raise NotSupportedError(f"attention takes at most {MOST_ENTRIES:,} heads")
    arrays |= {name: steps.converted(arrays[name], FLOAT) for name in BY_HEAD if name in arrays}

    def queue(given: Arrays, made: Arrays) -> None:
        if "do" not in given and attention_decoding.serves(steps, given, call.how):
            attention_decoding.queue(steps, given, made, call.how)
        else:
            Call(steps, given, made, call.how, call.most, repeats).queue()

    if "do" in arrays:
        do = arrays.pop("do")
        if "o" not in arrays or "stats" not in arrays:
            again = {
                "o": steps.scratch(*laid_like(specs["q"], call.result)[:3]),
                "stats": steps.scratch(call.scores[:3], FLOAT),
            }
            arrays = {name: x for name, x in arrays.items() if name not in again}
            queue(arrays, again)
            arrays = arrays | again
        arrays["do"] = steps.converted(do, arrays["q"].dtype)
    queue(arrays, made)


def _layout(name: str, spec: Spec) -> Shape:
    as_it_lies = name in (*_MATRICES, "o", "do") and is_direct(spec, spec.steps)
    as_it_lies |= name == "bias" and min(spec.steps, default=0) >= 0
    return spec.steps if as_it_lies else Spec(spec.shape, spec.dtype).steps


def _with_bias(arrays: Mapping[str, Spec], needed: Collection[str], options: Options) -> Options:
    if "alibi_slopes" in needed:
        raise NotSupportedError("attention has no gradient for alibi_slopes: detach them")
    return *options, "bias" in arrays and "bias" in needed


def _operation(
    name: str, optional: Names, results: Names, repeats: bool, **fields: Any
) -> Operation:
    """Make a forward or a backward. With `repeats`, each call gives the same bits."""
    is_backward = "dq" in results
    required = (*_MATRICES, "do") if is_backward else _MATRICES
    options = (*_OPTIONS, "bool bias_gradient") if is_backward else _OPTIONS

    def check(*given: Any) -> list[Spec | None]:
        checker = _check_backward if is_backward else _check_forward
        found = checker(*_named((*required, *optional), given))
        return [found[each] for each in results]

    def write(steps: Steps, *given: Any) -> None:
        made, rest = _named(results, given)
        arrays, chosen = _named((*required, *optional), rest)
        _write(steps, arrays, made, chosen, repeats)

    fields |= {"layout": _layout, "deterministic": repeats or not is_backward}
    return Operation(name, required, optional, options, results, check, write, **fields)


def _differentiable(name: str, more: Names, repeats: bool) -> Operation:
    optional, gradients = ("o", "stats", *_OTHERS, *more), ("dq", "dk", "dv", "dbias")
    results = (*gradients, "dsinks") if more else gradients
    backward = _operation(f"{name}_backward", optional, results, repeats, batching=_BATCHING)
    fields = {"saved": 1, "gradient": Gradient(backward, options=_with_bias), "batching": _BATCHING}
    return register(_operation(name, (*_OTHERS, *more), ("o", "stats"), repeats, **fields))


def _for_inference(name: str, more: Names, repeats: bool) -> Operation:
    """Make one for pages and FP8, which have no backward."""
    return register(_operation(name, (*_OTHERS, "page_table", *FACTORS, *more), ("o",), repeats))


# Saved exports name these, and an operator can gain neither arrays nor results.
FORWARD = _differentiable("attention", (), False)
WITH_SINKS = _differentiable("attention_with_sinks", BY_HEAD, False)
DETERMINISTIC = _differentiable("deterministic_attention", BY_HEAD, True)
INFERENCE = _for_inference("attention_for_inference", (), False)
DETERMINISTIC_INFERENCE = _for_inference("deterministic_attention_for_inference", BY_HEAD, True)


def _is_deterministic(asked: bool, q: object) -> bool:
    if asked or not is_tensor(q):
        return asked
    import torch

    return torch.are_deterministic_algorithms_enabled()


def _options(
    scale: float | None,
    causal: Causal,
    window: int | None,
    soft_cap: float | None,
    dropout: float,
    most_q: int | None,
    most_kv: int | None,
) -> Options:
    if not isinstance(causal, (bool, str)):
        raise TypeError(f"causal wants True, False or an alignment, not {type(causal).__name__}")
    return (
        None if scale is None else read_real("scale", scale),
        causal if isinstance(causal, str) else TOP_LEFT if causal else "",
        None if window is None else read_integer("window", window),
        None if soft_cap is None else read_real("soft_cap", soft_cap),
        read_real("dropout", dropout),
        None if most_q is None else read_integer("max_seq_len_q", most_q),
        None if most_kv is None else read_integer("max_seq_len_kv", most_kv),
    )


def _words(seed: object) -> object:
    """Return the two integers in a JAX key, or the array that is given."""
    if seed is not None and str(getattr(seed, "dtype", "")).startswith("key<"):
        return sys.modules["jax"].random.key_data(seed)
    return seed


def _seed(given: object, q: Any) -> object:
    """Return the seed that is given, or draw one on q's GPU if its library has a generator."""
    if given is not None:
        return _words(given)
    if is_tensor(q):
        import torch

        return torch.randint(2**31 - 1, (2,), dtype=torch.int32, device=q.device)
    if (cupy := sys.modules.get("cupy")) is not None and isinstance(q, cupy.ndarray):
        with q.device:
            return cupy.random.randint(0, 2**31 - 1, 2, dtype="int32")
    return None


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: Causal = False,
    window: int | None = None,
    bias: Any = None,
    soft_cap: float | None = None,
    dropout: float = 0.0,
    seed: Any = None,
    seq_len_q: Any = None,
    seq_len_kv: Any = None,
    cu_seq_len_q: Any = None,
    cu_seq_len_kv: Any = None,
    max_seq_len_q: int | None = None,
    max_seq_len_kv: int | None = None,
    page_table: Any = None,
    descale_q: Any = None,
    descale_k: Any = None,
    descale_v: Any = None,
    scale_o: Any = None,
    sinks: Any = None,
    alibi_slopes: Any = None,
    deterministic: bool = False,
    out: Any = None,
) -> Any:
    """Return softmax(scale q kᵀ + bias) v, for arrays of [batch, heads, length, width].

    scale: by default 1 / sqrt(width). k and v may have a fraction of q's heads.
    causal: True or "top_left" as in PyTorch, or "bottom_right" to align the last query and key.
    window: how many keys a query sees, up to and with its own.
    soft_cap: c, to turn the scaled scores x into c tanh(x / c) before the bias.
    dropout, seed: two 32-bit integers on the GPU, or a JAX key. PyTorch and CuPy can draw it.
    seq_len_q, seq_len_kv: each sequence's length, as int32. The rows beyond give zeros.
    cu_seq_len_*, max_seq_len_*: for packed arrays of [tokens, heads, width], the running totals of
        the lengths from 0, and a bound on one length. Those of the keys default to the queries'.
    page_table: int32 [batch, pages of a sequence], for k and v of [pages, heads, page size, width].
    descale_*, scale_o: for FP8, arrays of one float32 that multiply the inputs and the result.
    sinks: for each head, one more score in every row, which has no value.
    alibi_slopes: for each head, what a score loses for each step from its key to its query.
    deterministic: give the same bits on every call. The backward then stores all the scores.

    A query that sees no key gives zeros. Pages and FP8 have no backward.
    """
    if cu_seq_len_kv is None and max_seq_len_kv is None and page_table is None:
        cu_seq_len_kv, max_seq_len_kv = cu_seq_len_q, max_seq_len_q
    options = _options(scale, causal, window, soft_cap, dropout, max_seq_len_q, max_seq_len_kv)
    seed = _seed(seed, q) if options[_DROPOUT] else None
    arrays = q, k, v, bias, seed, seq_len_q, seq_len_kv, cu_seq_len_q, cu_seq_len_kv
    more = page_table, descale_q, descale_k, descale_v, scale_o
    repeats = _is_deterministic(deterministic, q)
    is_plain = not repeats and sinks is None and alibi_slopes is None
    by_head = () if is_plain else (sinks, alibi_slopes)
    for each in more:
        if each is not None:
            operation = INFERENCE if is_plain else DETERMINISTIC_INFERENCE
            return apply(operation, (*arrays, *more, *by_head), options, out)[0]
    operation = FORWARD if is_plain else DETERMINISTIC if repeats else WITH_SINKS
    return apply(operation, arrays + by_head, options, out)[0]


def attention_backward(
    do: Any,
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: Causal = False,
    window: int | None = None,
    bias: Any = None,
    soft_cap: float | None = None,
    dropout: float = 0.0,
    seed: Any = None,
    seq_len_q: Any = None,
    seq_len_kv: Any = None,
    cu_seq_len_q: Any = None,
    cu_seq_len_kv: Any = None,
    max_seq_len_q: int | None = None,
    max_seq_len_kv: int | None = None,
    bias_gradient: bool = False,
    sinks: Any = None,
    alibi_slopes: Any = None,
    deterministic: bool = False,
) -> tuple[Any, ...]:
    """Return the gradients of q, k, v and, with `bias_gradient`, the bias, from the result's.

    The bias's is otherwise None. With sinks, theirs follows in float32. It runs the forward again,
    so dropout wants the forward's seed.
    """
    if cu_seq_len_kv is None and max_seq_len_kv is None:
        cu_seq_len_kv, max_seq_len_kv = cu_seq_len_q, max_seq_len_q
    options = _options(scale, causal, window, soft_cap, dropout, max_seq_len_q, max_seq_len_kv)
    wanted = bool(bias_gradient) and bias is not None
    lengths = seq_len_q, seq_len_kv, cu_seq_len_q, cu_seq_len_kv
    arrays = q, k, v, do, None, None, bias, _words(seed), *lengths, sinks, alibi_slopes
    forward = DETERMINISTIC if _is_deterministic(deterministic, q) else WITH_SINKS
    assert forward.gradient is not None
    dq, dk, dv, dbias, dsinks = apply(forward.gradient.backward, arrays, (*options, wanted), None)
    found = dq, dk, dv, dbias if wanted else None
    return found if sinks is None else (*found, dsinks)
