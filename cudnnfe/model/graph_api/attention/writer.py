"""The parts that attention's forward and backwards share, as nodes."""

from __future__ import annotations

from math import log
from typing import TYPE_CHECKING, Any

from ...abi.frontend_enums import DataType_t, ReductionMode_t, RngDistribution_t
from ...layout import Dims, packed_strides
from ..elementwise import Block_scale_dequantize_attributes, Reduction_attributes, Rng_attributes
from ..moves import Reshape_attributes
from ..products import Matmul_attributes
from ..table import single
from ..tensor import NOT_SET, Tensor_attributes
from . import scores
from .scores import INT32, Pointer, virtual

if TYPE_CHECKING:
    from ..lowering import Lowering
    from .attributes import Attention, Modifier


def dense(x: Tensor_attributes, dims: Dims) -> Tensor_attributes:
    """Give a tensor dims, and row-major strides."""
    x.dim, x.stride = dims, packed_strides(dims)
    return x


def swapped(sizes: Dims) -> Dims:
    """Exchange the last two of four."""
    return (*sizes[:2], sizes[3], sizes[2])


class Writer:
    """Writes one attention node into a graph of its own.

    cuDNN finds attention by its pattern, and then computes what the pattern stands for. In a few
    places that is not what the operations say, and there a portable graph says what is meant.
    """

    def __init__(self, a: Attention, lowering: Lowering) -> None:
        self.a, self.lowering, self.graph = a, lowering, lowering.new_graph(a._context)
        self.scores, self.rows = a._scores, (*a._scores[:3], 1)
        self.lengths = {"q": a._get("SEQ_LEN_Q"), "k": a._get("SEQ_LEN_KV"), "-": None}
        value = a.attn_scale_value
        self.scale = a._get("Attn_scale") if value is None else Tensor_attributes(value)

    def apply(self, mode: str, *operands: Pointer, **options: Any) -> Tensor_attributes:
        """Add a pointwise node."""
        return scores.apply(self.graph, mode, *operands, **options)

    def times(self, x: Tensor_attributes, *factors: Pointer) -> Tensor_attributes:
        """Multiply by each factor that is there."""
        for factor in filter(None, factors):
            x = self.apply("MUL", x, factor)
        return x

    def descaled(self, x: Tensor_attributes, *names: str) -> Tensor_attributes:
        """Multiply by FP8's factors of some matrices. MXFP8 applies its own as it loads them."""
        ports = () if self.a._has_block_scales else (f"Descale_{name}" for name in names)
        return self.times(x, *map(self.a._get, ports))

    def reduced(self, mode: str, x: Tensor_attributes, into: Pointer = None) -> Tensor_attributes:
        """Add a reduction, by default of each row."""
        into = into or dense(virtual(), self.rows)
        node = Reduction_attributes().set_mode(ReductionMode_t[mode])
        self.graph._join(node, {"X": x}, {"Y": into})
        return into

    def product(
        self, a: Pointer, b: Pointer, sides: str, into: Pointer = None
    ) -> Tensor_attributes:
        """Add a matmul. `sides` says for M, N and K whether it counts queries, keys or neither."""
        sizes = {f"{n}_override": self.lengths[x] for n, x in zip("MNK", sides, strict=True)}
        into = into or virtual()
        self.graph._join(Matmul_attributes(), {**sizes, "A": a, "B": b}, {"C": into})
        return into

    def narrowed(self, x: Tensor_attributes, descales: tuple[str, str], result: str) -> None:
        """Write a product of two FP8 matrices into a result, and its largest magnitude too."""
        a = self.a
        x = self.times(x, *(a._at(f"Descale_{name}") for name in descales))
        self.apply("MUL", x, a._at(f"Scale_{result}"), into=a._at(result))
        self.reduced("AMAX", x, a._at(f"Amax_{result}"))

    def reshaped(self, x: Tensor_attributes, into: Tensor_attributes) -> Tensor_attributes:
        """Add a reshape."""
        self.graph._join(Reshape_attributes(), {"X": x}, {"Y": into})
        return into

    def restrided(self, x: Tensor_attributes, dims: Dims, strides: Dims) -> Tensor_attributes:
        """Read an input's memory in another layout. The engines take no operation for that."""
        view = Tensor_attributes(x).clear_uid()
        view.dim, view.stride = dims, strides
        if self.lowering.is_portable or not self.lowering.is_given(x):
            return self.reshaped(x, view.set_is_virtual(True).set_name(""))
        self.lowering.add_view(view, x, 0)
        return view

    def turned(self, port: str) -> Tensor_attributes:
        """Give an input's transpose."""
        x = self.a._at(port)
        return self.restrided(x, swapped(x.dim), swapped(x.stride))

    def transposed(self, x: Tensor_attributes, held: DataType_t = NOT_SET) -> Tensor_attributes:
        """Give the transpose of what has a number for each score."""
        if self.lowering.is_portable:
            dense(x, self.scores)
        y = virtual(held)
        y.dim, y.stride = swapped(self.scores), swapped(packed_strides(self.scores))
        return self.reshaped(x, y)

    def loaded(self, port: str, turned: bool = False) -> Tensor_attributes:
        """Give a matrix as a matmul takes it."""
        load = self.turned if turned else self.a._at
        if not self.a._has_block_scales:
            return load(port)
        return self.dequantized(load(port), load(f"Descale_{port}"))

    def dequantized(self, x: Tensor_attributes, scale: Tensor_attributes) -> Tensor_attributes:
        """Apply MXFP8's scales. C++ states blocks on the last axis, wherever they are."""
        blocks = [32] if self.lowering.is_portable else [1, 32]
        node, y = Block_scale_dequantize_attributes().set_block_size(blocks), virtual()
        self.graph._join(node, {"X": x, "scale": scale}, {"Y": y})
        return y

    def drawn(self, probability: float) -> Tensor_attributes:
        """Draw a 1, with some probability, for each score that dropout keeps."""
        node = Rng_attributes().set_distribution(RngDistribution_t.BERNOULLI)
        kept = self.a._get("RNG_DUMP") or dense(virtual(), self.scores)
        state = {port: self.a._at(port) for port in ("Seed", "Offset")}
        self.graph._join(node.set_bernoulli_probability(probability), state, {"Y": kept})
        return kept

    def rescale(self) -> Tensor_attributes:
        """Give the factor of what dropout keeps, as arithmetic in FLOAT gives it."""
        return Tensor_attributes(single(1 / single(1 - (self.a.dropout_probability or 0))))

    # The changes of the scores

    def modified(self, function: Modifier | None, x: Tensor_attributes) -> Tensor_attributes:
        """Call the user's function, if there is one."""
        if function is None:
            return x
        own = self.lowering.new_graph(self.a._context)
        if not isinstance(result := function(own, x), Tensor_attributes):
            raise TypeError(f"a score modifier must return a tensor, not {type(result).__name__}")
        self.graph._nodes += own._nodes
        return result

    def biased(self, x: Tensor_attributes) -> Tensor_attributes:
        """Apply the score modifier, the bias and ALiBi."""
        x = self.modified(self.a.score_mod, x)
        if bias := self.a._get("Bias"):
            x = self.apply("ADD", x, bias)
        if self.a.alibi_mask:
            row, column = scores.indices(self.graph, x, INT32)
            distance = self.apply("SUB", column, row, gives=INT32, compute=INT32)
            x = self.apply("ADD", x, self.apply("MUL", distance, self.a._slopes or self._slopes(x)))
        return x

    def _slopes(self, x: Tensor_attributes) -> Tensor_attributes:
        """ALiBi's are 2^(-8 n / m), where m heads count n = 1, 2, ... and the rest 0.5, 1.5, ..."""
        heads = self.scores[1]
        m = 1 << heads.bit_length() - 1
        if not self.lowering.is_portable:
            steps = (n + 1 if n < m else n - m + 0.5 for n in range(heads))
            slopes = dense(Tensor_attributes().set_name("alibi_slopes"), (1, heads, 1, 1))
            self.lowering.constants[slopes] = [2 ** (-8 * n / m) for n in steps]
            return slopes.set_data_type(DataType_t.FLOAT)

        def step(mode: str, *operands: Any, **options: Any) -> Tensor_attributes:
            tensors = (Tensor_attributes(y) if type(y) is float else y for y in operands)
            wide = DataType_t.FLOAT
            return self.apply(mode, *tensors, gives=wide, compute=wide, **options)

        head = step("GEN_INDEX", x, axis=1)
        back = step("MUL", step("FLOOR", step("DIV", head, float(m))), m + 0.5)
        return step("EXP", step("MUL", step("SUB", step("ADD", head, 1.0), back), -8 * log(2) / m))

    def padded(self, x: Tensor_attributes) -> Tensor_attributes:
        """Mask what lies beyond each entry's lengths."""
        return scores.padding_mask(self.graph, x, self.lengths["k"], self.lengths["q"])

    def banded(self, x: Tensor_attributes) -> Tensor_attributes:
        """Apply the causal mask and the window."""
        a, lengths = self.a, (self.lengths["q"], self.lengths["k"])
        band = a.diagonal_alignment, a.left_bound, a.right_bound, self.scores[2], self.scores[3]
        totals = a._get("CU_SEQ_LEN_Q"), a._get("CU_SEQ_LEN_KV")
        return scores.sliding_window_mask(self.graph, x, *band, *lengths, *totals)
