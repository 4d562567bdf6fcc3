import pytest

import cudnnfe as fe
from cudnnfe.ops import graphs, plans
from cudnnfe.ops.pointwise import windows


def test_two_windows_cover_any_rows_and_repeat_at_most_a_third():
    for rows in range(1, 2100):
        covered = [row for first, height in windows(rows) for row in range(first, first + height)]
        assert set(covered) == set(range(rows))
        assert len(covered) <= rows * 4 / 3
        assert all(height.bit_count() == 1 for _, height in windows(rows))


def test_typical_rows():
    rounded = [plans.typical_rows(rows) for rows in (1, 128, 129, 2049, 8192, 8193)]
    assert rounded == [128, 128, 512, 8192, 8192, 32768]


@pytest.mark.cudnn(">=9.19")
def test_a_config_moves_to_another_number_of_rows(cudnn_target):
    family = graphs.Forward(True, None, 4096, *["bfloat16", None, *["bfloat16"] * 3])
    first, second = (
        fe.OperationGraphBuilder()
        .setHandle(cudnn_target)
        .setOperationGraph(family.operations(rows))
        .build()
        for rows in (8192, 5000)
    )
    configs = fe.get_heuristics_list([fe.CUDNN_HEUR_MODE_A], first, fe.AllowAll)
    if not configs:
        pytest.skip("the norm engines need NVIDIA's driver")
    assert plans.config_named(configs[0]._name(), second).describe() == configs[0].describe()
