"""`build_program`, and what a program is stored as."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from ...model.abi.errors import BadParamError, throwing
from ...model.checks import mistakes
from ...model.conversion import as_graph
from ...model.files.json_text import MEGABYTE, parse_object
from ...model.files.reader import parse_whole
from ...model.files.writer import to_json
from ...model.node import Graph
from ...quirks.strides import overlapping_results
from ...runtime.checking import is_checking
from ...runtime.devices.handle import Handle
from ...runtime.devices.properties import DeviceProperties, read_target
from ...runtime.devices.targets import NativeTarget, gpu_model
from ...runtime.native.library import cudnnGetVersion
from ...runtime.warning import warn_caller
from ..planning.notes import Note, ruled_out
from ..store import cache
from ..store.plans import PlanStore
from .parts import Options, Parts
from .program import Program

_FORMAT, _VERSION, _MAX_BYTES = "cudnnfe program", 1, 1024 * MEGABYTE


def _assembled(graph: Graph, parts: Parts, as_one: bool = False) -> Program:
    from .assembling import assembled  # which imports NumPy

    return assembled(graph, parts, as_one, partial(_pickled, graph, parts))


def _text(graph: Graph, parts: Parts) -> bytes:
    """Write a program's graph, and what was compiled for it.

    The steps are not stored, so a later release that chooses others only compiles again.
    """
    made_for = {"cudnn": cudnnGetVersion(), "gpu": gpu_model(parts.target)}
    contents: dict[str, object] = {"graph": to_json(graph), "parts": parts.save()}
    contents |= {"excluded": sorted(parts.options.excluded), "plans": parts.options.plans}
    return json.dumps({"format": _FORMAT, "version": _VERSION, **made_for, **contents}).encode()


def _opened(text: bytes, target: NativeTarget) -> tuple[str, Options, dict[str, str | None]]:
    """Return the graph's file, the options and, if they suit this cuDNN and GPU, the parts."""
    document = parse_object(text, "the stored program", _MAX_BYTES)
    if (document.get("format"), document.get("version")) != (_FORMAT, _VERSION):
        raise BadParamError("the stored program is from a later cudnnfe, or is no program")
    suits = (document["cudnn"], document["gpu"]) == (cudnnGetVersion(), gpu_model(target))
    options = Options(
        excluded=frozenset(document.get("excluded", ())), plans=document.get("plans", True)
    )
    return document["graph"], options, document["parts"] if suits else {}


def _pickled(graph: Graph, parts: Parts) -> tuple[Any, ...]:
    return _unpickle, (_text(graph, parts), None if parts.handle else parts.target)


def _unpickle(text: bytes, profile: DeviceProperties | None) -> Program:
    """Stored pickles name this function, so it stays."""
    handle = Handle() if profile is None else None
    target = read_target(handle or profile, "a pickled program")
    file, options, saved = _opened(text, target)
    with throwing():
        return _assembled(parse_whole(file)[0], Parts(target, handle, options, saved))


def _problems(graph: Graph) -> Iterator[str]:
    yield from (each.text for each in mistakes(graph)) if graph.nodes else ["it is empty"]
    for tensor in overlapping_results(graph):
        yield f"{tensor} is written, and its strides {list(tensor.strides)} make it overlap"


@throwing()
def build_program(
    graph: Any,
    target: Handle | DeviceProperties | None = None,
    /,
    *,
    tune: bool = False,
    check: bool | None = None,
    store: PlanStore | None = None,
    deterministic: bool = False,
    exclude_notes: Iterable[Note] = (),
    plans: bool = True,
) -> Program:
    """Make a graph, a Sketch or a list of operations run, as cuDNN's plans and generated kernels.

    target: the GPU, by default the graph's. For a profile the steps are chosen and not compiled.
    tune: time all of each step's engines, as `autotune` does, and not only a few.
    check: by default each plan is checked. True then verifies the whole, and False checks nothing.
    store: where to look for the compiled steps first, and to keep them. The default is the cache.
    deterministic: leave out engines whose results vary from run to run.
    exclude_notes: leave out engines with any of these notes. DOWN_CONVERT_INPUTS rules out TF32.
    plans: with False, every step is a generated kernel, which for a product is slow.

    It raises BadParamError for an invalid graph, and NotSupportedError for an operation that
    nothing can run.
    """
    native = read_target(target, "build_program") or getattr(graph, "_target", None)
    plain = as_graph(graph, "build_program")
    if store is not None and not isinstance(store, PlanStore):
        raise TypeError(f"store must be a PlanStore, not {type(store).__name__}")
    if native is None:
        raise BadParamError(
            'build_program needs a GPU: pass a Handle, or DeviceProperties.named("H100")'
        )
    for problem in _problems(plain):
        raise BadParamError(f"the graph is not valid: {problem}")
    handle = None
    if not isinstance(native, DeviceProperties):
        handle = target if isinstance(target, Handle) else Handle(native.context.device)
    elif tune or check:
        raise TypeError("build_program runs the steps for tune and check, so it wants a Handle")
    options = Options(bool(tune), check, ruled_out(deterministic, exclude_notes), bool(plans))
    return program_for(plain, native, handle, options, store)


def program_for(
    graph: Graph,
    target: NativeTarget,
    handle: Handle | None,
    options: Options,
    store: PlanStore | None = None,
    *,
    as_one: bool = False,
) -> Program:
    """Do that for a valid graph. `as_one` prefers a single plan of cuDNN's to any other steps."""
    words = [
        *["tuned"] * options.tune,
        *sorted(options.excluded),
        *["kernels"] * (not options.plans),
        *["unchecked"] * (options.check is False),
    ]
    label, store = " ".join(words), store or (cache.current() if is_checking() else None)
    text = store._program(graph, target, label) if store and handle else None
    saved = _opened(text, target)[2] if text else {}
    program = _assembled(graph, parts := Parts(target, handle, options, saved), as_one)
    if options.check and handle:
        from ..checking.verdicts import verified

        if (found := verified(program, handle, graph, {}, 0)).blind:
            warn_caller(found._doubt, RuntimeWarning)
    if store and handle and parts.save().keys() != saved.keys():
        store._keep(program, label)
    return program
