import ctypes
import json
import sqlite3
from collections import OrderedDict
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Sinks are drawn among attention's other options, which an older cuDNN has too."""
    import cudnnfe as fe

    try:
        return (yield)
    except fe.VersionError as error:
        if "with sinks" in str(error) and fe.cudnnGetVersion() < 91300:
            pytest.skip("sinks need cuDNN 9.13")
        raise


@pytest.fixture
def picky_pointwise():
    """For tests that use a lone pointwise operation as a graph that is refused or undecided."""
    from cudnnfe.runtime.native.library import cudnnGetVersion, library_path

    if cudnnGetVersion() >= 92000 and ctypes.CDLL(library_path()).cudnnGetCudartVersion() >= 13000:
        pytest.skip("newer builds for CUDA 13 take any layout of it, and need no driver to say so")


@pytest.fixture
def something_to_plan_for(cudnn_target):
    """For tests that use the target in ways that the plugin does not see."""
    if cudnn_target is None:
        pytest.skip("needs a GPU, or a cuDNN that takes a profile")


@pytest.fixture
def h200():
    """The stored profile, even on a machine with a GPU."""
    import cudnnfe as fe

    if fe.cudnnGetVersion() < 91001:
        pytest.skip("needs a cuDNN that takes a profile")
    return fe.DeviceProperties.named("H200")


@pytest.fixture
def no_verdicts(tmp_path, monkeypatch):
    """Start with no plan checked, in memory or on disk. Give a function that reads the disk."""
    from cudnnfe.runtime.storage import entries

    def verdicts():
        with closing(sqlite3.connect(entries.user_cache().path)) as file:
            if not file.execute("SELECT * FROM sqlite_master").fetchall():
                return []
            rows = file.execute("SELECT plan FROM plans WHERE label LIKE 'check %eng%'").fetchall()
        return [json.loads(text)[0] for (text,) in rows]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(entries.VARIABLE, raising=False)
    monkeypatch.setattr("cudnnfe.compiler.checking.checker._verdicts", OrderedDict())
    entries._opened.cache_clear()
    yield verdicts
    entries._opened.cache_clear()


@pytest.fixture
def plant(no_verdicts):
    """Empty the catalogue, and give a function that enters a fault of every convolution.

    By default it was seen on the loaded cuDNN, and no check can clear a plan of it. So a test
    holds whatever the real entries are.
    """
    from cudnnfe.model.abi.versions import format_version
    from cudnnfe.model.kinds.convolution import Convolution
    from cudnnfe.quirks import catalogue, fault
    from cudnnfe.runtime.native.library import cudnnGetVersion

    loaded = format_version(cudnnGetVersion()).rpartition(".")[0]

    def planted(suspect):
        """The sums are off.

        Add them by hand.
        """
        return True

    def enter(*engines, seen=True, absent=False, elusive=True):
        where = {"seen_on": (loaded if seen else "7.6",), "absent_on": (loaded,) * absent}
        fault.fault(Convolution, *engines, **where, elusive=elusive)(planted)
        catalogue.catalogue_matches.answers.clear()
        return fault.CATALOGUE[-1]

    real = fault.CATALOGUE[:]
    fault.CATALOGUE.clear()
    catalogue.catalogue_matches.answers.clear()
    yield enter
    fault.CATALOGUE[:] = real
    catalogue.catalogue_matches.answers.clear()
