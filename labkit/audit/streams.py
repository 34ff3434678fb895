"""What would a streamed response have been in one piece? The events of any of the three APIs, joined."""

import json
from contextlib import suppress
from typing import Any

import httpx2

from labkit.prompt.messages import Json

SENT_WHOLE = ("id", "type", "role", "format")  # some servers repeat these in every delta


def read_response(text: str) -> Any:
    """From JSON, or from an event stream. ValueError if it is neither."""
    if text.lstrip().startswith(("{", "[")):
        return json.loads(text)
    holder = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        content=f"{text}\n\n".encode(errors="replace"),
        request=httpx2.Request("POST", "/"),
    )
    events = []
    for event in httpx2.EventSource(holder, max_event_size=None):
        with suppress(ValueError):  # "[DONE]", or an event that was cut off
            events.append(event.json())
    if not events:
        raise ValueError("no event")
    return assemble(events)


def assemble(events: list[Any]) -> Json:
    """A stream that was cut short keeps its usage but has no reply, since half of one would mislead."""
    whole: Json = {}
    choices: dict[int, Json] = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event:
            case {"response": dict(response)}:  # Responses repeats everything in its last event
                whole = response
            case {"type": "message_start", "message": dict(message)}:
                whole = dict(message)
            case {"type": "content_block_start" | "content_block_delta", "index": index}:
                delta = event.get("content_block") or event["delta"] | {"type": None}
                _merge(blocks.setdefault(index, {}), delta)
            case {"type": "message_delta"}:
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                whole |= (event.get("delta") or {}) | {"usage": (whole.get("usage") or {}) | counts}
            case {"type": "error"}:
                whole["error"] = event.get("error", event)
            case dict():
                whole |= {
                    name: event[name]
                    for name in ("id", "model", "created", "usage", "error")
                    if event.get(name)
                }
                for part in event.get("choices") or ():
                    choice = choices.setdefault(part.get("index", 0), {"message": {"role": "assistant"}})
                    _merge(choice["message"], part.get("delta") or {})
                    choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")

    if choices and all(choice["finish_reason"] for choice in choices.values()):
        whole["choices"] = list(choices.values())
    if whole.get("stop_reason"):
        for block in blocks.values():
            with suppress(KeyError, ValueError):
                block["input"] = json.loads(block.pop("partial_json"))
        whole["content"] = list(blocks.values())
    return whole


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            items = whole.setdefault(name, [])
            for item in value:
                index = item.get("index", len(items)) if isinstance(item, dict) else len(items)
                if index < len(items):
                    _merge(items[index], item)
                else:
                    items.append(item)
        elif isinstance(value, str) and name not in SENT_WHOLE:
            whole[name] = (whole.get(name) or "") + value
        elif value not in (None, ""):
            whole[name] = value
