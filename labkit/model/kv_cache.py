"""What is kept between decoding steps? Each layer's keys and values, for every token so far."""

import torch
from torch import Tensor

from labkit.model.config import Config


class KVCache:
    def __init__(self, config: Config, dtype: torch.dtype = torch.float32) -> None:
        self.length = 0  # also the position of the next token; lower it to forget the newest tokens
        self._room = torch.empty(2, config.layers, config.kv_heads, 0, config.head_dim, dtype=dtype)

    @property
    def kv(self) -> Tensor:
        """A view of everything cached: [K or V, layer, kv_head, token, head_dim]."""
        return self._room[..., : self.length, :]

    @torch.inference_mode(False)  # so that the tensors may be edited afterwards
    def grow(self, tokens: int) -> None:
        """Open slots for `tokens` more tokens, which each layer then fills with `write`."""
        needed = self.length + tokens
        if needed > self._room.shape[-2]:
            # Doubling keeps a step from copying the whole past, as concatenation would.
            room = self._room.new_empty(*self._room.shape[:3], 2 * needed, self._room.shape[-1])
            room[..., : self.length, :] = self.kv
            self._room = room
        self.length = needed

    def write(self, layer: int, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Fill one layer's newest slots. Returns all of that layer's keys and values."""
        keys, values = self._room[:, layer, :, : self.length].unbind()
        new = k.shape[-2]
        keys[:, -new:], values[:, -new:] = k, v
        return keys, values

    def extend(self, kv: Tensor) -> None:
        """Append K/V that was computed earlier. It is right only after the tokens it followed then."""
        start = self.length
        self.grow(kv.shape[-2])
        self.kv[..., start:, :] = kv
