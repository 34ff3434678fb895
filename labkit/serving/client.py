"""How does a lesson reach a server? Through the official `openai` client, whichever of the three it is."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import httpx2
import openai

from labkit.errors import LabkitError
from labkit.prompt.clock import VirtualClock
from labkit.prompt.messages import Json
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.handler import handle
from labkit.serving.live import Endpoint, endpoint_from_environment
from labkit.serving.prices import cost
from labkit.serving.protocol import Server
from labkit.serving.reply import Reply, read_stream
from labkit.serving.rules import Rules, profile
from labkit.serving.simulator import Simulator
from labkit.serving.window import is_overflow


class ServerError(LabkitError):
    """The server refused a request or could not be reached. The message is the server's own."""


class ContextOverflow(ServerError):
    """The request did not fit the server's window."""


@dataclass
class Connection:
    client: openai.OpenAI = field(repr=False)
    model: str
    label: str  # what its numbers are: measured or simulated, and on what
    server: Any = field(default=None, repr=False)  # the Engine or Simulator, for looking inside
    endpoint: Endpoint | None = field(default=None, repr=False)
    log: Path | None = None

    def ask(self, messages: Sequence[Json], **options: Any) -> Reply:
        """One streamed request. `options` are Chat Completions fields, a provider's own included."""
        body = {"model": self.model, "messages": list(messages), **options}
        if self.endpoint:
            print(f"live: sending about {estimate_tokens(body):,} tokens to {self.endpoint.url.host}")
            if self.endpoint.url.host == "api.openai.com" and "max_tokens" in body:
                body["max_completion_tokens"] = body.pop("max_tokens")  # its reasoning models insist
        sent_at, started = self._now(), time.perf_counter()
        try:
            # `chat.completions.create` sends the same request, after a slow walk over every message's types.
            stream = self.client.post(
                "/chat/completions",
                body=body | {"stream": True, "stream_options": {"include_usage": True}},
                cast_to=object,
                stream=True,
                stream_cls=openai.Stream[object],
            )
            with stream:
                reply = read_stream(cast(Iterable[Json], stream), started)
        except (openai.APIError, httpx2.HTTPError, json.JSONDecodeError) as error:
            details = getattr(error, "body", None)
            said = details.get("message", error) if isinstance(details, dict) else error
            failure = ContextOverflow if is_overflow(error) else ServerError
            raise failure(self._redact(str(said))) from None
        if self.log:
            self._write_log(self.log, sent_at, body, reply)
        return reply

    def cost(self, reply: Reply) -> float | None:
        """US dollars on a simulator. Elsewhere there is no price to go by."""
        return (
            cost(reply.usage, self.server.rules)
            if reply.usage and isinstance(self.server, Simulator)
            else None
        )

    def _now(self) -> datetime:
        clock = getattr(self.server, "clock", None)
        return clock.now() if isinstance(clock, VirtualClock) else datetime.now(UTC)

    def _redact(self, text: str) -> str:
        return self.endpoint.redact(text) if self.endpoint else text

    def _write_log(self, log: Path, sent_at: datetime, body: Json, reply: Reply) -> None:
        response = {"usage": reply.usage and reply.usage.to_json()}
        entry = {"timestamp": sent_at.isoformat(), "request": body, "response": response}
        # Readable by its owner alone, since it holds every prompt.
        with open(log, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(self._redact(json.dumps(entry, ensure_ascii=False)) + "\n")


def connect(
    target: str | Rules | Server = "toy", *, log: str | Path | None = None, **options: Any
) -> Connection:
    """`target` is "toy", a hub name, a folder, "sim:PROFILE", "live", a profile's rules or a server.

    `options` go to the Engine or the Simulator. With `log`, each `ask` is appended there for `labkit audit`.
    """
    log_path = Path(log) if log else None
    if target == "live":
        endpoint = endpoint_from_environment()
        label = f"measured: {endpoint.model} at {endpoint.url.host}"
        return Connection(endpoint.client(), endpoint.model, label, endpoint=endpoint, log=log_path)
    server = load_server(target, **options) if isinstance(target, str | Rules) else target

    def answer(request: httpx2.Request) -> httpx2.Response:
        response = handle(server, request.method, request.url.path, request.content)
        return httpx2.Response(
            response.status, headers={"content-type": response.content_type}, content=response.body
        )

    # The transport is a function call, so nothing here touches the network.
    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = openai.OpenAI(
        base_url="http://labkit.invalid/v1", api_key="none", http_client=http, max_retries=0
    )
    return Connection(client, server.name, server.label, server, log=log_path)


def load_server(target: str | Rules, **options: Any) -> Server:
    if isinstance(target, Rules):
        return Simulator(target, **options)
    if target.startswith("sim:"):
        return Simulator(profile(target.removeprefix("sim:")), **options)
    from labkit.serving.engine import load_engine  # torch loads only where a model runs

    return load_engine(target, **options)


def estimate_tokens(body: Json) -> int:
    """A request's size by our own tokenizer, which no hosted provider uses."""

    def count(value: Any) -> int:
        if isinstance(value, dict | list):
            return sum(map(count, value.values() if isinstance(value, dict) else value)) + 1
        return bundled_tokenizer().count(value) if isinstance(value, str) else 0

    # A tool reaches the model as JSON, keys and brackets included.
    tools = [json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in body.get("tools") or []]
    return count([body["messages"], *tools])
