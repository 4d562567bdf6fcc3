"""Give steps their machine code and their places in one workspace, for one loop to replay."""

import struct
from bisect import insort
from collections.abc import Callable, Hashable, Mapping, Sequence

from ...frontend.execution import launches
from ...frontend.execution.launches import Call, Slot, Use, Word, call_of, constant
from ...frontend.execution.replay import Replay
from ...frontend.execution.signature import Signature
from ...model.layout import rounded_up
from ...runtime.gpu.cuda import driver_function
from ...runtime.gpu.kernels import loaded
from ..kernels.sources import Source
from .steps import Argument, Fill, Kernel, Launch, Number, Planned, Steps, is_address

Compiler = Callable[[Source], bytes]
_STREAM, _OWN = (Word.STREAM, 0), "an engine's own"
_UNIT = 256  # bytes


def laid_out(needs: Sequence[Mapping[Hashable, int]]) -> tuple[dict[Hashable, int], int]:
    """Give each buffer the first gap that is free from its first step to its last.

    `needs` has, for each step, the bytes that it touches of each buffer. It returns the offsets
    and the whole size.
    """
    sizes: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for step, need in enumerate(needs):
        for buffer, size in need.items():
            sizes[buffer], last[buffer] = max(sizes.get(buffer, 0), rounded_up(size, _UNIT)), step
    offsets: dict[Hashable, int] = {}
    taken: list[tuple[int, int]] = []
    for step, need in enumerate(needs):
        for buffer in sorted((x for x in need if x not in offsets), key=lambda x: -sizes[x]):
            start = 0
            for first, end in taken:
                if first - start >= sizes[buffer]:
                    break
                start = max(start, end)
            offsets[buffer] = start
            insort(taken, (start, start + sizes[buffer]))
        for buffer in (each for each in need if last[each] == step):
            taken.remove((offsets[buffer], offsets[buffer] + sizes[buffer]))
    return offsets, max((offsets[each] + sizes[each] for each in offsets), default=0)


def workspace_of(steps: Steps) -> tuple[dict[Hashable, int], int]:
    """Lay out the scratch buffers, and each engine's own memory."""
    needs: list[dict[Hashable, int]] = []
    for number, launch in enumerate(steps.launches):
        slots = (getattr(each, "slot", 0) for each in launch.arguments)
        plan = launch.plan if isinstance(launch, Planned) else None
        own: dict[Hashable, int] = {(_OWN, number): plan.getWorkspaceSize() if plan else 0}
        needs.append({**own, **{slot: steps.sizes[slot] for slot in slots if slot < 0}})
    return laid_out(needs)


def encoded(value: Argument) -> bytes:
    """Give the bytes of a constant argument."""
    if isinstance(value, bytes):
        return value
    numbers = value if isinstance(value, list) else [value or 0]
    return struct.pack("f" if isinstance(value, float) else f"{len(numbers)}q", *numbers)


def _call(launch: Launch, code: Compiler, device: int) -> Call:
    if isinstance(launch, Kernel):
        function = loaded(code(launch.source), launch.name, device)
        shape = launch.blocks, 1, 1, launch.threads, 1, 1, 0
        words: Sequence[object] = function, *shape, _STREAM, (Word.PARAMETERS, 0), 0
        return call_of(driver_function("cuLaunchKernel"), *words, of_driver=True)
    if isinstance(launch, Fill):
        words = (Word.ADDRESS, 0), launch.bits, launch.length, _STREAM
        return call_of(driver_function(f"cuMemsetD{8 * launch.width}Async"), *words, of_driver=True)
    assert not isinstance(launch, Planned)
    words = [(Word.ADDRESS, n) if is_address(x) else x for n, x in enumerate(launch.arguments)]
    return call_of(launch.function, _STREAM, *words, hint=launch.hint)


def linked(
    steps: Steps, code: Compiler, device: int | None, signature: Signature, tag: str = ""
) -> Replay:
    """Join steps for a GPU. With None, for a profile, the result only checks its arguments."""
    offsets, size = workspace_of(steps)

    def use_of(argument: Argument, uid: int) -> tuple[Use, object]:
        if isinstance(argument, Number):
            return Use(argument.slot, 0, uid, by_value=True), None
        if not is_address(argument):
            return constant(encoded(argument), uid)
        if argument.slot < 0:
            return Use(Slot.WORKSPACE, offsets[argument.slot] + argument.offset, uid), None
        return Use(argument.slot, argument.offset, uid), None

    if device is None:
        return Replay(tag, signature, None, size, 0)
    ready = []
    for number, launch in enumerate(steps.launches):
        uids = launch.uids if isinstance(launch, Planned) else [0] * len(launch.arguments)
        uses, constants = zip(*map(use_of, launch.arguments, uids), strict=True)
        action = launch.plan if isinstance(launch, Planned) else _call(launch, code, device)
        own = Use(Slot.WORKSPACE, offsets[_OWN, number])
        ready.append(launches.Launch(action, (*uses, own), constants))
    return Replay(tag, signature, ready, size, device)
