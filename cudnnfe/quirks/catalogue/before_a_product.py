"""Pointwise operations before a matmul or a convolution."""

from ...model.abi.dtypes import ELEMENTS
from ...model.editing import with_tensors
from ...model.kinds.convolution import Convolution
from ...model.kinds.matmul import Matmul
from ...model.kinds.pointwise import Pointwise
from ...model.node import Graph, Product
from ...model.numeric import np
from ...model.queries import with_mode
from ..fault import Suspect, fault, has_altered_relu

_TILE = 128  # the most terms that a matmul takes at a time


@fault(Product, 1, 2, 4, 7)
def product_after_a_selection(graph: Suspect[Product]) -> bool:
    """Before a matmul or a convolution, a selection is wrong if its mask has an input of its own.

    Run it as a graph of its own.
    """
    makers = (graph.writers.get(node.t.uid) for node in with_mode(graph.prologue, "BINARY_SELECT"))
    has_own_input = any(maker is None or maker.reads["x"].size == 1 for maker in makers)
    return len(graph.every(Product)) == 1 and has_own_input


@fault(Product, 4, 7, elusive=True)
def product_after_a_function_that_zero_spoils(graph: Suspect[Product]) -> bool:
    """Functions before a matmul or a convolution also run on zeros that fill a tile, as in 0 / 0.

    Run them as a graph of their own.
    """
    pads_a_tile = not isinstance(graph.main, Matmul) or graph.main.terms % _TILE
    only_pointwise = {type(node) for node in graph.prologue} == {Pointwise}
    if len(graph.every(Product)) > 1 or not pads_a_tile or not only_pointwise:
        return False
    # Run them on one element of the padding. There a scalar keeps its value, for which any will do.
    prologue = Graph(tuple(graph.prologue))
    tiny = with_tensors(prologue, lambda t: dict.fromkeys(("dims", "strides"), (1,) * t.rank))
    inputs = (t for t in graph.tensors.values() if t.uid not in tiny.writers)
    known = {t.uid: np.full(1, 1.25 if t.size == 1 else 0.0) for t in inputs}
    with np.errstate(all="ignore"):
        a, b = (tiny.run(known, graph.main.ports[name].uid) for name in graph.main.FACTORS)
        return bool(a * b != 0)


@fault(Matmul, 7)
def matmul_of_8_bits_after_a_selection(graph: Suspect[Matmul]) -> bool:
    """A selection before a matmul of 8-bit matrices is wrong in some layouts.

    Run it as a graph of its own.
    """
    narrow = graph.one_matmul and ELEMENTS[graph.main.a.dtype].bits == 8
    return narrow and bool(with_mode(graph.prologue, "BINARY_SELECT"))


@fault(Convolution, 3, 4, 7)
def convolution_after_a_relu_with_a_lower_clip(graph: Suspect[Convolution]) -> bool:
    """A ReLU before a convolution also raises the zeros of the padding to its lower clip.

    Run it as a graph of its own.
    """
    conv = graph.main.conv
    padded = "dx" in graph.main.ports or any((*conv.pre_paddings, *conv.post_paddings))
    return padded and any(relu.pw.relu_lower_clip for relu in with_mode(graph.prologue, "RELU_FWD"))


@fault(Convolution, 2)
def convolution_after_an_altered_relu(graph: Suspect[Convolution]) -> bool:
    """A ReLU between a scale and bias and a convolution ignores its slope and its clips.

    Run it as a graph of its own.
    """
    return has_altered_relu(graph.prologue)


@fault(Convolution, 4)
def convolution_after_widening_odd_channels(graph: Suspect[Convolution]) -> bool:
    """Before a convolution, a narrower tensor is misread unless its channels fill 16 bytes.

    Pad the channels, or give it the type of the convolution's factors.
    """
    factor_bits = ELEMENTS[graph.main.ports[graph.main.FACTORS[0]].dtype].bits
    operands = (t for t in graph.operands(graph.prologue) if t.rank > 1)
    sizes = ((t.dims[1], ELEMENTS[t.dtype].bits) for t in operands)
    return any(n > 1 and bits < factor_bits and n * bits % 128 for n, bits in sizes)
