"""How is a real endpoint reached safely? Only when asked for, and with no credential but LLM_API_KEY."""

import os
from dataclasses import dataclass, field

import httpx2
import openai

from labkit.errors import LabkitError

# The SDK fills other headers from OPENAI_* variables, and those belong to OpenAI alone.
ALLOWED_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "user-agent",
}


@dataclass(frozen=True)
class Endpoint:
    url: httpx2.URL = field(repr=False)
    model: str
    key: str = field(repr=False)

    def client(self) -> openai.OpenAI:
        def keep_only_our_key(request: httpx2.Request) -> None:
            for name in set(request.headers) - ALLOWED_HEADERS:
                del request.headers[name]
            if self.key:
                request.headers["authorization"] = f"Bearer {self.key}"

        # No redirects, which could carry the text elsewhere, and no retries, which would spend unasked.
        http = openai.DefaultHttpx2Client(
            event_hooks={"request": [keep_only_our_key]}, follow_redirects=False
        )
        return openai.OpenAI(base_url=self.url, api_key="set-by-the-hook", http_client=http, max_retries=0)

    def redact(self, text: str) -> str:
        """Some servers quote the key in their errors. A very short one is a placeholder, not a secret."""
        return text.replace(self.key, "[LLM_API_KEY]") if len(self.key) >= 8 else text


def endpoint_from_environment() -> Endpoint:
    address, model, key = (
        os.environ.get(f"LLM_{name}", "").strip() for name in ("BASE_URL", "MODEL", "API_KEY")
    )
    if not (address and model):
        raise LabkitError(
            "The live path needs LLM_BASE_URL and LLM_MODEL, and LLM_API_KEY if there is a key."
        )
    if not (key.isascii() and key.isprintable()):
        raise LabkitError("LLM_API_KEY holds a character that no key has. Paste it again.")
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise LabkitError("LLM_BASE_URL must look like https://api.example.com/v1, with no password in it.")
    return Endpoint(url, model, key)
