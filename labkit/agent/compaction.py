"""What is a compaction? The old middle of the history gives way to something shorter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from labkit.agent.history import (
    Split,
    context_message,
    from_harness,
    request_tokens,
    shortened,
    split,
)
from labkit.agent.loop import Agent
from labkit.errors import LabkitError
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of

Trigger = Callable[[Agent], bool]
Rewrite = Callable[[Agent, Split], list[Json]]  # returns what takes the place of `old`

FREE_PROMPT = "Please summarise the conversation so far in at most 120 words. Reply with text only."
STRUCTURED_PROMPT = """Summarise the conversation so far in at most 120 words, under these headings.
Goal:
Decisions and constraints (in the user's exact words, with the reasons):
Done:
In progress:
To do:
Open questions:
Files:
Reply with text only."""


class CannotCompact(LabkitError):
    """Compacting would not make enough room. The history is left as it was."""


@dataclass
class Compaction:
    """A policy. It runs when the request passes `level` of the window, or when one of `triggers` says so."""

    window: int
    rewrite: Rewrite
    triggers: Sequence[Trigger] = ()
    level: float = 0.75
    tail_share: float = 0.1  # of the window, for the newest steps
    split: Callable[[Sequence[Json], float], Split] = split
    rounds: list[tuple[int, int]] = field(default_factory=list)  # tokens before and after each compaction

    def __call__(self, agent: Agent) -> None:
        before = request_tokens(agent)
        too_full = before > self.level * self.window
        if not (too_full or any(trigger(agent) for trigger in self.triggers)):
            return
        parts = self.split(agent.messages, self.tail_share * self.window)
        if not too_full and all(map(from_harness, parts.old)):
            return  # nothing has become old since the last compaction
        # Checked first, because a rewrite may cost a request.
        self._must_fit(
            agent, parts.head + _clipped(parts.tail, 0), "the head and the newest steps alone take"
        )
        front, tail = parts.head + self.rewrite(agent, parts), parts.tail
        if count_tokens(tail) > (room := self.level * self.window - request_tokens(agent, front)):
            tail = _clipped(tail, room / 2)
        self.rounds.append(
            (before, self._must_fit(agent, front + tail, "the compacted history would still take"))
        )
        agent.messages[:] = front + tail

    def _must_fit(self, agent: Agent, messages: list[Json], what: str) -> int:
        """A result above the level would trigger another compaction at the next step, and so on for ever."""
        size, limit = request_tokens(agent, messages), int(self.level * self.window)
        if size > limit:
            raise CannotCompact(
                f"Cannot make room: {what} about {size:,} tokens, and the limit is {limit:,}. "
                "Read less at a time, or use a larger window."
            )
        return size


def _clipped(tail: list[Json], room_tokens: float) -> list[Json]:
    """The newest step is always kept, so when its results are too large they share the room."""
    results = sum(message["role"] == "tool" for message in tail)

    def clip(result: Json) -> Json:
        text, share = text_of(result), max(0, room_tokens) / results / count_tokens(result)
        start = text[: int(share * len(text))].rpartition("\n")[0]
        short = shortened(text, f"{start}\n(Cut to fit the window. Ask for less at a time.)")
        return result | {"content": min(text, short, key=len)}

    return [clip(message) if message["role"] == "tool" else message for message in tail]


def summary(prompt: str = FREE_PROMPT) -> Rewrite:
    def rewrite(agent: Agent, parts: Split) -> list[Json]:
        # The same tools, settings and messages with the question last, so the prefix cache serves the rest.
        reply = agent.ask([*parts.head, *parts.old, {"role": "user", "content": prompt}])
        if reply.problem or reply.message.get("tool_calls"):
            raise CannotCompact("Cannot make room: the model was asked for a summary and did not finish one.")
        return [context_message(f"Summary of the earlier work:\n{reply.text}"), *parts.unfinished_request]

    return rewrite
