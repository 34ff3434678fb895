"""How are the decoder's operations made fast on a CPU? None of this changes what is computed.

A decoding step reads every weight once and makes about a thousand small calls. So each trick here either
reads memory faster or saves a call.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class Projection:
    """`x @ weight.T`."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight  # [outputs, inputs]
        # For a few float32 rows, BLAS reads the weights on one core. As a batch, each core reads a share.
        self._cores = math.gcd(len(weight), torch.get_num_threads()) if weight.dtype == torch.float32 else 1
        self._shares = weight.detach().unflatten(0, (self._cores, -1))

    def __call__(self, x: Tensor) -> Tensor:
        if self._cores == 1 or x.ndim > 2:  # more dimensions are a training batch
            return F.linear(x, self.weight)
        rows, inputs = x.shape
        if rows == 1:  # the same column for every core, in one call
            column = x.as_strided((self._cores, inputs, 1), (0, 1, inputs))
            return torch.bmm(self._shares, column).view(1, -1)
        return torch.bmm(self._shares, x.T.expand(self._cores, -1, -1)).flatten(0, 1).T


def in_large_pages(weights: Mapping[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    """Copies, side by side in one NumPy array. Linux gives that 2 MB pages, which are faster to read."""
    sizes = [weight.numel() for weight in weights.values()]
    memory = np.empty(sum(sizes) * dtype.itemsize + 64, np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % 64 :][: len(memory) - 64]).view(dtype)
    places = zip(weights.items(), aligned.split(sizes), strict=True)
    return {name: place.view(weight.shape).copy_(weight) for (name, weight), place in places}


@contextmanager
def tuned_for(rows: int) -> Iterator[None]:
    """oneDNN is quick on many bfloat16 rows. On one, torch's own kernel is twice as quick."""
    was = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = was and rows > 1  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """What `attention.attention` computes, through torch's fused kernel and with shared K/V heads."""
    heads, new, head_dim = q.shape[-3:]
    kv_heads, total = k.shape[-3:-1]
    if new == total:
        shape = q.shape
        q, k, v = (x.reshape(-1, *x.shape[-3:]).contiguous() for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).view(shape)
    # Query heads that share a K/V head become rows of one product, so the cache is read once, not per head.
    rows = q.contiguous().view(1, kv_heads, -1, head_dim)
    mask = _future_mask(new, total, heads // kv_heads, q.dtype) if new > 1 else None
    return F.scaled_dot_product_attention(rows, k[None], v[None], mask).reshape(heads, new, head_dim)


@lru_cache(maxsize=1)  # every layer asks for the same one
def _future_mask(new: int, total: int, group: int, dtype: torch.dtype) -> Tensor:
    return torch.full((new, total), -math.inf, dtype=dtype).triu(total - new + 1).repeat(group, 1)


def rms_norm(x: Tensor, gain: Tensor, eps: float) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * gain`, in fewer small steps than `F.rms_norm` takes on a CPU."""
    if x.shape[:-1] == (1,):  # one token, whose scale is a plain number
        length = torch.linalg.vector_norm(x, dtype=torch.float32).item()
        return torch.addcmul(_zero(x.dtype), x, gain, value=(length**2 / x.shape[-1] + eps) ** -0.5)
    return F.rms_norm(x, gain.shape, gain, eps)


@lru_cache
@torch.inference_mode(False)  # so that it can be used outside that mode too
def _zero(dtype: torch.dtype) -> Tensor:
    return torch.zeros(1, dtype=dtype)
