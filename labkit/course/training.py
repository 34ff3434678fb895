"""Can attention learn to be a dictionary? The recall model's training, on the library's decoder in torch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from labkit.course.display import progress
from labkit.course.small_model import ANIMALS, LOCKERS, RECALL
from labkit.model.decoder import Decoder
from labkit.model.weights import Weights, assemble, random_weights

PAIRS = 8
STEPS = 400


def examples(count: int, pairs: int, rng: np.random.Generator) -> torch.Tensor:
    """Each row lists some pairs, then the same pairs in another order. Every row pairs them afresh."""
    keys = rng.random((count, len(ANIMALS))).argsort()[:, :pairs]
    values = len(ANIMALS) + rng.random((count, len(LOCKERS))).argsort()[:, :pairs]
    table = np.stack([keys, values], axis=-1)  # [count, pairs, 2]
    asked = np.take_along_axis(table, rng.random((count, pairs, 1)).argsort(1), axis=1)
    return torch.from_numpy(np.concatenate([table, asked], axis=1).reshape(count, -1))


def untrained(layers: int = 2, seed: int = 0) -> Weights:
    return random_weights(replace(RECALL, layers=layers), seed, scale=0.5)


def decoder(weights: Weights) -> Decoder:
    return assemble(replace(RECALL, layers=sum("q_proj" in name for name in weights)), weights)


def train(weights: Weights, seed: int = 0) -> Iterator[int]:
    """Change `weights` in place, yielding the number of each step."""
    model, rng = decoder(weights), np.random.default_rng(seed)
    learned = [weight.requires_grad_() for weight in weights.values()]
    optimiser = torch.optim.AdamW(learned, lr=3e-3, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 3 * (1 - step / STEPS)))
    for step in progress(range(1, STEPS + 1), "training"):
        pairs = int(rng.integers(2, PAIRS + 1))
        rows = examples(32, pairs, rng)
        # Only the second listing can be predicted: each of its values, from the key before it.
        logits = model.logits(rows)[:, 2 * pairs :: 2]
        loss = F.cross_entropy(logits.flatten(0, 1), rows[:, 2 * pairs + 1 :: 2].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        yield step


@torch.no_grad()
def accuracy(model: Decoder) -> float:
    """On unseen tables, and on the first question only: later ones could be answered by elimination."""
    rows = examples(1000, PAIRS, np.random.default_rng(12345))[:, : 2 * PAIRS + 2]
    return float((model.logits(rows[:, :-1])[:, -1].argmax(-1) == rows[:, -1]).float().mean())


def learning_curves(every: int = 50) -> dict[str, list[float]]:
    """The percentage right, as training goes on."""
    curves = {}
    for name, weights in {"one layer": untrained(1), "two layers": untrained(2)}.items():
        curves[name] = [
            round(100 * accuracy(decoder(weights)), 1) for step in train(weights) if step % every == 0
        ]
    return curves
