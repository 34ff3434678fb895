"""How does a tool loop run with no key? A script answers, in the shape of whichever API was called."""

import json
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import httpx2

from labkit.errors import LabkitError
from labkit.prompt.messages import Json

SCRIPTED = "labkit_scripted"  # marks a response, so that it is not taken for a provider's
NOT_A_REPLY = 'A reply is a text, {{"name": ..., "arguments": {{...}}}} or a list of both, not {item!r}.'

Calls = list[tuple[str, str, str]]  # id, name, arguments as JSON
Shaped = tuple[Json, list[Json]]  # a response in one piece, and as events


def answer_from(replies: Sequence[Any]) -> Callable[[httpx2.Request], httpx2.Response]:
    if not isinstance(replies, list | tuple):
        raise LabkitError("`replies` is a list, with one reply for each request.")
    waiting = deque(_read_reply(reply) for reply in replies)

    def answer(request: httpx2.Request) -> httpx2.Response:
        shape = SHAPES.get(request.url.path.rstrip("/").rpartition("/")[2])
        if shape is None or request.method != "POST":
            return _refuse(404, f"capture(replies=...) sends nothing, and cannot answer {request.url.path}.")
        try:
            text, calls = waiting.popleft()
        except IndexError:
            return _refuse(400, f"capture(replies=...) has no reply left: all {len(replies)} have been used.")
        body = json.loads(request.content)
        head = {"id": f"scripted_{uuid.uuid4().hex}", "model": body.get("model")}
        whole, events = shape(head, text, calls, len(request.content) // 4, 1 + len(f"{text}{calls}") // 4)
        if not body.get("stream"):
            return httpx2.Response(200, json=whole, extensions={SCRIPTED: True})
        if "choices" in whole and not (body.get("stream_options") or {}).get("include_usage"):
            events.pop()
        headers = {"content-type": "text/event-stream"}
        return httpx2.Response(
            200, headers=headers, text="".join(_lines(events)), extensions={SCRIPTED: True}
        )

    return answer


def _read_reply(reply: Any) -> tuple[str, Calls]:
    text, calls = "", []
    for item in reply if isinstance(reply, list | tuple) else [reply]:
        match item:
            case str():
                text += item
            case {"name": str(name), **rest} if rest.keys() <= {"arguments"}:
                arguments = rest.get("arguments", {})
                written = (
                    arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
                )
                calls.append((f"call_{uuid.uuid4().hex[:24]}", name, written))
            case _:
                raise LabkitError(NOT_A_REPLY.format(item=item))
    return text, calls


def _refuse(status: int, message: str) -> httpx2.Response:
    """As a response, since the SDKs would retry an exception and hide its words."""
    return httpx2.Response(status, json={"error": {"type": "invalid_request_error", "message": message}})


def _lines(events: list[Json]) -> Iterator[str]:
    for event in events:
        if "type" in event:
            yield f"event: {event['type']}\n"
        yield f"data: {json.dumps(event)}\n\n"
    if "choices" in events[0]:
        yield "data: [DONE]\n\n"


def _chat(head: Json, text: str, calls: Calls, prompt: int, output: int) -> Shaped:
    message: Json = {"role": "assistant", "content": text or (None if calls else "")}
    delta = dict(message)
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls
        ]
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(message["tool_calls"])]
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    usage |= {"prompt_tokens_details": {"cached_tokens": 0}}  # type: ignore[dict-item]
    chunk = head | {"object": "chat.completion.chunk", "created": int(time.time())}
    return chunk | {
        "object": "chat.completion",
        "choices": [ending | {"message": message}],
        "usage": usage,
    }, [
        chunk | {"choices": [{"index": 0, "finish_reason": None, "delta": delta}]},
        chunk | {"choices": [ending | {"delta": {}}]},
        chunk | {"choices": [], "usage": usage},
    ]


def _messages(head: Json, text: str, calls: Calls, prompt: int, output: int) -> Shaped:
    parts: list[tuple[Json, Json, Json]] = []  # each block, how it starts, and its one delta
    if text or not calls:
        parts.append(({"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text}))
    for id, name, arguments in calls:
        block = {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
        parts.append((block, {"input": {}}, {"type": "input_json_delta", "partial_json": arguments}))
    usage = {
        "input_tokens": prompt,
        "output_tokens": output,
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 0,
    }
    start = head | {"type": "message", "role": "assistant", "content": [], "usage": usage}
    ending = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events: list[Json] = [{"type": "message_start", "message": start}]
    for index, (block, empty, delta) in enumerate(parts):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return start | ending | {"content": [block for block, _, _ in parts]}, events


def _responses(head: Json, text: str, calls: Calls, prompt: int, output: int) -> Shaped:
    start = head | {
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "output": [],
    }
    start |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    items: list[Json] = []
    events: list[Json] = [{"type": "response.created", "response": start}]

    def add(item: Json, empty: Json, steps: dict[str, Json]) -> None:
        item |= {"id": f"item_{uuid.uuid4().hex}", "status": "completed"}
        steps = {"output_item.added": {"item": item | empty}, **steps, "output_item.done": {"item": item}}
        place = {"output_index": len(items), "item_id": item["id"], "content_index": 0, "logprobs": []}
        events.extend({"type": f"response.{kind}"} | place | fields for kind, fields in steps.items())
        items.append(item)

    if text or not calls:
        part = {"type": "output_text", "text": text, "annotations": []}
        steps: dict[str, Json] = {
            "content_part.added": {"part": part | {"text": ""}},
            "output_text.delta": {"delta": text},
            "output_text.done": {"text": text},
            "content_part.done": {"part": part},
        }
        add({"type": "message", "role": "assistant", "content": [part]}, {"content": []}, steps)
    for id, name, arguments in calls:
        steps = {
            "function_call_arguments.delta": {"delta": arguments},
            "function_call_arguments.done": {"name": name, "arguments": arguments},
        }
        add(
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments},
            {"arguments": ""},
            steps,
        )
    usage: Json = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
    usage |= {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = start | {"status": "completed", "output": items, "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


SHAPES = {"completions": _chat, "messages": _messages, "responses": _responses}
