"""The generator `std::mt19937`, as a list of its state, and whole numbers as g++ draws them."""

from random import Random

_WORD = 1 << 32


def mt19937(seed: int = 5489) -> list[int]:
    """Return the state of a new generator: 624 words, and how many of them are used."""
    words = [seed % _WORD]
    for place in range(1, 624):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + place) % _WORD)
    return [*words, 624]


def draw(state: list[int]) -> int:
    """Give a generator's next 32 bits. Python's own generator is the same one."""
    (generator := Random(0)).setstate((3, tuple(state), None))
    word = generator.getrandbits(32)
    state[:] = generator.getstate()[1]
    return word


def uniform_int(ends: tuple[int, int], state: list[int]) -> int:
    """Draw as `std::uniform_int_distribution` does, from both ends and at most 2³² numbers."""
    if not 0 < (count := ends[1] - ends[0] + 1) <= _WORD:
        raise ValueError(f"cannot draw from {ends[0]} to {ends[1]}")
    while (product := draw(state) * count) % _WORD < _WORD % count:
        pass
    return ends[0] + product // _WORD
