"""The stand-in for the GPU, as strict with attention's plans as cuDNN may be.

Of a ragged tensor it touches only each entry's own rows. A NaN anywhere in a dense input spoils all
results, and beyond an entry's length a dense result gets NaN. A bias overflows as it does on a GPU.
"""

import numpy as np

import cudnnfe as fe
from cudnnfe.model.abi.dtypes import numpy_dtype
from cudnnfe.model.attention import limits
from cudnnfe.ops.attention_graphs import fused
from cudnnfe.ops.device import name_of
from tests.ops.simulation import Simulated, _view

SIDES = dict.fromkeys(("q", "o", "do", "dq", "stats"), "seq_len_q")
SIDES |= dict.fromkeys(("k", "v", "k.T", "v.T", "dk", "dv"), "seq_len_kv")


class Attending(Simulated):
    def _run(self, step, at):
        if step.key.make is not fused:
            return super()._run(step, at)
        program = self.part(step.key)
        assert len(program.steps) == 1 and step.values["q"].shape[0] <= limits.MOST_ENTRIES
        taken = {name_of(each): each for each in program._parameters if not each.by_value}

        def memory(name):
            assert at(step.values[name]) % taken[name].alignment == 0, name
            return _view(at(step.values[name]), taken[name].layout)

        def entries(name):
            """Yield the index of each entry's rows, and their memory."""
            layout, offsets = taken[name].layout, program._graph.tensors[taken[name].uid].offsets
            axis, size = 2 + name.endswith(".T"), numpy_dtype(layout.data_type).itemsize
            for entry, rows in enumerate(memory(SIDES[name]).ravel().tolist()):
                assert 0 <= rows <= layout.shape[axis]
                starts = memory(offsets.name).ravel() if offsets else None
                start = int(starts[entry]) if offsets else entry * layout.strides[0]
                if offsets:
                    assert start * size % 16 == 0
                    assert rows or size > 1, "an empty entry in FP8 ends Hopper's CUDA context"
                    assert start + rows * layout.strides[axis] <= starts[entry + 1]
                shape = (1, *layout.shape[1:axis], rows, *layout.shape[axis + 1 :])
                index = (slice(entry, entry + 1), *map(slice, shape[1:]))
                if rows:
                    address = at(step.values[name]) + start * size
                    yield index, _view(address, layout._replace(shape=shape))

        given = {}
        for name, each in ((n, x) for n, x in taken.items() if not x.written):
            if each.ragged or (name == "stats" and "seq_len_q" in taken):
                given[name] = np.zeros(each.layout.shape)
                for index, rows in entries(name):
                    given[name][index] = rows
            else:
                given[name] = memory(name)
        given["scale"] = np.float32(step.values["scale"])
        spoilt = any(np.isnan(x.astype(float)).any() for x in given.values())
        if "bias" in given:
            assert "do" not in given or given["bias"].shape[2] > 1, "cuDNN gets that wrong"
            given["bias"] = bias = given["bias"].copy()
            bias[bias.astype(float) < -2.3e38] = -np.inf
        for node in (each for each in program._graph.nodes if each.NAME == "RNG"):
            drawn = np.random.default_rng(int(given["seed"].item()) % 2**64).random(node.y.dims)
            given["kept"] = drawn < node.desc.bernoulli_dist_probability
        results = fe.testing.evaluate(program, given)
        if spoilt:
            results = {n: np.full(x.layout.shape, np.nan) for n, x in taken.items() if x.written}
        for name, each in ((n, x) for n, x in taken.items() if x.written):
            if name not in SIDES or "seq_len_q" not in taken:
                memory(name)[...] = results[name]
                continue
            if not each.ragged:
                memory(name)[...] = np.nan
            for index, rows in entries(name):
                rows[...] = results[name][index]
