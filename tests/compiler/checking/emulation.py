"""`verify` with no GPU, on results that NumPy computes with a GPU's roundings, or spoils."""

from types import SimpleNamespace
from unittest import mock

import numpy as np

import cudnnfe as fe
from cudnnfe.compiler.checking import trial, verdicts
from cudnnfe.model.conversion import as_graph
from cudnnfe.model.node import Product
from cudnnfe.model.numeric import rounded, stored, unit_roundoff
from cudnnfe.model.reference.evaluation import Schedule, computed
from tests.simulation import HostArray

PLAN = SimpleNamespace(getAllNumericNotes=lambda: [fe.CUDNN_NUMERICAL_NOTE_TENSOR_CORE])


def cut_to_tf32(x):
    return (x.astype("f4").view("u4") & np.uint32(0xFFFFE000)).view("f4").astype(float)


def as_a_gpu(node, values):
    """Give tensor cores both factors in the narrower type, or in TF32 by truncation."""
    if isinstance(node, Product):
        dtype = max((node.reads[name].dtype for name in node.FACTORS), key=unit_roundoff)
        for name in node.FACTORS:
            x = values[name]
            values[name] = cut_to_tf32(x) if dtype is fe.CUDNN_DATA_FLOAT else rounded(x, dtype)
    return computed(node, values)


def results_of(graph, inputs, compute=as_a_gpu):
    schedule = Schedule(graph)
    known = schedule.read_sources(inputs)
    for node in schedule.nodes:
        results = compute(node, {name: known[t.uid] for name, t in node.needs.items()})
        known |= {t.uid: rounded(results[name], t.dtype) for name, t in node.writes.items()}
    return {uid: known[uid] for uid in schedule.results}


def tried(graph, inputs=None, results=results_of, seed=0):
    """Make a Trial, and write to its outputs what `results` gives for the graph and its inputs."""
    with mock.patch.multiple(trial, DeviceArray=HostArray, Handle=SimpleNamespace):
        made = trial.Trial(graph, SimpleNamespace(device=0), inputs, seed=seed)
    for uid, values in results(as_graph(graph, "a test"), made.inputs).items():
        if not trial.is_private(made._tensors[uid]):
            made._buffers[uid].write(stored(values, made._tensors[uid].dtype))
    return made


def verified(plan, graph, ran, inputs=None, seed=0):
    """Do as `verify` does, given a function from inputs to a Trial that has run."""
    with (
        mock.patch.object(verdicts, "Trial", lambda graph, handle, own, seed: ran(own)),
        mock.patch.object(trial.Trial, "_run"),
    ):
        return verdicts.in_numpy(plan, None, as_graph(graph, "a test"), inputs or {}, seed)


def verify(graph, results=results_of, inputs=None, seed=0):
    return verified(PLAN, graph, lambda own: tried(graph, own, results, seed), inputs, seed)
