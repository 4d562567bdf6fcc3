"""A tensor made with cuDNN's C calls, with a builder, and from another tensor."""

from typing import Any

import cudnnfe as fe

from ..harness import Run, sample

DIMS, STRIDES = [4, 32, 16, 16], [8192, 1, 512, 32]
SETTINGS: list[tuple[Any, Any, list[Any]]] = [
    (fe.CUDNN_ATTR_TENSOR_DATA_TYPE, fe.CUDNN_TYPE_DATA_TYPE, [fe.CUDNN_DATA_HALF]),
    (fe.CUDNN_ATTR_TENSOR_DIMENSIONS, fe.CUDNN_TYPE_INT64, DIMS),
    (fe.CUDNN_ATTR_TENSOR_STRIDES, fe.CUDNN_TYPE_INT64, STRIDES),
    (fe.CUDNN_ATTR_TENSOR_UNIQUE_ID, fe.CUDNN_TYPE_INT64, [ord("x")]),
]
ALIGNMENT = (fe.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, fe.CUDNN_TYPE_INT64, [16])  # it is write-only


def check(status: fe.cudnnStatus_t) -> None:
    """Raise for a C call that failed."""
    fe.throw_if(status != fe.CUDNN_STATUS_SUCCESS, fe.cudnnGetLastErrorString(), status)


def read(tensor: Any, attribute: Any, element_type: Any) -> Any:
    """Ask cuDNN what a tensor holds."""
    status, _, values = fe.cudnnBackendGetAttribute(tensor, attribute, element_type, 8)
    check(status)
    return values


def built_tensor() -> fe.Tensor:
    """Build the tensor that SETTINGS describes."""
    return (
        fe.TensorBuilder()
        .setDim(4, DIMS)
        .setStride(4, STRIDES)
        .setId("x")
        .setAlignment(16)
        .setDataType(fe.CUDNN_DATA_HALF)
        .build()
    )


@sample
def tensor_creation(run: Run) -> None:
    """One tensor made with the C calls, and the same with TensorBuilder."""
    status, raw = fe.cudnnBackendCreateDescriptor(fe.CUDNN_BACKEND_TENSOR_DESCRIPTOR)
    check(status)
    for attribute, element_type, values in (*SETTINGS, ALIGNMENT):
        check(fe.cudnnBackendSetAttribute(raw, attribute, element_type, len(values), values))
    check(fe.cudnnBackendFinalize(raw))

    for tensor in (raw, built_tensor().get_raw_desc()):
        for attribute, element_type, values in SETTINGS:
            run.expect(read(tensor, attribute, element_type), values)
    check(fe.cudnnBackendDestroyDescriptor(raw))


@sample
def tensor_cloning(run: Run) -> None:
    """Copies of a tensor under new uids: as it is, and virtual with another type."""
    original = built_tensor()
    same = fe.TensorBuilder().cloneFrom(original, "y").build()
    changed = (
        fe.TensorBuilder()
        .cloneFrom(original, "z")
        .setDataType(fe.CUDNN_DATA_FLOAT)
        .setVirtual()
        .build()
    )

    for clone, uid, data_type in (
        (same, "y", fe.CUDNN_DATA_HALF),
        (changed, "z", fe.CUDNN_DATA_FLOAT),
    ):
        expected: list[Any] = [[data_type], DIMS, STRIDES, [ord(uid)]]
        for (attribute, element_type, _), values in zip(SETTINGS, expected, strict=True):
            run.expect(read(clone, attribute, element_type), values)
    run.expect([same.isVirtualTensor(), changed.isVirtualTensor()], [False, True])
