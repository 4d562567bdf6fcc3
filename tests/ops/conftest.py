import pytest

from cudnnfe.ops import recipe


@pytest.fixture
def cuda_torch(handle):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that can use the GPU")


@pytest.fixture(autouse=True)
def fresh_recipes():
    """Tests change the limits that recipes were written under."""
    recipe.forget()
