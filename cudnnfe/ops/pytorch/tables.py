"""Each operation's operator and autograd functions, and how to read their arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...runtime.gpu.adapters.pytorch import TYPE_NAMES
from ..arrays import Spec
from ..operation import OPERATIONS, TRANSIENT, Operation, Options


class _Functions(dict[str, Any]):
    """Operations that are not registered share one function, which takes the operation last."""

    shared: Callable[..., Any]

    def __missing__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: self.shared(*arguments, TRANSIENT[name])


# By an operation's name, three functions that take its tensors and then its options
OPERATORS: dict[str, Any] = {}
FUNCTIONS = _Functions()  # autograd without the dispatcher; the options are one tuple
TRANSFORMABLE: dict[str, Any] = {}  # the slower autograd function that torch.func needs


def spec_of(tensor: torch.Tensor) -> Spec:
    """Return a tensor's shape, type and strides."""
    return Spec(tuple(tensor.shape), TYPE_NAMES[tensor.dtype], tensor.stride())


def split(name: str, arguments: Sequence[Any]) -> tuple[Operation, tuple[Any, ...], Options]:
    """Return an operator's operation, tensors and options. The dispatcher leaves defaults out."""
    operation, declared = OPERATIONS[name], OPERATORS[name]._schema.arguments
    count = len(operation.arrays)
    given = (*arguments[count:], *(each.default_value for each in declared[len(arguments) :]))
    options = tuple(tuple(each) if isinstance(each, list) else each for each in given)
    return operation, tuple(arguments[:count]), options
