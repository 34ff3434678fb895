"""Can attention learn to be a dictionary? A tiny decoder, trained to read `cat 7 dog 3 … cat` and say `7`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from labkit.model.config import Config
from labkit.model.decoder import Decoder
from labkit.model.weights import Weights, assemble, random_weights
from labkit.paths import DATA

KEYS = [
    "ant",
    "bat",
    "bee",
    "cat",
    "cod",
    "cow",
    "dog",
    "eel",
    "elk",
    "emu",
    "fox",
    "hen",
    "owl",
    "pig",
    "ram",
    "yak",
]
VALUES = [str(number) for number in range(10, 42)]
WORDS = KEYS + VALUES
CONFIG = Config(len(WORDS), width=64, mlp_width=64, layers=2, heads=2, kv_heads=2, head_dim=32, window=64)
PAIRS = 8
STEPS = 400


def encode(text: str) -> list[int]:
    return [WORDS.index(word) for word in text.split()]


def examples(count: int, pairs: int, rng: np.random.Generator) -> torch.Tensor:
    """Each row lists some pairs, then the same pairs in another order. Every row pairs them afresh."""
    keys = rng.random((count, len(KEYS))).argsort()[:, :pairs]
    values = len(KEYS) + rng.random((count, len(VALUES))).argsort()[:, :pairs]
    table = np.stack([keys, values], axis=-1)  # [count, pairs, 2]
    asked = np.take_along_axis(table, rng.random((count, pairs, 1)).argsort(1), axis=1)
    return torch.from_numpy(np.concatenate([table, asked], axis=1).reshape(count, -1))


def untrained(layers: int = 2, seed: int = 0) -> Weights:
    return random_weights(replace(CONFIG, layers=layers), seed, scale=0.5)


def decoder(weights: Weights) -> Decoder:
    return assemble(replace(CONFIG, layers=sum("q_proj" in name for name in weights)), weights)


def train(weights: Weights, steps: int = STEPS, seed: int = 0) -> Iterator[float]:
    """Change `weights` in place, yielding the loss at each step."""
    model, rng = decoder(weights), np.random.default_rng(seed)
    learned = [weight.requires_grad_() for weight in weights.values()]
    optimiser = torch.optim.AdamW(learned, lr=3e-3, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 3 * (1 - step / steps)))
    for _ in range(steps):
        pairs = int(rng.integers(2, PAIRS + 1))
        rows = examples(32, pairs, rng)
        # Only the second listing can be predicted: each of its values, from the key before it.
        logits = model.logits(rows)[:, 2 * pairs :: 2]
        loss = F.cross_entropy(logits.flatten(0, 1), rows[:, 2 * pairs + 1 :: 2].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        yield loss.item()
    for weight in weights.values():
        weight.requires_grad_(False)


@torch.no_grad()
def accuracy(model: Decoder, pairs: int = PAIRS) -> float:
    """On unseen tables, and on the first question only: later ones could be answered by elimination."""
    rows = examples(1000, pairs, np.random.default_rng(12345))[:, : 2 * pairs + 2]
    return float((model.logits(rows[:, :-1])[:, -1].argmax(-1) == rows[:, -1]).float().mean())


def stored() -> Decoder:
    """Made by data/train_recall.py. Another CPU rounds differently, so its training ends a little apart."""
    return decoder(load_file(DATA / "recall.safetensors"))
