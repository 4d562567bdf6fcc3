"""Child processes, which end with their parent.

`Child` runs our own functions, where they may crash or hang. `started` and `completed` run other
programs, such as pip.
"""

import fcntl
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import FileIO
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar
from weakref import WeakSet

from .checking import CHOICE, is_checking

# With our `sys.path`, the child finds the cudnnfe and the CUDA wheels that we would.
_START = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as m; m.serve(*sys.argv[1:3])"
Item = TypeVar("Item")
_ITEM, _END, _ERROR = range(3)
_lifelines: WeakSet[FileIO] = WeakSet()  # the ends of the pipes that `started` makes


class Died(Exception):
    """The child ended before its function did. Its `status` is None if it gave no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def hung(self) -> bool:
        """Whether it took too long: to answer, or for a `deadline`."""
        return self.status in (None, -signal.SIGALRM)

    @property
    def killed(self) -> bool:
        """Whether it was ended from outside, as when the host's memory is used up."""
        return self.status == -signal.SIGKILL


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """End this process, which is a child, if a block takes longer, even inside a C call."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def ending(status: int) -> str:
    """Say how a process ended, given its return code."""
    if status >= 0:
        return f"exit status {status}"
    return {int(each): each.name for each in signal.Signals}.get(-status, f"signal {-status}")


def _drop_lifelines() -> None:
    """Keep a fork from holding its parent's children alive."""
    for end in _lifelines:
        end.close()


os.register_at_fork(after_in_child=_drop_lifelines)


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process, with Popen's options. It is killed if it outlasts the block, or us.

    It inherits a pipe that Linux turns into SIGKILL when our end closes, however busy it is. One
    that leads a session takes its group along. PR_SET_PDEATHSIG would instead fire as soon as the
    thread that started it ended.
    """
    reading, writing = os.pipe()
    with FileIO(reading) as theirs, FileIO(writing, "w") as ours:
        _lifelines.update((theirs, ours))
        os.set_inheritable(reading, True)
        if options.get("close_fds", True):
            options["pass_fds"] = [reading, *options.get("pass_fds", ())]
        with subprocess.Popen(command, **options) as process:
            try:
                leads = options.get("start_new_session")
                fcntl.fcntl(theirs, fcntl.F_SETOWN, -process.pid if leads else process.pid)
                fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
                yield process
            finally:
                if not ours.closed:  # as it is in a fork, whose child this is not
                    process.kill()
                    fcntl.fcntl(theirs, fcntl.F_SETFL, 0)  # what it chose to leave running may stay


def completed(
    command: Sequence[str], feed: bytes = b"", timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """Run a command on some input, and collect its output, as `subprocess.run` does."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with started(command, **pipes, **options) as process:
        output, errors = process.communicate(feed, timeout)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


class Child:
    """Runs generator functions, one at a time. It starts on first use, and again after a death.

    It has our environment variables, with `settings` over them. Those that turn on cuDNN's log are
    left out, as a second cuDNN would write over the user's file. It ends once it has been `idle`
    for so many seconds, unless that is 0.
    """

    def __init__(self, settings: Mapping[str, str] | None = None, idle: float = 0) -> None:
        variables, self._idle = {**os.environ, **(settings or {})}, idle
        self._environment = {
            name: value for name, value in variables.items() if not name.startswith("CUDNN_LOG")
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._cleanup = ExitStack()

    def _start(self) -> None:
        if self._process is not None and self._process.poll() is None:  # which it is not in a fork
            return
        self.close()
        self._pipe, theirs = Pipe()
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with the child)
        self._cleanup.enter_context(self._pipe)
        self._cleanup.enter_context(self._output)
        with theirs:
            starting = started(
                [sys.executable, "-c", _START, str(theirs.fileno()), str(self._idle), *sys.path],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the parent's business
            )
            self._process = self._cleanup.enter_context(starting)

    def post(self, function: Callable[..., Iterable[object]], *arguments: object) -> None:
        """Have a function run there, and neither wait for it nor hear of it."""
        self._start()
        self._pipe.send((function, arguments, is_checking(), False))

    def run(
        self, function: Callable[..., Iterable[Item]], *arguments: object, timeout: float
    ) -> Iterator[Item]:
        """Yield what a function yields there. `timeout` is the seconds to wait for each item."""
        self._start()
        kind = _ITEM
        try:
            self._output.seek(0)
            self._output.truncate()
            self._pipe.send((function, arguments, is_checking(), True))
            while kind == _ITEM:
                if not self._pipe.poll(timeout):
                    raise Died(f"no answer in {timeout:g} s")
                kind, item = self._pipe.recv()
                if kind == _ERROR:
                    raise item
                if kind == _ITEM:
                    yield item
        except (EOFError, ConnectionError):
            assert self._process is not None
            if (status := self._process.wait()) == -signal.SIGALRM:
                raise Died("it ran past its deadline", status) from None
            self._output.seek(0)
            last_words = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
            raise Died(": ".join([ending(status), *last_words]), status) from None
        finally:
            if kind == _ITEM:  # it is dead, or still at work
                self.close()

    def interrupt(self) -> None:
        """From another thread, make a `run` that is under way raise `Died`."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        """End the process. In a fork of the process that started it, only let go of it."""
        self._process = None
        self._cleanup.close()

    __del__ = close


def serve(descriptor: str, idle: str) -> None:
    """Be the child, until the parent closes the pipe or leaves it idle."""
    pipe = Connection(int(descriptor))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the parent may ignore or block it
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    while pipe.poll(float(idle) or None):
        try:
            request, answers = pipe.recv_bytes(), True
        except EOFError:
            return
        try:
            function, arguments, checks, answers = pickle.loads(request)
            CHOICE.set(checks)
            for item in function(*arguments):
                if answers:
                    pipe.send((_ITEM, item))
            last: tuple[int, Exception | None] = _END, None
        except Exception as error:
            last = _ERROR, error
        if answers:
            pipe.send(last)
    os._exit(0)  # destroying plans as the interpreter exits can crash
