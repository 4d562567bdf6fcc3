"""Layer norm with its residual add and activation, for batches of any size."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, sample

WIDTH = 768


@sample
def layer_norm(run: Run) -> None:
    """gelu(layer_norm(x + residual)) in half, forward and backward, as the batch changes."""
    run.described()
    random = np.random.default_rng(0)

    def upload(*shape: int) -> fe.DeviceArray:
        values = random.standard_normal(shape).astype(np.float16)
        return fe.DeviceArray.from_numpy(values, device=run.handle.device)

    weight, bias = upload(WIDTH), upload(WIDTH)
    for tokens in (100, 128):  # the second size reuses the kernels of the first
        x, residual, dy = (upload(2, tokens, WIDTH) for _ in range(3))
        y = fe.ops.layer_norm(x, WIDTH, weight, bias, residual=residual, activation="gelu")
        run.described(*fe.ops.last_graphs())  # one graph, as all three steps are fused
        dx, d_weight, _ = fe.ops.layer_norm_backward(
            dy, x, WIDTH, weight, bias, residual=residual, activation="gelu"
        )

        host = x.to_numpy(), WIDTH, weight.to_numpy(), bias.to_numpy()
        exact_y = fe.ops.reference.layer_norm(
            *host, residual=residual.to_numpy(), activation="gelu"
        )
        exact_dx, exact_d_weight, _ = fe.ops.reference.layer_norm_backward(
            dy.to_numpy(), *host, residual=residual.to_numpy(), activation="gelu"
        )
        for actual, exact in ((y, exact_y), (dx, exact_dx), (d_weight, exact_d_weight)):
            expected = np.asarray(exact)
            run.expect(actual.to_numpy(), expected, 2**-10 * abs(expected).max())
