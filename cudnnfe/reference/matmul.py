"""Batched matrix products."""

import numpy as np

from .values import Array, Ports, Values, logical_shape


def _spread(array: Array, batch: tuple[int, ...]) -> Array:
    """Repeat entries where a batch axis is a fraction of the output's, as for grouped queries."""
    for axis, (size, wanted) in enumerate(zip(array.shape[:-2], batch, strict=False)):
        if size not in (1, wanted):
            array = array.repeat(wanted // size, axis)
    return array


def matmul(ports: Ports, values: Values, padding: float | None = None) -> Values:
    """Compute C = A B. Beyond the M and N overrides, C holds the padding value."""
    shape = logical_shape(ports["c_matrix"])
    a, b = (_spread(values[name], shape[:-2]) for name in ("a_matrix", "b_matrix"))
    if "k_override" in values:
        terms = np.arange(a.shape[-1])
        a = np.where(terms < values["k_override"], a, 0)
        b = np.where(terms[:, None] < values["k_override"], b, 0)
    c = np.broadcast_to(a @ b, shape)
    if padding is None:
        padding = ports["matmul"]._fields["padding_value"]
    if "m_override" in values:
        c = np.where(np.arange(shape[-2])[:, None] < values["m_override"], c, padding)
    if "n_override" in values:
        c = np.where(np.arange(shape[-1]) < values["n_override"], c, padding)
    return {"c_matrix": c}
