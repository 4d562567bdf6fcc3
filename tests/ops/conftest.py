import pytest

from cudnnfe.ops import attention_plan, fitting, variants
from cudnnfe.runtime.storage import entries
from tests.ops.attention_simulation import Attending


@pytest.fixture
def cuda_torch(handle):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that can use the GPU")


@pytest.fixture
def simulated(h200, monkeypatch):
    """Let arrays on the host count as on a GPU: see simulation.py."""
    device, real = Attending(h200), variants.device_for
    monkeypatch.setattr(
        variants, "device_for", lambda n, where: device if n == variants.HOST else real(n, where)
    )
    return device


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """PyTorch's name for where a test's tensors go."""
    request.getfixturevalue("cuda_torch" if request.param == "cuda" else "simulated")
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def store_file(tmp_path_factory):
    return str(tmp_path_factory.mktemp("ops") / "ops.sqlite")


@pytest.fixture(autouse=True)
def fresh_variants(store_file, monkeypatch):
    """Tests change the limits and the device that variants were written for."""
    monkeypatch.setenv(entries.VARIABLE, store_file)
    monkeypatch.setattr(fitting, "_fitted", 0)
    variants.variant_for.cache_clear()
    attention_plan.shared_batches.cache_clear()
    yield
    fitting.wait()
    variants.variant_for.cache_clear()
