"""How are the weights kept, so that a step reads them as fast as memory allows?

A decoding step reads every weight once and does little else. Each class here computes `x @ weight.T`.
"""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from labkit.model.checkpoint import EMBEDDING

NATIVE_BFLOAT16 = (
    torch.cpu._is_avx512_bf16_supported()
    and torch.backends.mkldnn.is_available()
    and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # oneDNN can be told to leave those instructions alone
)
SMALLEST_PACKED_BYTES = 8 * 2**20  # below this, the call into oneDNN costs more than it saves
LONGEST_ROW_BYTES = 12 * 2**10  # a longer `x` falls out of a core's first cache between one row and the next


class Projection:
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


class PiecewiseProjection(Projection):
    """For long rows, cut into pieces: the sum of each piece's product with its part of `x`."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight  # [pieces, outputs, inputs / pieces]
        self._pieces = [Projection(piece) for piece in weight]

    def __call__(self, x: Tensor) -> Tensor:
        pairs = zip(self._pieces, x.chunk(len(self._pieces), -1), strict=True)
        return reduce(torch.add, (piece(part) for piece, part in pairs))


class PackedProjection(Projection):
    """For bfloat16 in oneDNN's own layout. torch's usual kernel cannot keep up with fast memory."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def __call__(self, x: Tensor) -> Tensor:
        # Naming the overload spares torch from choosing one at every call.
        return torch.ops.mkldnn._linear_pointwise.default(x, self.weight, None, "none", [], "")


def projection(weight: Tensor) -> Projection:
    if weight.is_mkldnn:
        return PackedProjection(weight)
    return Projection(weight) if weight.ndim == 2 else PiecewiseProjection(weight)


def laid_out(weights: Mapping[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    """Copies in `dtype`, each in the layout that is quickest for its size."""
    packed, others = {}, {}
    packs = NATIVE_BFLOAT16 and dtype == torch.bfloat16
    for name, weight in weights.items():
        if weight.ndim != 2 or name == EMBEDDING:  # whose rows are also looked up
            others[name] = weight
        elif packs and weight.numel() * dtype.itemsize >= SMALLEST_PACKED_BYTES:
            packed[name] = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 1)
        else:
            others[name] = _with_short_rows(weight, dtype)
    return packed | _in_large_pages(others, dtype)


def _with_short_rows(weight: Tensor, dtype: torch.dtype) -> Tensor:
    inputs, pieces = weight.shape[1], 1
    while inputs // pieces * dtype.itemsize > LONGEST_ROW_BYTES and inputs % (2 * pieces) == 0:
        pieces *= 2
    return weight.unflatten(1, (pieces, -1)).transpose(0, 1) if pieces > 1 else weight


def _in_large_pages(weights: Mapping[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    """Copies, side by side in one NumPy array. Linux gives that 2 MB pages, which are faster to read."""
    sizes = [weight.numel() for weight in weights.values()]
    memory = np.empty(sum(sizes) * dtype.itemsize + 64, np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % 64 :][: len(memory) - 64]).view(dtype)
    places = zip(weights.items(), aligned.split(sizes), strict=True)
    return {name: place.view(weight.shape).copy_(weight) for (name, weight), place in places}
