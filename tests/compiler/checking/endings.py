"""Work for a child process, in which each engine ends as a graph's text says."""

import os
import signal
import time

from cudnnfe.compiler.checking.judging import _TRYING, Outcome
from cudnnfe.runtime.checking import FAILED, LOST


def as_told(text, done, only, device):
    if text == "die at once":
        os.kill(os.getpid(), signal.SIGKILL)
    for engine, ending in enumerate(text.split()):
        if engine not in done:
            yield Outcome(engine, {}, _TRYING)
            if ending == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(60 * (ending == "hang"))
            verdict, detail = (FAILED, LOST) if ending == "lose" else (ending, "")
            yield Outcome(engine, {}, verdict, f"{detail} {os.getpid()}")
