"""The memory of traced arrays: a list of what to store where, in an order that is right."""

from collections.abc import Callable, Hashable
from functools import partial
from math import prod

import numpy as np

from ...model.abi.enums import cudnnDataType_t
from ...model.abi.errors import NotSupportedError
from ...model.layout import Dims, ceiling
from ...model.tensor import Tensor
from . import scalars
from .fusion import Fixed
from .memory import Index, Store, constant_in, load, located, scratch
from .scalars import SUM, Reducer
from .terms import Kind, Term, term, unraveled, variable
from .threads import splits_for
from .traced import LARGE, Traced

_LOOPED = 8  # elements: up to so many, each thread does its own reduction
_SHORT_RUN = 64  # elements: fewer neighbours than this are reduced last
_SAMPLES = 8
_FULL_GPU = 1 << 15  # results, from which each may have a thread of its own


class Recording:
    """`units` counts the GPU's multiprocessors. `matmul` may give a product, or None."""

    def __init__(self, units: int, matmul: Callable[[Traced, Traced], Traced | None]) -> None:
        self.units, self._matmul = units, matmul
        self.steps: list[Store | Fixed] = []
        self._known: dict[Hashable, Traced] = {}  # so that nothing is stored twice

    def reading(self, tensor: Tensor, precision: Kind = Kind.FLOAT) -> Traced:
        """Return the array that a tensor's memory holds."""
        if tensor.by_value and tensor.size > 1 and tensor.constant is None:
            raise NotSupportedError(f"{tensor} has several elements, and is passed by value")

        def element(index: Index, mask: Term) -> Term:
            if tensor.constant is not None:
                return constant_in(tensor)
            return load(tensor, *located(tensor, index, mask))

        array = Traced(self, tensor.shape, element, {}, precision)
        array.dtype = tensor.dtype
        return array

    def store(self, x: Traced, tensor: Tensor) -> None:
        """Write an array to a tensor of its shape."""
        self.steps.append(Store(tensor, x.shape, x.term))

    def stored(
        self, x: Traced, order: Dims | None = None, dtype: cudnnDataType_t | None = None
    ) -> Traced:
        """Write an array to the workspace, by default as its inputs lie, and read it from there."""
        order = x.order if order is None else order
        dtype = next(
            each for each in (dtype, x.dtype, scalars.type_for(x.term)) if each is not None
        )
        lying = x.transpose(order)
        key = lying.at(unraveled(variable(0, lying.size), lying.shape)), lying.size, dtype
        if (known := self._known.get(key)) is not None:
            back = known.reshape(lying.shape).transpose(np.argsort(order).tolist())
            return back.in_precision(x.precision)
        self.store(x, tensor := scratch(dtype, x.shape, order))
        array = self.reading(tensor, x.precision)
        self._known[key] = array.transpose(order)
        return array

    def _first_axes(self, x: Traced, axes: Dims) -> tuple[Dims, int]:
        """Choose the axes that the first kernel reduces, and into how many parts it splits them."""
        order = [axis for axis in x.order if x.shape[axis] > 1]
        outer = list(order)
        while outer and outer[-1] in axes:
            outer.pop()
        first = tuple(axis for axis in axes if axis in outer)
        run, length = (
            prod(x.shape[axis] for axis in each) for each in (order[len(outer) :], first)
        )
        if run >= _SHORT_RUN or length <= _LOOPED or x.size < LARGE:
            first, length = axes, run * length
        return first, splits_for(x.size // length, length, order[-1] not in first, self.units)

    def reduced(self, x: Traced, reducer: Reducer, axes: Dims) -> Traced:
        """Reduce some axes, which are then gone."""
        if prod(x.shape[axis] for axis in axes) <= _LOOPED:
            return x.looped(reducer, axes)
        first, splits = self._first_axes(x, axes)
        kept = [axis for axis in range(x.ndim) if axis not in first]
        length = prod(x.shape[axis] for axis in first)
        value, bounds = scalars.accumulated(x.term, reducer, length, x.precision)
        if (key := (value, x.shape, first, reducer)) not in self._known:
            dtype = scalars.type_for(term("total", value.kind, bounds=bounds))
            order = 0, *(1 + kept.index(axis) for axis in x.order if axis in kept)
            target = scratch(dtype, [splits, *(x.shape[axis] for axis in kept)], order)
            self.steps.append(Store(target, x.shape, value, reducer, first, splits))
            self._known[key] = self.reading(target)
        rest = 0, *(1 + kept.index(axis) for axis in axes if axis in kept)
        return self.reduced(self._known[key].in_precision(x.precision), reducer, rest)

    def variance(self, x: Traced, axes: Dims) -> Traced:
        """Give the variance. Where the mean takes kernels of its own, x is read once for both."""
        ones = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        first, splits = self._first_axes(x, axes) if x.size >= LARGE else (axes, 1)
        if splits == 1 and all(x.shape[axis] == 1 for axis in axes if axis not in first):
            centred: Traced = x - x.mean(axes).reshape(ones)
            return centred.times(centred).mean(axes)
        # Distances from a guess at the mean are small, so their two moments do not cancel.
        longest = max(axes, key=x.shape.__getitem__)
        ranges = dict.fromkeys(axes, slice(1))
        ranges[longest] = slice(None, None, ceiling(x.shape[longest], _SAMPLES))
        samples = x[tuple(ranges.get(axis, slice(None)) for axis in range(x.ndim))]
        guess = samples.mean(axes).reshape(ones)
        distance = x.mapped(partial(scalars.call, "subtract"), x, guess, reuses=False)
        mean = distance.mean(axes)
        spread: Traced = distance.times(distance).mean(axes) - mean * mean
        return spread.clip(0)

    def summed(self, products: Traced, axes: Dims) -> Traced:
        """Add up the products of a convolution or a matmul, or a window."""
        length = prod(products.shape[axis] for axis in axes)
        apart = length <= _SHORT_RUN or products.size // length >= _FULL_GPU
        return products.looped(SUM, axes) if apart else self.reduced(products, SUM, axes)

    def multiplied(self, a: Traced, b: Traced) -> Traced:
        """Do `a @ b`."""
        product = self._matmul(a, b)
        return self.plainly_multiplied(a, b) if product is None else product

    def plainly_multiplied(self, a: Traced, b: Traced) -> Traced:
        """Do that in a kernel of ours."""
        products = a[..., None] * b[..., None, :, :]
        return self.summed(products, (products.ndim - 2,))
