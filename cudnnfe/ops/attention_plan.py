"""Choose what cuDNN's plan for a call of attention is compiled for.

A shared plan is for lengths and a batch that are powers of two, and reads the real lengths from
memory. A smaller batch leaves entries empty, and a larger one runs in parts. A fitted plan is for
the call's own shape: see fitting.py.
"""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..model.abi.errors import NotSupportedError
from ..model.attention import limits
from ..model.attention.limits import TILE
from ..model.attention.options import BOTTOM_RIGHT, Settings
from ..model.layout import power_of_two, rounded_up
from ..runtime.native.library import get_backend_version
from .arrays import ITEM_SIZES, Array
from .device import MAX_PARTS
from .steps import Steps

BY_HEAD = ("sinks", "alibi_slopes")
_REACH = 3  # a shared plan serves batches that are up to so many doublings from its own
_HOPPER = 9  # its major compute capability


class Side(NamedTuple):
    """The queries or the keys."""

    most: int  # in one sequence
    planned: int
    lengths: Array | None
    totals: Array | None  # for packed sequences


@lru_cache(MAX_PARTS)
def shared_batches(family: Hashable) -> set[int]:
    """Return the batch sizes of the shared plans that differ in nothing else, to add to."""
    return set()


def _shared_batch(family: Hashable, batch: int, in_parts: bool) -> int:
    """Choose the batch of a shared plan: the nearest one that there is, or else a new one."""
    known, own = shared_batches(family), power_of_two(batch)
    near = [own << n for n in range(_REACH + 1)]
    near += [own >> n for n in range(1, _REACH + 1) if in_parts]
    known.add(chosen := next((each for each in near if each in known), own))
    return chosen


class Plan:
    """The choices for one call. `given` has its arrays and `made` its results, by name.

    masked: the plan takes each entry's lengths.
    ragged, unpacks: it takes the arrays as ragged tensors, or packed ones as padded copies.
    entries: those of the plan's batch, over all launches. A sequence is `folds` of them.
    each: the entries of one launch.
    """

    def __init__(
        self,
        steps: Steps,
        given: Mapping[str, Array],
        made: Mapping[str, Array],
        how: Settings,
        most: tuple[int, int],
        deterministic: bool,
    ) -> None:
        self.steps, self.given, self.made, self.how = steps, given, made, how
        self.backward, self.is_fp8 = "do" in given, ITEM_SIZES[given["q"].dtype] == 1
        self.paged, self.packed = "page_table" in given, "cu_seq_len_q" in given
        self.deterministic = deterministic
        # Dropout's numbers depend on the plan's dims, and any result's last bits may.
        may_change = not (how.dropout or deterministic)
        steps.can_fit |= may_change
        self.is_fitted = may_change and steps.fitted
        self.is_shared = may_change and not steps.fitted
        self._choose_lengths(*most)
        self._choose_layout()
        self._choose_entries()

    def _side(self, name: str, most: int, planned: int) -> Side:
        lengths, totals = (self.given.get(f"{kind}seq_len_{name}") for kind in ("", "cu_"))
        return Side(most, planned, lengths, totals)

    def _choose_lengths(self, queries: int, keys: int) -> None:
        given, how, version = self.given, self.how, get_backend_version()
        # One query has kernels of its own, which take fewer options and draw other random numbers.
        is_plain = not (self.backward or self.is_fp8 or how.dropout or "sinks" in given)
        alone = queries == 1 and is_plain
        alone = alone and not limits.decodes_wrongly(version, self.steps.capability)
        may_vary = any("seq_len" in name for name in given)
        is_odd = keys == 1 or (queries == 1 and not alone) or ("dbias" in self.made and keys % 8)
        unit = TILE if may_vary or is_odd or self.is_fp8 else 1

        def planned(most: int, is_fitted: bool) -> int:
            return rounded_up(most, unit) if is_fitted else max(power_of_two(most), TILE)

        self.queries = self._side("q", queries, 1 if alone else planned(queries, self.is_fitted))
        self.keys = self._side("kv", keys, planned(keys, self.is_fitted and not self.paged))
        self.has_lengths = bool(self.queries.lengths or self.keys.lengths)
        self.is_short = self.is_shared or any(x.most < x.planned for x in (self.queries, self.keys))
        # Queries that are past every key need lengths too.
        overhang = queries > keys and (how.window or how.causal == BOTTOM_RIGHT)
        capped = bool(how.soft_cap) and "bias" in given
        spills = limits.reads_past_keys(queries, keys, bool(how.causal), version, capped)
        spills = spills and self.backward
        self.masked = self.is_short or may_vary or overhang or spills

    def _choose_layout(self) -> None:
        given, k = self.given, self.given["k"]
        is_old = get_backend_version() < limits.RAGGED_SINCE
        # Dropout's numbers must not depend on the layout, so with it the forward does the same.
        as_backward = self.backward or bool(self.how.dropout)
        pads = self.paged or self.is_fp8 or "bias" in given or is_old
        pads = pads or (as_backward and (self.deterministic or "sinks" in given))
        self.ragged = self.packed or ((self.is_short or self.has_lengths) and not pads)
        # Hopper's kernel for ragged FP8 can end the CUDA context, as it did with empty entries.
        crashes = self.is_fp8 and self.steps.capability // 10 == _HOPPER
        self.unpacks = self.packed and (crashes or (as_backward and "sinks" in given))
        self.batch = given["cu_seq_len_q"].size - 1 if self.packed else given["q"].shape[0]
        # Where a head's rows are together, its stride changes with the length. Then each head of
        # the keys counts as a batch entry.
        apart = self.ragged and not self.packed and k.strides[1] > k.strides[2]
        apart = apart and not (self.how.dropout or any(name in given for name in BY_HEAD))
        has_room = self.batch * k.shape[1] <= limits.MOST_ENTRIES // 2
        self.folds = k.shape[1] if apart and has_room else 1

    def _choose_entries(self) -> None:
        given, made, batch, most = self.given, self.made, self.batch, limits.MOST_ENTRIES
        dbias = made.get("dbias")
        is_summed = "dsinks" in made or bool(dbias and (1, 1, 1, 1, *dbias.shape)[-4] == 1)
        if is_summed and batch > most:
            raise NotSupportedError(
                "attention sums the gradient of a bias or of sinks over a batch of at most "
                f"{most:,}: split the batch"
            )
        each, can_round = batch, batch * self.folds <= most // 2
        if self.is_shared and can_round:
            matrices = ((given[x].dtype, given[x].shape[1], given[x].shape[-1]) for x in "qkv")
            lengths = self.queries.planned, self.keys.planned, self.folds
            family = *matrices, *lengths, *given, *made, self.how._replace(scale=None)
            is_aligned = self.queries.planned > 1  # or a part's statistics might start anywhere
            each = _shared_batch(family, batch, in_parts=is_aligned and not is_summed)
        elif self.packed and can_round and not self.is_fitted:
            each = power_of_two(batch)
        self.entries = rounded_up(batch, each) * self.folds
        self.each = each * self.folds if each * self.folds <= most else (most + 1) // 2
