"""What does the person at the terminal see? Each call, its result, and each request's usage."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from labkit.agent.tools import Tool
from labkit.agent.workspace import ToolError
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


def narrated(tools: Sequence[Tool], announce: bool) -> list[Tool]:
    """The same tools, each showing how its result begins and, with `announce`, the call too."""

    def narrate(tool: Tool) -> Tool:
        def run(**arguments: Any) -> str:
            if announce:
                say(f"{tool.name} {_brief(json.dumps(arguments, ensure_ascii=False))}", bold=True)
            try:
                result = tool.run(**arguments)
            except ToolError as error:
                say(f"  {tool.name}: {error}", fg="yellow")
                raise
            say(f"  {_brief(result)}")
            return result

        return replace(tool, run=run)

    return [tool if tool.name == "answer" else narrate(tool) for tool in tools]


def show_usage(server: Connection, reply: Reply) -> None:
    if reply.text and reply.message.get("tool_calls"):
        say(reply.text)
    if not (usage := reply.usage):
        say("[the server reported no usage]", dim=True)
        return
    cached = "?" if usage.cached_tokens is None else f"{usage.cached_tokens:,}"
    line = f"prompt {usage.prompt_tokens:,}, cached {cached}, output {usage.completion_tokens:,}"
    cost = server.cost(reply)
    say(f"[{line}]" if cost is None else f"[{line}, simulated ${cost:.4f}]", dim=True)


def _brief(text: str) -> str:
    line = " | ".join(text.split("\n", 2)[:2])[:BRIEF_CHARACTERS]
    return line if len(line) >= len(text) else f"{line} ..."
