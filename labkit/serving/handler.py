"""How does a server speak Chat Completions? One handler, used in-process and on loopback."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from labkit.errors import LabkitError, first_problem
from labkit.prompt.messages import ChatRequest, Json
from labkit.serving.protocol import Finish, Refusal, Server

MAX_BODY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Response:
    status: int
    body: Iterator[bytes]  # lazy: the model runs as this is read, and stops if the reader leaves
    content_type: str = "application/json"


def handle(server: Server, method: str, path: str, body: bytes) -> Response:
    try:
        if (method, path) == ("GET", "/v1/models"):
            model = {"id": server.name, "object": "model", "created": 0, "owned_by": "labkit"}
            return Response(200, iter([_encode({"object": "list", "data": [model]})]))
        if (method, path) != ("POST", "/v1/chat/completions"):
            raise Refusal("This server has POST /v1/chat/completions and GET /v1/models.", 404)
        request = _parse(body)
        events = server.complete(request)
    except LabkitError as error:
        return refuse(error if isinstance(error, Refusal) else Refusal(str(error)))

    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": server.name}
    if request.stream:
        chunks = _chunks(events, request.stream_options.get("include_usage", False))
        return Response(200, _event_stream(head, chunks), "text/event-stream")
    return Response(200, _whole(head, events))


def refuse(refusal: Refusal) -> Response:
    return Response(refusal.status, iter([_encode({"error": refusal.error})]))


def _parse(body: bytes) -> ChatRequest:
    if len(body) > MAX_BODY_BYTES:
        raise Refusal(f"A request may hold at most {MAX_BODY_BYTES // 2**20} MiB.", 413)
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        raise Refusal(
            first_problem(error), param=str(next(iter(error.errors()[0]["loc"]), "")) or None
        ) from None
    choice, names = request.tool_choice, [tool.function["name"] for tool in request.tools]
    if (choice == "required" and not names) or (
        not isinstance(choice, str) and choice.function.name not in names
    ):
        raise Refusal("tool_choice asks for a tool that is not in `tools`.", param="tool_choice")
    return request


def _whole(head: Json, events: Iterator[str | Finish]) -> Iterator[bytes]:
    text = ""
    for event in events:
        if isinstance(event, str):
            text += event
            yield b""  # a chance to notice that the caller has gone
            continue
        message: Json = {"role": "assistant", "content": text}
        if event.tool_calls:
            message |= {
                "content": text or None,
                "tool_calls": [call.model_dump() for call in event.tool_calls],
            }
        choice = {"index": 0, "message": message, "finish_reason": event.reason}
        yield _encode(
            head | {"object": "chat.completion", "choices": [choice], "usage": event.usage.to_json()}
        )


def _chunks(events: Iterator[str | Finish], include_usage: bool) -> Iterator[Json | None]:
    def chunk(delta: Json, reason: str | None = None) -> Json:
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    # Sent before the prefill, as some providers do, so the first chunk is not the first token.
    yield chunk({"role": "assistant", "content": ""})
    for event in events:
        if isinstance(event, str):
            yield chunk({"content": event}) if event else None
            continue
        for index, call in enumerate(event.tool_calls):
            yield chunk({"tool_calls": [{"index": index} | call.model_dump()]})
        yield chunk({}, event.reason)
        if include_usage:
            yield {"choices": [], "usage": event.usage.to_json()}


def _event_stream(head: Json, chunks: Iterator[Json | None]) -> Iterator[bytes]:
    for chunk in chunks:
        yield b"data: %s\n\n" % _encode(head | {"object": "chat.completion.chunk"} | chunk) if chunk else b""
    yield b"data: [DONE]\n\n"


def _encode(value: Json) -> bytes:
    return json.dumps(value).encode()
