"""Give a shape that keeps coming back a plan of its own, while no call waits for it.

Steps that `can_fit` are written in two ways: on a plan that many shapes share, and `fitted` to one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from typing import TYPE_CHECKING

from ..model.abi.errors import cudnnException
from ..runtime.gpu.cuda import call
from ..runtime.gpu.driver import allow_during_captures
from .device import needs
from .steps import GraphKey

if TYPE_CHECKING:
    from .variants import Variant

# A shape has come back after so many calls. Each plan that is fitted raises that, or a deep model
# would have one compiled for every length that passes once through its layers.
FIRST_CALLS, MORE_CALLS = 4, 2
_LAST_DEFAULT_STREAM = 2  # the handles up to it name default streams
_busy = Lock()  # while the one thread compiles
_fitted = 0


def calls_needed() -> int:
    """Return the number of calls after which a shape's plan is fitted."""
    return FIRST_CALLS + MORE_CALLS * _fitted


def wait() -> None:
    """Return once no plan is being fitted."""
    with _busy:
        pass


class _Counting:
    """Stands for a variant's `queue`, until it has put the fitted one in its place."""

    def __init__(self, variant: Variant, fit: Callable[[], Variant]) -> None:
        self.variant, self.queue, self.calls = variant, variant.queue, 0
        self.fit: Callable[[], Variant] | None = fit

    def __call__(self, addresses: list[int], workspace: int, stream: int) -> None:
        self.calls += 1
        if stream > _LAST_DEFAULT_STREAM and call("cuStreamIsCapturing", stream):
            wait()  # as a CUDA graph keeps its plan for every replay
            self._start()
            wait()
        self.queue(addresses, workspace, stream)
        if self.calls >= calls_needed():
            self._start()

    def _start(self) -> None:
        if self.fit and _busy.acquire(blocking=False):
            fit, self.fit = self.fit, None
            try:
                Thread(target=self._compile, args=[fit], name="cudnnfe-fit").start()
            except RuntimeError:  # as the interpreter is exiting
                _busy.release()

    def _compile(self, fit: Callable[[], Variant]) -> None:
        global _fitted
        try:
            # With no engine for this shape, or if the interpreter exits, the shared plan stays.
            with suppress(cudnnException, RuntimeError):
                allow_during_captures()
                self._adopt(fit().link())
        finally:
            self.variant.queue, _fitted = self.queue, _fitted + 1
            _busy.release()

    def _adopt(self, own: Variant) -> None:
        """A call under way has a workspace of the earlier size, so that size must serve."""
        variant = self.variant
        if own.workspace <= variant.workspace:
            self.queue = variant.queue = own.queue
            variant.workspace = own.workspace
        else:  # then the handle lends one
            self.queue = variant.queue = lambda slots, _, stream: own.queue(slots, 0, stream)
            variant.workspace = 0
        variant.steps, variant.allocators = own.steps, {}
        vars(variant).pop("graphs", None)


def linked(shared: Variant, fit: Callable[[], Variant]) -> Variant:
    """Link a variant. `fit` writes the same with fitted steps."""
    device, parts = shared.device, [*needs(shared.steps)]
    if not all(device.has(each) for each in parts if isinstance(each, GraphKey)):
        # The call has to wait anyway, so it gets both.
        with suppress(cudnnException):
            own = fit()
            device.compile([*parts, *needs(own.steps)])
            return own.link()
    shared.link()
    shared.queue = _Counting(shared, fit)
    return shared
