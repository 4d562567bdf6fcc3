"""Strides for the usual layouts, and the TensorBuilder chain that every tensor needs."""

from collections.abc import Sequence

import cudnnfe as fe


def _packed(dims: Sequence[int], outermost_first: Sequence[int]) -> list[int]:
    strides, step = [0] * len(dims), 1
    for axis in reversed(outermost_first):
        strides[axis], step = step, step * dims[axis]
    return strides


def row_major(dims: Sequence[int]) -> list[int]:
    """Return strides with the last axis innermost: NCHW."""
    return _packed(dims, range(len(dims)))


def channels_last(dims: Sequence[int]) -> list[int]:
    """Return strides for dims [N, C, H, W] that lie in memory as NHWC."""
    return _packed(dims, [0, *range(2, len(dims)), 1])


def tensor(
    uid: int | str,
    dims: Sequence[int],
    data_type: fe.cudnnDataType_t,
    strides: Sequence[int] | None = None,
    *,
    alignment: int = 16,
    virtual: bool = False,
    by_value: bool = False,
) -> fe.Tensor:
    """Build a tensor, channels last unless strides are given."""
    return (
        fe.TensorBuilder()
        .setDim(len(dims), dims)
        .setStride(len(dims), strides or channels_last(dims))
        .setId(uid)
        .setAlignment(alignment)
        .setDataType(data_type)
        .setVirtual(virtual)
        .setByValue(by_value)
        .build()
    )
