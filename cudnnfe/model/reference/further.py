"""Further inputs, for a graph in which the usual ones leave errors unseen."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from sys import float_info

import numpy as np

from ..abi.dtypes import is_whole
from ..attention.pattern import attention_in
from ..kinds.pointwise import Pointwise
from ..kinds.sdpa import AttentionBackward
from ..node import Graph, Move, Node, Product
from ..numeric import Array, Values
from ..tensor import Tensor
from .evaluation import Schedule, computed
from .inputs import complete, patterns, usual
from .roundoff import finite_size

# What is done, in turn, to the normal numbers that are no weights. Whole ones may be equal.
_CHANGES: tuple[Callable[[Array], Array], ...] = (
    lambda x: x,
    lambda x: x / 16,
    np.rint,
    lambda x: x * 16,
    lambda x: x * 256,
)


def _walked(schedule: Schedule, inputs: Mapping[int, Array]) -> Iterator[tuple[Node, Values]]:
    """Yield each operation with its inputs, which the caller may change, and then compute it."""
    drawn = (uid for uid, (_, port) in schedule.sources.items() if port == "drawn")
    ones = {uid: np.ones(schedule.tensors[uid].shape) for uid in drawn}  # as the GPU draws those
    known = schedule.read_sources({**ones, **inputs})
    for node in schedule.nodes:
        yield node, (values := {port: known[tensor.uid] for port, tensor in node.needs.items()})
        results = computed(node, values)
        known |= {tensor.uid: results[port] for port, tensor in node.writes.items()}
        for uid in schedule.finished_after(node):
            del known[uid]


def _weights(schedule: Schedule, given: Collection[int]) -> dict[int, tuple[Product, str]]:
    """Find one input of each product that may be scaled, by uid. It may be copied on its way."""
    tensors, found = schedule.tensors, dict[int, tuple[Product, str]]()
    reals = (uid for uid in schedule.sources if not is_whole(tensors[uid].dtype))
    origins = {uid: uid for uid in reals if uid not in given and tensors[uid].size > 1}
    for node in schedule.nodes:
        copies = isinstance(node, Move) or (isinstance(node, Pointwise) and node.mode == "IDENTITY")
        if copies and node.source.uid in origins:
            origins |= {tensor.uid: origins[node.source.uid] for tensor in node.writes.values()}
        if isinstance(node, Product):
            for port in reversed(node.FACTORS):
                if (uid := origins.get(node.reads[port].uid)) is not None and uid not in found:
                    found[uid] = node, port
                    break
    return found


def _towards_one(size: float) -> float:
    return float(2.0 ** -np.rint(np.log2(size))) if size else 1


def _measured_factors(
    schedule: Schedule, given: Collection[int], inputs: dict[int, Array]
) -> dict[int, float]:
    """Choose a power of 2 for each weight, so that its product's result is about 1."""
    weights = {node: (uid, port) for uid, (node, port) in _weights(schedule, given).items()}
    factors = dict[int, float]()
    for node, values in _walked(schedule, inputs):
        if isinstance(node, Product) and node in weights:
            (uid, port), squares = weights[node], np.square(finite_size(node.product(values)))
            factors[uid] = _towards_one(np.sqrt(squares.mean()))
            values[port] = values[port] * factors[uid]
    return factors


def _changed(
    seed: int,
    turn: int,
    change: Callable[[Array], Array],
    factors: Mapping[int, float],
    tensor: Tensor,
    size: int,
) -> Array:
    if is_whole(tensor.dtype):  # which may be a length, and must not mask all
        return np.random.default_rng([seed, tensor.uid]).integers(1, 5, size)
    values = np.random.default_rng([seed, tensor.uid, turn + 1]).standard_normal(size)
    return values * factors[tensor.uid] if tensor.uid in factors else change(values)


def further_inputs(
    schedule: Schedule, given: dict[int, Array], seed: int
) -> Iterator[dict[int, Array]]:
    """Yield inputs whose weights keep each product near 1, and then smaller and larger ones."""
    with np.errstate(all="ignore"):
        first = complete(schedule, given, seed, partial(_changed, seed, 0, _CHANGES[0], {}))
        factors = _measured_factors(schedule, given, first)
    for turn, change in enumerate(_CHANGES):
        yield complete(schedule, given, seed, partial(_changed, seed, turn, change, factors))


def patterns_in_range(
    schedule: Schedule, given: dict[int, Array], seed: int
) -> Iterator[dict[int, Array]]:
    """Do that from the shapes alone, for a graph that NumPy would be slow over.

    Attention has a scale of its own. Its backward gets statistics by which the weights add up to 1.
    """
    graph = Graph(tuple(schedule.nodes))
    wiring, weights = attention_in(graph), _weights(schedule, given).items()
    factors = {uid: _towards_one(node.terms**0.5) for uid, (node, _) in weights if not wiring}
    keys = {node.stats.uid: node.keys for node in graph.every(AttentionBackward)}
    if wiring and wiring.is_backward and wiring.shift:
        keys[wiring.shift.b.uid] = wiring.shift.x.dims[-1]

    def plain(turn: int, scale: float, tensor: Tensor, size: int) -> Array:
        if is_whole(tensor.dtype) and not turn:
            return usual(np.random.default_rng([seed, tensor.uid]), tensor, size)
        own = factors | dict.fromkeys(keys, 0.25)
        values = _changed(seed, turn, partial(np.multiply, scale), own, tensor, size)
        return values + np.log(keys[tensor.uid]) if tensor.uid in keys else values

    for turn, scale in enumerate([1, min(max(largest_clip(schedule), 16), 1024), 1 / 16]):
        yield given | patterns(schedule, given, seed, partial(plain, turn, scale))


def largest_clip(schedule: Schedule) -> float:
    """Give the size of the largest clip, on one side of which numbers near 1 may all lie, or 0."""
    pointwise = (node for node in schedule.nodes if isinstance(node, Pointwise))
    return max((abs(clip) for node in pointwise for clip in _clips(node)), default=0)


def _clips(node: Pointwise) -> list[float]:
    """Normal numbers lie on both sides of 0 anyway."""
    clips = node.pw.relu_lower_clip, node.pw.relu_upper_clip
    return [x for x in clips if node.mode.startswith("RELU") and 0 < abs(x) < float_info.max]


def _conditions(node: Pointwise, values: Values) -> list[Array]:
    if node.mode.startswith("CMP"):
        return [node.compute(values)["y"] != 0]
    if node.mode in ("MIN", "MAX"):
        return [np.less(*node.operands(values))]
    return [node.alpha1 * values["x"] > clip for clip in _clips(node)]


def unreached(schedule: Schedule, inputs: Mapping[int, Array]) -> set[tuple[Pointwise, int, bool]]:
    """Find the sides of clips and comparisons on which no element falls."""
    pointwise = (node for node in schedule.nodes if isinstance(node, Pointwise))
    asking = [x for x in pointwise if x.mode.startswith(("CMP", "MIN", "MAX")) or _clips(x)]
    sides, walk = set(), _walked(schedule, inputs)
    with np.errstate(all="ignore"):
        for node in asking:
            values = next(values for each, values in walk if each is node)
            for number, met in enumerate(_conditions(node, values)):
                sides |= {(node, number, side) for side in (False, True) if not np.any(met == side)}
    return sides
