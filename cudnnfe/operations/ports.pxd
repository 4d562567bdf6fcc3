cimport cython


# What a builder can hold. Each slot is filled by one setter, whatever the kind of operation.
cdef enum Slot:
    NO_SLOT = -1
    X, Y, W, B, T, DX, DY, DW, INDEX
    A_MATRIX, B_MATRIX, C_MATRIX, M_OVERRIDE, N_OVERRIDE, K_OVERRIDE
    SUM, SQUARE_SUM, SCALE, BIAS, D_SCALE, D_BIAS, EQ_SCALE, EQ_X_SCALE, EQ_BIAS
    PREVIOUS_MEAN, PREVIOUS_VARIANCE, NEXT_MEAN, NEXT_VARIANCE, MEAN, INVERSE_DEVIATION
    COUNT, EPSILON, DECAY, SEED_TENSOR, OFFSET, GROUP_OFFSET, CONTAINER, PAGE_TABLE, SEQUENCE
    # Descriptors that are not tensors
    CONVOLUTION, POINTWISE, MATMUL, REDUCTION, RESAMPLE, RNG
    # A tuple of tensors
    PEER_STATS
    # Numbers
    ALPHA, ALPHA2, BETA, SEED
    # Enums
    COMPUTE_TYPE, GENSTATS_MODE, FINALIZE_MODE, NORM_MODE, NORM_PHASE, RESHAPE_MODE
    SLOTS

cdef enum:
    TENSOR_SLOTS = CONVOLUTION
    OBJECT_SLOTS = ALPHA
    FIRST_ENUM = COMPUTE_TYPE


@cython.final
cdef class Port:
    cdef Slot slot
    cdef Slot alias
    cdef readonly int attribute
    cdef readonly bint optional
    cdef readonly object needed
    cdef readonly bint output
    cdef readonly int since


@cython.final
cdef class Kind:
    cdef readonly str name
    cdef readonly str tag
    cdef readonly int descriptor_type
    cdef readonly tuple ports
    cdef readonly object script  # in place of ports, the Script of an operation with no builder
    cdef unsigned long long slots  # a bit for each slot that a port of this kind reads


cdef tuple SLOT_NAMES
cdef tuple SETTERS
cdef dict KINDS
cdef tuple POINTWISE_KINDS
cdef unsigned long long EXCLUSIVE_SLOTS
