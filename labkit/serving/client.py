"""How does a lesson reach a server? Through the official `openai` client, whichever of the three it is."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO

import httpx2
import openai

from labkit.errors import ContextOverflow, LabkitError, ServerError
from labkit.model import has_torch
from labkit.prompt.clock import VirtualClock
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json
from labkit.serving.failures import explain, seconds_to_wait
from labkit.serving.handler import handle
from labkit.serving.live import Endpoint, endpoint_from_environment
from labkit.serving.prices import cost
from labkit.serving.protocol import Server
from labkit.serving.reply import Reply, assemble
from labkit.serving.rules import Rules, profile
from labkit.serving.simulator import Simulator

STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
Target = str | os.PathLike[str] | Rules


@dataclass
class Connection:
    client: openai.OpenAI = field(repr=False)
    model: str
    label: str  # what its numbers are: measured or simulated, and on what
    server: Any = field(default=None, repr=False)  # the Engine or Simulator, for looking inside
    endpoint: Endpoint | None = field(default=None, repr=False)
    log: Path | None = None
    options: Json = field(default_factory=dict)  # sent with every request
    announce: Callable[[str], None] = field(default=print, repr=False)  # what the live path is doing
    limit_field: str = "max_tokens"  # what this server calls the output limit

    def ask(self, messages: Sequence[Json], **options: Any) -> Reply:
        """One streamed request. `options` are Chat Completions fields, a provider's own included."""
        body = {"model": self.model, "messages": list(messages), **self.options, **options}
        if self.endpoint:
            size = count_tokens(body["messages"], body.get("tools") or ())
            self.announce(f"live: sending about {size:,} tokens to {self.endpoint.url.host}")
        chunks: list[tuple[float, Json]] = []
        try:
            sent_at = self._send(body, chunks)
            reply = replace(assemble(chunks), model=body["model"])
            if not reply.finish_reason:
                raise ServerError("The server's stream ended before the reply was finished.")
        except (openai.APIError, httpx2.HTTPError, ValueError, ServerError) as error:
            failure = explain(error)
            arrived = f"\nWhat had arrived: {text}" if (text := assemble(chunks).text) else ""
            kind = ContextOverflow if isinstance(failure, ContextOverflow) else ServerError
            raise kind(self._redact(f"{failure}{arrived}")) from None
        if self.log:
            self._write_log(self.log, sent_at, body, reply)
        return reply

    def cost(self, reply: Reply) -> float | None:
        """US dollars on a simulator. Elsewhere there is no price to go by."""
        simulated = isinstance(self.server, Simulator)
        return cost(reply.usage, self.server.rules_for(reply.model)) if reply.usage and simulated else None

    def _send(self, body: Json, chunks: list[tuple[float, Json]]) -> datetime:
        """Only a request that was turned away, and so cost nothing, is sent again."""
        waits = 0
        while True:
            if "max_tokens" in body:
                body[self.limit_field] = body.pop("max_tokens")
            try:
                sent_at = self._now()
                self._read(body, chunks)
                return sent_at
            except openai.APIStatusError as error:
                if "max_tokens" in body and "max_completion_tokens" in str(error.body):
                    self.limit_field = "max_completion_tokens"
                elif (seconds := seconds_to_wait(error, waits)) is not None:
                    self.announce(f"live: the server is busy, so waiting {seconds:.0f} s")
                    time.sleep(seconds)
                    waits += 1
                else:
                    raise

    def _read(self, body: Json, chunks: list[tuple[float, Json]]) -> None:
        started = time.perf_counter()
        # `chat.completions.create` sends the same request, after a slow walk over every message's types.
        with self.client.post(
            "/chat/completions",
            body=body | STREAMED,
            cast_to=object,
            stream=True,
            stream_cls=openai.Stream[object],
        ) as stream:
            kind = stream.response.headers.get("content-type", "")
            if "html" in kind:
                raise openai.APIStatusError("", response=stream.response, body=None)
            # A server that cannot stream sends the whole reply at once.
            for chunk in [json.loads(stream.response.read())] if "application/json" in kind else stream:
                if not isinstance(chunk, dict) or chunk.get("error"):
                    raise openai.APIError("", stream.response.request, body=chunk)
                chunks.append((time.perf_counter() - started, chunk))

    def _now(self) -> datetime:
        clock = getattr(self.server, "clock", None)
        return clock.now() if isinstance(clock, VirtualClock) else datetime.now(UTC)

    def _redact(self, text: str) -> str:
        return self.endpoint.redact(text) if self.endpoint else text

    def _write_log(self, log: Path, sent_at: datetime, body: Json, reply: Reply) -> None:
        response = {"choices": [{"message": reply.message}], "usage": reply.usage and reply.usage.to_json()}
        entry = {"timestamp": sent_at.isoformat(), "request": body, "response": response}
        try:
            with _open_log(log) as file:
                file.write(self._redact(json.dumps(entry, ensure_ascii=False)) + "\n")
        except (LabkitError, OSError) as error:  # the reply is paid for, so it is still returned
            print(f"This request is missing from the log. {error}", file=sys.stderr)


def _open_log(log: Path) -> TextIO:
    """Readable by its owner alone, since it holds every prompt."""
    try:
        return open(log, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600))
    except OSError as error:
        raise LabkitError(f"Cannot write the log {log}: {error.strerror}.") from None


def connect(target: Target | Server = "toy", *, log: str | Path | None = None, **options: Any) -> Connection:
    """`target` is "toy", a hub name, a folder, "sim:PROFILE", "live", a profile's rules or a server.

    `options` go to the Engine or the Simulator, or into each live request. With `log`, each `ask` is
    appended there for `labkit audit`.
    """
    log = Path(log).expanduser() if log else None
    if log:
        _open_log(log).close()  # now, before anything is paid for
    if target == "live":
        endpoint = endpoint_from_environment()
        label = f"measured: {endpoint.model} at {endpoint.url.host}"
        return Connection(endpoint.client(), endpoint.model, label, None, endpoint, log, options)
    server = load_server(target, **options) if isinstance(target, str | os.PathLike | Rules) else target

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
    return Connection(client, server.name, server.label, server, log=log)


def load_server(target: Target, **options: Any) -> Server:
    if isinstance(target, Rules):
        return Simulator(target, **options)
    target = os.fspath(target)
    if target.startswith("sim:") or target.endswith(".toml"):
        return Simulator(profile(target.removeprefix("sim:")), **options)
    if not has_torch():
        raise LabkitError(f"{target} needs torch, which is not installed here. A sim: server does not.")
    from labkit.serving.engine import load_engine  # torch loads only where a model runs

    return load_engine(target, **options)
