"""Recipes that need no plan can be written with no GPU."""

from cudnnfe.ops import causal, softmax_calls, softmaxes
from cudnnfe.ops.recipe import recipe_for
from tests.ops.cases import need_kernels


def places(recipe):
    return [list(each) for _, each in recipe.steps]


def test_parts_start_at_their_own_bytes(monkeypatch):
    monkeypatch.setattr(softmax_calls, "MAX_ELEMENTS", 20)
    recipe = recipe_for(softmaxes.PLAIN, (((5, 8), "float16"),), (-1,), 0)
    assert places(recipe) == [[(0, start), (1, start)] for start in (0, 32, 64)]
    assert recipe_for(softmaxes.PLAIN, (((5, 8), "float16"),), (-1,), 0) is recipe


def test_what_only_the_backward_reads_is_scratch_without_one():
    need_kernels("b2b_causal_conv1d")
    arrays = tuple((shape, "float32") for shape in [(2, 6, 9), (6, 4), (2, 4), (2,)])
    plain, saving = (recipe_for(causal.B2B, arrays, (), 0, each) for each in (False, True))
    assert (plain.results[1], plain.scratch_bytes) == (None, 256)
    assert (saving.results[1], saving.scratch_bytes) == (((2, 2, 9), "float32"), 0)
