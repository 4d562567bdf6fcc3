"""Masks and softmax, as cuDNN's attention engines expect to find them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import cudnnfe as fe

from ..harness import Run
from .sketch import BOOLEAN, Mode, Output, Sketch, like

KEEP = 1 - float(np.float32(0.2))  # the share that dropout keeps
MASKED = -1e30  # a score that softmax turns into 0


class Shape(NamedTuple):
    """The size of an attention problem."""

    batch: int
    heads: int
    tokens: int
    features: int

    @property
    def rows(self) -> list[int]:
        """The dims of one number for each query."""
        return [*self[:3], 1]

    def token_major(self, interleaved: int = 1) -> list[int]:
        """Give strides for [batch, token, 3, head, feature], where Q, K and V share a buffer."""
        token = interleaved * self.heads * self.features
        return [self.tokens * token, self.features, token, 1]

    def interleaving(
        self, first: int, second: int, third: int, *, element_bytes: int
    ) -> dict[int, tuple[int, int]]:
        """Say where in such a buffer, which is the first tensor's, the other two begin."""
        turn = self.heads * self.features * element_bytes
        return {second: (first, turn), third: (first, 2 * turn)}


def _positions(g: Sketch, scores: fe.Tensor, first_uid: int) -> tuple[fe.Tensor, fe.Tensor]:
    return (
        g.pointwise(Mode.GEN_INDEX, scores, axis=2, into=first_uid),
        g.pointwise(Mode.GEN_INDEX, scores, axis=3, into=first_uid + 1),
    )


def mask_padding(
    g: Sketch,
    scores: fe.Tensor,
    lengths: tuple[fe.Tensor, fe.Tensor],
    fill: fe.Tensor,
    into: Output,
) -> fe.Tensor:
    """Replace the scores of queries and keys beyond their sequence's length."""
    row, column = _positions(g, scores, 120)
    real_row = g.pointwise(Mode.CMP_LT, row, lengths[0], into=like(row, 122, BOOLEAN))
    real_column = g.pointwise(Mode.CMP_LT, column, lengths[1], into=like(row, 123, BOOLEAN))
    real = g.pointwise(
        Mode.LOGICAL_AND, real_row, real_column, compute_type=BOOLEAN, into=like(row, 124, BOOLEAN)
    )
    return g.pointwise(Mode.BINARY_SELECT, scores, fill, mask=real, into=into)


def mask_future(g: Sketch, scores: fe.Tensor, fill: fe.Tensor) -> fe.Tensor:
    """Replace the scores of keys that come after their query."""
    row, column = _positions(g, scores, 130)
    past = g.pointwise(Mode.CMP_GE, row, column, compute_type=BOOLEAN, into=like(row, 136, BOOLEAN))
    return g.pointwise(Mode.BINARY_SELECT, scores, fill, mask=past, into=137)


def exponentials(
    g: Sketch, scores: fe.Tensor, outputs: tuple[Output, Output, Output, Output]
) -> tuple[fe.Tensor, fe.Tensor, fe.Tensor]:
    """Add softmax up to its division. Return each row's maximum, the exponentials and their sum."""
    largest = g.reduce(fe.ReductionMode_t.MAX, scores, into=outputs[0])
    shifted = g.pointwise(Mode.SUB, scores, largest, into=outputs[1])
    weights = g.pointwise(Mode.EXP, shifted, into=outputs[2])
    return largest, weights, g.reduce(fe.ReductionMode_t.ADD, weights, into=outputs[3])


def check_dropout(run: Run, out: ArrayLike) -> None:
    """Check the output for a V of all ones: dropout scatters it, but its mean stays 1."""
    values = np.asarray(out, np.float64)
    run.expect(values.mean(), 1, tolerance=0.005)
    if values.std() < 0.01:
        raise AssertionError("nothing was dropped")
