"""A training step of transformers' Llama, BERT and ViT, after `convert` and with our attention."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import cudnnfe as fe
from cudnnfe.ops import fitting
from samples.operations.hugging_face import attention_for_transformers

from .figures import BenchmarkError, Figure, Unavailable
from .machine import cuda_torch
from .processes import in_new_processes
from .timing import compare, repeat

LAYERS, VOCABULARY, CLASSES, STEPS, ROUNDS, STEPS_PER_ROUND = 4, 8192, 10, 20, 20, 2
TOLERANCE = 0.05  # of the first loss
BATCHES = {"Llama": 8, "BERT": 32, "ViT": 64}
SCALES = 1, 4  # of a batch: at the first the host limits a step, and at the second the GPU


def _model(name: str, attention: str) -> Any:
    """Make one with no dropout, for which the two sides would draw other numbers."""
    t = import_module("transformers")
    t.AttentionInterface.register("cudnnfe", attention_for_transformers)
    t.AttentionMaskInterface.register("cudnnfe", t.AttentionMaskInterface()["sdpa"])
    sizes: dict[str, Any] = {"num_hidden_layers": LAYERS}
    if name == "Llama":
        sizes |= {"hidden_size": 1024, "intermediate_size": 2816, "use_cache": False}
        sizes |= {"num_attention_heads": 16, "num_key_value_heads": 4}
        kind, config = t.AutoModelForCausalLM, t.LlamaConfig(vocab_size=VOCABULARY, **sizes)
    else:
        sizes |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        kind, config = t.AutoModelForImageClassification, t.ViTConfig(num_labels=CLASSES, **sizes)
        if name == "BERT":
            kind, config = t.AutoModelForMaskedLM, t.BertConfig(vocab_size=VOCABULARY, **sizes)
    return kind.from_config(config, attn_implementation=attention)


def _batch(torch: Any, name: str, size: int) -> dict[str, Any]:
    if name == "ViT":
        images = torch.randn(size, 3, 224, 224).bfloat16()
        return {"pixel_values": images, "labels": torch.randint(CLASSES, (size,))}
    tokens = torch.randint(VOCABULARY, (size, 1100 if name == "Llama" else 300))
    if name == "Llama":
        return {"input_ids": tokens, "labels": tokens}
    seen = torch.arange(300) < torch.randint(150, 300, (size, 1))
    return {"input_ids": tokens, "attention_mask": seen, "labels": tokens.where(seen, -100)}


def _stepper(torch: Any, name: str, size: int, compiled: bool, ours: bool) -> Callable[[], Any]:
    """Return a function that takes a step of AdamW on one batch in bfloat16, and gives the loss."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = _model(name, "cudnnfe" if ours else "sdpa").bfloat16()
        batch = _batch(torch, name, size)
    if ours:
        fe.ops.nn.convert(model, report=None)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    run = torch.compile(model, dynamic=False) if compiled else model

    def step() -> Any:
        optimizer.zero_grad()
        loss = run(**batch).loss
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def _ready(name: str, scale: int, compiled: bool) -> Callable[[], Figure]:
    """Compare the loss curves, and return what times a step."""
    torch, size = cuda_torch(), BATCHES[name] * scale
    sides = [_stepper(torch, name, size, compiled, ours) for ours in (True, False)]
    mine, theirs = (torch.stack([step() for _ in range(STEPS)]).float() for step in sides)
    if not (gap := float((mine - theirs).abs().max() / theirs[0])) < TOLERANCE:
        raise BenchmarkError(f"the loss curves of {name} differ by {gap:.1%} of the first loss")
    note = f"in {STEPS} steps the loss goes from {theirs[0]:.2f} to {theirs[-1]:.2f}, and ours "
    note += f"stays within {gap:.2%} of the first"
    for _ in range(2):  # so that attention has its own plans, forward and backward
        fitting.wait()
        sides[0]()
    torch.cuda.empty_cache()

    def race() -> Figure:
        loops = (partial(repeat, each, torch) for each in sides)
        timed = compare(next(loops), next(loops), ROUNDS, calls=STEPS_PER_ROUND)._asdict()
        torch.cuda.empty_cache()
        against, target = ("torch.compile", 1.0) if compiled else ("eager", 0.95)
        group = f"A training step after convert, {LAYERS} layers, wall time"
        title = f"{name}, batch {size}"
        return Figure(group, title, "µs", against=against, target=target, note=note, **timed)

    return race


def converted() -> Iterator[Figure]:
    """Compare each model with its plain self, both eager and both compiled."""
    cuda_torch()
    if not find_spec("transformers"):
        raise Unavailable("transformers is not installed")
    cases = product(BATCHES, SCALES, (False, True))
    yield from in_new_processes([partial(_ready, *each) for each in cases])
