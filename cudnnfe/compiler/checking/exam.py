"""Run plans of one graph at their real size, and compare every element on the GPU."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from threading import Lock

import numpy as np

from ...frontend.execution.parameters import Parameter, parameters_of
from ...model.abi.enums import CUDNN_TENSOR_REORDERING_F16x16
from ...model.abi.errors import NotSupportedError
from ...model.attention.pattern import attention_in
from ...model.kinds.sdpa import AttentionBackward
from ...model.node import Graph, Product
from ...model.numeric import Array, cannot, stored
from ...model.overlap import overlaps_itself
from ...model.reference.evaluation import Schedule
from ...model.reference.folding import QUICK, Folding, work_of
from ...model.reference.further import further_inputs, largest_clip, patterns_in_range
from ...model.reference.inputs import complete, repeated
from ...model.reference.roundoff import input_error
from ...model.reference.tolerance import Estimate, estimate, noticeable
from ...quirks.catalogue import with_revealing
from ...quirks.fault import Revealing
from .bench import Bench, Expected
from .machine import Machine
from .oracle import Oracle
from .transfer import Buffer
from .trial import (
    even_offsets,
    has_overrides,
    is_private,
    refuse_untriable,
    reordered_filter,
    reordering,
    with_elements,
)
from .verification import Verification, followed_up
from .work import Work

MOST_IN_NUMPY = 12 * QUICK  # work, beyond which it is faster to compile the plain program
Inputs = dict[int, Array]
Notes = frozenset[int]
# Gives the results for the inputs on a bench, and the memory that holds them.
Reference = Callable[[Notes, Inputs, Bench], tuple[dict[int, Expected], object]]


def scratch_of(graph: Graph) -> list[int]:
    """List the tensors of attention that the kernels fill as they please, such as dQ's sums."""
    passed_on = (uid for uid in graph.written if graph.readers[uid]) if attention_in(graph) else ()
    return [uid for uid in passed_on if not graph.tensors[uid].virtual]


def _refuse_unfit(graph: Graph) -> None:
    refuse_untriable(graph)
    for tensor in graph.stored:
        _, shape, strides = tensor.layout
        moving = [
            n if step or tensor.uid in graph.written else 1
            for n, step in zip(shape, strides, strict=True)
        ]
        if overlaps_itself(moving, strides):
            raise cannot(f"{tensor}, whose elements share memory")
        if tensor.reordering is CUDNN_TENSOR_REORDERING_F16x16 and tensor.uid not in graph.written:
            raise cannot(f"the order in which {tensor} lies")
    for node in graph.every(AttentionBackward):
        if node.max_total_seq_len_q or node.max_total_seq_len_kv:
            raise cannot("a backward attention with a limit on its total length")


class Exam:
    """What the plans of one graph are held to. It keeps what it has worked out on the host.

    The inputs repeat, so that the reference is that of the folded graph: NumPy's where that is
    quick, and else the plain program's. Some inputs may be `given`.
    """

    def __init__(
        self,
        graph: Graph,
        machine: Machine,
        seed: int,
        revealers: Sequence[Revealing] = (),
        given: Inputs | None = None,
    ) -> None:
        _refuse_unfit(graph)
        self.graph, self._machine, self._seed, self._revealers = graph, machine, seed, revealers
        self._given = given or {}
        self._folding = Folding(graph, self._given)
        self._schedule = schedule = Schedule(self._folding.graph)
        passed_on = scratch_of(graph)
        own = (uid for uid in schedule.results if not is_private(graph.tensors[uid]))
        self._wanted = [uid for uid in own if uid not in passed_on]
        drawn = (uid for uid, (_, port) in schedule.sources.items() if port == "drawn")
        self._drawn = [uid for uid in drawn if schedule.implied(uid) is None]
        for uid in (each for each in self._drawn if graph.tensors[each].virtual):
            raise cannot(f"the random numbers that go into {graph.tensors[uid]}")
        self._in_numpy = work_of(self._folding.graph) <= MOST_IN_NUMPY
        self._estimates: dict[tuple[int, Notes], dict[int, Estimate]] = {}
        self._oracles: dict[tuple[Notes, str], Oracle] = {}
        self._lock = Lock()

    @cached_property
    def _first(self) -> Inputs:
        if self._in_numpy:
            inputs = complete(self._schedule, self._given, self._seed)
        else:
            inputs = next(patterns_in_range(self._schedule, self._given, self._seed))
        if self._revealers:
            inputs = {uid: repeated(x, self._schedule.tensors[uid]) for uid, x in inputs.items()}
        return with_revealing(self._folding.graph, inputs, self._given, self._revealers)

    def prepare(self, notes: Iterable[int]) -> None:
        """Do what takes long and needs no plan."""
        with self._lock:
            if not self._in_numpy:
                self._machine.compile(self._oracle(self._telling(notes), self._first).steps)
            elif not self._drawn:
                self._estimated(0, self._telling(notes), self._first)

    def _telling(self, notes: Iterable[int]) -> Notes:
        """Keep the notes that change the tolerance, so that more engines share a reference."""
        ports = [(node, port) for node in self.graph.every(Product) for port in node.FACTORS]

        def errors(*own: int) -> list[float]:
            return [input_error(node, port, own) for node, port in ports]

        return frozenset(note for note in notes if errors(note) != errors())

    def taken(self, work: Work) -> Verification:
        """Run a plan or a program until a gross error would have shown. It raises if one does."""
        with self._lock:
            return self._taken(work)

    def _taken(self, work: Work) -> Verification:
        schedule, found = self._schedule, None
        in_range = patterns_in_range(schedule, self._given, self._seed)
        if self._in_numpy:

            def compared(turn: int, inputs: Inputs) -> Verification:
                return self._sat(work, inputs, partial(self._from_numpy, turn))

            further = further_inputs(schedule, self._given, self._seed)
            found = followed_up(compared(0, self._first), schedule, self._first, further, compared)
            clipped = False
        else:
            found, clipped = (
                self._sat(work, self._first, self._from_oracle),
                largest_clip(schedule) > 0,
            )
            if found.blind or clipped:
                next(in_range)
        with suppress(NotSupportedError):
            while (found.blind or clipped) and (inputs := next(in_range, None)):
                found, clipped = found._joined(self._sat(work, inputs, self._from_oracle)), False
        return with_elements(found)

    # The two references

    def _estimated(self, turn: int, notes: Notes, inputs: Inputs) -> dict[int, Estimate]:
        if (turn, notes) not in self._estimates or self._drawn:
            self._estimates[turn, notes] = estimate(self._schedule, inputs, notes)
        return self._estimates[turn, notes]

    def _from_numpy(
        self, turn: int, notes: Notes, inputs: Inputs, bench: Bench
    ) -> tuple[dict[int, Expected], object]:
        for uid in self._drawn:
            buffer = Buffer(self.graph.tensors[uid], None, 0)
            drawn = buffer.values_in(self._machine.read(bench.addresses[uid], buffer.end))[0]
            inputs = inputs | {uid: drawn}
        estimates = self._estimated(turn, notes, inputs)
        arrays = [np.broadcast_arrays(*estimates[uid][:2]) for uid in self._wanted]
        memory = self._machine.holding(
            np.concatenate([x.ravel() for each in arrays for x in each], dtype=np.float64)
        )
        found, address = {}, memory.address
        for uid, (value, _) in zip(self._wanted, arrays, strict=True):
            found[uid] = Expected(address, address + 8 * value.size, None, False)
            address += 16 * value.size
        return found, memory

    def _oracle(self, notes: Notes, inputs: Inputs) -> Oracle:
        tensors, schedule = self.graph.tensors, self._schedule
        implied = ((uid, schedule.implied(uid)) for uid in schedule.sources if uid not in inputs)
        known = {uid: x for uid, x in implied if x is not None}
        known |= {uid: x for uid, x in inputs.items() if tensors[uid].by_value}
        numbers = {uid: np.float64(x.flat[0]) for uid, x in known.items()}
        if (key := (notes, repr(numbers))) not in self._oracles:
            made = Oracle(self._machine, self._folding, tensors, self._wanted, notes, numbers)
            self._oracles[key] = made
        return self._oracles[key]

    def _from_oracle(
        self, notes: Notes, inputs: Inputs, bench: Bench
    ) -> tuple[dict[int, Expected], object]:
        return self._oracle(notes, inputs).expected(bench.addresses)

    # One run

    def _patterns(self, parameters: Collection[Parameter], inputs: Inputs) -> Inputs:
        """Give what each tensor holds before a run. The results that have none start as NaN."""
        graph, offsets = self.graph, dict[int, Array]()
        for tensor in (each for each in graph.stored if each.offsets is not None):
            assert tensor.offsets is not None
            even = even_offsets(tensor)
            if np.any(offsets.setdefault(tensor.offsets.uid, even) != even) or even.min() < 0:
                raise cannot(f"offsets that suit {tensor}")
        unused = (each.uid for each in parameters if each.uid not in graph.written)
        starts = dict.fromkeys([*unused, *self._wanted * has_overrides(graph)], 0.0)
        starts |= {
            t.uid: x for node in graph.nodes for t, x in node.starts() if t.uid in self._wanted
        }
        found = {uid: stored(np.full(1, x), graph.tensors[uid].dtype) for uid, x in starts.items()}
        return found | offsets | inputs

    def _sat(self, work: Work, inputs: Inputs, reference: Reference) -> Verification:
        graph, machine, notes = self.graph, self._machine, self._telling(work.getAllNumericNotes())
        parameters = (
            work._signature.parameters if hasattr(work, "_signature") else parameters_of(graph)
        )
        patterns = self._patterns(parameters, inputs)
        free = {each.uid for each in parameters if each.written and each.uid not in self._wanted}
        folded = graph.tensors | self._schedule.tensors
        patterns = {uid: x for uid, x in patterns.items() if uid not in free}
        bench = Bench(
            machine, parameters, work.getWorkspaceSize(), graph.tensors, folded, patterns, free
        )
        values: dict[int, object] = {
            x.uid: patterns[x.uid].flat[0] for x in parameters if x.by_value
        }
        values |= bench.addresses
        for node in reordering(graph):
            uid = node.reads["w"].uid
            values[uid] = reordered_filter(machine.handle, node, values[uid])
        expected = None if self._drawn else reference(notes, inputs, bench)
        machine.execute(work, values, bench.workspace)
        expected = expected or reference(notes, inputs, bench)
        comparisons, stray = bench.findings(expected[0], noticeable(self._schedule, notes))
        return Verification._of(comparisons, free & self._schedule.results.keys(), stray)
