"""The table of operations: for each kind, which setter feeds which of cuDNN's attributes.

Ports stand in the order in which C++ sets them. The version that a port or a kind needs comes
from the ABI's table, unless its row says otherwise.
"""

cimport cudnn_enums as c
cimport cython

from ..descriptors.pointwise cimport BACKWARD, BINARY, TERNARY, UNARY

# A slot's name in messages and graph files, and its setter.
cdef dict _SLOTS = {
    X: ("x", "setxDesc"),
    Y: ("y", "setyDesc"),
    W: ("w", "setwDesc"),
    B: ("b", "setbDesc"),
    T: ("t", "settDesc"),
    DX: ("dx", "setdxDesc"),
    DY: ("dy", "setdyDesc"),
    DW: ("dw", "setdwDesc"),
    INDEX: ("index", "setidxDesc"),
    A_MATRIX: ("a_matrix", "setaMatDesc"),
    B_MATRIX: ("b_matrix", "setbMatDesc"),
    C_MATRIX: ("c_matrix", "setcMatDesc"),
    M_OVERRIDE: ("m_override", "setmOverrideDesc"),
    N_OVERRIDE: ("n_override", "setnOverrideDesc"),
    K_OVERRIDE: ("k_override", "setkOverrideDesc"),
    SUM: ("sum", "setSumDesc"),
    SQUARE_SUM: ("square_sum", "setSqSumDesc"),
    SCALE: ("scale", "setScale"),
    BIAS: ("bias", "setBias"),
    D_SCALE: ("d_scale", "setDScale"),
    D_BIAS: ("d_bias", "setDBias"),
    EQ_SCALE: ("eq_scale", "setEqScaleAndBias"),
    EQ_X_SCALE: ("eq_x_scale", "setEqScalesAndBias"),
    EQ_BIAS: ("eq_bias", "setEqScaleAndBias"),
    PREVIOUS_MEAN: ("previous_mean", "setPrevRunningMeanAndVar"),
    PREVIOUS_VARIANCE: ("previous_variance", "setPrevRunningMeanAndVar"),
    NEXT_MEAN: ("next_mean", "setNextRunningMeanAndVar"),
    NEXT_VARIANCE: ("next_variance", "setNextRunningMeanAndVar"),
    MEAN: ("mean", "setSavedMeanAndInvVar"),
    INVERSE_DEVIATION: ("inverse_deviation", "setSavedInvVar"),
    COUNT: ("count", "setAccumCountTensor"),
    EPSILON: ("epsilon", "setEpsilonTensor"),
    DECAY: ("decay", "setExpDecayFactorTensor"),
    SEED_TENSOR: ("seed_tensor", "setSeedDesc"),
    OFFSET: ("offset", "setOffsetDesc"),
    GROUP_OFFSET: ("group_offset", "setGroupOffsetDesc"),
    CONTAINER: ("container", "setcontainerDesc"),
    PAGE_TABLE: ("page_table", "setpageTableDesc"),
    SEQUENCE: ("sequence", "setsequenceDesc"),
    CONVOLUTION: ("convolution", "setcDesc"),
    POINTWISE: ("pointwise", "setpwDesc"),
    MATMUL: ("matmul", "setmatmulDesc"),
    REDUCTION: ("reduction", "setreductionDesc"),
    RESAMPLE: ("resample", "setResampleDesc"),
    RNG: ("rng", "setRngDesc"),
    PEER_STATS: ("peer_stats", "setPeerStatTensor"),
    ALPHA: ("alpha", "setAlpha"),
    ALPHA2: ("alpha2", "setAlpha2"),
    BETA: ("beta", "setBeta"),
    SEED: ("seed", "setSeed"),
    COMPUTE_TYPE: ("compute_type", "setComputeType"),
    GENSTATS_MODE: ("genstats_mode", "setGenStatsMode"),
    FINALIZE_MODE: ("finalize_mode", "setBNFinalizeMode"),
    NORM_MODE: ("norm_mode", "setNormalizationMode"),
    NORM_PHASE: ("norm_phase", "setNormFwdPhase"),
    RESHAPE_MODE: ("reshape_mode", "setReshapeMode"),
}
SLOT_NAMES = tuple([_SLOTS[slot][0] for slot in range(SLOTS)])
SETTERS = tuple([_SLOTS[slot][1] for slot in range(SLOTS)])


cdef unsigned long long _bits(slots):
    return sum([1 << slot for slot in set(slots) - {NO_SLOT}])


# A kind with no port for one of these refuses its setter. It ignores any other, as C++ does.
EXCLUSIVE_SLOTS = _bits([
    W, B, T, A_MATRIX, B_MATRIX, C_MATRIX, M_OVERRIDE, N_OVERRIDE, K_OVERRIDE, GROUP_OFFSET,
    CONVOLUTION, POINTWISE, MATMUL, REDUCTION, RESAMPLE, RNG,
])


@cython.final
cdef class Port:
    """One attribute of an operation. Exactly one of `slot` and `alias` must be filled.

    A port with `needed` is optional to C++ and to some cuDNN versions, so cuDNN has the last
    word. When it refuses, `needed(ports)` tells whether to blame this port for being empty.
    """

    def __cinit__(
        self, Slot slot, int attribute, *, optional=False, needed=None, output=False,
        alias=NO_SLOT, since=0
    ):
        self.slot, self.attribute, self.alias = slot, attribute, alias
        self.optional, self.needed = optional or needed is not None, needed
        self.output, self.since = output, since

    @property
    def name(self) -> str:
        """The name of the port's slot."""
        return SLOT_NAMES[self.slot]

    @property
    def setter(self) -> str:
        """The name of the setter that feeds the port."""
        return SETTERS[self.slot]


@cython.final
cdef class Kind:
    """One kind of operation."""

    def __cinit__(self, str name, str tag, int descriptor_type, *ports):
        self.name, self.tag, self.descriptor_type, self.ports = name, tag, descriptor_type, ports
        self.slots = _bits([(<Port>port).slot for port in ports])
        self.slots |= _bits([(<Port>port).alias for port in ports])


def _always(ports: dict) -> bool:
    return True


def _training(ports: dict) -> bool:
    return ports.get("norm_phase", ports.get("finalize_mode")).name.endswith("TRAINING")


def _inference(ports: dict) -> bool:
    return not _training(ports)


def _batch_training(ports: dict) -> bool:
    return ports["norm_mode"].name == "BATCH_NORM" and _training(ports)


def _with_bias(ports: dict) -> bool:
    return "bias" in ports


def _centred(ports: dict) -> bool:
    return ports["norm_mode"].name != "RMS_NORM"


cdef Kind _pointwise(tuple before, tuple after):
    return Kind(
        "pointwise", "", c.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
        Port(POINTWISE, c.CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR),
        Port(X, c.CUDNN_ATTR_OPERATION_POINTWISE_XDESC),
        *before,
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1),
        Port(ALPHA2, c.CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2),
        *after,
    )


cdef Port _y = Port(Y, c.CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output=True)
cdef Port _b = Port(B, c.CUDNN_ATTR_OPERATION_POINTWISE_BDESC)
cdef Port _t = Port(T, c.CUDNN_ATTR_OPERATION_POINTWISE_TDESC)
cdef Port _dy = Port(DY, c.CUDNN_ATTR_OPERATION_POINTWISE_DYDESC)
cdef Port _dx = Port(DX, c.CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, output=True)
# A pointwise operation's ports follow from its mode's arity, and its tag is the mode's name.
cdef dict _by_arity = {
    UNARY: _pointwise((_y,), ()),
    BINARY: _pointwise((_y,), (_b,)),
    TERNARY: _pointwise((_y,), (_b, _t)),
    BACKWARD: _pointwise((_dy, _dx), ()),
}
POINTWISE_KINDS = tuple([_by_arity[arity] for arity in sorted(_by_arity)])

cdef tuple _KINDS = (
    _by_arity[TERNARY],  # until the mode is known, the one that refuses no pointwise setter
    Kind(
        "convolution forward", "ConvFwd", c.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        Port(X, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
        Port(W, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
        Port(Y, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, output=True),
        Port(CONVOLUTION, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA),
        Port(BETA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA),
    ),
    Kind(
        "convolution backward data", "ConvBwdData",
        c.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        Port(DX, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, alias=X, output=True),
        Port(W, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W),
        Port(DY, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, alias=Y),
        Port(CONVOLUTION, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC),
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA),
        Port(BETA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA),
    ),
    Kind(
        "convolution backward filter", "ConvBwdFilter",
        c.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
        Port(X, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X),
        Port(DW, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, alias=W, output=True),
        Port(DY, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, alias=Y),
        Port(CONVOLUTION, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC),
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA),
        Port(BETA, c.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA),
    ),
    Kind(
        "matmul", "Matmul", c.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
        Port(A_MATRIX, c.CUDNN_ATTR_OPERATION_MATMUL_ADESC),
        Port(B_MATRIX, c.CUDNN_ATTR_OPERATION_MATMUL_BDESC),
        Port(C_MATRIX, c.CUDNN_ATTR_OPERATION_MATMUL_CDESC, output=True),
        Port(M_OVERRIDE, c.CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, optional=True),
        Port(N_OVERRIDE, c.CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, optional=True),
        Port(K_OVERRIDE, c.CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, optional=True),
        Port(MATMUL, c.CUDNN_ATTR_OPERATION_MATMUL_DESC),
    ),
    Kind(
        "reduction", "Reduction", c.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
        Port(REDUCTION, c.CUDNN_ATTR_OPERATION_REDUCTION_DESC),
        Port(X, c.CUDNN_ATTR_OPERATION_REDUCTION_XDESC),
        Port(Y, c.CUDNN_ATTR_OPERATION_REDUCTION_YDESC, output=True),
        Port(GROUP_OFFSET, c.CUDNN_ATTR_OPERATION_REDUCTION_GROUP_OFFSET_DESC, optional=True),
    ),
    Kind(
        "genstats", "GenStats", c.CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR,
        Port(X, c.CUDNN_ATTR_OPERATION_GENSTATS_XDESC),
        Port(SUM, c.CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, output=True),
        Port(SQUARE_SUM, c.CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, output=True),
        Port(GENSTATS_MODE, c.CUDNN_ATTR_OPERATION_GENSTATS_MODE),
        Port(COMPUTE_TYPE, c.CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC),
    ),
    Kind(
        "BN finalize", "BNFinalize", c.CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR,
        Port(FINALIZE_MODE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_STATS_MODE),
        Port(COMPUTE_TYPE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_MATH_PREC),
        Port(SUM, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC, needed=_training),
        Port(SQUARE_SUM, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SQ_SUM_DESC, needed=_training),
        Port(BIAS, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_BIAS_DESC, needed=_always),
        Port(SCALE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_SCALE_DESC, needed=_always),
        Port(
            EQ_SCALE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_SCALE_DESC,
            needed=_inference, output=True
        ),
        Port(
            EQ_BIAS, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_BIAS_DESC, needed=_inference, output=True
        ),
        Port(
            PREVIOUS_MEAN, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_MEAN_DESC,
            needed=_inference
        ),
        Port(
            PREVIOUS_VARIANCE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_VAR_DESC,
            needed=_inference
        ),
        Port(
            NEXT_MEAN, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_MEAN_DESC,
            optional=True, output=True
        ),
        Port(
            NEXT_VARIANCE, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_VAR_DESC,
            optional=True, output=True
        ),
        Port(MEAN, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_MEAN_DESC, optional=True, output=True),
        Port(
            INVERSE_DEVIATION, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_INV_STD_DESC,
            optional=True, output=True
        ),
        Port(EPSILON, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_EPSILON_DESC, needed=_always),
        Port(DECAY, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_EXP_AVERATE_FACTOR_DESC, needed=_training),
        Port(COUNT, c.CUDNN_ATTR_OPERATION_BN_FINALIZE_ACCUM_COUNT_DESC, needed=_training),
    ),
    Kind(
        "BN backward weights", "Dgrad_Drelu_BN_Bwd",
        c.CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR,
        Port(COMPUTE_TYPE, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MATH_PREC),
        Port(X, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC),
        Port(MEAN, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC),
        Port(INVERSE_DEVIATION, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC),
        Port(SCALE, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC, optional=True),
        Port(DY, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC),
        Port(
            D_SCALE, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC,
            optional=True, output=True
        ),
        Port(
            D_BIAS, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC, optional=True, output=True
        ),
        Port(
            EQ_SCALE, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC,
            optional=True, output=True
        ),
        Port(
            EQ_X_SCALE, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC,
            optional=True, output=True
        ),
        Port(EQ_BIAS, c.CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS, optional=True, output=True),
    ),
    Kind(
        "resample forward", "Resample_fwd", c.CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR,
        Port(X, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC),
        Port(Y, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, output=True),
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_ALPHA),
        Port(BETA, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_BETA),
        Port(RESAMPLE, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC),
        Port(INDEX, c.CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, optional=True, output=True),
    ),
    Kind(
        "resample backward", "Resample_bwd", c.CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR,
        Port(DX, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, output=True),
        Port(X, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_XDESC, optional=True),
        Port(Y, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_YDESC, optional=True),
        Port(DY, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC),
        Port(ALPHA, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_ALPHA),
        Port(BETA, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_BETA),
        Port(RESAMPLE, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC),
        Port(INDEX, c.CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC, optional=True),
    ),
    Kind(
        "norm forward", "Norm_Fwd", c.CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
        Port(NORM_MODE, c.CUDNN_ATTR_OPERATION_NORM_FWD_MODE),
        Port(NORM_PHASE, c.CUDNN_ATTR_OPERATION_NORM_FWD_PHASE),
        Port(X, c.CUDNN_ATTR_OPERATION_NORM_FWD_XDESC),
        # In the inference phase these two are inputs.
        Port(MEAN, c.CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, needed=_batch_training, output=True),
        Port(
            INVERSE_DEVIATION, c.CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC,
            needed=_batch_training, output=True
        ),
        Port(SCALE, c.CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, needed=_with_bias),
        Port(BIAS, c.CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, optional=True),
        Port(EPSILON, c.CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, needed=_training),
        Port(DECAY, c.CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, optional=True),
        Port(PREVIOUS_MEAN, c.CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, optional=True),
        Port(
            PREVIOUS_VARIANCE, c.CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, optional=True
        ),
        Port(
            NEXT_MEAN, c.CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC,
            optional=True, output=True
        ),
        Port(
            NEXT_VARIANCE, c.CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC,
            optional=True, output=True
        ),
        Port(Y, c.CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, output=True),
        Port(PEER_STATS, c.CUDNN_ATTR_OPERATION_NORM_FWD_PEER_STAT_DESCS, optional=True),
    ),
    Kind(
        "norm backward", "Norm_Bwd", c.CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
        Port(NORM_MODE, c.CUDNN_ATTR_OPERATION_NORM_BWD_MODE),
        Port(X, c.CUDNN_ATTR_OPERATION_NORM_BWD_XDESC),
        Port(MEAN, c.CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, needed=_centred),
        Port(INVERSE_DEVIATION, c.CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, needed=_centred),
        Port(DY, c.CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC),
        Port(SCALE, c.CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, needed=_always),
        Port(DX, c.CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, output=True),
        Port(D_SCALE, c.CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, needed=_always, output=True),
        Port(D_BIAS, c.CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, optional=True, output=True),
        Port(PEER_STATS, c.CUDNN_ATTR_OPERATION_NORM_BWD_PEER_STAT_DESCS, optional=True),
        Port(EPSILON, c.CUDNN_ATTR_OPERATION_NORM_BWD_EPSILON_DESC, optional=True),
    ),
    Kind(
        "RNG", "Rng", c.CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR,
        Port(Y, c.CUDNN_ATTR_OPERATION_RNG_YDESC, output=True),
        Port(SEED_TENSOR, c.CUDNN_ATTR_OPERATION_RNG_SEED, optional=True, since=8800),
        Port(SEED, c.CUDNN_ATTR_OPERATION_RNG_SEED),  # unless there is a seed tensor
        Port(RNG, c.CUDNN_ATTR_OPERATION_RNG_DESC),
        Port(OFFSET, c.CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, optional=True),
    ),
    Kind(
        "reshape", "Reshape", c.CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
        Port(X, c.CUDNN_ATTR_OPERATION_RESHAPE_XDESC),
        Port(Y, c.CUDNN_ATTR_OPERATION_RESHAPE_YDESC, output=True),
        Port(RESHAPE_MODE, c.CUDNN_ATTR_OPERATION_RESHAPE_MODE, optional=True),
    ),
    Kind(
        # C++ gives this kind no tag, and errata files match on tags.
        "paged cache load", "", c.CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR,
        Port(CONTAINER, c.CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC),
        Port(PAGE_TABLE, c.CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC),
        Port(SEQUENCE, c.CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC),
        Port(Y, c.CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC, output=True),
    ),
)
KINDS = {(<Kind>kind).descriptor_type: kind for kind in _KINDS}


def kinds() -> tuple[Kind, ...]:
    """Return the 16 kinds."""
    return _KINDS
