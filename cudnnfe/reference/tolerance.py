"""How far a correct GPU result may lie from the exact one, element by element.

The graph is computed without rounding, and each value carries a margin. A tensor's type adds
half a unit in the last place, whether or not the engine rounds there. A pointwise step is tried
at the ends of its inputs' margins, so a value near a jump may fall on either side. Any other step
is run again on inputs moved at random by their margins and by the roundoff of its arithmetic,
which grows with the square root of the length of its sums; the margin is a multiple of the change.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ..backend.frontend_enums import DataType_t, PointwiseMode_t
from .evaluation import Program, Step
from .roundoff import finite_size, pointwise_input, pointwise_output, sum_input
from .values import Array, Values, dtype_of, is_whole, saturated, stored, unit_roundoff

_SPREADS = 4  # the margin of a sum, in standard deviations of the random change
_FEW = 256  # elements: too few to judge a spread from, so more trials are made
_NEVER_NEGATIVE = (PointwiseMode_t.ABS, PointwiseMode_t.EXP, PointwiseMode_t.SQRT)


class Estimate(NamedTuple):
    """An exact value, and how far from it a correct result may be."""

    value: Array
    margin: Any  # an array, or 0 where all is exact
    least: float = -np.inf  # what no result can be below, so that sqrt(|x|) is never NaN

    def distance(self, other: Array) -> Array:
        """Return how far other values are from the exact ones."""
        return _change(other, self.value)

    def widened(self, relative: float) -> "Estimate":
        """Add a relative error."""
        if not relative:
            return self
        return self._replace(margin=self.margin + relative * finite_size(self.value))


def _change(moved: Array, value: Array) -> Array:
    """Return |moved - value|. It is infinite where only one of them is NaN."""
    same = (moved == value) | np.isnan(moved) & np.isnan(value)
    return np.where(same, 0, np.nan_to_num(abs(moved - value), nan=np.inf, posinf=np.inf))


def _corners(inputs: dict[str, Estimate], as_truth: Collection[str]) -> Iterator[Values]:
    """Yield the inputs with each at one end of its margin, in every combination."""
    ends = []
    for name, (value, margin, least) in inputs.items():
        if not np.any(margin):
            ends.append([value])
        elif name in as_truth:
            doubtful = (margin > 0) & (margin >= abs(value))
            ends.append([np.where(doubtful, truth, value) for truth in (0, 1)])
        else:
            ends.append([np.maximum(value - margin, least), value + margin])
    if any(len(each) > 1 for each in ends):
        yield from (dict(zip(inputs, corner, strict=True)) for corner in product(*ends))


def _through_pointwise(step: Step, inputs: dict[str, Estimate]) -> dict[str, Estimate]:
    mode = step.ports["pointwise"].getPointWiseMode()
    values = {name: each.value for name, each in inputs.items()}
    ((output, value),) = step(values).items()
    if mode is PointwiseMode_t.GEN_INDEX:
        return {output: Estimate(value, 0)}
    inputs = {name: each.widened(pointwise_input(step, name)) for name, each in inputs.items()}
    margin: Any = 0
    for corner in _corners(inputs, inputs if mode.name.startswith("LOGICAL") else ("t",)):
        margin = np.maximum(margin, _change(step(corner)[output], value))
    if mode in (PointwiseMode_t.CMP_EQ, PointwiseMode_t.CMP_NEQ):  # the jump is not at an end
        (x, x_margin, _), (b, b_margin, _) = inputs["x"], inputs["b"]
        alpha, alpha2 = step.ports["alpha"], step.ports["alpha2"]
        reach = abs(alpha) * x_margin + abs(alpha2) * b_margin
        margin = np.maximum(margin, (reach > 0) & (abs(alpha * x - alpha2 * b) <= reach))
    least = 0 if mode in _NEVER_NEGATIVE else -np.inf
    return {output: Estimate(value, margin + pointwise_output(step, values, value), least)}


def _spread(changes: list[Array]) -> Array:
    """Estimate each element's standard deviation from a few changes and from its neighbours'."""
    squares = sum(np.square(change) for change in changes) / len(changes)
    finite = np.nan_to_num(squares, posinf=0)
    for axes in (None, *range(finite.ndim)):
        squares = np.maximum(squares, finite.mean(axes, keepdims=True))
    return np.asarray(np.sqrt(squares))


def _through_sums(
    step: Step, inputs: dict[str, Estimate], notes: Collection[int]
) -> dict[str, Estimate]:
    values = {name: each.value for name, each in inputs.items()}
    results = step(values)
    widened = {name: each.widened(sum_input(step, name, notes)) for name, each in inputs.items()}
    margins = {name: each.margin for name, each in widened.items() if np.any(each.margin)}
    if not margins:
        return {name: Estimate(value, 0) for name, value in results.items()}
    if step.kind == "reshape":
        return {"y": Estimate(results["y"], step({"x": margins["x"]})["y"])}
    random = np.random.default_rng(0)

    def moved(direction: Callable[[Array], Array]) -> Values:
        return step(values | {n: values[n] + direction(values[n]) * margins[n] for n in margins})

    def at_random(value: Array) -> Array:
        return np.asarray(random.integers(0, 2, value.shape, np.int8) * 2 - 1)

    count = 8 if min(result.size for result in results.values()) < _FEW else 2
    trials = [moved(at_random) for _ in range(count)]
    biased = moved(np.sign)  # errors that all lean one way, as from truncation or a shared factor
    return {
        name: Estimate(
            value,
            _SPREADS * _spread([_change(trial[name], value) for trial in trials])
            + _change(biased[name], value),
        )
        for name, value in results.items()
    }


def _in_type(estimate: Estimate, data_type: DataType_t) -> Estimate:
    """Widen a margin by the rounding to a tensor's type."""
    value, margin = saturated(estimate.value, data_type), estimate.margin
    if dtype_of(data_type).kind == "b":
        return Estimate(value, np.where(margin >= abs(estimate.value), margin > 0, 0.0))
    rounded = stored(value, data_type).astype(np.float64)
    if is_whole(data_type):
        half_step: Any = 0.5
    else:
        least = float(ml_dtypes.finfo(dtype_of(data_type)).smallest_subnormal)
        half_step = unit_roundoff(data_type) * (finite_size(value) + margin) + least
        half_step = np.where(np.isinf(rounded) & np.isfinite(value), np.inf, half_step)
    margin = np.where(margin > 0, margin + half_step, _change(rounded, value))
    return Estimate(value, margin, estimate.least)


def estimate(
    program: Program, inputs: Mapping[Any, ArrayLike], notes: Collection[int] = ()
) -> dict[int, Estimate]:
    """Estimate each tensor that a graph stores, for an engine with these numerical notes."""
    known = {uid: Estimate(value, 0) for uid, value in program.read_sources(inputs).items()}
    with np.errstate(all="ignore"):
        for step in program.steps:
            given = {name: known[tensor.getId()] for name, tensor in step.reads.items()}
            if step.kind == "pointwise":
                results = _through_pointwise(step, given)
            else:
                results = _through_sums(step, given, notes)
            for name, tensor in step.writes.items():
                known[tensor.getId()] = _in_type(results[name], tensor.getDataType())
            for uid in program.finished_after(step):
                del known[uid]
    return {uid: known[uid] for uid in program.results}
