"""Where may a history be cut? Between steps, and never between a call and its result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labkit.agent.loop import Agent
from labkit.prompt.messages import Json
from labkit.serving.client import estimate_tokens

CONTEXT = "context"  # the `name` on a message that a policy wrote, so it is never taken for the user's words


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
        used += tokens([messages[index]])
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
    return message["role"] == "user" and message.get("name") != CONTEXT


def context_message(text: str) -> Json:
    return {"role": "user", "name": CONTEXT, "content": text}


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def tokens(messages: Sequence[Json]) -> int:
    return estimate_tokens({"messages": list(messages)})


def request_tokens(agent: Agent, messages: Sequence[Json] | None = None) -> int:
    """An estimate for the agent's next request, or for the same request with other `messages`."""
    body = {"messages": list(messages or agent.messages), "tools": [tool.schema for tool in agent.tools]}
    return estimate_tokens(body)
