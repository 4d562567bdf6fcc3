"""The graphs that cuDNN computes wrongly, each recorded in docs/testing.md.

A predicate takes the graph's steps, and the index of the engine that was chosen for it.
"""

import re

import cudnnfe as fe
from cudnnfe.reference.evaluation import Program


def _has_backward_activation(steps):
    return any(step.kind == "pointwise" and "dy" in step.reads for step in steps)


def _is_filter_gradient(steps, *, fused):
    return steps[0].kind == "convolution backward filter" and (len(steps) > 1) == fused


def filter_gradient_with_uneven_padding(steps, engine):
    if not _is_filter_gradient(steps, fused=False) or engine not in (1, 20):
        return False
    descriptor = steps[0].ports["convolution"]
    return descriptor.getPadding() != descriptor._post_padding


def fused_filter_gradient_with_a_flip(steps, engine):
    if not _is_filter_gradient(steps, fused=True) or engine not in (1, 2):
        return False
    return steps[0].ports["convolution"].getMathMode() == fe.CUDNN_CONVOLUTION


def fused_filter_gradient_with_a_vector(steps, engine):
    operands = (step.reads["b"].getDim() for step in steps if "b" in step.reads)
    return _is_filter_gradient(steps, fused=True) and any(k == 1 < c for k, c, *_ in operands)


def convolution_with_a_backward_activation(steps, engine):
    return "convolution" in steps[0].ports and engine == 8 and _has_backward_activation(steps)


def bfloat16_pooling(steps, engine):
    if [step.kind for step in steps] != ["resample forward"] or engine != 3:
        return False
    return steps[0].reads["x"].getDataType() is fe.DataType_t.BFLOAT16


def matmul_with_a_shared_matrix(steps, engine):
    if [step.kind for step in steps] != ["matmul"] or engine != 0 or fe.cudnnGetVersion() >= 91900:
        return False
    return steps[0].reads["b_matrix"].getDim()[0] < steps[0].reads["a_matrix"].getDim()[0]


FAULTS = (
    filter_gradient_with_uneven_padding,
    fused_filter_gradient_with_a_flip,
    fused_filter_gradient_with_a_vector,
    convolution_with_a_backward_activation,
    bfloat16_pooling,
    matmul_with_a_shared_matrix,
)


def known_faults(sketch, plan):
    steps, engine = Program(sketch.operations).steps, re.search(r"_eng(\d+)", plan.getTag())[1]
    return [fault for fault in FAULTS if fault(steps, int(engine))]
