"""Attention, the decoder and its KV cache. All but `attention` and `config` need torch or the hub."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from labkit.lazy import on_first_use

if TYPE_CHECKING:
    from labkit.model.attention import softmax
    from labkit.model.decoder import Decoder
    from labkit.model.hub import fetch_model
    from labkit.model.kv_cache import KVCache
    from labkit.model.weights import load_decoder, toy_decoder

# torch's threads spin while they wait for each other. If another program has one of the cores, the default
# spin makes every step a hundred times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

__all__ = ["Decoder", "KVCache", "fetch_model", "has_torch", "load_decoder", "softmax", "toy_decoder"]
__getattr__ = on_first_use(
    __name__,
    Decoder="decoder",
    KVCache="kv_cache",
    fetch_model="hub",
    load_decoder="weights",
    toy_decoder="weights",
    softmax="attention",
)


def has_torch() -> bool:
    """There is no torch for a browser, an Intel Mac or Windows on ARM."""
    try:
        return find_spec("torch") is not None
    except ImportError:
        return False
