"""How large is it? An estimate by our own tokenizer, which no hosted provider uses."""

import json
from collections.abc import Sequence
from typing import Any

from labkit.prompt.messages import Json
from labkit.prompt.tokenizer import bundled_tokenizer


def count_tokens(content: str | Json | Sequence[Json], tools: Sequence[Json] = ()) -> int:
    """Of a text, a message or a list of messages, and of any tool definitions sent with them."""
    encode = bundled_tokenizer().encode

    def count(value: Any) -> int:
        if isinstance(value, str):
            return len(encode(value))
        if isinstance(value, dict):
            return 1 + sum(map(count, value.values()))
        return sum(map(count, value)) if isinstance(value, list | tuple) else 0

    # A tool reaches the model as JSON, keys and brackets included.
    return count([content, *(json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)])
