"""The pytest plugin: markers for the cuDNN version and the GPU, and fixtures for both."""

import operator
import re
from collections.abc import Iterator

import pytest

from ..backend.cuda import device_count
from ..backend.device import DeviceProperties
from ..backend.errors import VersionError
from ..backend.handle import Handle
from ..backend.library import cudnnGetVersion
from ..backend.versions import format_version

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_CLAUSE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})\s*(\d+(?:\.\d+){{0,2}})\s*")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _satisfies(version: str, requirement: str) -> bool:
    """Compare only the parts that a clause gives, so that "==9.19" takes any 9.19.x."""
    verdicts = []
    for clause in requirement.split(","):
        if not (match := _CLAUSE.fullmatch(clause)):
            pytest.fail(f'the cudnn marker wants text such as ">=9.5,<9.21", not {requirement!r}')
        wanted = _numbers(match[2])
        verdicts.append(_COMPARISONS[match[1]](_numbers(version)[: len(wanted)], wanted))
    return all(verdicts)


def pytest_configure(config: pytest.Config) -> None:
    """Declare the markers."""
    config.addinivalue_line("markers", 'cudnn(">=9.5,<9.21"): skip on other cuDNN versions')
    config.addinivalue_line("markers", "gpu: skip on a machine with no GPU")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Skip a test whose markers this machine does not meet."""
    for marker in item.iter_markers("cudnn"):
        loaded, requirement = format_version(cudnnGetVersion()), ",".join(map(str, marker.args))
        if not _satisfies(loaded, requirement):
            pytest.skip(f"needs cuDNN {requirement}; {loaded} is loaded")
    if item.get_closest_marker("gpu") and not device_count():
        pytest.skip("needs a GPU")


@pytest.fixture
def handle() -> Iterator[Handle]:
    """A new handle on the current GPU. With no GPU, the test is skipped."""
    if not device_count():
        pytest.skip("needs a GPU")
    with Handle() as opened:
        yield opened


@pytest.fixture
def cudnn_target(request: pytest.FixtureRequest) -> Handle | DeviceProperties:
    """Something to plan for: a handle if there is a GPU, and else the stored H200."""
    if device_count():
        opened: Handle = request.getfixturevalue("handle")
        return opened
    try:
        return DeviceProperties.named("H200")
    except VersionError as error:
        pytest.skip(f"needs a GPU: {error.args[0]}")
