"""Seeded inputs that make sense for the port that reads them."""

from collections.abc import Callable

from ..abi.dtypes import is_whole
from ..kinds.sdpa import Attention
from ..node import Drawing
from ..numeric import Array, limits, np, stored
from ..tensor import Tensor
from .evaluation import Schedule
from .flash import usual_numbers

Plain = Callable[[Tensor, int], Array]  # draws so many numbers that need no special sense
_PERIOD = 1_000_003  # larger tensors repeat, with a prime period so that no two rows agree
_MOST_SCORES = 1 << 22  # of attention whose result is computed, as an input for its backward


def usual(random: np.random.Generator, tensor: Tensor, size: int) -> Array:
    """Draw normal numbers, or small whole ones."""
    if is_whole(tensor.dtype):
        return random.integers(max(limits(tensor.dtype).min, -4), 5, size)
    return random.standard_normal(size)


def repeated(pattern: Array, tensor: Tensor) -> Array:
    """Fill a tensor with a pattern. Along an axis with a stride of 0, memory holds one value."""
    whole = np.resize(pattern, tensor.shape)
    held = whole[tuple(slice(None if step else 1) for step in tensor.strides)]
    return whole if held.shape == whole.shape else np.broadcast_to(held, whole.shape).copy()


def patterns(
    schedule: Schedule, given: dict[int, Array], seed: int, plain: Plain | None = None
) -> dict[int, Array]:
    """Draw the inputs that are neither given nor constant, each in its type and to be repeated."""
    found, numbers = dict(given), usual_numbers(schedule.nodes)

    def pattern(uid: int) -> Array:
        if uid not in found:
            implied = schedule.implied(uid)
            values = draw(uid) if implied is None else implied.flat[:1]
            found[uid] = stored(values, schedule.tensors[uid].dtype)
        return found[uid]

    def draw(uid: int) -> Array:
        tensor, (node, port) = schedule.tensors[uid], schedule.sources[uid]
        random, size = np.random.default_rng([seed, uid]), min(tensor.size, _PERIOD)

        def other(name: str) -> Array | None:
            held = node.reads.get(name)
            is_long = isinstance(node, Attention) and node.scores > _MOST_SCORES
            if held is None or held.uid not in schedule.sources or is_long:
                return None
            return repeated(pattern(held.uid), held).astype(np.float64)

        if uid in numbers:
            return np.resize(numbers[uid], size)
        if (values := node.draw(port, Drawing(random, size, other))) is not None:
            return values
        if "BOOLEAN" in tensor.dtype.name:
            return random.integers(0, 2, size)
        if size == 1 and not is_whole(tensor.dtype):  # a scale near 0 would hide every error
            return random.uniform(0.5, 2, size)
        return plain(tensor, size) if plain else usual(random, tensor, size)

    wanted = (uid for uid, (_, port) in schedule.sources.items() if port != "drawn")
    wanted = (uid for uid in wanted if schedule.tensors[uid].constant is None)
    return {uid: pattern(uid) for uid in wanted if uid not in given}


def complete(
    schedule: Schedule, given: dict[int, Array], seed: int, plain: Plain | None = None
) -> dict[int, Array]:
    """Add those to some inputs, at their full size."""
    drawn = patterns(schedule, given, seed, plain).items()
    return given | {uid: repeated(pattern, schedule.tensors[uid]) for uid, pattern in drawn}
