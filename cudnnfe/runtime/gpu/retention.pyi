# Generated from retention.pyx by `make stubs`. Do not edit.
"""Keep an object alive for as long as a CUDA graph uses it, or a capture could not survive its end.

CUDA tells of a graph's end on a thread of its own, where neither CUDA nor Python may be called.
So the callback only sets a flag, and the next `sweep` lets the object go. That must
not happen during a capture, which does not survive the destruction of a plan.
"""

def sweep() -> None:
    """Release what has waited for this, unless another thread is capturing a bound run."""

def retain(graph: object, kept: object) -> None:
    """Tie an object to a CUgraph, its clones and its executable graphs."""

def retain_on_stream(stream: int, kept: object) -> None:
    """Tie an object to the graph that a stream is capturing, if it is capturing one."""
