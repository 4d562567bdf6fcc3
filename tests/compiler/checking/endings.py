"""Work for a child process, in which each engine ends as a graph's text says."""

import ctypes
import os
import signal
import time

import cudnnfe as fe
from cudnnfe.compiler.checking import verdicts
from cudnnfe.compiler.checking.judging import _TRYING, Outcome, handle_on
from cudnnfe.runtime.checking import FAILED, LOST
from cudnnfe.runtime.child import deadline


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


def stuck_in_c(seconds):
    with deadline(1):
        ctypes.PyDLL(None).sleep(seconds)
    time.sleep(1.2)
    yield "in time"


def a_kernel_that_spins():
    import torch

    s, handle = fe.Sketch(), handle_on(None)
    s.output("y", s.input("x", [4, 8]) + 1)
    program, verdicts._PATIENCE_SECONDS = fe.build_program(s, handle), 2

    class Spinning:
        def __getattr__(self, name):
            return getattr(program, name)

        def execute(self, *_):
            torch.cuda._sleep(200 * 10**9)  # cycles: over a minute

    yield verdicts.verdict_on(Spinning(), handle)
