"""What does the KV cache save, what does it cost, and where does the time go?"""

import time
from dataclasses import dataclass
from itertools import islice

import torch

from labkit.experiments.reference import rulebook
from labkit.model.decoder import Decoder
from labkit.model.generate import generate, greedy
from labkit.model.kernels import attend
from labkit.prompt.messages import Json
from labkit.serving.engine import load_engine


@dataclass(frozen=True)
class Step:
    tokens: list[int]  # the whole text so far
    tokens_run: int
    scores: int  # query-key pairs that the causal mask leaves, in one head of one layer
    cache_bytes: int
    picked: int


def trace(model: Decoder, prompt: list[int], steps: int, cached: bool) -> list[Step]:
    """Generate, counting from the tensors that really reach attention."""
    shapes = []

    def counted(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        shapes.append((q.shape[-2], k.shape[-2]))
        return attend(q, k, v)

    tokens, cache, done = list(prompt), model.new_cache(), []
    for _ in range(steps):
        state = model.forward(tokens[cache.length :], cache if cached else None, counted)
        queries, keys = shapes[-1]
        scores = sum(range(keys - queries + 1, keys + 1))
        done.append(Step(tokens, queries, scores, cache.kv.nbytes, greedy(model.unembed(state[-1:]))))
        tokens = [*tokens, done[-1].picked]
    return done


def cache_error(model: Decoder, tokens: list[int]) -> float:
    """The largest gap between logits computed one token at a time and all at once."""
    cache = model.new_cache()
    stepped = torch.cat([model.logits([token], cache) for token in tokens])
    return float((stepped - model.logits(tokens)).abs().max())


def profile_model(model: str, contexts: list[int], text: str = "") -> Json:
    """Sizes, rounding and speed of a pretrained model, over `text` repeated to each length."""
    engine = load_engine(model)
    decoder = engine.model
    tokens = engine.template.tokenizer.encode(text or rulebook(20)).tolist() * max(contexts)
    errors = {"float32": cache_error(decoder, tokens[:32])}  # which also warms the decoder up
    speeds = []
    for context in contexts:
        cache = decoder.new_cache()
        steps, started = generate(decoder, tokens[:context], cache), time.perf_counter()
        next(steps)
        prefilled = time.perf_counter()
        decoded = len(list(islice(steps, 16)))
        speeds.append(
            {
                "context": context,
                "prefill_tokens_per_second": round(context / (prefilled - started)),
                "decode_tokens_per_second": round(decoded / (time.perf_counter() - prefilled)),
            }
        )
    matrices = [part.weight for layer in decoder.layers for part in vars(layer).values() if callable(part)]
    return {
        "config": vars(decoder.config),
        "weight_bytes": sum(weight.nbytes for weight in [*matrices, decoder.unembed.weight]),
        "kv_bytes_per_token": cache.kv.nbytes // cache.length,
        "cache_error": errors | {"bfloat16": cache_error(load_engine(model, "bfloat16").model, tokens[:32])},
        "speeds": speeds,
    }
