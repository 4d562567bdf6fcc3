"""A mixture of experts: runs of tokens, each times its expert's matrix."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from ..abi import enums as c
from ..layout import Dims
from ..methods import Writer, method
from ..node import H200, Backward, Drawing, Gradients, Incoming, Product
from ..numeric import Array, Values, np
from ..ports import INT32, INTEGERS, Input, Output, Setting
from ..shapes import blame, misfit
from ..tensor import Tensor

_NONE, _GATHER, _SCATTER = c.cudnnMoeGroupedMatmulMode_t
_PRECISION = Setting("DATA_TYPE", "the compute type", needed=bool)
_OFFSETS = Input(
    "[G, 1, 1]", "the first row of each run, which takes expert G mod E", types=INTEGERS
)
_EXAMPLE = """
        tokens = s.input("tokens", [1, 256, 64], fe.CUDNN_DATA_HALF)
        offsets = s.input("offsets", [4, 1, 1], fe.CUDNN_DATA_INT32)"""


class Experts(Product):
    """What the two share. WEIGHTS is the port that has the experts, and ROWS one with the rows."""

    WEIGHTS: str
    ROWS: str
    first_token_offset = _OFFSETS

    @property
    def compute_type(self) -> c.cudnnDataType_t:
        """Its `math_prec`. With HALF, the sums are less exact than floats."""
        own: c.cudnnDataType_t | None = self.ports.get("math_prec")
        return super().compute_type if own is None else own

    def result_order(self, port: str, dims: Dims) -> Dims:
        """Make rows dense in tokens, and columns in weights."""
        return (0, 2, 1) if port == self.WEIGHTS else (0, 1, 2)

    def shapes(self) -> dict[str, Dims]:
        """The experts take turns."""
        weights = self.ports.get(self.WEIGHTS)
        if weights and self.first_token_offset.dims[0] % weights.dims[0] > 1:
            text = "{} must have as many runs for each expert of {}"
            raise blame(self, text, "first_token_offset", self.WEIGHTS)
        return {}

    def _runs(self, values: Values) -> Iterator[tuple[int, slice]]:
        """Yield each run's expert and rows. One more offset than runs is where the last ends."""
        experts, starts = self.ports[self.WEIGHTS].dims[0], values["first_token_offset"].ravel()
        ends = [] if len(starts) % experts == 1 else [None]
        for run, (start, end) in enumerate(pairwise([*map(int, starts), *ends])):
            yield run % experts, slice(start, end)

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Cut the rows into runs."""
        if port != "first_token_offset":
            return None
        cuts = drawing.random.integers(0, self.ports[self.ROWS].dims[1], drawing.size)
        return np.sort(np.append(cuts[1:], 0))


def routes(node: GroupedMatmul) -> bool:
    """Tell whether it gathers or scatters its rows."""
    return node.mode in (_GATHER, _SCATTER)


def scatters(node: GroupedMatmul) -> bool:
    """Tell whether it scatters them."""
    return node.mode is _SCATTER


class GroupedMatmul(Experts, name="MOE_GROUPED_MATMUL"):
    """Multiply each run of rows by its expert's weights.

    GATHER reads row r from token_index[r]. SCATTER writes it to token_index[r] top_k + token_ks[r].
    """

    TITLE, FACTORS, WEIGHTS, ROWS = "MoE grouped matmul", ("token", "weight"), "weight", "output"
    RAN_ON = H200
    EXAMPLE = f"""{_EXAMPLE}
        weights = s.input("weights", [4, 64, 128], fe.CUDNN_DATA_HALF, strides=[8192, 1, 64])
        s.output("y", s.moe_matmul(tokens, weights, offsets))
    """

    mode = Setting("MOE_GROUPED_MATMUL_MODE", "whether rows are gathered or scattered", needed=bool)
    math_prec = _PRECISION
    token = Input("[1, T, K]", "the tokens")
    weight = Input("[E, K, N]", "each expert's matrix")
    first_token_offset = _OFFSETS
    output = Output("[1, T, N]", "the result, which for GATHER has a row for each index")
    token_index = Input("[1, R, 1]", "each row's token", types=INT32, needed=routes)
    token_ks = Input(
        "[1, R, 1]", "which of its token's choices a row is", types=INT32, needed=scatters
    )
    top_k = Setting("INT32", "the choices of a token", needed=scatters)

    def form(self, port: str) -> str:
        """Gathering sets the number of rows."""
        form = super().form(port)
        if self.mode is _GATHER:
            return form.replace("T", "R") if port == "output" else form
        return form.replace("R", "T") if self.mode is _SCATTER else form

    def shapes(self) -> dict[str, Dims]:
        """Each token has top_k rows."""
        super().shapes()
        top_k = self.top_k if scatters(self) else None
        if top_k is not None and (top_k < 1 or self.token.dims[1] % top_k):
            raise blame(self, f"the rows of {{}} are no multiple of top_k = {top_k}", "token")
        return {}

    @property
    def terms(self) -> int:
        """K."""
        return self.token.dims[2]

    def product(self, values: Values) -> Array:
        """Multiply each run."""
        rows = values["token"][0]
        if routes(self):
            index = values["token_index"].ravel().astype(np.intp)
            if index.min() < 0:
                raise misfit(f"{self.token_index} names the token {index.min()}", self.token_index)
            rows = rows[index] if self.mode is _GATHER else rows
        result = np.zeros(self.output.dims[1:])
        for expert, run in self._runs(values):
            result[run] = rows[run] @ values["weight"][expert]
        if scatters(self):
            result[index * self.top_k + values["token_ks"].ravel().astype(np.intp)] = result.copy()
        return result[None]

    def gradients(self, s: Backward, d: Incoming) -> Gradients:
        """Undo any routing with a matrix of 0 and 1, and multiply each run by its transposes."""
        dy, token = s.as_factor(d["output"], self.token, self.weight), self.token
        if routes(self):
            index = (
                self.token_index * self.top_k + self.token_ks
                if scatters(self)
                else self.token_index
            )
            grid = s.broadcast(0, token, (1, index.dims[1], token.dims[1]))
            chosen = s.cmp_eq(s.gen_index(grid, 2), index)
            routing = s.cast(s.binary_select(1.0, 0.0, chosen), dy.stored_type)
            dy, token = (routing @ dy, token) if scatters(self) else (dy, routing @ token)
        runs = {"first_token_offset": self.first_token_offset, "math_prec": self.math_prec}
        turned = s.transpose(self.weight, (0, 2, 1))
        dtoken = s._add(GroupedMatmul, mode=_NONE, token=dy, weight=turned, **runs).output
        dweight = s.like(self.weight)
        s._add(GroupedMatmulBackward, token=token, doutput=dy, dweight=dweight, **runs)
        if self.mode is _GATHER:
            dtoken = s.transpose(routing, (0, 2, 1)) @ dtoken
        return {"token": dtoken, "weight": dweight}

    def draw(self, port: str, drawing: Drawing) -> Array | None:
        """Name tokens that exist, and write each row once."""
        if port == "token_index" and scatters(self):
            return drawing.random.permutation(drawing.size) // (self.top_k or 1)
        if port == "token_ks" and (index := drawing.other("token_index")) is not None:
            return index.ravel().argsort().argsort() % (self.top_k or 1)
        if port == "token_index":
            return drawing.random.integers(0, self.token.dims[1], drawing.size)
        return super().draw(port, drawing)


class GroupedMatmulBackward(Experts, name="MOE_GROUPED_MATMUL_BWD"):
    """The gradient of each expert's weights."""

    TITLE, FACTORS = "MoE grouped matmul backward", ("token", "doutput")
    WEIGHTS, ROWS = "dweight", "token"
    EXAMPLE = f"""{_EXAMPLE}
        dy = s.input("dy", [1, 256, 128], fe.CUDNN_DATA_HALF)
        s.output("dweights", s.moe_matmul_backward(dy, tokens, offsets))
    """

    math_prec = _PRECISION
    token = Input("[1, T, K]", "the tokens")
    dweight = Output("[E, K, N]", "the weights' gradient")
    first_token_offset = _OFFSETS
    doutput = Input("[1, T, N]", "the result's gradient")

    @property
    def terms(self) -> int:
        """T."""
        return self.token.dims[1]

    def product(self, values: Values) -> Array:
        """Add each run up."""
        result = np.zeros(self.dweight.dims)
        for expert, run in self._runs(values):
            result[expert] += values["token"][0, run].T @ values["doutput"][0, run]
        return result


@method
def moe_matmul(
    s: Writer,
    tokens: Tensor,
    weights: Tensor,
    offsets: Tensor,
    *,
    index: Tensor | None = None,
    choices: Tensor | None = None,
    top_k: int = 1,
) -> Tensor:
    """Multiply the runs of tokens [1, T, K] that start at `offsets` by weights [E, K, N].

    With `index` the rows are gathered first. With `choices` too, they are scattered afterwards.
    """
    if choices and not index:
        raise misfit("moe_matmul wants an index with its choices")
    return s._add(
        GroupedMatmul,
        mode=_SCATTER if choices else _GATHER if index else _NONE,
        math_prec=c.CUDNN_DATA_FLOAT,
        token=tokens,
        weight=weights,
        first_token_offset=offsets,
        token_index=index,
        token_ks=choices,
        top_k=top_k if choices else None,
    ).output


@method
def moe_matmul_backward(s: Writer, dy: Tensor, tokens: Tensor, offsets: Tensor) -> Tensor:
    """Return the gradient of `moe_matmul`'s weights, with an expert for each offset."""
    dims = offsets.dims[0], tokens.dims[-1], dy.dims[-1]
    ports = {"token": tokens, "dweight": dims, "first_token_offset": offsets, "doutput": dy}
    return s._add(GroupedMatmulBackward, math_prec=c.CUDNN_DATA_FLOAT, **ports).dweight
