"""What came back, and when? A stream is read into one reply, timing the first real token."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving.usage import Usage, read_usage


@dataclass(frozen=True)
class Reply:
    message: Json  # ready to append to the history
    finish_reason: str
    usage: Usage | None  # None when the server sent none
    first_chunk_seconds: float
    first_token_seconds: float | None  # None when the reply held no token
    total_seconds: float

    @property
    def text(self) -> str:
        return self.message["content"] or ""


def read_stream(chunks: Iterable[Json], started: float) -> Reply:
    texts = {"content": "", "reasoning_content": ""}
    calls: dict[int, Json] = {}
    reason = usage = first_chunk = first_token = None
    for chunk in chunks:
        elapsed = time.perf_counter() - started
        first_chunk = first_chunk or elapsed
        usage = read_usage(chunk.get("usage")) or usage  # on a chunk of its own, or on the last one
        for choice in chunk.get("choices") or []:
            delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
            # The first chunk usually holds only the role, and can arrive before the prefill has begun.
            if any(delta.get(key) for key in (*texts, "tool_calls")):
                first_token = first_token or elapsed
            for key in texts:
                texts[key] += delta.get(key) or ""
            for piece in delta.get("tool_calls") or []:
                blank = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
                call = calls.setdefault(piece.get("index", len(calls)), blank)
                call["id"] = piece.get("id") or call["id"]
                for key in ("name", "arguments"):
                    call["function"][key] += (piece.get("function") or {}).get(key) or ""
    if reason is None or first_chunk is None:
        raise LabkitError("The server's stream ended before the reply was finished.")

    message: Json = {"role": "assistant", "content": texts["content"]}
    if texts["reasoning_content"]:  # DeepSeek refuses a tool conversation that does not send this back
        message["reasoning_content"] = texts["reasoning_content"]
    if calls:
        message["tool_calls"] = list(calls.values())
    return Reply(message, reason, usage, first_chunk, first_token, time.perf_counter() - started)
