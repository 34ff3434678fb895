"""How is the rest of a step made fast on a CPU? None of this changes what is computed.

Between its matrix products, a decoding step makes about a thousand small calls. Each trick here saves some
of them, or steers one to a quicker kernel.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from labkit.model.projections import NATIVE_BFLOAT16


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
    if new == 1 and heads == kv_heads and q.dtype == torch.bfloat16 and NATIVE_BFLOAT16:
        # One row for each head goes to a slow kernel. The same row twice takes half the time.
        return F.scaled_dot_product_attention(q.expand(1, -1, 2, -1), k[None], v[None])[0, :, :1]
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
