"""What is an agent? A loop: send the history, run the tools asked for, append their results, repeat."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from labkit.agent.tools import Tool, run_call
from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving.client import Connection
from labkit.serving.reply import Reply

Policy = Callable[["Agent"], None]  # runs before each request, and may rewrite `agent.messages`
INTERRUPTED = "Error: interrupted. This call may not have run."


class StepLimit(LabkitError):
    """The turn used all its steps. The history is intact, so another turn can carry on."""


@dataclass
class Agent:
    server: Connection
    tools: Sequence[Tool]
    messages: list[Json] = field(default_factory=list)
    policies: Sequence[Policy] = ()
    max_steps: int = 100
    options: Json = field(default_factory=dict)  # Chat Completions fields, sent with every request
    on_reply: Callable[[Reply], None] = lambda reply: None

    def run(self, text: str) -> str:
        """One user turn, up to the model's answer. Call it again for a follow-up."""
        self.messages.append({"role": "user", "content": text})
        for _ in range(self.max_steps):
            for policy in self.policies:
                policy(self)
            reply = self.ask(self.messages)
            calls = reply.message.get("tool_calls", [])
            # Each call has a result from the start, so the history is valid wherever Ctrl-C lands.
            results = [{"role": "tool", "tool_call_id": call["id"], "content": INTERRUPTED} for call in calls]
            self.messages += [reply.message, *results]
            if not calls:
                return reply.text
            for call, result in zip(calls, results, strict=True):
                result["content"] = run_call(self.tools, call)
            if _is_answer(calls[-1], results[-1]["content"]):
                return results[-1]["content"]
        raise StepLimit(f"Stopped after {self.max_steps} steps without an answer.")

    def ask(self, messages: Sequence[Json], **options: Any) -> Reply:
        """One request. A policy's own requests come through here too, so that they reach the bill."""
        schemas = [tool.schema for tool in self.tools]
        reply = self.server.ask(messages, **({"tools": schemas} if schemas else {}) | self.options | options)
        self.on_reply(reply)
        return reply


def _is_answer(call: Json, result: str) -> bool:
    """`answer` returns its text. Anything else is a complaint about the call, which the model should see."""
    try:
        return (
            call["function"]["name"] == "answer"
            and json.loads(call["function"]["arguments"])["text"] == result
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        return False
