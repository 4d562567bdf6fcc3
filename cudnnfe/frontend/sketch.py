"""Sketch: a graph as plain data, which needs no cuDNN until it is built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import gcd
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ..model import drawing
from ..model.abi import elements
from ..model.abi import enums as c
from ..model.abi.dtypes import STORAGE
from ..model.abi.errors import BadParamError
from ..model.abi.frontend_enums import DescriptorType_t
from ..model.attention.options import Problem, settings
from ..model.checks import mistakes
from ..model.conversion import as_graph, as_tensor
from ..model.editing import with_tensors
from ..model.files import reader as file_reader
from ..model.files import writer as file_writer
from ..model.kinds import KINDS
from ..model.layout import Dims, packed_strides
from ..model.layout import channels_last as channels_last_order
from ..model.methods import DataType, Operand, data_type, flag
from ..model.node import Graph
from ..model.tensor import Tensor
from ..model.writing.writer import ALIGNMENT, NEW, Writing, sizes
from ..runtime.gpu.arrays import layout_of
from ..runtime.native.library import get_backend_version
from .operations import python_writer
from .operations.graph import OperationGraph_v8, build_graph

if TYPE_CHECKING:
    from ..runtime.devices.handle import Handle
    from ..runtime.devices.properties import DeviceProperties

_Tensor: TypeAlias = Tensor  # mypy reads "Tensor = Tensor" in a class as a cycle
_Causal: TypeAlias = bool | Literal["top_left", "bottom_right"]
_INDICES = (c.CUDNN_DATA_INT32, c.CUDNN_DATA_INT64)
_BY_NAME = {storage.name: each for each, storage in STORAGE.items()}


def _like(example: object) -> Tensor:
    """Take the type, dims, strides and alignment of a tensor or an array."""
    if tensor := as_tensor(example, "like"):
        return Tensor(tensor.stored_type, tensor.dims, tensor.strides, NEW, tensor.alignment)
    shape, strides, name, address = layout_of(example, "like")
    if name not in _BY_NAME:
        raise BadParamError(f"like: cuDNN has no data type for {name}")
    dims, steps = sizes(shape or [1], "like"), sizes(strides or [1], "like")
    return Tensor(_BY_NAME[name], dims, steps, NEW, gcd(ALIGNMENT, address))


def _strides(dims: Dims, strides: Sequence[int] | None, channels_last: bool) -> Dims | None:
    """Read the two ways to ask for a layout."""
    if not flag(channels_last, "channels_last"):
        return None if strides is None else sizes(strides, "strides")
    if strides is not None:
        raise TypeError("give strides or channels_last, not both")
    return packed_strides(dims, channels_last_order(len(dims)))


class Sketch(Writing):
    """A graph that you write a line at a time. Dims, strides, types and uids are inferred.

    Each method checks its operands at once, and one that raises changes nothing. `sketch[name]`
    is a tensor. A number as an operand becomes a by-value tensor that a run need not be given.
    """

    Tensor: TypeAlias = _Tensor

    def input(
        self,
        name: str,
        dims: Sequence[int] | None = None,
        dtype: DataType | None = None,
        *,
        strides: Sequence[int] | None = None,
        channels_last: bool = False,
        like: Any = None,
        alignment: int | None = None,
        by_value: bool = False,
        uid: int | None = None,
        offsets: Tensor | None = None,
    ) -> Tensor:
        """Add a tensor that each run is given. By default it is FLOAT and row-major.

        `like` is an array, on the host or a GPU, or a tensor: what is not given comes from it.
        A name of one letter is also the uid, as in C++. With `offsets` the tensor is ragged: they
        say at which element each batch entry starts, and where the last one ends.
        """
        if (dims is None) == (like is None):
            raise TypeError("input wants either dims or like")
        if like is None:
            shape = sizes(dims, "dims")
            usual = Tensor(c.CUDNN_DATA_FLOAT, shape, packed_strides(shape), NEW, ALIGNMENT)
        else:
            usual = _like(like)
        tensor = Tensor(
            data_type(dtype, usual.dtype),
            usual.dims,
            _strides(usual.dims, strides, channels_last) or usual.strides,
            NEW,
            usual.alignment if alignment is None else elements.integer(alignment, "alignment"),
            by_value=flag(by_value, "by_value"),
            offsets=self._offsets_for(usual.dims, offsets),
        )
        with self._all_or_nothing():
            return self._enter(tensor, _name(name), uid)

    def output(
        self,
        name: str,
        tensor: Tensor,
        dtype: DataType | None = None,
        *,
        strides: Sequence[int] | None = None,
        channels_last: bool = False,
        alignment: int = ALIGNMENT,
        uid: int | None = None,
        offsets: Tensor | None = None,
    ) -> Tensor:
        """Give a result memory, so that a run writes it. Its type and layout follow the inputs'.

        A tensor that already has memory is copied, and so is one whose readers the new type or
        layout would disturb. `offsets` make it ragged, as they do an input.
        """
        tensor, name = self._own(tensor, "output"), _name(name)
        steps = _strides(tensor.dims, strides, channels_last)
        stored = data_type(dtype, tensor.stored_type)
        promised = elements.integer(alignment, "alignment")
        starts = self._offsets_for(tensor.dims, offsets)
        with self._all_or_nothing():
            if self._needs_copy(tensor, stored, steps or tensor.strides):
                tensor = self.identity(tensor)
            fields = {"dtype": stored, "stored_as": None, "strides": steps or tensor.strides}
            self._change(tensor, virtual=False, alignment=promised, offsets=starts, **fields)
            return self._enter(tensor, name, uid)

    def _offsets_for(self, dims: Dims, offsets: Tensor | None) -> Tensor | None:
        if offsets is None:
            return None
        wanted, own = (dims[0] + 1, *[1] * (len(dims) - 1)), self._own(offsets, "offsets")
        if own.dims != wanted or own.dtype not in _INDICES or own in self._written or own.by_value:
            raise BadParamError(
                f"offsets should be an input of INT32 or INT64 {list(wanted)}, not {own!r}"
            )
        return own

    def _needs_copy(self, tensor: Tensor, dtype: c.cudnnDataType_t, strides: Dims) -> bool:
        """Tell whether storing a tensor in some way would change what the graph computes."""
        if not tensor.virtual or (strides != tensor.strides and self._is_viewed(tensor)):
            return True
        in_use = tensor in self._exact or bool(self._readers.get(tensor))
        return in_use and dtype not in (tensor.stored_type, tensor.dtype)

    def operation(
        self, kind: c.cudnnBackendDescriptorType_t | DescriptorType_t, /, **ports: Any
    ) -> dict[str, Tensor]:
        """Add an operation by its ports, which `cudnnfe kinds` lists, and return its results.

        A descriptor of parameters is a dict. An output is its dims, or True to have them inferred;
        one that is not optional may be left out.
        """
        owner = elements.member(c.cudnnBackendDescriptorType_t, kind, "operation")
        if owner not in KINDS:
            raise BadParamError(f"{owner.name} is no kind of operation")
        with self._all_or_nothing():
            return dict(self._add(KINDS[owner], **ports).writes)

    def attention(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        scale: float | Tensor | None = None,
        causal: _Causal = False,
        window: int | None = None,
        bias: Tensor | None = None,
        soft_cap: float | None = None,
        dropout: float = 0.0,
        seed: Tensor | None = None,
        offset: Tensor | None = None,
        seq_len_q: Tensor | None = None,
        seq_len_kv: Tensor | None = None,
        sinks: Tensor | None = None,
        alibi_slopes: Tensor | None = None,
        page_table: Tensor | None = None,
        scales: Mapping[str, Operand] | None = None,
        stats: str | None = None,
    ) -> Tensor:
        """Attend, on [B, H, S, D], in the form that the loaded cuDNN runs as one engine.

        That is the SDPA operation where it serves. Otherwise it is ordinary operations, which read
        the transpose of k: one more input, whose name is k's with ".T" after it.
        `scale` may be a by-value input. `sinks` and `alibi_slopes` are FLOAT [1, H, 1, 1].
        `scales` has FP8's factors, by their names in the SDPA operation. `stats` names an output
        for the statistics that `attention_backward` takes.
        """
        from ..model.attention.writing import forward  # which loads the graph API

        if scales is not None and not isinstance(scales, Mapping):
            raise elements.wrong_type("scales", "a dict", scales)
        how = scale, causal, window, soft_cap, dropout
        others = {"bias": bias, "seed": seed, "offset": offset, "page_table": page_table}
        others |= {"sinks": sinks, "alibi_slopes": alibi_slopes}
        problem = self._problem(q, k, v, how, seq_len_q=seq_len_q, seq_len_kv=seq_len_kv, **others)
        with self._all_or_nothing():
            problem = replace(problem, scales=scales or {})
            stats = None if stats is None else _name(stats)
            return forward(self, problem, stats, get_backend_version())

    def attention_backward(
        self,
        do: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        o: Tensor,
        stats: Tensor,
        *,
        scale: float | Tensor | None = None,
        causal: _Causal = False,
        window: int | None = None,
        bias: Tensor | None = None,
        soft_cap: float | None = None,
        dropout: float = 0.0,
        seed: Tensor | None = None,
        offset: Tensor | None = None,
        seq_len_q: Tensor | None = None,
        seq_len_kv: Tensor | None = None,
        sinks: Tensor | None = None,
        alibi_slopes: Tensor | None = None,
        bias_gradient: bool = False,
        deterministic: bool = False,
    ) -> tuple[Tensor, ...]:
        """Return the gradients of q, k, v, with `bias_gradient` its bias, and any sinks.

        It reads the transposes of k and v, as inputs with ".T" after their names. The engine needs
        memory for "row_sums" and, without `bias_gradient`, "dq_sums", so those become outputs.
        `deterministic` gives the same bits on every run: in place of "dq_sums", to which the engine
        adds with atomics, it takes a workspace as large as all the scores.
        """
        from ..model.attention.writing import backward

        how = scale, causal, window, soft_cap, dropout
        others = {"bias": bias, "seed": seed, "offset": offset}
        others |= {"sinks": sinks, "alibi_slopes": alibi_slopes}
        problem = self._problem(q, k, v, how, seq_len_q=seq_len_q, seq_len_kv=seq_len_kv, **others)
        given = self._own(do, "do"), self._own(o, "o"), self._own(stats, "stats")
        with self._all_or_nothing():
            wanted = flag(bias_gradient, "bias_gradient")
            repeatable = flag(deterministic, "deterministic")
            return backward(self, problem, given, wanted, get_backend_version(), repeatable)

    def _problem(
        self, q: Any, k: Any, v: Any, options: tuple[Any, ...], **optional: Any
    ) -> Problem:
        scale, *others = options
        if isinstance(scale, Tensor):
            scale, optional["given_scale"] = None, self._own(scale, "scale")
        how = settings(scale, *others)
        given: dict[str, Any] = {n: self._own(x, n) for n, x in optional.items() if x is not None}
        return Problem(self._own(q, "q"), self._own(k, "k"), self._own(v, "v"), how, **given)

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors, in the order in which they were added."""
        return list(self._tensors.values())

    @property
    def _plain(self) -> Graph:
        """A copy that later lines do not change."""
        if not self._nodes:
            raise BadParamError("the sketch has no operations")
        for node in self._nodes:
            results = node.writes.values()
            used = any(self._readers.get(each) or not each.virtual for each in results)
            # Only a result that this sketch inferred can be forgotten: a copied graph stays as is.
            if not used and (lost := [each for each in results if each.stored_as is not None]):
                problem = f"nothing uses {lost[0]}, the result of {node.title}"
                raise BadParamError(f"{problem}: call output")
        return with_tensors(self._graph, lambda each: {"sketch": None})

    @property
    def _graph(self) -> Graph:
        return Graph(tuple(self._nodes), self._flags)

    def build(self, target: Handle | DeviceProperties | None = None, /) -> OperationGraph_v8:
        """Build the graph in cuDNN. `target` is what `setHandle` takes."""
        return build_graph(self._plain, target)

    @classmethod
    def _of(cls, graph: Graph, others: Sequence[Tensor] = ()) -> Sketch:
        sketch = cls()
        sketch._flags = graph.flags
        sketch._adopt(graph, others)
        return sketch

    @classmethod
    def from_graph(cls, graph: Any, /) -> Sketch:
        """Copy a graph, a list of operations or a Sketch. They may be built or scripted."""
        if not isinstance(graph, Sketch):
            return cls._of(with_tensors(as_graph(graph, "from_graph"), lambda _: None))
        others = [replace(each) for each in graph._unused()]
        sketch = cls._of(with_tensors(graph._graph, lambda _: None), others)
        sketch._resume(graph._progress())
        return sketch

    def __copy__(self) -> Sketch:
        return self.from_graph(self)

    def __deepcopy__(self, memo: dict[int, object]) -> Sketch:
        return self.from_graph(self)

    def _progress(self) -> dict[str, Any]:
        """Give what later lines depend on, and a graph file does not hold."""
        return {
            "stored_as": {uid: each.stored_as for uid, each in self._tensors.items()},
            "exact": sorted(each.uid for each in self._exact),
            "last_uid": self._last_uid,
        }

    def _resume(self, progress: dict[str, Any]) -> None:
        order = [uid for uid in progress["stored_as"] if uid in self._tensors]
        self._tensors = {uid: self._tensors[uid] for uid in order} | self._tensors
        for uid in order:
            self._tensors[uid].stored_as = progress["stored_as"][uid]
        self._exact = {self._tensors[uid] for uid in progress["exact"] if uid in self._tensors}
        self._last_uid = progress["last_uid"]

    @classmethod
    def from_json(cls, text: str | bytes | bytearray, /) -> Sketch:
        """Read a graph file, and check its shapes. It needs no cuDNN."""
        graph, tensors = file_reader.parse_whole(text)
        for fault in mistakes(graph):
            raise BadParamError(f"the graph's text, {fault.text}")
        return cls._of(graph, tensors)

    def _unused(self) -> list[Tensor]:
        used = self._graph.tensors
        return [each for uid, each in self._tensors.items() if uid not in used and not each.virtual]

    def to_json(self) -> str:
        """Return the text of a graph file."""
        return file_writer.to_json(self._graph, self._unused())

    def to_python(self) -> str:
        """Return a module whose `build_graph(target)` builds this graph with the builders."""
        return python_writer.to_python(self._plain)

    def to_dot(self) -> str:
        """Return the graph as Graphviz text."""
        return drawing.dot(self._graph)

    def _repr_svg_(self) -> str | None:
        return drawing.svg(self._graph) if self._nodes else None

    def __str__(self) -> str:
        return drawing.table(self._graph)

    def __repr__(self) -> str:
        return f"<Sketch of {len(self._nodes)} operations: {self._graph.tag:.200}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.to_json(), self._progress())


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise elements.wrong_type("a tensor's name", "some text", name)
    if not name:
        raise BadParamError("a tensor's name cannot be empty")
    return name


def _unpickle(text: str, progress: dict[str, Any]) -> Sketch:
    """Stored pickles name this function, so it stays."""
    sketch = Sketch._of(*file_reader.parse_whole(text))
    sketch._resume(progress)
    return sketch
