"""What is going on inside the decoder? Its attention weights, and what an edit does to its K/V."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from labkit.errors import LabkitError
from labkit.model.attention import attention
from labkit.model.decoder import Decoder, Tokens
from labkit.model.generate import generate
from labkit.model.kernels import attend
from labkit.prompt.messages import Json
from labkit.serving.engine import Engine, load_engine


@dataclass(frozen=True)
class Look:
    scores: np.ndarray  # [layer, head, query, key], before the mask and the softmax
    weights: np.ndarray  # [layer, head, query, key]


def look(model: Decoder, tokens: Tokens) -> Look:
    scores, weights = [], []

    def watched(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        keys, values = (x.numpy().repeat(len(q) // len(k), axis=0) for x in (k, v))
        scores.append(q.numpy() @ keys.swapaxes(-1, -2) / np.sqrt(q.shape[-1]))
        weights.append(attention(q.numpy(), keys, values)[1])
        return attend(q, k, v)

    model.forward(tokens, attend=watched)
    return Look(np.stack(scores), np.stack(weights))


def kv_of(model: Decoder, tokens: Tokens) -> torch.Tensor:
    """[K or V, layer, kv_head, token, head_dim]"""
    cache = model.new_cache()
    model.forward(tokens, cache)
    return cache.kv


def kv_change(model: Decoder, old: Sequence[int], new: Sequence[int]) -> np.ndarray:
    """How far K/V moved at each [layer, position] that both prompts have, as a share of its size."""
    length = min(len(old), len(new))
    before, after = kv_of(model, old[:length]), kv_of(model, new[:length])
    size = before.square().sum((0, 2, 4)).sqrt()
    return ((after - before).square().sum((0, 2, 4)).sqrt() / size).numpy()


def stale_answers(model: str, edits: list[list[str]]) -> list[Json]:
    """Each edit is five texts: before, old, new, after, and an opening for the model to continue."""
    engine = load_engine(model)
    return [_stale_answer(engine, *edit) for edit in edits]


def _stale_answer(engine: Engine, before: str, old: str, new: str, after: str, question: str) -> Json:
    decoder, tokenizer = engine.model, engine.template.tokenizer
    head, was, now, tail, asked = (tokenizer.encode(t).tolist() for t in (before, old, new, after, question))
    if len(was) != len(now):
        raise LabkitError(
            f"The old text is {len(was)} tokens and the new {len(now)}. Make them equally long."
        )

    def continued(kv: torch.Tensor) -> str:
        cache = decoder.new_cache()
        cache.extend(kv)
        return tokenizer.decode(list(islice(generate(decoder, asked, cache), 4)))

    original, edited = kv_of(decoder, head + was + tail), kv_of(decoder, head + now + tail)
    cut = len(head + now)
    stale = torch.cat([edited[..., :cut, :], original[..., cut:, :]], dim=-2)
    return {
        "pieces": tokenizer.pieces(head + now + tail),
        "edit": f"{before} [{old.strip()} -> {new.strip()}]{after}{question}",
        "edited_at": len(head),
        "change": kv_change(decoder, head + was + tail, head + now + tail).astype(float).round(3).tolist(),
        "answers": {
            "before the edit": continued(original),
            "recomputed": continued(edited),
            "stale": continued(stale),
        },
    }
