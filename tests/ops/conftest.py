import pytest


@pytest.fixture
def cuda_torch(handle):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that can use the GPU")
