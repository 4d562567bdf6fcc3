import signal
from contextlib import closing

import pytest

from cudnnfe.compiler.checking.judging import judge
from cudnnfe.runtime.checking import BAD, CRASHED, FAILED, RIGHT, WRONG
from cudnnfe.runtime.child import Child, Died
from tests.compiler.checking.endings import a_kernel_that_spins, as_told, stuck_in_c
from tests.faulty import text_of


@pytest.fixture
def child():
    with closing(Child()) as opened:
        yield opened


def verdicts(outcomes):
    return [(each.engine, each.verdict) for each in outcomes]


def test_a_crash_is_laid_to_its_engine_and_the_others_still_run(child):
    outcomes = judge(child, "wrong die right", job=as_told)
    assert verdicts(outcomes) == [(0, WRONG), (1, CRASHED), (2, RIGHT)]
    assert "SIGKILL" in outcomes[1].detail


def test_so_is_a_hang(child):
    judge(child, "right", job=as_told)  # so that its start is not taken for a hang
    outcomes = judge(child, "right hang", job=as_told, timeout=3)
    assert verdicts(outcomes)[:2] == [(0, RIGHT), (1, CRASHED)]
    assert "no answer in 3 s" in outcomes[1].detail


def test_a_deadline_ends_a_child_that_is_stuck_in_c_though_we_ignore_its_signal(child):
    ours = signal.signal(signal.SIGALRM, signal.SIG_IGN)
    try:
        assert list(child.run(stuck_in_c, 0, timeout=50)) == ["in time"]
    finally:
        signal.signal(signal.SIGALRM, ours)
    with pytest.raises(Died, match="past its deadline") as death:
        list(child.run(stuck_in_c, 300, timeout=50))
    assert death.value.hung


@pytest.mark.gpu
def test_a_kernel_that_hangs_is_not_waited_for(child):
    pytest.importorskip("torch")
    with pytest.raises(Died, match="past its deadline"):
        list(child.run(a_kernel_that_spins, timeout=90))


def test_only_a_lost_context_takes_a_new_process(child):
    outcomes = judge(child, "wrong lose right", job=as_told)
    assert verdicts(outcomes) == [(0, WRONG), (1, FAILED), (2, RIGHT)]
    first, second, third = (each.detail.split()[-1] for each in outcomes)
    assert first == second != third


def test_a_crash_before_any_engine_ends_the_graph_and_not_the_next(child):
    assert verdicts(judge(child, "die at once", job=as_told)) == [(None, CRASHED)]
    assert verdicts(judge(child, "right", job=as_told)) == [(0, RIGHT)]


@pytest.mark.gpu
@pytest.mark.cudnn("==9.19")
def test_each_engine_is_judged_even_after_a_real_context_is_lost(child):
    lost = judge(child, text_of("pooling_1d_backward"), 2)
    assert [(each.engine, each.verdict in BAD) for each in lost] == [(2, True)]
    found = {each.engine: each for each in judge(child, text_of("matmul_clipped_relu"))}
    assert (found[0].verdict, found[7].verdict) == (WRONG, RIGHT)
    assert "matmul_with_an_altered_relu" in found[0].known
    assert found[7].known == ()
