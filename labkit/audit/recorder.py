"""How does an agent get a log? From an HTTP client that writes down each call to a model as it passes."""

import json
import logging
import os
import re
import threading
import weakref
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2

from labkit.audit.reader import FileName
from labkit.audit.records import MODEL_CALL
from labkit.audit.scripted import SCRIPTED, answer_from
from labkit.audit.streams import read_response
from labkit.errors import LabkitError
from labkit.prompt.messages import Json

SECRET_HEADER = re.compile("auth|key|token|secret|cookie")
SECRET_FIELDS = ("api_key", "authorization", "authorization_token", "headers", "extra_headers")
SHORTEST_SECRET = 8  # a shorter one is a placeholder such as "none", which prompts hold too
SDK_DEFAULTS: Json = {  # the SDKs keep their own timeout as long as the client sets none
    "follow_redirects": True,
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
}

_WRITING = threading.RLock()  # re-entrant, since the garbage collector may finish a stream at any moment


def capture(path: FileName, replies: Sequence[Any] | None = None, **options: Any) -> httpx2.Client:
    """An `http_client=` for the openai or anthropic SDK, which appends each call to a model to `path`.

    With `replies` it sends nothing, and answers with each in turn: a text, a tool call written as
    {"name": ..., "arguments": {...}}, or a list of both. `options` are those of `httpx2.Client`.
    """
    return _CapturingClient(_prepare(path), **_client_options(replies, options))


def async_capture(path: FileName, replies: Sequence[Any] | None = None, **options: Any) -> httpx2.AsyncClient:
    """`capture`, for AsyncOpenAI and AsyncAnthropic."""
    return _AsyncCapturingClient(_prepare(path), **_client_options(replies, options))


def _client_options(replies: Sequence[Any] | None, options: Json) -> Json:
    if replies is None:
        return SDK_DEFAULTS | options
    return {"transport": httpx2.MockTransport(answer_from(replies))}  # and no proxy, which would get past it


def _prepare(path: FileName) -> Path:
    """Fails now, before anything is paid for."""
    log = Path(os.path.expanduser(path)).absolute()
    try:
        with open(log, "a+b", buffering=0, opener=_private) as file:
            if log.is_file():
                log.chmod(0o600)
                file.seek(max(0, file.tell() - 1))
                if file.read(1) not in (b"", b"\n"):  # the last writer was killed
                    file.write(b"\n")
    except OSError as error:
        raise LabkitError(f"Cannot write the log {path}: {error.strerror}.") from None
    return log


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class _CapturingClient(httpx2.Client):
    def __init__(self, log: Path, **options: Any) -> None:
        super().__init__(**options)
        self._log = log

    def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if not _calls_model(request):
            return super().send(request, stream=stream, **options)
        request.read()
        line = _LogLine(self._log, request)
        with line.if_failed():
            response = line.watch(super().send(request, stream=True, **options))
        if not stream:
            response.read()
        return response


class _AsyncCapturingClient(httpx2.AsyncClient):
    def __init__(self, log: Path, **options: Any) -> None:
        super().__init__(**options)
        self._log = log

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if not _calls_model(request):
            return await super().send(request, stream=stream, **options)
        await request.aread()
        line = _LogLine(self._log, request)
        with line.if_failed():
            response = line.watch(await super().send(request, stream=True, **options))
        if not stream:
            await response.aread()
        return response


def _calls_model(request: httpx2.Request) -> bool:
    path = request.url.path
    return request.method == "POST" and bool(MODEL_CALL.search(path)) and "/threads/" not in path


class _LogLine:
    """One call, written once its response has ended, however that comes about."""

    def __init__(self, log: Path, request: httpx2.Request) -> None:
        self.log, self.request, self.chunks = log, request, list[bytes]()
        self.record: Json = {
            "timestamp": datetime.now(UTC).isoformat(),
            "url": f"{request.url.host}{request.url.path}",
        }
        self.status, self.encoding = 0, "identity"

    @contextmanager
    def if_failed(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:  # the caller has read enough
            raise
        except BaseException as error:  # a cancelled request may be billed too
            self.record["error"] = {"type": type(error).__name__}  # its words may quote a header
            if not self.status:
                self.write()
            raise

    def watch(self, response: httpx2.Response) -> httpx2.Response:
        self.status = response.status_code
        if response.extensions.get(SCRIPTED):
            self.record["scripted"] = True
        if response.is_closed:  # an in-process transport hands over the whole body
            self.chunks.append(response.content)
            self.write()
        else:
            self.encoding = response.headers.get("content-encoding", "identity")
            response.stream = _Tap(response.stream, self)
        return response

    def write(self) -> None:
        try:
            record = self.record | {"request": _without_secrets(json.loads(self.request.content))}
            if self.status:
                record["response"] = self._response() | {"status_code": self.status}
            text = json.dumps(record, ensure_ascii=False)
            for name, value in self.request.headers.items():  # an error message may repeat the key
                if SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) >= SHORTEST_SECRET:
                    text = text.replace(secret, "[removed]")
            with _WRITING, open(self.log, "ab", opener=_private) as file:
                file.write(f"{text}\n".encode(errors="backslashreplace"))
        except Exception as error:  # whatever it is, the caller must still get a reply that was paid for
            logging.getLogger("labkit.audit").warning("A request was not logged to %s: %s", self.log, error)

    def _response(self) -> Json:
        try:
            raw = httpx2.Response(
                200, headers={"content-encoding": self.encoding}, content=b"".join(self.chunks)
            )
            response = dict(read_response(raw.text))
        except (ValueError, TypeError, AttributeError, KeyError, httpx2.DecodingError):
            return {"body": "The response could not be read."}
        if self.record.get("scripted"):
            response.pop("usage", None)  # made up, for the caller's sake
        return _without_secrets(response)


class _Tap(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes each chunk on as it comes, and keeps a copy."""

    def __init__(self, stream: Any, line: _LogLine) -> None:
        self._stream, self._line = stream, line
        self._finish = weakref.finalize(self, line.write)  # runs once, even if nobody closes the stream

    def __iter__(self) -> Iterator[bytes]:
        with self._line.if_failed():
            for chunk in self._stream:
                self._line.chunks.append(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._line.if_failed():
            async for chunk in self._stream:
                self._line.chunks.append(chunk)
                yield chunk

    def close(self) -> None:
        self._finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._finish()
        await self._stream.aclose()

    @property
    def elapsed(self) -> Any:
        return self._stream.elapsed


def _without_secrets(body: Json) -> Json:
    """A body can carry credentials of its own: for a gateway, or for a remote tool server."""
    kept = {name: value for name, value in body.items() if name not in SECRET_FIELDS}
    for name in ("tools", "mcp_servers"):
        with suppress(KeyError, TypeError, AttributeError):
            kept[name] = [_without_secrets(item) for item in kept[name]]
    return kept
