"""What does the person at the terminal see? Each call, what the model is told, and each request's usage."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

import click

from labkit.prompt.messages import Json, text_of
from labkit.serving.client import Connection
from labkit.serving.reply import Reply

BRIEF_CHARACTERS = 160
_DIFF_COLOURS = {"+": "green", "-": "red"}


def printable(text: str) -> str:
    """Escape codes, carriage returns and direction overrides are spelled out, so they cannot hide a line."""
    return "".join(
        ascii(c)[1:-1] if c not in "\n\t" and unicodedata.category(c) in ("Cc", "Cf", "Cs") else c
        for c in text
    )


def say(text: str, **style: Any) -> None:
    click.secho(printable(text), **style)


def confirm(description: str) -> bool:
    heading, *lines = description.split("\n")
    say(heading, bold=True)
    for line in lines:
        say(line, fg=_DIFF_COLOURS.get(line[:1]))
    return click.confirm("Allow?")


@dataclass
class Narrator:
    server: Connection
    announces_calls: bool  # otherwise each is shown when it is confirmed
    _calls: dict[str, Json] = field(default_factory=dict)

    def reply(self, reply: Reply) -> None:
        self._calls = {call["id"]: call["function"] for call in reply.message.get("tool_calls", [])}
        if reply.text and self._calls:
            say(reply.text)
        if not (usage := reply.usage):
            say("[the server reported no usage]", dim=True)
            return
        cached = "?" if usage.cached_tokens is None else f"{usage.cached_tokens:,}"
        line = f"prompt {usage.prompt_tokens:,}, cached {cached}, output {usage.completion_tokens:,}"
        cost = self.server.cost(reply)
        say(f"[{line}]" if cost is None else f"[{line}, simulated ${cost:.4f}]", dim=True)

    def message(self, message: Json) -> None:
        """A result that will leave this machine is shown whole."""
        if message["role"] != "tool":
            return
        call, result = self._calls[message["tool_call_id"]], text_of(message)
        failed = result.startswith("Error:")
        if call["name"] == "answer" and not failed:
            return
        if self.announces_calls or failed:
            say(f"{call['name']} {_brief(call['arguments'])}", bold=True)
        shown = result if self.server.endpoint else _brief(result)
        say("  " + shown.replace("\n", "\n  "), fg="yellow" if failed else None)


def _brief(text: str) -> str:
    line = " | ".join(text.split("\n", 2)[:2])[:BRIEF_CHARACTERS]
    return line if len(line) >= len(text) else f"{line} ..."
