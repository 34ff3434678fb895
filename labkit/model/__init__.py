"""Attention, the decoder and its KV cache. Only this room and the engine load torch."""
