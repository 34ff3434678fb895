"""How are the decoder's operations made fast on a CPU? None of this changes what is computed."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


class Projection:
    """`x @ weight.T`.

    With few tokens the cost is reading the weights, and BLAS libraries tend to read them on one core.
    As a batch of smaller products, each core reads its own share.
    """

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight  # [outputs, inputs]
        self._cores = math.gcd(len(weight), torch.get_num_threads())
        self._shares = weight.detach().unflatten(0, (self._cores, -1))

    def __call__(self, x: Tensor) -> Tensor:
        if x.ndim > 2:  # a training batch
            return F.linear(x, self.weight)
        columns = torch.bmm(self._shares, x.T.expand(self._cores, -1, -1))  # [cores, outputs / cores, new]
        # One token is viewed, not transposed: the strides of a transposed column send BLAS down a slow path.
        return columns.view(1, -1) if x.shape[0] == 1 else columns.flatten(0, 1).T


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
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    mean_square = torch.addcmul(_constant(eps), length, length, value=1 / x.shape[-1])
    return (x * mean_square.rsqrt()).to(x.dtype) * gain


@lru_cache
@torch.inference_mode(False)  # so that training can use it too
def _constant(value: float) -> Tensor:
    return torch.tensor(value)
