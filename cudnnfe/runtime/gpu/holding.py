"""Keep arrays alive until the GPU is done with them, for libraries whose pools do not know."""

from functools import cache
from typing import TYPE_CHECKING

from .cuda import bindings, call
from .driver import Context, allow_during_captures, captured_graph, entered

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_BLOCKING_SYNC, _DISABLE_TIMING = 1, 2


@cache
def _waiter() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, "cudnnfe-hold", allow_during_captures)


def _release(context: Context, event: object, held: object) -> None:
    with entered(context):
        bindings().cuEventSynchronize(event)
        bindings().cuEventDestroy(event)


def hold(held: object, context: Context, stream: int) -> None:
    """Keep an object until the work that a stream of the current context has now is done."""
    if captured_graph(stream):  # whoever replays a graph keeps its arrays
        return
    event = call("cuEventCreate", _BLOCKING_SYNC | _DISABLE_TIMING)
    call("cuEventRecord", event, stream)
    try:
        _waiter().submit(_release, context, event, held)
    except RuntimeError:  # the main thread has ended, and no other may start
        _release(context, event, held)
