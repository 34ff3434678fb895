"""What would a policy do to a conversation of your own? It is replayed as it was: no model runs."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipywidgets import FileUpload

from labkit.agent import Workspace
from labkit.agent.history import from_harness
from labkit.audit.formats import ForeignFormat
from labkit.audit.reader import Log, Remarks, read_log
from labkit.audit.records import unwrap
from labkit.course.display import display, say
from labkit.course.rivals import Player, Rival, with_marker, written_out
from labkit.errors import LabkitError
from labkit.language import _
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of


def offer_upload() -> None:
    """In a browser on plain HTTP, a kernel cannot see the lessons' folder, so it has to be handed a file."""
    if sys.platform == "emscripten" and not Path("/drive").exists():
        button = FileUpload(description=_("Add a file"))
        button.observe(lambda change: Path(change.new[0].name).write_bytes(change.new[0].content), "value")
        say("On this site, add your file with this button, and then give its name in the cell.")
        display(button)


def replay_policy(source: Log, rival: Rival, window: int) -> tuple[Json, list[str]]:
    """A row of results, and the user's messages that are no longer whole in the last request."""
    messages = read_conversation(source)
    with tempfile.TemporaryDirectory() as folder:
        player = Player(Workspace(Path(folder), Path(folder, "state")), rival, window, tools=False)
        player.agent.messages[:] = [with_marker(messages.pop(0))] if messages[0]["role"] == "system" else []
        for message in messages:
            if message["role"] == "assistant":
                player.reply(message)
            else:
                player.agent.messages.append(message)
        player.view()
    kept = set(map(id, player.agent.messages))  # by identity, since many results are alike
    index = "\n".join(map(text_of, filter(from_harness, player.agent.messages)))
    dropped = [m for m in messages if id(m) not in kept and written_out(m) not in index]
    sizes = [count_tokens(exchange.messages) for exchange in player.played.exchanges]
    row = {
        "compactions": len(player.policy.rounds) if player.policy else 0,
        "cents": player.played.cents("anthropic"),
        "largest request": max(sizes),
        "tokens dropped": count_tokens(dropped),
    }
    return row, [text_of(message) for message in dropped if message["role"] == "user"]


def read_conversation(source: Log) -> list[Json]:
    """A list of messages, or the longest request of a log, in the form of Chat Completions."""
    remarks = Remarks()
    records = [record for _place, record in read_log(source, remarks)]
    if remarks.skipped:
        raise LabkitError(
            _("Skipped {place}: {problem}").format(
                place=remarks.skipped[0][0].line, problem=remarks.skipped[0][1]
            )
        )
    try:
        body = (
            max(map(_body, records), key=lambda body: len(str(body)))
            if "role" not in records[0]
            else {"messages": records}
        )
        system = body.get("system") or body.get("instructions")
        items = [
            *([{"role": "system", "content": system}] if system else []),
            *(body.get("messages") or body["input"]),
        ]
        messages = [message for item in items for message in _as_chat(item)]
    except ForeignFormat as error:
        raise LabkitError(str(error)) from None
    except (LookupError, TypeError, AttributeError):
        messages = []
    if not any(message["role"] == "assistant" for message in messages):
        raise LabkitError(
            _("This holds no conversation. Give a JSON list of messages, or a log made by capture.")
        )
    return messages


def _body(record: Json) -> Json:
    if "messages" in record:
        return record
    return logged.body if (logged := unwrap(record)) else {}


def _as_chat(item: Json) -> Iterator[Json]:
    content: Any = item.get("content")
    parts = content if isinstance(content, list) else [item]  # an item of the Responses API is its own part
    calls = list(item.get("tool_calls") or [])
    for part in parts:
        id = part.get("call_id") or part.get("tool_use_id") or part.get("id")
        if part.get("type") in ("tool_use", "function_call"):
            arguments = part.get("arguments") or json.dumps(part.get("input"), ensure_ascii=False)
            calls.append(
                {"id": id, "type": "function", "function": {"name": part["name"], "arguments": arguments}}
            )
        elif part.get("type") in ("tool_result", "function_call_output"):
            result = text_of({"content": part.get("content", part.get("output"))})
            yield {"role": "tool", "tool_call_id": id, "content": result}
    if calls:
        yield {"role": "assistant", "content": text_of(item), "tool_calls": calls}
    elif item.get("role") == "tool":
        yield {"role": "tool", "tool_call_id": item["tool_call_id"], "content": text_of(item)}
    elif text_of(item) and "role" in item:
        yield {"role": item["role"].replace("developer", "system"), "content": text_of(item)}
