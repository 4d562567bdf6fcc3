import json

import pytest

import cudnnfe as fe
from cudnnfe.frontend.engines.presence import Presence, presence

pytestmark = pytest.mark.cudnn(">=9.10.1")
PRESENT, ABSENT, UNTRIED = Presence


@pytest.fixture
def ampere(h200):
    members = json.loads(h200.serialize()) | {"deviceVer": 800, "deviceName": "NVIDIA A100"}
    return fe.DeviceProperties().deserialize(json.dumps(members))


def presences(fault, target):
    return [presence(fault, engine, target) for engine in (1, 2, 3)]


def test_a_fault_stands_where_it_was_seen(plant, h200):
    fault = plant(1, 2)
    assert presences(fault, h200) == presences(fault, None) == [PRESENT, PRESENT, ABSENT]


def test_it_does_not_where_it_was_seen_to_be_gone(plant, h200):
    assert presences(plant(1, 2, seen=False, absent=True), h200) == [ABSENT] * 3


def test_it_is_untried_on_another_cudnn_or_gpu(plant, h200, ampere):
    assert presences(plant(1, 2, seen=False), h200) == [UNTRIED, UNTRIED, ABSENT]
    assert presences(plant(1, 2), ampere) == [UNTRIED, UNTRIED, ABSENT]
