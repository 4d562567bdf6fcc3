"""Any program, or any function that writes one, as a function of arrays."""

from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from inspect import signature
from numbers import Number
from typing import Any, NamedTuple, TypeVar

from ..frontend.sketch import Sketch
from ..model.abi.dtypes import is_whole
from ..model.abi.errors import BadParamError
from ..model.editing import with_tensors
from ..model.kinds.sdpa import Attention
from ..model.layout import order_of, packed_strides
from ..model.node import Graph, Node, Product, tensors_of
from ..runtime.gpu.arrays import layout_of
from .arrays import DATA_TYPES, FLOATS, Spec
from .derived import with_derived_backward
from .empty import STAND_IN_SIZES, with_empty_results
from .frameworks import apply, as_type, autocast_type, is_tensor, untraced
from .operation import Operation, register, transient
from .options import read_integer, read_real
from .wrapped import Wrapped, with_backward

MAX_BUILT = 256  # kinds of call that one function keeps
N = TypeVar("N", bound=Node)
_Run = Callable[[dict[str, Any]], Any]  # takes a call's arguments by name


def _fitted(array: Any, wanted: Spec) -> Any:
    """Give an array its tensor's axes of 1, which a plan overlooks, and under autocast its type."""
    if wanted.dtype in FLOATS and autocast_type(array):
        array = as_type(array, wanted.dtype)
    given = tuple(getattr(array, "shape", wanted.shape))
    same = [n for n in given if n != 1] == [n for n in wanted.shape if n != 1]
    # Of a tensor itself, the compiler of PyTorch 2.7 says that it has no such method.
    can_reshape = given != wanted.shape and same and hasattr(type(array), "reshape")
    return array.reshape(wanted.shape) if can_reshape else array


def _of_program(first: Wrapped, operation: Operation) -> Callable[..., Any]:
    names, specs = (*first.arrays, *first.numbers), [*first.arrays.values()]
    whole, count = (
        [is_whole(x.layout.data_type) for x in first.numbers.values()],
        len(first.results),
    )

    def function(*arguments: Any, **by_name: Any) -> Any:
        rest = names[len(arguments) :]
        if len(arguments) > len(names) or set(rest) != set(by_name):
            raise TypeError(f"the program takes {', '.join(names):.400}, each once")
        given = (*arguments, *[by_name[each] for each in rest])
        arrays = tuple([_fitted(array, spec) for array, spec in zip(given, specs)])  # noqa: B905
        numbers = zip(names[len(specs) :], given[len(specs) :], whole)  # noqa: B905
        options = tuple([(read_integer if w else read_real)(n, x) for n, x, w in numbers])
        results = apply(operation, arrays, options, None)
        return tuple(results[:count]) if count > 1 else results[0]

    function.__doc__ = f"Compute {', '.join(first.results)} from {', '.join(names)}."
    return function


class _Autocast(Sketch):
    """A sketch whose products take their factors in autocast's type, as PyTorch's do."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self._narrow = DATA_TYPES[dtype]

    def _add(self, kind: type[N], /, **ports: Any) -> N:
        factors = kind.FACTORS if issubclass(kind, Product) else "qkv" * issubclass(kind, Attention)
        others = {DATA_TYPES[each] for each in FLOATS} - {self._narrow}
        for name in factors:
            if getattr(ports.get(name), "stored_type", None) in others:
                ports[name] = self.cast(ports[name], self._narrow)
        return super()._add(kind, **ports)


class _Constant(NamedTuple):
    """An argument that is no array. `shown` tells 1 from 1.0 and True, and 0.0 from -0.0."""

    value: Any
    shown: str


def _described(name: str, value: Any) -> Spec | _Constant:
    """Give all that a sketch depends on. An array counts as dense, in the order of its axes."""
    if value is None or isinstance(value, (Number, str, tuple, Enum)):
        return _Constant(value, repr(value))
    if is_tensor(value):
        shape, strides, dtype = value.shape, value.stride(), str(value.dtype).removeprefix("torch.")
    elif hasattr(value, "aval"):  # JAX's, which has no strides
        shape, strides, dtype = value.shape, packed_strides(value.shape), str(value.dtype)
    else:
        shape, strides, dtype, _ = layout_of(value, name)
    if dtype not in DATA_TYPES:
        raise BadParamError(f"{name} is {dtype}, for which cuDNN has no data type")
    dims, steps = (tuple(map(int, each)) or (1,) for each in (shape, strides))
    return Spec(dims, dtype, packed_strides(dims, order_of(dims, steps)))


class _Call(NamedTuple):
    """A function that writes a sketch, and all that the sketch depends on."""

    write: Callable[..., Any]
    narrow: str  # autocast's type, or ""
    by_place: int  # how many of the arguments are positional
    arguments: tuple[tuple[str, Spec | _Constant], ...]

    def written(self, size: int = 0) -> tuple[Sketch, list[Any], bool]:
        """Return the sketch, its results and whether they are a tuple. Empty axes get a size."""
        s, given = _Autocast(self.narrow) if self.narrow else Sketch(), {}
        for name, x in self.arguments:
            if isinstance(x, _Constant):
                given[name] = x.value
            else:
                dims, strides = [n or size for n in x.shape], None if 0 in x.shape else x.strides
                given[name] = s.input(name, dims, DATA_TYPES[x.dtype], strides=strides)
        by_name = dict([*given.items()][self.by_place :])
        made = self.write(s, *[*given.values()][: self.by_place], **by_name)
        several = isinstance(made, (tuple, list))
        results = [
            s._own(x, "what the wrapped function returns") for x in (made if several else [made])
        ]
        return s, [s.output(f"result {place}", x) for place, x in enumerate(results)], several


def _without_unused(graph: Graph) -> Graph:
    """Copy the operations on which an output depends. A function may compute more than it uses."""
    used, nodes = {each.uid for each in graph.stored}, []
    for node in reversed(graph.nodes):
        if any(each.uid in used for each in node.writes.values()):
            nodes.append(node)
            used |= {each.uid for each in tensors_of([node])}
    return with_tensors(Graph(tuple(reversed(nodes)), graph.flags), lambda _: {"sketch": None})


def _on_arrays(call: _Call) -> _Run:
    s, results, several = call.written()
    first, known = Wrapped(_without_unused(s._graph)), dict(call.arguments)
    for name in (x for x in (*first.arrays, *first.numbers) if x.removesuffix(".T") not in known):
        raise BadParamError(f"wrap: the function adds the input {name!r:.60}: make it an argument")
    function = _of_program(first, transient(with_derived_backward(first)))
    places = [[*first.results].index(f"result {place}") for place in range(len(results))]

    def run(given: dict[str, Any]) -> Any:
        # `Sketch.attention` may take the transpose of k as an input of its own.
        found = function(
            *[given[x] if x in given else given[x[:-2]].swapaxes(2, 3) for x in first.arrays]
        )
        chosen = [found[place] for place in places] if len(first.results) > 1 else [found]
        return tuple(chosen) if several else chosen[0]

    return run


def _on_empty_arrays(call: _Call) -> _Run:
    """A tensor cannot be empty, so the results' shapes are found from those for other sizes."""
    _, trials, (several, *_) = zip(*map(call.written, STAND_IN_SIZES), strict=True)
    arrays = {name: x for name, x in call.arguments if isinstance(x, Spec)}
    operation = transient(with_empty_results([*arrays.values()], trials))

    def run(given: dict[str, Any]) -> Any:
        found = apply(operation, tuple(_fitted(given[n], x) for n, x in arrays.items()), (), None)
        return tuple(found) if several else found[0]

    return run


def _of_function(write: Callable[..., Any]) -> Callable[..., Any]:
    parameters = [x.name for x in signature(write).parameters.values() if x.kind < x.VAR_POSITIONAL]

    @lru_cache(MAX_BUILT)
    def built(*fields: Any) -> _Run:
        call = _Call(write, *fields)
        is_empty = any(isinstance(x, Spec) and 0 in x.shape for _, x in call.arguments)
        return _on_empty_arrays(call) if is_empty else _on_arrays(call)

    def function(*arguments: Any, **options: Any) -> Any:
        names = (
            *parameters[1:],
            *(f"argument {n}" for n in range(len(parameters) - 1, len(arguments))),
        )
        given = dict(zip(names, arguments, strict=False), **options)
        if len(given) < len(arguments) + len(options):
            raise TypeError("the wrapped function is given an argument twice")
        narrow = max(map(autocast_type, given.values()), default="")
        described = tuple((name, _described(name, value)) for name, value in given.items())
        return built(narrow, len(arguments), described)(given)

    called = untraced(function)
    for name in "__doc__", "__module__", "__name__", "__qualname__":  # by which pickle finds it
        setattr(called, name, getattr(write, name, getattr(called, name)))
    return called


def wrap(program: Any, backward: Any = None) -> Callable[..., Any]:
    """Return a function that runs a program on any library's arrays, and allocates its results.

    The function takes the inputs by name, or in the order in which the graph first reads them, and
    then its by-value numbers. It returns the output, or a tuple of them. PyTorch and JAX
    differentiate it.

    program: a Program, or a sketch or a graph, which is built for the GPU that it is called on. Or
        a function that takes a Sketch and then the call's arguments, with a tensor for each array,
        and returns a tensor or a tuple of them. It is called for each new set of shapes and types.
    backward: a program to use in place of the derived one. It may take the first's inputs and
        outputs under their names, and "dy" for the gradient of an output "y". It gives "dx" for
        an input "x".
    """
    if not callable(program):
        first = Wrapped(program)
        whole = with_derived_backward(first) if backward is None else with_backward(first, backward)
        return _of_program(first, register(whole))
    if backward is not None:
        raise TypeError("wrap derives the backward of a function: to give one, wrap a Sketch")
    return _of_function(program)
