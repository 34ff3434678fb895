"""How do tokens become logits? One Llama-style decoder, with the KV cache passed in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from labkit.model import kernels
from labkit.model.config import Config
from labkit.model.kv_cache import KVCache
from labkit.model.projections import Projection

Tokens = Sequence[int] | np.ndarray | Tensor
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass
class Layer:
    attention_norm: Tensor
    to_q: Projection
    to_k: Projection
    to_v: Projection
    mix_heads: Projection
    mlp_norm: Tensor
    gate: Projection
    up: Projection
    down: Projection


@dataclass
class Decoder:
    config: Config
    embedding: Tensor = field(repr=False)
    layers: list[Layer] = field(repr=False)
    final_norm: Tensor = field(repr=False)
    unembed: Projection = field(repr=False)

    def forward(
        self, tokens: Tokens, cache: KVCache | None = None, attend: Attend = kernels.attend
    ) -> Tensor:
        """The last layer's state for each token. With a cache, `tokens` are only those it has not seen."""
        x = self.embedding[torch.as_tensor(tokens)]  # [new, width]
        new = x.shape[-2]
        start = cache.length if cache else 0
        cos, sin = self.rotation(torch.arange(start, start + new))
        if cache:
            cache.grow(new)

        for index, layer in enumerate(self.layers):
            h = self.norm(x, layer.attention_norm)
            q = self.split_heads(layer.to_q(h))  # [heads, new, head_dim]
            k = self.split_heads(layer.to_k(h))  # [kv_heads, new, head_dim]
            v = self.split_heads(layer.to_v(h))  # [kv_heads, new, head_dim]
            if index not in self.config.unrotated_layers:
                q, k = rotate(q, cos, sin), rotate(k, cos, sin)
            if cache:
                k, v = cache.write(index, k, v)  # [kv_heads, start + new, head_dim]
            x = x + layer.mix_heads(merge_heads(attend(q, k, v)))

            h = self.norm(x, layer.mlp_norm)
            x = x + layer.down(F.silu(layer.gate(h)) * layer.up(h))
        return self.norm(x, self.final_norm)

    def logits(self, tokens: Tokens, cache: KVCache | None = None) -> Tensor:
        """A score for every possible next token, after each of `tokens`: [new, vocab_size]."""
        return self.unembed(self.forward(tokens, cache))

    @torch.inference_mode()
    def next_logits(self, tokens: Tokens, cache: KVCache | None = None) -> Tensor:
        """The last row of `logits`, which is all that generation needs: [vocab_size]."""
        with kernels.tuned_for(len(tokens)):
            return self.unembed(self.forward(tokens, cache)[-1:])[0]

    def new_cache(self) -> KVCache:
        return KVCache(self.config, self.embedding.dtype)

    def norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return kernels.rms_norm(x, gain, self.config.norm_eps)

    def split_heads(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:-1], -1, self.config.head_dim).transpose(-2, -3)

    def rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Rotary positions: each pair of dimensions turns by an angle in proportion to the position."""
        head_dim, dtype = self.config.head_dim, self.embedding.dtype
        speeds = 1 / self.config.rope_theta ** (torch.arange(0, head_dim, 2) / head_dim)
        angles = positions[:, None] * speeds  # [new, head_dim / 2]
        cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
        return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Position is baked into K here, which is why a cached key is of no use at another position."""
    partners = x.roll(x.shape[-1] // 2, -1)  # dimension i pairs with i + head_dim / 2
    return torch.addcmul(x * cos, partners, sin)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(-2, -3).flatten(-2)
