"""What is an agent? A loop: send the history, run the tools asked for, append their results, repeat."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from labkit.agent.tools import Tool, parse_arguments, run_call
from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving.reply import Reply

if TYPE_CHECKING:  # a policy can be tried without loading the `openai` package
    from labkit.serving.client import Connection

Policy = Callable[["Agent"], None]  # runs before each request, and may rewrite `agent.messages`
INTERRUPTED = "Error: interrupted. This call may not have run."
MOST_FAILED_STEPS = 4  # in a row


class NoAnswer(LabkitError):
    """The turn ended without an answer. The history is intact, so another turn can carry on."""


class StepLimit(NoAnswer):
    """The turn used all its steps."""


@dataclass
class Agent:
    server: "Connection"
    tools: Sequence[Tool]
    messages: list[Json] = field(default_factory=list)
    policies: Sequence[Policy] = ()
    max_steps: int = 100
    options: Json = field(default_factory=dict)  # Chat Completions fields, sent with every request
    on_reply: Callable[[Reply], None] = lambda reply: None
    on_message: Callable[[Json], None] = lambda message: None  # each one, once it is in the history

    def run(self, text: str) -> str:
        """One user turn, up to the model's answer. Call it again for a follow-up."""
        self._append({"role": "user", "content": text})
        failed_steps = 0
        for _ in range(self.max_steps):
            for policy in self.policies:
                policy(self)
            reply = self.ask(self.messages)
            if reply.problem:
                if reply.text.strip():  # it was paid for, but half a call must not run
                    self._append({key: value for key, value in reply.message.items() if key != "tool_calls"})
                raise NoAnswer(f"{reply.problem}\n{reply.text}".strip())

            calls = reply.message.get("tool_calls", [])
            # Each call has a result from the start, so the history is valid wherever Ctrl-C lands.
            results = [{"role": "tool", "tool_call_id": call["id"], "content": INTERRUPTED} for call in calls]
            self._append(sendable(reply.message), *results)
            if not calls:
                return reply.text
            for call, result in zip(calls, results, strict=True):
                result["content"] = run_call(self.tools, call)
                self.on_message(result)
            if _is_answer(calls[-1], last := results[-1]["content"]):
                return last

            failed_steps = failed_steps + 1 if all(r["content"].startswith("Error:") for r in results) else 0
            if failed_steps == MOST_FAILED_STEPS:
                raise NoAnswer(f"Stopped after {failed_steps} steps in a row failed. The last said: {last}")
        raise StepLimit(f"Stopped after {self.max_steps} steps without an answer.")

    def ask(self, messages: Sequence[Json], **options: Any) -> Reply:
        """One request. A policy's own requests come through here too, so that they reach the bill."""
        tools = {"tools": schemas} if (schemas := self.schemas) else {}
        reply = self.server.ask(messages, **tools | self.options | options)
        self.on_reply(reply)
        return reply

    @property
    def schemas(self) -> list[Json]:
        return [tool.schema for tool in self.tools if tool.offered()]

    def _append(self, message: Json, *results: Json) -> None:
        self.messages += [message, *results]
        self.on_message(message)


def sendable(message: Json) -> Json:
    """Providers refuse a history that holds a malformed call, so such a call is kept as an empty one."""

    def mended(call: Json) -> Json:
        name, written = call["function"]["name"], call["function"]["arguments"]
        function = {
            "name": name if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else "unknown",
            "arguments": written if parse_arguments(written) else "{}",
        }
        return call | {"function": function}

    return (
        message | {"tool_calls": [*map(mended, calls)]} if (calls := message.get("tool_calls")) else message
    )


def _is_answer(call: Json, result: str) -> bool:
    """`answer` returns its text. Anything else is a complaint about the call, which the model should see."""
    arguments = parse_arguments(call["function"]["arguments"]) or {}
    return call["function"]["name"] == "answer" and arguments.get("text") == result
