"""The attributes of attention's three nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from ...abi import elements
from ...abi.frontend_enums import (
    AttentionImplementation_t,
    DataType_t,
    DiagonalAlignment_t,
    TensorReordering_t,
)
from ...layout import Dims, packed_strides
from ..attributes import Attributes, wire
from ..errors import Problem
from ..table import choice, flag, int32, integer, setter, single
from ..tensor import NOT_SET, Tensor_attributes, tensor
from . import backward, forward, support

if TYPE_CHECKING:
    from typing_extensions import Self

    from ..lowering import Lowering

Pointer = Tensor_attributes | None
Modifier = Callable[[Any, Tensor_attributes], Tensor_attributes]


def modifier(value: Modifier | None, where: str) -> Modifier | None:
    """Read a function that changes the scores."""
    if value is not None and not callable(value):
        raise elements.wrong_type(where, "a function of a graph and the scores", value)
    return value


class Attention(Attributes):
    """What the forward and both backwards share."""

    MATRICES: ClassVar[tuple[str, ...]]  # the ports whose rows the engines move whole
    alibi_mask = padding_mask = is_deterministic_algorithm = False
    left_bound: int | None = None
    right_bound: int | None = None
    diagonal_alignment = DiagonalAlignment_t.TOP_LEFT
    dropout_probability: float | None = None
    attn_scale_value: float | None = None
    max_total_seq_len_q: int | None = None
    max_total_seq_len_kv: int | None = None
    score_mod: Modifier | None = None
    score_mod_bprop: Modifier | None = None
    _slopes: Pointer = None  # ALiBi's, if they are not the usual ones

    set_bias, set_sink_token = wire("Bias"), wire("SINK_TOKEN")
    set_padding_mask = setter(flag, "padding_mask")
    set_seq_len_q, set_seq_len_kv = wire("SEQ_LEN_Q"), wire("SEQ_LEN_KV")
    set_max_total_seq_len_q = setter(integer, "max_total_seq_len_q")
    set_max_total_seq_len_kv = setter(integer, "max_total_seq_len_kv")
    set_diagonal_alignment = setter(choice(DiagonalAlignment_t), "diagonal_alignment")
    set_diagonal_band_left_bound = setter(int32, "left_bound")
    set_diagonal_band_right_bound = setter(int32, "right_bound")
    set_sliding_window_length = setter(int32, "left_bound")
    _set_scale = setter(single, "attn_scale_value")
    _set_probability = setter(single, "dropout_probability")

    def set_attn_scale(self, value: Tensor_attributes | float | None, /) -> Self:
        """Set the factor of the scores: a number, or a tensor. The default is 1."""
        if value is not None and not isinstance(value, Tensor_attributes):
            return self._set_scale(single(value, "set_attn_scale"))
        self.inputs["Attn_scale"] = value
        return self

    def set_causal_mask(self, value: bool, /) -> Self:
        """Mask later keys, with the first query at the first key. False changes nothing."""
        if flag(value, "set_causal_mask"):
            self.diagonal_alignment, self.right_bound = DiagonalAlignment_t.TOP_LEFT, 0
        return self

    def set_causal_mask_bottom_right(self, value: bool, /) -> Self:
        """Mask later keys, with the last query at the last key. False changes nothing."""
        if flag(value, "set_causal_mask_bottom_right"):
            self.diagonal_alignment, self.right_bound = DiagonalAlignment_t.BOTTOM_RIGHT, 0
        return self

    def set_dropout(self, first: float | Pointer, /, *tensors: Pointer) -> Self:
        """Take (probability, seed, offset), or a mask, its scale and in a backward 1 / scale."""
        ports: tuple[str, ...] = "Seed", "Offset"
        probability = None
        if first is None or isinstance(first, Tensor_attributes):
            ports = "Dropout_mask", "Dropout_scale", "Dropout_scale_inv"
            ports, tensors = ports[: 2 + ("dO" in self.MATRICES)], (first, *tensors)
        else:
            probability = single(first, "set_dropout")
        if len(tensors) != len(ports):
            raise TypeError(f"set_dropout wants tensors for {', '.join(ports)}")
        given = {port: tensor(x, "set_dropout") for port, x in zip(ports, tensors, strict=True)}
        if probability is not None:
            self._set_probability(probability)
        self.inputs |= given
        return self

    # What the rules and the writers ask

    @property
    def _keys(self) -> int:
        return self._at("K").dim[2]

    @property
    def _scores(self) -> Dims:
        return (*self._at("Q").dim[:3], self._keys)

    @property
    def _is_from_end(self) -> bool:
        at_the_end = self.diagonal_alignment is DiagonalAlignment_t.BOTTOM_RIGHT
        return at_the_end and self.right_bound is not None

    @property
    def _has_block_scales(self) -> bool:
        """Whether it is MXFP8."""
        scale = self._get("Descale_Q") or Tensor_attributes()
        tiled = scale.reordering_type is TensorReordering_t.F8_128x4
        return tiled and scale.data_type is DataType_t.FP8_E8M0

    def _is_ragged(self, *ports: str) -> bool:
        return any(self._at(port).ragged_offset for port in ports or "QKVO")

    def _fill(self) -> None:
        """C++ leaves the types open until the node is expanded."""

    def _infer(self) -> None:
        lengths = (x for port, x in self.inputs.items() if "SEQ_LEN" in port)
        for index in (*lengths, *(x.ragged_offset for x in self._tensors())):
            if index and len(index.dim) == 1:
                step = index.stride[0] if len(index.stride) == 1 else 1
                index.dim, index.stride = (*index.dim, 1, 1, 1), (step, 1, 1, 1)

    def _expand(self, lowering: Lowering) -> list[Attributes]:
        Attributes._fill(self)
        return self._written(lowering)

    def _written(self, lowering: Lowering) -> list[Attributes]:
        raise NotImplementedError


class SDPA_attributes(Attention, tag="SDPA"):
    """For `sdpa` and `sdpa_fp8`, on [B, H, S, D]."""

    MATRICES = "Q", "K", "V", "O"
    generate_stats: bool | None = None
    stats_use_log2 = unfuse_fma = False
    max_seq_len_kv: int | None = None
    mma_core_mode = NOT_SET
    implementation = AttentionImplementation_t.AUTO

    set_generate_stats = setter(flag, "generate_stats")
    set_stats_use_log2 = setter(flag, "stats_use_log2")
    set_logit_max, set_score_sum_exp = wire("Max", "outputs"), wire("Sum_exp", "outputs")
    set_block_mask, set_rng_dump = wire("Block_mask"), wire("RNG_DUMP", "outputs")
    set_alibi_mask, set_score_mod = setter(flag, "alibi_mask"), setter(modifier, "score_mod")
    set_cu_seq_len_q, set_cu_seq_len_kv = wire("CU_SEQ_LEN_Q"), wire("CU_SEQ_LEN_KV")
    set_paged_attention_k_table = wire("Page_table_K")
    set_paged_attention_v_table = wire("Page_table_V")
    set_paged_attention_max_seq_len_kv = setter(int32, "max_seq_len_kv")
    set_implementation = setter(choice(AttentionImplementation_t), "implementation")
    set_unfuse_fma = setter(flag, "unfuse_fma")
    _set_mma_core_mode = setter(choice(DataType_t), "mma_core_mode")

    def set_is_inference(self, value: bool, /) -> Self:
        """The opposite of `set_generate_stats`."""
        return self.set_generate_stats(not flag(value, "set_is_inference"))

    def _gives(self, port: str) -> bool:
        asked = {"Stats": self.generate_stats, "Amax_S": self._get("Descale_S")}
        return self._is_fp8 if port == "Amax_O" else bool(asked.get(port, True))

    @property
    def _is_fp8(self) -> bool:
        return self.mma_core_mode in (DataType_t.FP8_E4M3, DataType_t.FP8_E5M2)

    @property
    def _keys(self) -> int:
        if self.max_seq_len_kv is not None:
            return self.max_seq_len_kv
        for port in "KV":
            if not self._get(f"Page_table_{port}"):
                return self._at(port).dim[2]
        if scores := self._get("Bias") or self._get("RNG_DUMP"):
            return scores.dim[3]
        return min(self._at(f"Page_table_{x}").dim[2] * self._at(x).dim[2] for x in "KV")

    def _problems(self, lowering: Lowering) -> Iterator[Problem]:
        return support.on_this_gpu(support.of_forward, self, lowering)

    def _infer(self) -> None:
        super()._infer()
        if (stats := self._get("Stats")) and stats.data_type is NOT_SET:
            stats.data_type = DataType_t.FLOAT
        for port in ("O", "Stats", "Max", "Sum_exp"):
            if (result := self._get(port)) and not result.dim:
                result.dim = (*self._scores[:3], self._at("V").dim[3] if port == "O" else 1)
                result.stride = packed_strides(result.dim)

    def _late_problems(self, lowering: Lowering) -> Iterator[Problem]:
        return support.of_forward_results(self, lowering.version)

    def _written(self, lowering: Lowering) -> list[Attributes]:
        return forward.written(self, lowering)


class Backward(Attention):
    """What the two backwards share."""

    MATRICES = "Q", "K", "V", "O", "dO", "dQ", "dK", "dV"

    set_deterministic_algorithm = setter(flag, "is_deterministic_algorithm")
    set_dsink_token = wire("DSINK_TOKEN", "outputs")


class SDPA_backward_attributes(Backward, tag="SDPA_BWD"):
    """For `sdpa_backward`. The gradients need their dims and strides."""

    set_dbias, set_rng_dump = wire("dBias", "outputs"), wire("RNG_DUMP", "outputs")
    set_alibi_mask, set_score_mod = setter(flag, "alibi_mask"), setter(modifier, "score_mod")
    set_score_mod_bprop = setter(modifier, "score_mod_bprop")

    def _problems(self, lowering: Lowering) -> Iterator[Problem]:
        return support.on_this_gpu(support.of_backward, self, lowering)

    def _late_problems(self, lowering: Lowering) -> Iterator[Problem]:
        return support.of_alignments(self)

    def _written(self, lowering: Lowering) -> list[Attributes]:
        return backward.written(self, lowering)


class SDPA_fp8_backward_attributes(Backward, tag="SDPA_FP8_BWD"):
    """For `sdpa_fp8_backward`. The gradients need their dims and strides."""

    def _problems(self, lowering: Lowering) -> Iterator[Problem]:
        return support.on_this_gpu(support.of_fp8_backward, self, lowering)

    def _written(self, lowering: Lowering) -> list[Attributes]:
        return backward.written_in_fp8(self, lowering)


SDPA_fp8_attributes = SDPA_attributes
