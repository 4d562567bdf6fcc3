"""Say whether cuDNN runs a graph, why not, and which nearby graph it does run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ...frontend.execution.vetting import engine_faults
from ...frontend.operations.graph import build_graph
from ...model.abi.errors import BadParamError, NotSupportedError, VersionError, throwing
from ...model.checks import mistakes, running_order
from ...model.conversion import as_graph
from ...model.editing import part
from ...model.files.writer import digest
from ...model.node import Graph
from ...quirks.causes import Cause, causes_of
from ...quirks.crashes import is_slow_to_finalize
from ...quirks.reasons import Refusal
from ...quirks.strides import overlapping_results
from ...runtime.devices.handle import Handle, NativeHandle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.devices.targets import NativeTarget
from ...runtime.native.library import cudnnGetVersion, get_backend_version
from ..planning.asking import Findings, examine
from ..planning.explanation import Explanation, Reason, Suggestion, short_tag
from ..planning.repairs import SUGGESTED, Change, Repair, channels_last, listed
from ..programs.parts import Options, Parts

_FEW_OPERATIONS, _STEPS_NAMED = 12, 6
_MANY_OPERATIONS = 64  # beyond which no nearby graph is tried, as each takes cuDNN a while
_NO_TARGET = 'there is no GPU to ask about: pass a Handle, or DeviceProperties.named("H200")'


class _Inquiry:
    """The search for nearby graphs."""

    def __init__(self, graph: Graph, target: NativeTarget) -> None:
        self.places = running_order(graph.nodes)
        self.names = [f"operation {place} ({graph.nodes[place].tag})" for place in self.places]
        self.graph = Graph(tuple(graph.nodes[place] for place in self.places), graph.flags)
        self.target, self.parts = target, Parts(target, None, Options(), {})

    def runs(self, plain: Graph) -> bool:
        if mistakes(plain) or is_slow_to_finalize(plain):
            return False
        return examine(plain, self.target).answer.engine is not None

    def suggestion(self, changes: list[Change], *graphs: Graph) -> Suggestion | None:
        """Word some changes, if each graph that they lead to runs."""
        if not changes or not all(map(self.runs, graphs)):
            return None
        uids = dict.fromkeys(uid for change in changes for uid in change.tensors)
        built = [build_graph(each, self.target) for each in graphs]
        return Suggestion("; ".join(change.text for change in changes), built, uids)

    def changed(self, edits: Iterable[Repair]) -> tuple[Graph, list[Change]]:
        graph = self.graph
        changes: list[Change] = []
        for edit in edits:
            if change := edit(graph):
                graph, changes = change.graph, [*changes, change]
        return graph, changes

    def whole(self) -> list[Suggestion]:
        """Try each change alone. If none is enough, try all, and drop those not needed."""
        edits = [edit for edit in SUGGESTED if self.changed([edit])[1]]
        found = [each for edit in edits if (each := self.attempt([edit]))]
        if not found and len(edits) > 1 and (best := self.attempt(edits)):
            for edit in list(edits):
                fewer = [each for each in edits if each is not edit]
                if len(fewer) > 1 and (smaller := self.attempt(fewer)):
                    edits, best = fewer, smaller
            found = [best]
        return found

    def attempt(self, edits: Iterable[Repair]) -> Suggestion | None:
        plain, changes = self.changed(edits)
        return self.suggestion(changes, plain)

    def cut(self, first: Sequence[int]) -> Suggestion | None:
        """Cut after some operations, with as few other changes as will do."""
        rest = [place for place in range(len(self.names)) if place not in first]
        for edits in ([], [channels_last], SUGGESTED):
            plain, changes = self.changed(edits)
            (head, uids), (tail, _) = part(plain, first), part(plain, rest)
            memory = f", and give {listed(uids, plain)} memory" if uids else ""
            cut = Change(plain, f"cut it in two before {self.names[rest[0]]}{memory}", uids)
            if found := self.suggestion([*changes, cut], head, tail):
                return found
        return None

    def program(self) -> Suggestion | None:
        """Say what `build_program` would do, if it can run the graph."""
        from ..linking.pieces import PlanStep
        from ..programs.assembling import chosen, shown  # which imports NumPy

        try:
            pieces = chosen(self.graph, self.parts)
        except NotSupportedError:
            return None
        steps = [shown(self.graph, each, self.parts) for each in pieces]
        tags = [*dict.fromkeys(each.tag for each in steps)]
        named = ", ".join(
            tag if len(tag) <= 60 else f"{tag[:57]}..." for tag in tags[:_STEPS_NAMED]
        )
        more = " and more" if len(tags) > _STEPS_NAMED else ""
        count = f"{len(steps):,} step{'s' * (len(steps) != 1)}"
        text = f"fe.build_program runs it in {count}, with {named}{more}."
        why = [*dict.fromkeys(reason for step in steps for reason in step.why)][:_STEPS_NAMED]
        plans = [each.graph for each in pieces if isinstance(each, PlanStep)]
        distinct = {digest(plan): plan for plan in plans}.values()
        return Suggestion(" ".join([text, *why]), [build_graph(x, self.target) for x in distinct])

    def suggestions(self) -> list[Suggestion]:
        """Suggest changes to the whole, or else for a few operations the latest cut."""
        if (count := len(self.names)) > _MANY_OPERATIONS:
            return []
        ends = range(count - 1, 0, -1) if count <= _FEW_OPERATIONS else ()
        cuts = filter(None, (self.cut(range(end)) for end in ends))
        return self.whole() or [*islice(cuts, 1)]

    def refused_alone(self) -> Iterator[Reason]:
        """Point at the operations that no engine takes alone, if engines take the others."""
        if 1 < len(self.names) <= _FEW_OPERATIONS:
            parts = (part(self.graph, [i])[0] for i in range(len(self.names)))
            refused = [i for i, each in enumerate(parts) if not self.runs(each)]
            if len(refused) == len(self.names):
                return
            for i in refused:
                yield Reason(f"{self.names[i]} has no engine alone either", (), [self.places[i]])


def _reason(cause: Cause) -> Reason:
    return Reason(str(cause), cause.tensors, cause.operations, cause.engines)


def _reasons(graph: Graph, found: Findings) -> list[Reason]:
    """An engine that a known fault kept out suits the graph, so then the others do not matter."""
    if found.objections:
        return [Reason(text, engines=engines) for text, engines in found.objections]
    refusals = found.refusals
    if found.error is not None and not found.undecided:
        refusals = (Refusal(None, found.error.status.name, found.error.args[0]),)
    return list(map(_reason, causes_of(graph, refusals, cudnnGetVersion())))


def _untargeted(graph: Graph) -> Findings:
    """Build the graph, which is as far as cuDNN goes with no GPU to plan for."""
    try:
        build_graph(graph, None)
    except (BadParamError, NotSupportedError) as error:
        return Findings(error=error)
    return Findings()


@throwing()
def explain(
    graph: Any,
    target: Handle | DeviceProperties | None = None,
    /,
    *,
    allow_known_faults: bool = False,
) -> Explanation:
    """Ask cuDNN about a Sketch or any graph, or about operations that would not build into one.

    `target` is the GPU, by default the graph's. With a Handle, "supported" means that a plan
    was built and checked. With a DeviceProperties, an engine was offered, in a
    child process that needs no GPU and no driver. An engine with a known fault does not count,
    unless `allow_known_faults`.
    """
    native = read_target(target, "explain")
    native = getattr(graph, "_target", None) if native is None else native
    plain = meant = as_graph(graph, "explain")
    tag = short_tag(plain)
    wrong, refused = f"BAD_PARAM: {tag} is wrong", f"NOT_SUPPORTED: no engine runs {tag}"
    if slips := mistakes(plain):
        return Explanation(False, wrong, [Reason(*mistake) for mistake in slips])
    if hasattr(type(graph), "_as_asked"):  # the graph API has refusals, and forms, of its own
        try:
            plain = graph._as_asked(native)
        except NotSupportedError as refusal:
            program = native and _Inquiry(meant, native).program()
            ways = [program] if program else []
            return Explanation(False, refused, [Reason(refusal.args[0])], ways)
    allow = allow_known_faults
    found = _untargeted(plain) if native is None else examine(plain, native, allow=allow)
    error = found.error
    if choice := found.answer.choice:
        names = " or ".join(each.name for each in engine_faults(plain, choice[0], native))
        is_cleared = isinstance(native, NativeHandle) and not allow
        caveat = f", but may have the known fault {names}" if names and not is_cleared else ""
        return Explanation(True, f"supported: {found.answer.engine} runs {tag}{caveat}")
    if isinstance(error, VersionError):
        unknown = native is None and get_backend_version() < 90000
        summary = f"cannot tell here whether an engine runs {tag}" if unknown else refused
        return Explanation(None if unknown else False, summary, [Reason(error.args[0])])
    if isinstance(error, BadParamError):
        reasons = _reasons(plain, found) if plain.nodes else [Reason(error.args[0])]
        return Explanation(False, wrong, reasons)
    if native is None and error is None:
        return Explanation(None, f"cannot tell whether an engine runs {tag}", [Reason(_NO_TARGET)])
    reasons = _reasons(plain, found)
    if native is None:
        return Explanation(False, refused, reasons)
    inquiry = _Inquiry(plain, native)
    suggestions = inquiry.suggestions()
    pointers = [] if suggestions or found.undecided else list(inquiry.refused_alone())
    whole = inquiry if plain is meant else _Inquiry(meant, native)
    if not any(overlapping_results(meant)) and (program := whole.program()):
        suggestions.append(program)
    if found.undecided and error is not None:
        return Explanation(None, error.args[0], reasons, suggestions)
    return Explanation(False, refused, reasons + pointers, suggestions)
