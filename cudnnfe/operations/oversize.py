"""Sizes that wrap to zero in the 32 bits of cuDNN's heuristics, which then divide by them."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from ..backend.enums import cudnnBackendAttributeName_t as Attribute
from ..backend.errors import NotSupportedError

_MAX_AXIS = 2**31 - 1
_MAX_PIXELS = 4_000_000_000  # short of 2**32, as cuDNN first rounds up to whole tiles


def _problem(port: str, dims: Sequence[int], fused: bool) -> str | None:
    if port.startswith(("BN_FINALIZE", "RESAMPLE")) and max(dims) > _MAX_AXIS:
        return f"an axis of more than {_MAX_AXIS:,}"
    # A lone forward convolution or filter gradient does not crash, so cuDNN may judge it.
    wraps = port.startswith("CONVOLUTION" if fused else "CONVOLUTION_BWD_DATA")
    if wraps and dims[0] * prod(dims[2:]) > _MAX_PIXELS:
        return f"more than {_MAX_PIXELS:,} pixels in a batch"
    return None


def refuse_oversize(
    operations: Sequence[Any], attributes_of: Callable[[Any], Mapping[Attribute, Any]]
) -> None:
    """Raise for a graph that would crash the heuristics. Its parts may be built or scripted."""
    for operation in operations:
        for attribute, items in attributes_of(operation).items():
            port = attribute.name.removeprefix("CUDNN_ATTR_OPERATION_")
            for item in (each for each in items if hasattr(each, "describe")):
                dims = attributes_of(item).get(Attribute.CUDNN_ATTR_TENSOR_DIMENSIONS)
                if dims and (problem := _problem(port, dims, len(operations) > 1)):
                    raise NotSupportedError(
                        f"{port} has dims {list(dims)}, and cuDNN can crash on {problem}: "
                        "split the work"
                    )
