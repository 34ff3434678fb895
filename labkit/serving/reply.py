"""What came back, and when? A stream is read into one reply, timing the first real token."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from labkit.prompt.messages import Json, text_of
from labkit.serving.usage import Usage, read_usage

FINISHED = ("stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence", "eos")
# These say what a piece is, and servers repeat them. Any other text is a fragment to append.
LABELS = ("role", "id", "type", "index", "format", "name")


@dataclass(frozen=True)
class Reply:
    message: Json  # with every field that came, ready to append to the history
    finish_reason: str
    usage: Usage | None  # None when the server sent none
    first_chunk_seconds: float
    first_token_seconds: float | None  # None when the reply held no token
    total_seconds: float
    model: str = ""  # as the request named it

    @property
    def text(self) -> str:
        return text_of(self.message)

    @property
    def problem(self) -> str | None:
        """Why this is not a whole reply, if it is not."""
        if self.finish_reason.lower() not in FINISHED:
            return f"The reply was cut short (finish_reason: {self.finish_reason})."
        if refusal := self.message.get("refusal"):
            return f"The model refused: {refusal}"
        return None if self.text.strip() or self.message.get("tool_calls") else "The reply was empty."


def assemble(chunks: Sequence[tuple[float, Json]]) -> Reply:
    """Each chunk comes with the seconds since the request was sent. A stream that broke has no reason."""
    message: Json = {"role": "assistant", "content": ""}
    reason, usage, first_token = "", None, None
    for seconds, chunk in chunks:
        usage = read_usage(chunk.get("usage")) or usage  # on a chunk of its own, or on the last one
        for choice in chunk.get("choices") or []:
            delta = choice.get("delta") or choice.get("message") or {}
            reason = str(choice.get("finish_reason") or reason)
            # The first chunk usually holds only the role, and can arrive before the prefill has begun.
            if first_token is None and any(value for key, value in delta.items() if key not in LABELS):
                first_token = seconds
            _merge(message, delta)
    _tidy_calls(message)
    first_chunk, last_chunk = (chunks[0][0], chunks[-1][0]) if chunks else (0, 0)
    return Reply(message, reason, usage, first_chunk, first_token, last_chunk)


def _merge(whole: Json, piece: Json) -> None:
    """The SDK's own assembly joins two calls that share an index, and doubles a repeated id or role."""
    for key, value in piece.items():
        held = whole.get(key)
        if value is None or (key in LABELS and held not in (None, "")):
            continue
        if isinstance(value, dict) and not isinstance(held, str):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list) or isinstance(held, list):
            items = whole[key] = _as_list(held)
            for item in _as_list(value):
                if (begun := _continued(key, items, item)) is None:
                    items.append(item)
                else:
                    _merge(begun, item)
        else:
            whole[key] = held + value if isinstance(held, str) and isinstance(value, str) else value


def _as_list(value: Any) -> list[Any]:
    """Content can turn from text to parts, or back, within one reply."""
    return value if isinstance(value, list) else [{"type": "text", "text": value}] if value else []


def _continued(key: str, items: list[Any], piece: Any) -> Json | None:
    """The item that `piece` is more of: the last one with its index, unless that is plainly another."""
    if not isinstance(piece, dict) or not ("index" in piece or key in ("tool_calls", "content", "thinking")):
        return None
    item = next((item for item in reversed(items) if item.get("index") == piece.get("index")), None)
    if item is None or any(
        item.get(label) and piece.get(label) not in (None, "", item[label]) for label in LABELS
    ):
        return None
    function = piece.get("function") or {}
    if function.get("name") and function.get("arguments"):
        with suppress(ValueError, KeyError, TypeError):
            json.loads(item["function"]["arguments"])
            return None  # that call was complete
    return item


def _tidy_calls(message: Json) -> None:
    calls, ids = message.pop("tool_calls", []), set()
    for call in calls:
        call.pop("index", None)  # it belongs to the stream
        if not call.get("id") or call["id"] in ids:
            call["id"] = f"call_{uuid.uuid4().hex[:12]}"
        ids.add(call["id"])
        function = call.get("function") or {}
        arguments = function.get("arguments") or ""
        written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        call |= {"type": "function", "function": {"name": function.get("name") or "", "arguments": written}}
    if calls:
        message["tool_calls"] = calls
