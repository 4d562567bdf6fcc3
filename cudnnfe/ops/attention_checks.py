"""Whether the arrays of `attention` fit each other and its options."""

from collections.abc import Mapping

from ..model.abi import enums as c
from ..model.abi.errors import BadParamError, NotSupportedError
from ..model.attention import limits
from ..model.attention.options import BOTTOM_RIGHT, TOP_LEFT, Problem, Settings, settings
from ..model.layout import packed_strides
from ..model.tensor import Tensor
from ..runtime.native.library import get_backend_version
from .arrays import (
    ALIGNMENT,
    BFLOAT16,
    DATA_TYPES,
    FLOAT,
    FLOATS,
    HALF,
    Shape,
    Spec,
    check_axes,
    expect,
)
from .attention_plan import BY_HEAD
from .attention_steps import FACTORS, INT32
from .operation import Options

FP8 = ("float8_e4m3fn", "float8_e5m2")
_LONGEST = 2**30
_DENSE_AXES = "batch", "heads", "length", "width"
_PACKED_AXES = "tokens", "heads", "width"
_PAGED_AXES = "pages", "heads", "page size", "width"


class Checked:
    """A call whose arguments fit. Its sizes may be symbols, so it takes few decisions on them."""

    def __init__(self, arrays: Mapping[str, Spec], options: Options) -> None:
        self.arrays, (scale, causal, *others, most_q, most_kv) = arrays, options
        self.how = settings(scale, causal or False, *others)
        self.packed, self.paged = "cu_seq_len_q" in arrays, "page_table" in arrays
        self._check_matrices()
        self.most = self._length("q", "q", most_q), self._length("kv", "k", most_kv)
        self.scores = self.batch, arrays["q"].shape[1], *self.most
        self.result = *arrays["q"].shape[:-1], arrays["v"].shape[-1]
        self._check_others()
        self.how = self._plainest()

    def _check_matrices(self) -> None:
        arrays = self.arrays
        q, k, v = (arrays[name] for name in "qkv")
        axes = _PACKED_AXES if self.packed else _DENSE_AXES
        check_axes("q", q, *axes)
        expect("q", q, q.shape, HALF, BFLOAT16, *FP8)
        for name in "kv":
            check_axes(name, arrays[name], *(_PAGED_AXES if self.paged else axes))
        outer = k.shape[0] if self.packed or self.paged else q.shape[0]
        expect("k", k, (outer, *k.shape[1:-1], q.shape[-1]), q.dtype)
        expect("v", v, (*k.shape[:-1], v.shape[-1]), q.dtype)
        if q.shape[1] and (not k.shape[1] or q.shape[1] % k.shape[1]):
            raise BadParamError(f"q's {q.shape[1]} heads are no multiple of k's {k.shape[1]}")
        self.batch = q.shape[0]
        if self.packed:
            check_axes("cu_seq_len_q", arrays["cu_seq_len_q"], "batch + 1")
            self.batch = max(arrays["cu_seq_len_q"].shape[0] - 1, 0)

    def _length(self, side: str, name: str, most: int | None) -> int:
        """Check one side's lengths, and return the most that a sequence has."""
        x, paged = self.arrays[name], self.paged and side == "kv"
        lengths, totals = (self.arrays.get(f"{each}seq_len_{side}") for each in ("", "cu_"))
        expect(f"seq_len_{side}", lengths, (self.batch,), INT32)
        expect(f"cu_seq_len_{side}", totals, (self.batch + 1,), INT32)
        if self.packed and not paged:
            if lengths or not totals or most is None or most < 0:
                raise BadParamError(
                    f"packed sequences want cu_seq_len_{side} and a max_seq_len_{side} of 0 or "
                    f"more, and no seq_len_{side}"
                )
            most = most or 1  # so that the GPU still looks for a sequence that is too long
        elif totals or most is not None:
            raise BadParamError(
                f"cu_seq_len_{side} and max_seq_len_{side} are for packed sequences, which "
                f"{name} does not hold"
            )
        elif paged:
            table = self.arrays["page_table"]
            check_axes("page_table", table, "batch", "pages of a sequence")
            expect("page_table", table, (self.batch, table.shape[1]), INT32)
            if not lengths:
                raise BadParamError("a page_table wants seq_len_kv")
            most = table.shape[1] * x.shape[2]
        else:
            most = x.shape[2]
        if most > _LONGEST:
            raise NotSupportedError(f"attention takes at most {_LONGEST:,} rows of {name}")
        return most

    def _check_others(self) -> None:
        arrays, dtype = self.arrays, self.arrays["q"].dtype
        if bias := arrays.get("bias"):
            if self.packed:
                raise NotSupportedError("attention takes no bias with packed sequences")
            axes = zip(bias.shape[::-1], self.scores[::-1], strict=False)
            if len(bias.shape) > 4 or any(own != whole and own != 1 for own, whole in axes):
                raise BadParamError(
                    f"bias has shape {list(bias.shape)}, and must broadcast to {list(self.scores)}"
                )
            expect("bias", bias, bias.shape, *FLOATS if dtype in FP8 else [dtype])
        if self.how.dropout and "seed" not in arrays:
            raise BadParamError(
                "dropout wants a seed: two 32-bit integers on the GPU, or a JAX key"
            )
        expect("seed", arrays.get("seed"), (2,), INT32, "uint32")
        for name in BY_HEAD:
            expect(name, arrays.get(name), self.scores[1:2], *FLOATS)
        for name in (each for each in FACTORS if each in arrays):
            if dtype not in FP8:
                raise BadParamError(f"{name} is for FP8, and q is {dtype}")
            expect(name, arrays[name], (1,) * len(arrays[name].shape), FLOAT)

    def _plainest(self) -> Settings:
        """Do without the bottom right where it makes no difference, as it rules options out."""
        how, (queries, keys) = self.how, self.most
        if how.causal != BOTTOM_RIGHT:
            return how
        if not how.window and queries == 1:
            return how._replace(causal="")
        whole = not any("seq_len" in name for name in self.arrays)
        return how._replace(causal=TOP_LEFT) if whole and queries == keys else how

    def refuse_unsupported(self, backward: bool) -> None:
        """Hold a small call with the same options to cuDNN's limits, for none is about its size."""
        q, k, v = (self.arrays[name] for name in "qkv")

        def tensor(*dims: int, dtype: c.cudnnDataType_t = DATA_TYPES[q.dtype]) -> Tensor:
            dims = 1, 1, *map(int, dims)
            return Tensor(dtype, dims, packed_strides(dims), 0, ALIGNMENT)

        rows, one = limits.TILE, tensor(1, 1, dtype=c.CUDNN_DATA_INT32)
        keys = k.shape[2] if self.paged else rows
        problem = Problem(
            tensor(rows, q.shape[-1]),
            tensor(keys, k.shape[-1]),
            tensor(keys, v.shape[-1]),
            self.how,
            bias=tensor(rows, rows) if "bias" in self.arrays else None,
            seq_len_q=one,
            seq_len_kv=one,
            page_table=one if self.paged else None,
            sinks=one if "sinks" in self.arrays else None,
            alibi_slopes=one if "alibi_slopes" in self.arrays else None,
        )
        if backward:
            given = problem.v, problem.v, tensor(rows, 1)
            limits.check_backward(problem, given, False, get_backend_version())
        else:
            limits.check_forward(problem, get_backend_version())


def laid_like(x: Spec, shape: Shape) -> Spec:
    """Describe a result. If x's heads lie within its tokens, so do the result's."""
    within = len(shape) == 4 and shape[1] > 1 and shape[2] > 1 and x.steps[1] < x.steps[2]
    if not within:
        return Spec(shape, x.dtype)
    _, heads, rows, width = shape
    return Spec(shape, x.dtype, (rows * heads * width, width, heads * width, 1))
