"""What can the agent do? Eight tools, each a description for the model and a function for us."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import fastjsonschema

from labkit.agent import file_tools
from labkit.agent.workspace import ToolError, Workspace
from labkit.prompt.messages import Json

CHECK_WARNING = "The check runs code that the agent wrote, with your permissions. It is not a sandbox."


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json  # a JSON Schema
    run: Callable[..., str]  # called with the arguments as keywords
    preview: Callable[..., str] | None = None  # what `run` would do, for whoever confirms it
    offered: Callable[[], bool] = lambda: True  # whether the model is told of it yet

    @property
    def schema(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def takes(*required: str, **optional: str) -> Json:
    """The schema of some required strings, and of optional arguments with their JSON types."""
    types = dict.fromkeys(required, "string") | optional
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def reading_tools(workspace: Workspace) -> list[Tool]:
    return [
        Tool("list_dir", "List a folder.", takes(path="string"), partial(file_tools.list_dir, workspace)),
        Tool(
            "grep",
            "Find the lines that match a regular expression, in a file or under a folder.",
            takes("pattern", path="string"),
            partial(file_tools.grep, workspace),
        ),
        Tool(
            "read_file",
            "Read a file, whole or a range of its lines.",
            takes("path", start_line="integer", end_line="integer"),
            partial(file_tools.read_file, workspace),
        ),
        Tool("answer", "Give the user your final answer.", takes("text"), _answer),
    ]


def _answer(text: str) -> str:
    if not text.strip():
        raise ToolError("The answer is empty.")
    return text


def coding_tools(workspace: Workspace, check: Callable[[], str] | None = None) -> list[Tool]:
    def run_check() -> str:
        if not check:
            return "No check is set."
        output = check()
        workspace.look_again()
        return workspace.masks.hide(output)

    def changing(
        name: str, description: str, parameters: Json, change: Callable[..., str], after: Callable[..., str]
    ) -> Tool:
        def run(**arguments: str) -> str:
            return change(workspace, **arguments) + (f"\n{run_check()}" if check else "")

        def preview(path: str, **arguments: str) -> str:
            diff = file_tools.diff(workspace, path, after(workspace, path, **arguments))
            return f"{path}\n{diff}" + (f"\nThe check follows. {CHECK_WARNING}" if check else "")

        return Tool(name, description, parameters, run, preview)

    return [
        *reading_tools(workspace),
        changing(
            "write_file",
            "Create a file, or replace all of it.",
            takes("path", "content"),
            file_tools.write_file,
            file_tools.written,
        ),
        changing(
            "edit_file",
            "Replace `old`, which must occur exactly once in the file, with `new`.",
            takes("path", "old", "new"),
            file_tools.edit_file,
            file_tools.edited,
        ),
        changing("delete_file", "Delete a file.", takes("path"), file_tools.delete_file, lambda *_: ""),
        Tool(
            "run_check",
            "Run the project's check. It also runs by itself after every change.",
            takes(),
            run_check,
            (lambda: f"\n{CHECK_WARNING}") if check else None,
        ),
    ]


def run_call(tools: Sequence[Tool], call: Json) -> str:
    """The result of one of a reply's `tool_calls`. A mistake is a result too, for the model to repair."""
    try:
        function = call.get("function")
        name = function.get("name") if isinstance(function, dict) else None
        offered = [tool for tool in tools if tool.offered()]
        tool = next((tool for tool in offered if tool.name == name), None)
        if tool is None:
            raise ToolError(f"There is no such tool. Choose from {', '.join(t.name for t in offered)}.")
        return tool.run(**_arguments(tool, call["function"].get("arguments")))
    except ToolError as error:
        return f"Error: {error}"
    except OSError as error:
        return f"Error: {error.strerror}."  # without the file's absolute path


def parse_arguments(written: Any) -> Json | None:
    """None unless it is one JSON object that could be sent back."""
    try:
        arguments = json.loads(written or "{}")
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()  # fails on half a surrogate pair
    except (ValueError, TypeError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _arguments(tool: Tool, written: Any) -> Json:
    if (arguments := parse_arguments(written)) is None:
        raise ToolError(f"The arguments must be one valid JSON object, and were: {ascii(written)[:200]}")
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        return _validator(json.dumps(tool.parameters))(given)
    except fastjsonschema.JsonSchemaValueException as error:
        raise ToolError(f"{tool.name}{error.message.removeprefix('data')}.") from None


@cache
def _validator(schema: str) -> Callable[[Json], Json]:
    strict = {
        "$schema": "http://json-schema.org/draft-04/schema",
        "additionalProperties": False,
    }  # 2.0 is no int
    return fastjsonschema.compile(strict | json.loads(schema))


def confirmed(tools: Sequence[Tool], ask: Callable[[str], bool]) -> list[Tool]:
    """The same tools, each running only if `ask` agrees to its description. An answer needs no consent."""

    def guard(tool: Tool) -> Tool:
        def run(**arguments: Any) -> str:
            def describe() -> str:
                return (
                    tool.preview(**arguments) if tool.preview else json.dumps(arguments, ensure_ascii=False)
                )

            shown = describe()
            if not ask(f"{tool.name} {shown}"):
                raise ToolError("The user declined this call.")
            if describe() != shown:
                raise ToolError("The file changed while the user was deciding. Read it again.")
            return tool.run(**arguments)

        return replace(tool, run=run)

    return [tool if tool.name == "answer" else guard(tool) for tool in tools]
