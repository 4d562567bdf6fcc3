"""log_softmax, which the graph API has no engine for."""

import numpy as np

import cudnnfe as fe

from ..harness import Run, sample

TOKENS, WORDS, ALLOWED = 32, 1000, 900


@sample
def log_softmax(run: Run) -> None:
    """Cross-entropy and its gradient, over huge logits with some words masked out."""
    run.described()
    device, random = run.handle.device, np.random.default_rng(0)
    logits = (random.standard_normal((TOKENS, WORDS)) + 1e4).astype(np.float32)
    logits[:, ALLOWED:] = -np.inf
    labels = np.eye(WORDS, dtype=np.float32)[random.integers(ALLOWED, size=TOKENS)]

    y = fe.ops.log_softmax(fe.DeviceArray.from_numpy(logits, device=device))
    dx = fe.ops.log_softmax_backward(fe.DeviceArray.from_numpy(-labels, device=device), y)

    # Floats near 10,000 are 0.001 apart.
    exact = fe.ops.reference.log_softmax(logits)
    run.expect(y.to_numpy()[:, :ALLOWED], exact[:, :ALLOWED], 1e-3)
    run.expect(dx.to_numpy(), np.exp(exact) - labels, 1e-4)
