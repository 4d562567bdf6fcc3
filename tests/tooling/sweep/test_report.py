import pytest

from cudnnfe.compiler.checking.judging import Outcome
from cudnnfe.runtime.checking import CRASHED, FAILED, RIGHT, WRONG
from cudnnfe.tooling.sweep.report import Failure, Report
from tests.faulty import sketch_of


def failure(name, engine=7, verdict=WRONG, known=()):
    return Failure(3, sketch_of(name)._plain, Outcome(engine, {}, verdict, "", known))


def test_failures_group_by_kinds_engine_and_verdict():
    one, other = map(failure, ("convolution_times_a_row", "fused_convolution_nchw_output"))
    assert one.group == other.group == "convolution_forward-pointwise-engine7-wrong"
    assert failure("pooling_1d", 1, FAILED).group == "resample_fwd-engine1-failed"
    assert failure("pooling_1d", None, CRASHED).group == "resample_fwd-heuristics-crashed"


def test_a_known_failure_goes_under_its_fault():
    assert failure("pooling_1d", known=("a_fault", "another")).group == "a_fault"


@pytest.mark.parametrize(
    ("engines", "counted"),
    [
        ([], "no engine"),
        ([(RIGHT, ()), (WRONG, ())], RIGHT),
        ([(WRONG, ("a",)), (RIGHT, ())], RIGHT),
        ([(RIGHT, ("a",)), (FAILED, ())], FAILED),
        ([(RIGHT, ("a",))], "refused, though right"),
        ([(WRONG, ("a",)), (RIGHT, ("a",))], "refused, and not right"),
    ],
)
def test_a_graph_counts_as_build_plan_would_leave_it(engines, counted):
    report = Report()
    report.count([Outcome(n, {}, verdict, "", known) for n, (verdict, known) in enumerate(engines)])
    assert report.counts == {counted: 1}


def test_new_failures_are_news_and_come_first():
    report = Report(groups={"a_fault": [failure("pooling_1d", known=("a_fault",))] * 2})
    assert not report.has_news
    report.groups["novel"] = [failure("pooling_1d")]
    assert report.has_news
    rows = [line.split() for line in str(report).splitlines()[-2:]]
    assert rows == [["1", "NO", "3", "novel"], ["2", "yes", "3", "a_fault"]]
