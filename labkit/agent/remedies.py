"""What is cheaper than compacting? Keeping text out of the history in the first place.

The two policies here change a result only before it is first sent, so they never break the prefix.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from labkit.agent.history import shortened, with_calls
from labkit.agent.loop import Agent, NoAnswer, Policy
from labkit.agent.notes import Notes
from labkit.agent.tools import Tool, takes
from labkit.agent.workspace import ToolError
from labkit.errors import ContextOverflow
from labkit.prompt.messages import Json, text_of

LONG_LINES = 60


def cut_to_hits(around: int = 1) -> Policy:
    """Of a long read, keeps the lines near a hit: a snake_case name that the conversation has mentioned."""

    def names(text: str) -> set[str]:
        return {word for word in re.findall(r"\w+", text) if "_" in word}

    def cut(result: str, earlier: Sequence[Json]) -> str:
        wanted, lines = names(" ".join(map(text_of, earlier))), result.split("\n")
        hits = [number for number, line in enumerate(lines) if names(line) & wanted]
        near = {0} | {hit + step for hit in hits for step in range(-around, around + 1)}
        kept = [line for number, line in enumerate(lines) if number in near][: LONG_LINES - 1]
        return "\n".join([*kept, f"({len(lines) - len(kept)} lines were cut. Search, or read a range.)"])

    return _shorten_long_reads(cut)


def scratchpad(notes: Notes) -> Policy:
    """Parks a long read on disk, where `notes.tool` can search it."""
    return _shorten_long_reads(
        lambda result, _: (
            f"{result.splitlines()[0]} parked in {notes.add('scratchpad', result)}. Use search_notes."
        )
    )


def _shorten_long_reads(shorten: Callable[[str, Sequence[Json]], str]) -> Policy:
    def policy(agent: Agent) -> None:
        step = max(i for i, message in enumerate(agent.messages) if message["role"] != "tool")
        for result, call in with_calls(agent.messages[step:]):
            if call and call["function"]["name"] == "read_file" and _is_long(result["content"]):
                result["content"] = shortened(
                    result["content"], shorten(result["content"], agent.messages[:step])
                )

    return policy


def search_first(tools: Sequence[Tool]) -> list[Tool]:
    """The same tools, except that `read_file` refuses a long read and says what to do instead."""

    def limited(tool: Tool) -> Tool:
        def run(**arguments: Any) -> str:
            if _is_long(result := tool.run(**arguments)):
                raise ToolError(f"That is over {LONG_LINES} lines. Use grep, or read a range.")
            return result

        return replace(tool, run=run)

    return [limited(tool) if tool.name == "read_file" else tool for tool in tools]


def sub_agent(template: Agent) -> Tool:
    """Each call runs a fresh copy of `template`, which should have no policy that remembers anything."""

    def run(task: str) -> str:
        try:
            return replace(template, messages=list(template.messages)).run(task)
        except (NoAnswer, ContextOverflow) as error:
            raise ToolError(f"The sub-agent did not finish: {error}") from None

    description = "Hand a task to a sub-agent. It sees only this text, so include every rule that applies."
    return Tool("delegate", description, takes("task"), run)


def on_demand(tools: Sequence[Tool]) -> list[Tool]:
    """The same tools, each left out of the request until the model has loaded it by name."""
    names = [tool.name for tool in tools if tool.name != "answer"]
    waiting = set(names)

    def load(tool: str) -> str:
        if tool not in waiting:
            raise ToolError(f"{tool} is loaded already, or does not exist.")
        waiting.remove(tool)
        return f"Loaded {tool}."

    def deferred(tool: Tool) -> Tool:
        return replace(tool, offered=lambda: tool.name not in waiting)

    loader = Tool("load_tool", f"Load one of these tools: {', '.join(names)}.", takes("tool"), load)
    return [loader, *map(deferred, tools)]


def _is_long(result: str) -> bool:
    return result.count("\n") > LONG_LINES
