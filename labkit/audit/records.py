"""Where in a record are the request, the response and the time? Every logger wraps them in its own way."""

import base64
import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from labkit.audit.formats import ForeignFormat, foreign_format
from labkit.audit.streams import assemble, read_response
from labkit.prompt.messages import Json

REQUEST_WRAPPERS = ("request", "request_body", "body", "params")
RESPONSE_WRAPPERS = ("response", "response_body", "body", "body_raw", "chunks", "events")
TIMES = ("timestamp", "time", "ts", "start_time", "startTime", "created", "created_at")

MODEL_CALL = re.compile(
    r"(/chat/completions|/responses|/messages|/invoke(-with-response-stream)?|(?<!count-tokens):(stream)?rawPredict)/?$",
    re.IGNORECASE,
)
NO_REPLY_ASKED = re.compile(r"/(count[_-]tokens|input_tokens|embeddings|moderations|speech)\b")
MODEL_IN_URL = re.compile(r"/(?:models?|deployments)/([^/]+?)(?:/|:\w*rawPredict)", re.IGNORECASE)
TOKEN_COUNT = re.compile(r"(prompt|input|cache)[a-z_]{0,30}(token|count)", re.IGNORECASE)


@dataclass(slots=True)
class Logged:
    record: Json
    body: Json
    model: str
    url: str
    seconds: float  # not a number if the record gives no time
    response: Json
    unreadable: bool  # whether there is a response in a form that we do not know
    status: int | None
    error: Any

    def mentions_counts(self) -> bool:
        """Whether token counts seem to stand somewhere outside the request."""
        names = (
            RESPONSE_WRAPPERS + ("usage",)
            if self.body is self.record
            else self.record.keys() - REQUEST_WRAPPERS
        )
        return any(TOKEN_COUNT.search(repr(self.record[name])) for name in names if name in self.record)


def unwrap(record: Json) -> Logged | None:
    """None for a proxy's record of a call to something other than a model."""
    if "startedDateTime" in record:
        record = _from_har(record)
    requests = _request_layers(record)
    body, url = requests[-1], str(_find(requests, "url", "path") or "").partition("?")[0]
    responses, unreadable = _response_layers(record)
    response = responses[-1] if responses else {}

    named_in_url = url and (found := MODEL_IN_URL.search(url)) and unquote(found[1])
    model = str(
        body.get("model")
        or response.get("model")
        or _find(requests, "model", "modelId")
        or named_in_url
        or ""
    )
    items = body.get("messages", body.get("input"))
    is_request = bool(items) and isinstance(items, list if "messages" in body else list | str)
    if (
        url
        and not MODEL_CALL.search(url)
        and (NO_REPLY_ASKED.search(url) or not (is_request or "contents" in body))
    ):
        return None
    is_request = is_request and "embed" not in model and bool(model or body is not record)
    if name := "converse" if "/converse" in url else foreign_format(record, body, is_request):
        raise ForeignFormat(name)

    status = next(
        (
            s
            for layer in (*responses, record)
            if isinstance(s := _find([layer], "status_code", "status"), int)
        ),
        None,
    )
    seconds = _time([*requests[::-1], *responses[::-1]])
    error = _find([*responses[::-1], record], "error")
    return Logged(record, body, model, url, seconds, response, unreadable, status, error)


def _from_har(entry: Json) -> Json:
    request, response = entry["request"], entry.get("response") or {}
    content = response.get("content") or {}
    text = content.get("text")
    if text and content.get("encoding") == "base64":
        text = base64.b64decode(text).decode(errors="replace")
    # A browser's preflight goes to the same address as the call that follows it.
    url = request.get("url") if request.get("method", "POST") == "POST" else "/"
    return {
        "timestamp": entry["startedDateTime"],
        "request": {"url": url, "body": (request.get("postData") or {}).get("text")},
        "response": {"status": response.get("status"), "body": text},
        "error": response.get("_error"),
    }


def _request_layers(record: Json) -> list[Json]:
    """The record and each wrapper inside it, down to the body. Proxies log a body as a string."""
    layers = [record]
    for name in REQUEST_WRAPPERS:
        inner = layers[-1].get(name)
        if isinstance(inner, str):
            with suppress(ValueError):
                inner = json.loads(inner)
        if isinstance(inner, dict):
            layers.append(inner)
    return layers


def _response_layers(record: Json) -> tuple[list[Json], bool]:
    layers, unreadable = [record], False
    for name in RESPONSE_WRAPPERS:
        inner = layers[-1].get(name)
        if not inner or (name == "body" and len(layers) == 1):  # that one is a batch line's request
            continue
        with suppress(ValueError, TypeError, AttributeError, KeyError):
            inner = read_response(inner) if isinstance(inner, str) else inner
            inner = assemble(inner) if isinstance(inner, list) else inner
        if isinstance(inner, dict):
            layers.append(inner)
        else:
            unreadable = True
    return layers[1:], unreadable


def _find(layers: list[Json], *names: str) -> Any:
    for layer in layers:
        for name in names:
            if (value := layer.get(name)) is not None:
                return value
    return None


def _time(layers: list[Json]) -> float:
    """Under a vaguer name than `timestamp`, a small number may be a duration."""
    for layer in layers:
        for name in TIMES:
            if name in layer and (seconds := _seconds(layer[name])) > (
                -math.inf if name == "timestamp" else 1e9
            ):
                return seconds
    return math.nan


def _seconds(timestamp: Any) -> float:
    """From ISO 8601, taken as UTC if it names no zone, or from a Unix time. Not a number if unreadable."""
    with suppress(TypeError, ValueError, OverflowError):
        seconds = float(timestamp)
        while 1e11 < seconds < math.inf:  # the year 5138, so these are milliseconds or finer
            seconds /= 1000
        return seconds if math.isfinite(seconds) else math.nan
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(timestamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan
