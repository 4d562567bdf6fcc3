"""How far a correct GPU result may lie from the exact one, element by element.

The graph is computed without rounding, and each value carries a margin. A tensor's type adds
half a unit in the last place, whether or not the engine rounds there. A pointwise operation is
tried at the ends of its inputs' margins, so a value near a jump may fall on either side. In a sum,
each term's margin is widened by the roundoff of the arithmetic, which grows with the square root of
the sum's length. The margins then count twice: as independent errors, and as errors that all lean
one way. Products and most reductions do that in closed form; the others are run on moved inputs.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..abi import enums as c
from ..abi.dtypes import ELEMENTS, is_whole
from ..attention.pattern import roles_in
from ..kinds.pointwise import Pointwise
from ..kinds.reduction import SELECTING, Reduction
from ..node import Graph, Move, Node, Product
from ..numeric import Array, Values, dtype_of, limits, rounded, saturated, unit_roundoff
from .evaluation import Schedule, computed, rounded_results
from .flash import narrowed, narrowing_error
from .roundoff import (
    at_least_neighbours,
    change,
    finite_size,
    half_step,
    mixes_neighbours,
    multiplied_in,
    pointwise_input,
    pointwise_output,
    sum_input,
)
from .sampling import sampled_margins

_SPREADS = 4  # the margin of a sum, in standard deviations of the random change
_FEW = 256  # elements: too few to judge a spread from, so more trials are made
_NEVER_NEGATIVE = ("ABS", "EXP", "SQRT")
# Which continuous piece of a function x and b lie on. The ends of a margin miss what is between.
_PIECES: dict[str, Callable[..., Array]] = {
    "MOD": lambda x, b: np.trunc(x / b),
    "FLOOR_MOD": lambda x, b: np.floor(x / b),
    "DIV": lambda x, b: np.sign(b),
    "RECIPROCAL": np.sign,
    "TAN": lambda x: np.rint(x / np.pi),
}
# The values of x, times its factors, at which a function turns. They too may lie between the ends.
_TURNS = {
    "GELU_FWD": (-0.7517915,),
    "GELU_APPROX_TANH_FWD": (-0.7524614,),
    "SWISH_FWD": (-1.2784645,),
    "GELU_BWD": (-1.4142136, 1.4142136),
    "GELU_APPROX_TANH_BWD": (-1.4185040, 1.4185040),
    "SWISH_BWD": (-2.3993573, 2.3993573),
    "SIGMOID_BWD": (0.0,),
    "TANH_BWD": (0.0,),
}


class Estimate(NamedTuple):
    """An exact value, and how far from it a correct result may be."""

    value: Array
    margin: Array  # or 0 where all is exact
    least: float = -np.inf  # what no result can be below, so that sqrt(|x|) is never NaN

    def distance(self, other: Array) -> Array:
        """Return how far other values are from the exact ones."""
        with np.errstate(all="ignore"):
            return change(other, self.value)

    def moved(self, error: Array) -> "Estimate":
        """Add an absolute error."""
        return self._replace(margin=self.margin + error)

    def widened(self, relative: float) -> "Estimate":
        """Add a relative error."""
        return self.moved(relative * finite_size(self.value)) if relative else self


def _corners(node: Pointwise, inputs: dict[str, Estimate]) -> Iterator[Values]:
    """Yield the inputs with each at an end of its margin or at a turn, in every combination."""
    factor = node.alpha1 * (node.pw.swish_beta if node.mode.startswith("SWISH") else 1)
    between_clips = node.pw.relu_lower_clip / 2 + node.pw.relu_upper_clip / 2
    places = (between_clips,) if node.mode == "RELU_BWD" else _TURNS.get(node.mode, ())
    turns = {"x": [each / factor for each in places if factor]}
    ends = []
    for name, (value, margin, least) in inputs.items():
        if not np.any(margin):
            ends.append([value])
        elif name == "t" or node.mode.startswith("LOGICAL"):
            doubtful = (margin > 0) & (margin >= abs(value))
            ends.append([np.where(doubtful, truth, value) for truth in (0, 1)])
        else:
            low, high = np.maximum(value - margin, least), value + margin
            ends.append([low, high, *(np.clip(x, low, high) for x in turns.get(name, ()))])
    if any(len(each) > 1 for each in ends):
        yield from (dict(zip(inputs, corner, strict=True)) for corner in product(*ends))


def _jump(node: Pointwise, values: Values, corner: Values) -> Array:
    """Return the height of any jump or pole between the exact inputs and a corner."""
    mode, here, there = node.mode, node.operands(values), node.operands(corner)
    height = abs(there[1]) if mode.endswith("MOD") else np.inf
    return np.where(abs(_PIECES[mode](*here) - _PIECES[mode](*there)) > 0, height, 0)


def _through_pointwise(node: Pointwise, inputs: dict[str, Estimate]) -> dict[str, Estimate]:
    mode = node.mode
    values = {name: each.value for name, each in inputs.items()}
    ((output, value),) = computed(node, values).items()
    if mode == "GEN_INDEX":
        return {output: Estimate(value, 0)}
    inputs = {name: each.widened(pointwise_input(node, name)) for name, each in inputs.items()}
    margin: Array = 0
    may_be_nan: Array = False
    for corner in _corners(node, inputs):
        there = computed(node, corner)[output]
        margin, may_be_nan = np.maximum(margin, change(there, value)), may_be_nan | np.isnan(there)
        if mode in _PIECES:
            margin = np.maximum(margin, _jump(node, values, corner))
    if mode in ("CMP_EQ", "CMP_NEQ"):  # the jump is not at an end
        (x, x_margin, _), (b, b_margin, _) = inputs["x"], inputs["b"]
        alpha, alpha2 = node.alpha1, node.alpha2
        reach = abs(alpha) * x_margin + abs(alpha2) * b_margin
        margin = np.maximum(margin, (reach > 0) & (abs(alpha * x - alpha2 * b) <= reach))
    if mode in ("SIN", "COS"):  # a margin may hold whole periods
        margin = np.maximum(margin, np.where(abs(node.alpha1) * inputs["x"].margin > 0.1, 2, 0))
    if mode == "ELU_BWD":  # whose slope jumps at 0, and falls again below it
        x, reach, _ = inputs["x"]
        just_below = np.where(abs(x) <= reach, np.copysign(0, -node.alpha1), x)
        margin = np.maximum(
            margin, change(computed(node, values | {"x": just_below})[output], value)
        )
    if mode in ("MIN", "MAX"):  # which may pass a NaN over
        margin = np.where(np.isnan(value), np.inf, margin)
    if mode in ("RELU_BWD", "ELU_BWD"):  # which may select, or multiply, by either side of 0
        margin = np.where(np.isnan(values["x"]) | np.isnan(values["dy"]), np.inf, margin)
    for each in (x for x in inputs.values() if np.any(np.isinf(x.margin))):
        margin = np.where(np.isinf(each.margin) & np.isnan(each.value), np.inf, margin)
    if mode in ("LOG", "SQRT", "RSQRT", "POW"):  # so that no later bound judges such an element
        value = np.where(may_be_nan & np.isinf(margin), np.nan, value)
    least = 0 if mode in _NEVER_NEGATIVE else -np.inf
    return {output: Estimate(value, margin + pointwise_output(node, values, value), least)}


def _finite(values: Array) -> Array:
    return np.copysign(finite_size(values), values)


def _overflowing(x: Estimate, data_type: c.cudnnDataType_t) -> Estimate:
    """Give up on the elements that may lie beyond a type's range."""
    beyond = finite_size(x.value) + x.margin > float(limits(data_type).max)
    return x._replace(margin=np.where(beyond, np.inf, x.margin)) if np.any(beyond) else x


def _through_product(
    node: Product, inputs: dict[str, Estimate], notes: Collection[int]
) -> dict[str, Estimate]:
    values = {name: each.value for name, each in inputs.items()}
    ((output, value),) = computed(node, values).items()
    first, second = factors = node.FACTORS
    for name in factors:
        if (narrowest := multiplied_in(node, name)) is not None:
            inputs = inputs | {name: _overflowing(inputs[name], narrowest)}
    relative = {name: sum_input(node, name, notes) for name in factors}
    alpha, roundoff = node.ports.get("alpha", 1), unit_roundoff(node.writes[output].dtype)
    scaled, margins = node.blended or alpha != 1, (each.margin for each in inputs.values())
    if not scaled and not any(relative.values()) and not any(map(np.any, margins)):
        return {output: Estimate(value, 0)}  # whole numbers
    finite = {name: _finite(values[name]) for name in factors}

    def times(replaced: Values) -> Array:
        return node.product(values | finite | replaced)

    exact = times({})
    variance: Array = 0
    if share := sum(relative[name] ** 2 for name in factors if not np.any(inputs[name].margin)):
        variance = share * times({name: np.square(finite[name]) for name in factors})
    if mixes_neighbours(notes):
        variance = at_least_neighbours(np.broadcast_to(variance, exact.shape))
    margin = _SPREADS * np.sqrt(variance) + sum(relative[name] for name in factors) * abs(exact)
    for name, other in ((first, second), (second, first)):
        if not np.any(given := inputs[name].margin):
            continue
        size, data_type = abs(finite[name]), node.reads[name].dtype
        own, reach = given + relative[name] * size, abs(finite[other]) + inputs[other].margin
        variance = times({name: np.square(own), other: np.square(reach)})
        # Rounding to nearest does not lean, unless the values are alike. Trying it shows that.
        nearest = _finite(rounded(finite[name], data_type))
        rest = np.copysign(np.maximum(given - half_step(size, data_type), 0), finite[name])
        lean = abs(times({name: nearest - finite[name]})) + abs(times({name: rest}))
        # Where a few terms dominate, the worst case is the smaller bound.
        margin += np.minimum(_SPREADS * np.sqrt(variance) + lean, times({name: own, other: reach}))
    if scaled:  # some engines store the product, and scale it in a second pass
        margin += roundoff * (abs(exact) + margin)
    margin = abs(alpha) * margin
    if node.blended:  # and some store beta times the old values, and add to that
        arithmetic = min(roundoff, unit_roundoff(c.CUDNN_DATA_FLOAT))
        margin += (roundoff + arithmetic) * finite_size(node.ports["beta"] * values["old"])
    return {output: Estimate(value, np.where(np.isnan(margin), np.inf, margin))}


def _through_reduction(node: Reduction, x: Estimate) -> Estimate:
    """Carry margins through a reduction that selects or adds."""
    mode, value = node.operator, computed(node, {"x": x.value})["y"]
    if not np.any(x.margin):
        return Estimate(value, np.where(np.isnan(value), np.inf, 0))
    terms, least = (abs(x.value), 0) if mode == "AMAX" else (x.value, x.least)

    def reduced(array: Array) -> Array:
        return computed(node, {"x": np.broadcast_to(array, terms.shape)})["y"]

    if mode in SELECTING:
        ends = reduced(np.maximum(terms - x.margin, least)), reduced(terms + x.margin)
        margin = np.maximum(*(change(end, value) for end in ends))
        return Estimate(value, np.where(np.isnan(value), np.inf, margin), least)
    spread = np.sqrt(reduced(np.square(x.margin)))
    likely = _SPREADS * spread + abs(reduced(np.copysign(x.margin, terms)))
    return Estimate(value, np.fmin(likely, reduced(x.margin)))


def _spread(changes: list[Array]) -> Array:
    """Estimate each element's standard deviation from a few changes and from its neighbours'."""
    return np.asarray(np.sqrt(at_least_neighbours(np.square(changes).mean(0))))


def _through_sums(
    node: Node, inputs: dict[str, Estimate], notes: Collection[int]
) -> dict[str, Estimate]:
    widened = {name: each.widened(sum_input(node, name, notes)) for name, each in inputs.items()}
    if isinstance(node, Reduction) and node.operator in (*SELECTING, "ADD") and len(inputs) == 1:
        return {"y": _through_reduction(node, widened["x"])}
    values = {name: each.value for name, each in inputs.items()}
    results = computed(node, values)
    margins = {name: each.margin for name, each in widened.items() if np.any(each.margin)}
    if not margins:
        return {name: Estimate(value, 0) for name, value in results.items()}
    random = np.random.default_rng(0)

    def moved(direction: Callable[[Array], Array]) -> Values:
        return computed(
            node, values | {n: values[n] + direction(values[n]) * margins[n] for n in margins}
        )

    if isinstance(node, Move):
        ends = moved(np.ones_like)
        return {name: Estimate(x, change(ends[name], x)) for name, x in results.items()}

    def at_random(value: Array) -> Array:
        return np.asarray(random.integers(0, 2, value.shape, np.int8) * 2 - 1)

    count = 8 if min(result.size for result in results.values()) < _FEW else 2
    trials = [moved(at_random) for _ in range(count)]
    biased = moved(np.sign)  # errors that all lean one way, as from truncation or a shared factor
    return {
        name: Estimate(
            value,
            _SPREADS * _spread([change(trial[name], value) for trial in trials])
            + change(biased[name], value),
        )
        for name, value in results.items()
    }


def _in_type(estimate: Estimate, data_type: c.cudnnDataType_t) -> Estimate:
    """Widen a margin by the rounding to a tensor's type."""
    value, margin = saturated(estimate.value, data_type), estimate.margin
    if dtype_of(data_type).kind == "b":
        return Estimate(value, np.where(margin >= abs(estimate.value), margin > 0, 0.0))
    size = finite_size(value)
    margin = margin + half_step(size + margin, data_type)
    exact = np.broadcast_to(estimate.margin == 0, value.shape)
    if exact.any():  # the one way that these can round is known
        margin = np.array(np.broadcast_to(margin, value.shape))
        margin[exact] = change(rounded(value[exact], data_type), value[exact])
    found = Estimate(value, margin, estimate.least)
    saturates = is_whole(data_type) or ELEMENTS[data_type].bits <= 8
    return found if saturates else _overflowing(found, data_type)


def _sums_in(node: Node) -> list[str]:
    """Name the results that gather many elements. A product has its own rule."""
    selects = isinstance(node, Reduction) and node.operator in SELECTING
    if selects or isinstance(node, Pointwise | Move | Product):
        return []
    most = max((each.size for each in node.reads.values()), default=0)
    return [port for port, each in node.writes.items() if each.size < most]


def _shared_rounding(schedule: Schedule, sources: dict[int, Array]) -> dict[int, Array]:
    """Compute the sums as they come out if each tensor before them is rounded to its type.

    Such errors add up: a factor's moves a whole row of a product, and all the elements of like size
    that get the same bias lose the same bits of it.
    """
    nodes = schedule.nodes
    later = (x for x in nodes if any(each.uid not in sources for each in x.reads.values()))
    sums = [(node, node.writes[port].uid) for node in later for port in _sums_in(node)]
    if not sums or roles_in(Graph(tuple(nodes))):
        return {}
    known = dict(sources)
    for node in nodes[: nodes.index(sums[-1][0]) + 1]:
        known |= rounded_results(node, known)
    return {uid: known[uid] for _, uid in sums}


def estimate(
    schedule: Schedule, inputs: Mapping[Any, Any], notes: Collection[int] = (), deep: bool = False
) -> dict[int, Estimate]:
    """Estimate each tensor that a graph stores, for an engine with these numerical notes.

    An element that cuDNN leaves undefined has an infinite margin. With `deep`, which is slow, the
    margins of sums are cut to those that whole runs show.
    """
    sources, narrow = schedule.read_sources(inputs), narrowed(schedule.nodes)
    known = {uid: Estimate(value, 0) for uid, value in sources.items()}
    with np.errstate(all="ignore"):
        sums = _shared_rounding(schedule, sources)
        sampled = sampled_margins(schedule, sources, notes) if deep else {}
        del sources
        for node in schedule.nodes:
            given = {name: known[tensor.uid] for name, tensor in node.needs.items()}
            values = {name: each.value for name, each in given.items()}
            if node in narrow:
                port, error = narrowing_error(node, values, narrow[node])
                given[port] = given[port].moved(error)
            if isinstance(node, Pointwise):
                results = _through_pointwise(node, given)
            elif isinstance(node, Product):
                results = _through_product(node, given, notes)
            else:
                results = _through_sums(node, given, notes)
            defined = node.defined(values)
            for name, tensor in node.writes.items():
                found = results[name]
                if tensor.uid in sums:
                    found = found.moved(found.distance(sums.pop(tensor.uid)))
                found = _in_type(found, tensor.dtype)
                if (node, name) in sampled:
                    least = np.fmin(found.margin, sampled.pop((node, name)))
                    found = found._replace(margin=np.where(np.isinf(found.margin), np.inf, least))
                if name in defined:
                    found = found._replace(margin=np.where(defined[name], found.margin, np.inf))
                known[tensor.uid] = found
            for uid in schedule.finished_after(node):
                del known[uid]
    return {uid: known[uid] for uid in schedule.results}


def noticeable(schedule: Schedule, notes: Collection[int]) -> float:
    """Give the relative error that a check must see: 5%, unless one step may round by much.

    In FP8, or in 16 bits under Winograd's transform, it is eight roundings, and at most the whole.
    """
    types = (unit_roundoff(each.dtype) for each in schedule.tensors.values())
    products = (node for node in schedule.nodes if isinstance(node, Product))
    factors = (sum_input(node, port, notes) for node in products for port in node.FACTORS)
    return min(max(0.05, 8 * max([*types, *factors])), 1)
