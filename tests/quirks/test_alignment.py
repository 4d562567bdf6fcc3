"""Engines that need more alignment than their tensors promise."""

import pytest

import cudnnfe as fe
from cudnnfe.compiler.planning.search import Search
from cudnnfe.compiler.programs.building import program_for
from cudnnfe.compiler.programs.parts import Options
from tests.frontend.scripting.scripts import script

pytestmark = pytest.mark.cudnn(">=9.19")


def norm(alignment):
    s = fe.Sketch()
    x = s.input("x", [8, 64, 1, 1], alignment=alignment)
    s.output("y", s.rms_norm(x, s.input("scale", [1, 64, 1, 1])))
    return s


def is_one_plan(s, target):
    program = program_for(s._plain, target, None, Options(check=False), as_one=True)
    return [each.engine != "kernel" for each in program.steps] == [True]


@pytest.mark.parametrize("alignment", [16, 4])
def test_no_plan_gets_what_may_lie_between_two_multiples_of_16(alignment, h200):
    assert is_one_plan(norm(alignment), h200) == (alignment == 16)


@pytest.mark.parametrize("alignment", [16, 4])
def test_a_fused_norm_stores_its_statistics_on_16_bytes(alignment, h200):
    s = fe.Sketch()
    x, scale, bias = (s.input(n, [rows, 64, 1, 1]) for n, rows in (("x", 8), ("s", 1), ("b", 1)))
    y, mean, inverse, *_ = s.norm_training(fe.CUDNN_LAYER_NORM, x, scale, bias, epsilon=1e-5)
    s.output("y", s.gelu(y))
    s.output("mean", mean, alignment=alignment)
    s.output("inverse", inverse, alignment=alignment)
    assert is_one_plan(s, h200) == (alignment == 16)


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


@pytest.mark.gpu
@pytest.mark.parametrize("made", ["built", "loaded", "scripted", "scripted from text"])
def test_a_variant_pack_is_refused_such_an_address_however_its_plan_was_made(handle, made):
    s = norm(4)
    built = fe.build_plan(s, handle)
    text = built.getJsonRepresentation()
    config = next(x for x in Search(built._graph) if x._name() == built._config._name())
    plan = {
        "built": lambda: built,
        "loaded": lambda: fe.ExecutionPlanBuilder().setHandle(handle).loadFromJson(text),
        "scripted": lambda: script("EXECUTION_PLAN", engine_config=config, handle=handle),
        "scripted from text": lambda: script(
            "EXECUTION_PLAN", json_representation=text, handle=handle
        ),
    }[made]()
    workspace = fe.DeviceArray(built.getWorkspaceSize() or 1, "uint8")
    for start, status in (16, fe.CUDNN_STATUS_SUCCESS), (4, fe.CUDNN_STATUS_BAD_PARAM):
        trial = fe.testing.Trial(s, handle, shared={"x": ("x", start)})
        data = {"unique_ids": [*trial.values], "data_pointers": [*trial.values.values()]}
        pack = script("VARIANT_PACK", **data, workspace=workspace)
        assert fe.cudnnBackendExecute(handle, plan, pack) == status
        assert not status or "needs an alignment of 16 bytes" in fe.cudnnGetLastErrorString()
        handle.synchronize()
