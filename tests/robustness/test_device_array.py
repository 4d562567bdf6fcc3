import pytest

import cudnnfe as fe


def test_too_many_axes_are_refused_before_their_strides_are_multiplied_out():
    with pytest.raises(fe.BadParamError, match="at most 16 axes, not 17"):
        fe.DeviceArray([1] * 17)


@pytest.mark.gpu
def test_a_second_init_does_not_make_an_array_claim_more_memory():
    array = fe.DeviceArray(4)
    with pytest.raises(fe.BadParamError, match="twice"):
        array.__init__(1 << 20)
    assert array.__cuda_array_interface__["shape"] == (4,)
