"""What went wrong with a request, and is it worth sending again? Each server words its errors its own way."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from labkit.errors import ContextOverflow, ServerError

MOST_WAITS, LONGEST_WAIT_SECONDS = 4, 90
MOST_CHARACTERS = 2000  # of an error's body
CHECK_THE_ADDRESS = "Check LLM_BASE_URL: it is the API's address, and usually ends in /v1."

# What to look for in the error of a server we did not write. Only OpenAI gives overflow a code of its own.
OVERFLOW_PHRASES = (
    "context_length_exceeded",
    "maximum context length",
    "exceed the configured limit",
    "exceeds the context window",
    "prompt is too long",
    "longer than the model's context length",
    "exceeds the maximum allowed length",
    "exceeds the available context size",
    "context window exceeds limit",
    "range of input length should be",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
)


def explain(error: Exception) -> ServerError:
    if isinstance(error, openai.APIConnectionError):
        return ServerError(f"Cannot reach {error.request.url.host}: {error.__cause__}. {CHECK_THE_ADDRESS}")
    body = getattr(error, "body", None)
    said = (_words(body) or str(error))[:MOST_CHARACTERS]
    if any(phrase in f"{said} {body}".lower() for phrase in OVERFLOW_PHRASES):
        return ContextOverflow(said)
    if isinstance(error, openai.APIStatusError):
        status = error.status_code
        if "html" in error.response.headers.get("content-type", "") or said.lstrip().startswith("<"):
            return ServerError(f"HTTP {status}: the server sent a web page. {CHECK_THE_ADDRESS}")
        if status in (404, 405) or status < 400:
            return ServerError(f"HTTP {status}: {said}\n{CHECK_THE_ADDRESS} Check LLM_MODEL too.")
        if status != 400:
            said = f"HTTP {status}: {said}"
    return ServerError(said)


def _words(body: Any) -> str:
    """The message, from inside a list or an `error`. A gateway puts its upstream's words in `metadata`."""
    if isinstance(body, list):
        return "\n".join(map(_words, body))
    if isinstance(body, dict) and body.get("error") and not body.get("message"):
        return _words(body["error"])
    if isinstance(body, dict) and body.get("message"):
        return " ".join(str(body[key]) for key in ("message", "metadata", "details") if body.get(key))
    return str(body or "")


def seconds_to_wait(error: openai.APIStatusError, waits_so_far: int) -> float | None:
    """How long a busy server asks us to wait. None if it is not busy, or if waiting is not worth it."""
    asked = error.response.headers.get("retry-after", "")
    busy = error.status_code == 429 or (asked and error.status_code in (503, 529))
    if not busy or waits_so_far == MOST_WAITS or "insufficient_quota" in str(error.body):
        return None
    seconds = 2.0 ** (waits_so_far + 1)
    with suppress(ValueError):
        seconds = parsedate_to_datetime(asked).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(asked)
    return max(0.0, seconds) if seconds <= LONGEST_WAIT_SECONDS else None
