"""Where may a history be cut? Between steps, and never between a call and its result."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labkit.agent.loop import Agent
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of

# Opens a message that a policy wrote. A `name` would be neater, but some providers refuse one.
CONTEXT = "[From the harness, not from the user]\n"
_FINGERPRINT = re.compile(r" \[of ([0-9a-f]{8})\]\Z")


class Split(NamedTuple):
    head: list[Json]  # the system prompt and the first user message, which no policy touches
    old: list[Json]
    tail: list[Json]  # the newest steps, whole

    @property
    def unfinished_request(self) -> list[Json]:
        """The user message being worked on, if dropping `old` would lose it."""
        return [] if any(map(from_user, self.tail)) else list(filter(from_user, self.old))[-1:]


def split(messages: Sequence[Json], tail_tokens: float) -> Split:
    """The tail is as many whole steps as fit in `tail_tokens`, and always includes the newest."""
    start = next((i + 1 for i, message in enumerate(messages) if from_user(message)), len(messages))
    cut, used = len(messages), 0
    for index in reversed(range(start, len(messages))):
        used += count_tokens(messages[index])
        if used > tail_tokens and cut < len(messages):
            break
        if messages[index]["role"] != "tool":
            cut = index
    return Split(list(messages[:start]), list(messages[start:cut]), list(messages[cut:]))


def with_calls(messages: Sequence[Json]) -> Iterator[tuple[Json, Json | None]]:
    """Each message and, if it is a tool result, the call that it answers."""
    calls: dict[str, Json] = {}
    for message in messages:
        calls |= {call["id"]: call for call in message.get("tool_calls") or []}
        yield message, calls.get(message["tool_call_id"]) if message["role"] == "tool" else None


def from_user(message: Json) -> bool:
    return message["role"] == "user" and not from_harness(message)


def from_harness(message: Json) -> bool:
    return message["role"] == "user" and text_of(message).startswith(CONTEXT)


def context_message(text: str) -> Json:
    return {"role": "user", "content": CONTEXT + text}


def fingerprint(result: str) -> str:
    """Of a result as its tool gave it, even once it has been `shortened`."""
    kept = _FINGERPRINT.search(result[-14:])
    return kept[1] if kept else hashlib.sha256(result.encode("utf-8", "surrogatepass")).hexdigest()[:8]


def is_shortened(result: str) -> bool:
    return bool(_FINGERPRINT.search(result[-14:]))


def shortened(result: str, to: str) -> str:
    """What a policy puts in a result's place. It can still be told whether the source has changed."""
    return f"{to} [of {fingerprint(result)}]"


def request_tokens(agent: Agent, messages: Sequence[Json] | None = None) -> int:
    """An estimate for the agent's next request, or for the same request with other `messages`."""
    return count_tokens(agent.messages if messages is None else messages, agent.schemas)
