"""Whether the loaded cuDNN has a known fault on a GPU, as far as the catalogue tells."""

from enum import Enum

from ...model.abi.versions import format_version
from ...quirks.fault import KnownFault
from ...runtime.devices.targets import NativeTarget, capability
from ...runtime.native.library import cudnnGetVersion

_HOPPER = 90  # the compute capability on which the catalogue's faults were seen


class Presence(Enum):
    """What is known of a fault here."""

    PRESENT = 0
    ABSENT = 1
    UNTRIED = 2


def presence(fault: KnownFault, engine: int, target: NativeTarget | None) -> Presence:
    """Judge an entry of the catalogue that a graph matches, for one engine."""
    if fault.engines is not None and engine not in fault.engines:
        return Presence.ABSENT
    release = format_version(cudnnGetVersion()).rpartition(".")[0]
    measured = release in (*fault.seen_on, *fault._absent_on)
    if measured and (target is None or capability(target) == _HOPPER):
        return Presence.PRESENT if release in fault.seen_on else Presence.ABSENT
    return Presence.UNTRIED
