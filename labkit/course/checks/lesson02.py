from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import torch

from labkit.course.exercises import Mistake, exercise, name_the_mistake
from labkit.model.generate import generate_uncached
from labkit.model.weights import toy_decoder


@exercise
def generation(generate: Callable[..., list[int]]) -> str:
    model, prompt, count = toy_decoder(), [11, 22, 33, 44, 55], 4
    kv, caches = model.new_cache(), []

    def run(tokens: list[int], positions: Iterable[int], cache: dict[int, Any]) -> torch.Tensor:
        positions = list(positions)
        caches.append(cache)
        if cache is not caches[0]:
            raise Mistake("each step gets a new, empty cache; make one before the loop")
        if kv.length and len(tokens) > 1:
            raise Mistake("old tokens are run again; after the prefill, pass only the newest token")
        if kv.length and positions == [0]:
            raise Mistake("positions restart at 0 after the cached prefix")
        if positions != list(range(kv.length, kv.length + len(tokens))):
            raise Mistake(f"positions are off: {kv.length} tokens are cached, so the next is at {kv.length}")
        logits = model.logits(tokens, kv)
        cache.update(enumerate(zip(*kv.kv, strict=True)))  # an answer may read its position from here
        return logits

    expected = list(islice(generate_uncached(model, prompt), count))
    got = generate(run, list(prompt), count)
    name_the_mistake(got, expected, {"return only the new tokens, without the prompt": prompt + expected})
    return f"the same {count} tokens as with no cache"


@exercise
def cache_size(size: Callable[..., int]) -> None:
    right = 2 * 3 * 2 * 5 * 7 * 11
    name_the_mistake(
        size(layers=3, heads=8, kv_heads=2, head_dim=5, tokens=7, bytes_per_number=11),
        right,
        {
            "you count K or V, but both are kept": right // 2,
            "you count query heads; only K/V heads are stored": right * 4,
            "queries are not kept: an old token never asks again": right * 3 // 2,
            "every layer keeps its own K and V": right // 3,
            "that is a count of numbers, not of bytes": right // 11,
        },
    )


@exercise
def scores_in_step(scores: Callable[[int], int]) -> None:
    name_the_mistake(
        [scores(10), scores(1000)],
        [11, 1001],
        {
            "the cache saves no scoring for the new token: it still meets every key": [1, 1],
            "the new token also scores its own key": [10, 1000],
            "that is the count with no cache; old tokens do not ask again": [66, 501_501],
        },
    )
