"""Read cuDNN's last error, in which the heuristics say why they passed over each engine."""

import re
from typing import NamedTuple

_ENGINE = re.compile(r'^\{"engineId":(\d+).*$', re.MULTILINE)
_REASON = re.compile(r"(CUDNN_STATUS_\w+); Reason: (.*)")
_NO_DRIVER = "CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING"


class Refusal(NamedTuple):
    """Why one engine will not run a graph, in cuDNN's words."""

    engine: int | None
    status: str
    reason: str

    @property
    def undecided(self) -> bool:
        """Whether the engine lacked the driver or NVRTC, and so never judged the graph."""
        return self.status == _NO_DRIVER

    def __str__(self) -> str:
        engine = "" if self.engine is None else f"engine {self.engine}: "
        return f"{engine}{self.status.removeprefix('CUDNN_STATUS_')}: {self.reason}"


def parse_refusals(text: str) -> list[Refusal]:
    """Take the first line of each engine's trace: the rest are its callers."""
    _, *parts = _ENGINE.split(text)
    refusals = []
    for engine, trace in zip(parts[::2], parts[1::2], strict=True):
        found = _REASON.search(trace)
        status, reason = found.groups() if found else ("NOT_SUPPORTED", "cuDNN gave no reason")
        refusals.append(Refusal(int(engine), status, reason.strip()))
    return refusals
