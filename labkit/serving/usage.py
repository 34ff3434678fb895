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
    if not isinstance(raw, dict):
        return None
    read, written = raw.get("cache_read_input_tokens"), raw.get("cache_creation_input_tokens")
    if (prompt := _count(raw.get("prompt_tokens"))) is None:
        if (prompt := _count(raw.get("input_tokens"))) is None:
            return None
        prompt += (_count(read) or 0) + (_count(written) or 0)  # Anthropic alone leaves these out
    details = _table(raw, "prompt_tokens_details") or _table(raw, "input_tokens_details")
    lifetimes = _table(details, "cache_write_tokens_details") | _table(raw, "cache_creation")
    return Usage(
        prompt,
        _count(raw.get("completion_tokens"), raw.get("output_tokens")) or 0,
        _count(
            details.get("cached_tokens"), raw.get("cached_tokens"), raw.get("prompt_cache_hit_tokens"), read
        ),
        _count(details.get("cache_write_tokens"), written),
        _count(*map(lifetimes.get, ("long_ttl_tokens", "ttl_12h_tokens", "ephemeral_1h_input_tokens"))) or 0,
    )


def _table(raw: Json, name: str) -> Json:
    return raw[name] if isinstance(raw.get(name), dict) else {}


def _count(*spellings: Any) -> int | None:
    """The first above zero, since a gateway may fill in one spelling and leave another at zero."""
    found = None
    for value in spellings:
        if value is not None and isinstance(value, int | float) and 0 <= value < 2**53:
            found = found or int(value)  # a spreadsheet exports 9 as 9.0
    return found
