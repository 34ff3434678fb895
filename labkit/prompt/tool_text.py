"""How do tools become text, and text become tool calls? SmolLM2's template ignores both, so we write them."""

import json
import re
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, TypeAdapter

from labkit.prompt.messages import ChatRequest, Function, Json, Message, NamedChoice, ToolSpec

CALL_OPEN, CALL_CLOSE = "<tool_call>", "</tool_call>"
TOOLS_INTRO = f"""You can call the tools listed below. To call one, reply in exactly this form:
{CALL_OPEN}[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]{CALL_CLOSE}
Tools:"""


def write_tool(tool: ToolSpec) -> str:
    return json.dumps(tool.function, ensure_ascii=False)


def write_calls(functions: Sequence[Function]) -> str:
    calls = (f'{{"name": {json.dumps(f.name)}, "arguments": {f.arguments}}}' for f in functions)
    return f"{CALL_OPEN}[{', '.join(calls)}]{CALL_CLOSE}"


def forced_opening(request: ChatRequest) -> str:
    """A call is made compulsory by writing its first characters for the model."""
    if isinstance(request.tool_choice, NamedChoice):
        return f'{CALL_OPEN}[{{"name": {json.dumps(request.tool_choice.function.name)}, "arguments":'
    return f'{CALL_OPEN}[{{"name":' if request.tool_choice == "required" else ""


def wrap_contents(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """For each message, the text that goes before its content and the text that goes after."""
    call_ids: list[str] = []
    for message in messages:
        before, after = f"{message.name}: " if message.name else "", ""
        if message.reasoning_content:
            before += f"<think>{message.reasoning_content}</think>"
        if message.tool_calls:
            call_ids = [call.id for call in message.tool_calls]
            after = write_calls([call.function for call in message.tool_calls])
        if message.role == "tool":
            # The model never wrote the ids, so results of parallel calls are matched up by number.
            numbered = len(call_ids) > 1 and message.tool_call_id in call_ids
            number = f" {call_ids.index(str(message.tool_call_id)) + 1}" if numbered else ""
            before, after = f"<tool_response{number}>\n{before}", "\n</tool_response>"
        yield before, after


class _Call(BaseModel):
    name: str
    arguments: Json = {}


_GROUPS = TypeAdapter(list[list[_Call] | _Call])
# Between two tags, unless inside a JSON string: a call may well write a file that mentions the tags.
_STRING_OR_JOIN = re.compile(rf'("(?:[^"\\]|\\.)*+"?)|{CALL_CLOSE}\s*{CALL_OPEN}')


def parse_calls(text: str) -> list[Function]:
    """The calls in `text`, which starts at CALL_OPEN. Empty unless all of it is well-formed calls."""
    inside = text.strip().removeprefix(CALL_OPEN).removesuffix(CALL_CLOSE)
    listed = _STRING_OR_JOIN.sub(lambda found: found[1] or ",", inside)
    try:
        groups = _GROUPS.validate_json(f"[{listed}]".encode())
        return [
            Function(
                name=call.name, arguments=json.dumps(call.arguments, ensure_ascii=False, allow_nan=False)
            )
            for group in groups
            for call in (group if isinstance(group, list) else [group])
        ]
    except ValueError:
        return []
