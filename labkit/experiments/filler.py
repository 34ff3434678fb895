"""Where does a prompt of a chosen size come from? Repeated paragraphs, which are tokenized only once."""

from functools import lru_cache

from labkit.prompt.messages import Json
from labkit.prompt.tokenizer import bundled_tokenizer

TOOL_TOKENS = 500
_SCHEMA_TOKENS = 35  # a definition with no description
_PARAGRAPH = (
    "Check the order before you reply to the customer, and report what you found in the ticket. "
    "If the invoice and the payment do not match, make a note of both and ask the support team "
    "to review the account today.\n\n"
)


@lru_cache(maxsize=64)
def prose(tokens: int, opening: str = "") -> str:
    """`opening`, then filler up to that many tokens."""
    tokenizer = bundled_tokenizer()
    start, paragraph = f"{opening}\n\n" if opening else "", tokenizer.encode(_PARAGRAPH)
    whole, rest = divmod(max(0, tokens - tokenizer.count(start)), len(paragraph))
    return start + _PARAGRAPH * whole + tokenizer.decode(paragraph[:rest])


def tools(tokens: int) -> list[Json]:
    """Definitions of about TOOL_TOKENS each."""
    description = prose(TOOL_TOKENS - _SCHEMA_TOKENS).replace("\n\n", " ")
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
    return [
        {
            "type": "function",
            "function": {"name": f"tool_{number}", "description": description, "parameters": parameters},
        }
        for number in range(1, round(tokens / TOOL_TOKENS) + 1)
    ]
