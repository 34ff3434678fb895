"""What runs the learner's attention and cache? The library's decoder in NumPy, with a socket for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.language import _
from labkit.model.config import Config
from labkit.paths import DATA

ANIMALS = ["ant", "bat", "bee", "cat", "cod", "cow", "dog", "eel"]
ANIMALS += ["elk", "emu", "fox", "hen", "owl", "pig", "ram", "yak"]
LOCKERS = [str(number) for number in range(10, 42)]
WORDS = ANIMALS + LOCKERS
RECALL = Config(len(WORDS), width=64, mlp_width=64, layers=2, heads=2, kv_heads=2, head_dim=32, window=64)
EMBEDDING, UNEMBEDDING = "model.embed_tokens.weight", "lm_head.weight"


@dataclass
class SmallModel:
    weights: dict[str, np.ndarray] = field(repr=False)
    attention: Callable[..., np.ndarray]  # (q, k, v), for one head
    multi_head: Callable[..., np.ndarray]  # (q, k, v, heads, attention)
    layers: int = RECALL.layers
    steps: list[tuple[int, int]] = field(default_factory=list)  # for each call: tokens run, and keys seen

    def next_logits(self, tokens: Sequence[int], cache: Any = None) -> np.ndarray:
        """A score for each possible next token. With a cache, `tokens` are those that it has not seen."""
        start = 0 if cache is None else cache.length()
        x = self.weights[EMBEDDING][list(tokens)]  # [new, width]
        for layer in range(self.layers):
            h = self._norm(x, f"layers.{layer}.input_layernorm")
            q, k, v = (self._times(h, f"layers.{layer}.self_attn.{role}_proj") for role in "qkv")
            q, k = _rotate(q, start), _rotate(k, start)
            if cache is not None:
                cache.append(layer, k, v)
                k, v = map(np.asarray, cache.get(layer))  # [start + new, width]
            mixed = np.asarray(self.multi_head(q, k, v, RECALL.heads, self.attention), np.float32)
            x = x + self._times(mixed, f"layers.{layer}.self_attn.o_proj")

            h = self._norm(x, f"layers.{layer}.post_attention_layernorm")
            gate, up = (self._times(h, f"layers.{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            x = x + self._times(gate / (1 + np.exp(-gate)) * up, f"layers.{layer}.mlp.down_proj")
        self.steps.append((len(x), len(k)))
        return self.weights[UNEMBEDDING] @ self._norm(x[-1], "norm")

    @property
    def tokens_run(self) -> int:
        return sum(new for new, _total in self.steps)

    @property
    def scores(self) -> int:
        """Pairs of a query and a key that the causal mask leaves, in one head of one layer."""
        return sum(sum(range(total - new + 1, total + 1)) for new, total in self.steps)

    def _times(self, x: np.ndarray, matrix: str) -> np.ndarray:
        return x @ self.weights[f"model.{matrix}.weight"].T

    def _norm(self, x: np.ndarray, gain: str) -> np.ndarray:
        return (
            x
            / np.sqrt((x**2).mean(-1, keepdims=True) + RECALL.norm_eps)
            * self.weights[f"model.{gain}.weight"]
        )


def _rotate(x: np.ndarray, start: int) -> np.ndarray:
    """Each pair of numbers in a head turns by an angle in proportion to the token's position."""
    speeds = RECALL.rope_theta ** -(np.arange(0, RECALL.head_dim, 2) / RECALL.head_dim)
    angles = np.arange(start, start + len(x))[:, None, None] * speeds
    a, b = np.split(x.reshape(len(x), RECALL.heads, -1), 2, axis=-1)
    cos, sin = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1).reshape(x.shape)


def recall_model(attention: Callable[..., np.ndarray], multi_head: Callable[..., np.ndarray]) -> SmallModel:
    """Trained by data/train_recall.py to read `cat 17 dog 32 cat` and say `17`."""
    with np.load(DATA / "recall.npz") as stored:
        return SmallModel(dict(stored), attention, multi_head)


def text_model(attention: Callable[..., np.ndarray], multi_head: Callable[..., np.ndarray]) -> SmallModel:
    """The same layers, with a random vector for each of our tokens: real work, meaningless text."""
    model, rng = recall_model(attention, multi_head), np.random.default_rng(0)
    tables = {name: rng.random((12_288, RECALL.width), np.float32) - 0.5 for name in (EMBEDDING, UNEMBEDDING)}
    return replace(model, weights=model.weights | tables)


def encode(text: str) -> list[int]:
    if unknown := [word for word in text.split() if word not in WORDS]:
        said = _("The recall model does not know {word}. It knows the numbers 10 to 41, and {animals}.")
        raise LabkitError(said.format(word=unknown[0], animals=", ".join(ANIMALS)))
    return [WORDS.index(word) for word in text.split()]
