"""Engines that need more alignment than their tensors promise."""

import pytest

import cudnnfe as fe

pytestmark = pytest.mark.cudnn(">=9.19")


def norm(alignment):
    s = fe.Sketch()
    x = s.input("x", [8, 64, 1, 1], alignment=alignment)
    s.output("y", s.rms_norm(x, s.input("scale", [1, 64, 1, 1])))
    return s


@pytest.mark.parametrize(("alignment", "tags"), [(16, ["Norm_Fwd"]), (4, ["copy", "Norm_Fwd"])])
def test_a_program_copies_what_may_lie_between_two_multiples_of_16(alignment, tags, h200):
    assert [each.tag for each in fe.build_program(norm(alignment), h200).steps] == tags


@pytest.mark.gpu
def test_a_plan_refuses_only_such_an_address_and_a_program_takes_it(handle):
    s = norm(4)
    plan, program = fe.build_plan(s, handle), fe.build_program(s, handle)
    assert fe.testing.verify(plan, handle).passed
    trial = fe.testing.Trial(s, handle, shared={"x": ("x", 4)})
    with pytest.raises(fe.BadParamError, match="needs an alignment of 16 bytes"):
        plan.execute(handle, trial.values)
    program.execute(handle, trial.values)
    assert trial.check(program).passed
