"""Differentiate a call, for any framework: what to keep, and how to call the backward."""

from collections.abc import Callable, Sequence
from typing import Any

from ..model.abi.errors import NotSupportedError
from .arrays import Spec
from .operation import Operation, Options


cdef class BackwardWiring:
    """Which of a call's arrays and results its backward takes, and whose gradients it gives.

    `kept` has the places, among the arrays and then the results, of what the backward takes.
    `shown` counts the results that may have a gradient.
    """

    def __init__(
        self,
        operation: Operation,
        arrays: Sequence[Spec | None],
        options: Options,
        results: Sequence[Spec | None],
    ) -> None:
        self._operation, self._arrays, self._options = operation, arrays, options
        self._results, self._chosen = results, {}
        names = (*operation.arrays, *operation.results)
        taken = operation.gradient.backward.arrays if operation.gradient else ()
        self._required = len(operation.gradient.backward.required) if operation.gradient else 0
        self.kept = [place for place, name in enumerate(names) if name in taken]
        self.shown = len(operation.results) - operation.saved
        shown = operation.results[: self.shown]
        known = [*(names[place] for place in self.kept), *(f"d{name}" for name in shown)]
        self._sources = [known.index(name) if name in known else -1 for name in taken]
        self._untaken = [
            place
            for place, result in enumerate(results[: self.shown])
            if len(self.kept) + place not in self._sources and result and "float" in result.dtype
        ]

    cdef tuple choose(self, tuple needed):
        """Return the backward, its options, and where each array's gradient is in its results."""
        if (chosen := self._chosen.get(needed)) is None:
            chosen = self._chosen[needed] = self._choose(needed)
        return chosen

    def _choose(self, needed: tuple[bool, ...]) -> tuple[Operation, Options, list[int]]:
        operation, options = self._operation, self._options
        if operation.gradient is None:
            raise NotSupportedError(operation.lacks_derivative())
        backward, shared, options_for = operation.gradient
        names = [name for name, wanted in zip(operation.arrays, needed, strict=False) if wanted]
        if options_for:
            named = zip(operation.arrays, self._arrays, strict=True)
            options = options_for({name: each for name, each in named if each}, names, options)
        given = {name: f"d{shared.get(name, name)}" for name in names}
        places = {name: place for place, name in enumerate(backward.results)}
        return backward, options, [places.get(given.get(x, ""), -1) for x in operation.arrays]

    def gradients(
        self,
        kept: Sequence[Any],
        incoming: Sequence[Any],
        needed: tuple[bool, ...],
        call: Callable[[Operation, tuple[Any, ...], Options, None], Sequence[Any]],
        zeros: Callable[[Spec], Any],
    ) -> list[Any]:
        """Return each array's gradient, or None. One that comes in may be None, for zeros."""
        backward, options, places = self.choose(needed)
        results = call(backward, self.arrays(kept, incoming, zeros, ()), options, None)
        return [None if place < 0 else results[place] for place in places]

    cdef tuple arrays(self, kept, incoming, zeros, tuple others):
        """Return the backward's arrays. One that it must have is `zeros(spec, *others)` if None."""
        cdef Py_ssize_t place
        for place in self._untaken:
            if incoming[place] is not None:
                name = self._operation.results[place]
                raise NotSupportedError(
                    f"the output {name!r:.60} has a gradient, and the backward takes no "
                    f"{'d' + name!r:.60}: give it that input, or detach the output"
                )
        cdef list known = [*kept, *incoming, None]
        cdef list arrays = [known[place] for place in self._sources]
        for place in range(self._required):
            if arrays[place] is None:
                arrays[place] = zeros(self._results[self._sources[place] - len(kept)], *others)
        return tuple(arrays)
