"""How does a decoder write text? One prefill over the prompt, then one step for each new token."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from labkit.model.decoder import Decoder, Tokens
from labkit.model.kv_cache import KVCache

Pick = Callable[[Tensor], int]

# A long prompt runs in pieces so that its temporary tensors stay small. The K/V is the same.
PREFILL_TOKENS = 512


def greedy(logits: Tensor) -> int:
    return int(logits.float().numpy().argmax())


def sampler(temperature: float, top_p: float = 1.0, seed: int | None = None) -> Pick:
    if temperature == 0:
        return greedy
    generator = torch.Generator()
    generator.manual_seed(generator.seed() if seed is None else seed)

    def sample(logits: Tensor) -> int:
        chances = ((logits - logits.max()).double() / temperature).softmax(-1)
        if top_p < 1:
            ranked, order = chances.sort(descending=True)
            chances[order[1:][ranked.cumsum(0)[:-1] >= top_p]] = 0
        return int(torch.multinomial(chances, 1, generator=generator))

    return sample


def generate(model: Decoder, prompt: Tokens, cache: KVCache, pick: Pick = greedy) -> Iterator[int]:
    """New tokens, for as long as the caller asks. `prompt` is the part that `cache` does not hold yet."""
    for start in range(0, len(prompt), PREFILL_TOKENS):
        logits = model.next_logits(prompt[start : start + PREFILL_TOKENS], cache)
    while True:
        token = pick(logits)
        yield token
        logits = model.next_logits([token], cache)
