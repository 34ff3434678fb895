"""How many tokens were read, written and recomputed? Every provider's `usage` is read here, and only here."""

from dataclasses import dataclass
from typing import Any

from labkit.prompt.messages import Json


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int  # all of them, cached or not
    completion_tokens: int = 0
    cached_tokens: int | None = None  # None is "the server did not say", which is not zero
    cache_write_tokens: int | None = None
    long_write_tokens: int = 0  # the part of the write that asked for the longer, dearer lifetime

    @property
    def recomputed_tokens(self) -> int:
        """Prompt tokens at the plain price: neither read from the cache nor billed as a write."""
        return self.prompt_tokens - (self.cached_tokens or 0) - (self.cache_write_tokens or 0)

    def to_json(self) -> Json:
        details: Json = {"cached_tokens": self.cached_tokens, "cache_write_tokens": self.cache_write_tokens}
        if self.long_write_tokens:
            details["cache_write_tokens_details"] = {"long_ttl_tokens": self.long_write_tokens}
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.prompt_tokens + self.completion_tokens,
            "prompt_tokens_details": details,
        }


def read_usage(raw: Any) -> Usage | None:
    """From the Chat Completions, Responses, Anthropic or DeepSeek shape. None if it counts no prompt."""

    def first(*paths: str) -> int | None:
        for path in paths:
            value = raw
            for key in path.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, int | float) and 0 <= value < 2**53:  # a spreadsheet exports 9 as 9.0
                return int(value)
        return None

    read, written = first("cache_read_input_tokens"), first("cache_creation_input_tokens")
    prompt = first("prompt_tokens")
    if prompt is None:
        if (prompt := first("input_tokens")) is None:
            return None
        prompt += (read or 0) + (written or 0)  # Anthropic alone leaves these out of its input count
    chat, responses = "prompt_tokens_details", "input_tokens_details"
    return Usage(
        prompt,
        first("completion_tokens", "output_tokens") or 0,
        first(
            f"{chat}.cached_tokens",
            f"{responses}.cached_tokens",
            "prompt_cache_hit_tokens",
            "cache_read_input_tokens",
        ),
        first(f"{chat}.cache_write_tokens", f"{responses}.cache_write_tokens", "cache_creation_input_tokens"),
        first(
            f"{chat}.cache_write_tokens_details.long_ttl_tokens",
            f"{responses}.cache_write_tokens_details.ttl_12h_tokens",
            "cache_creation.ephemeral_1h_input_tokens",
        )
        or 0,
    )
