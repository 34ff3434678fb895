import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import settings

from labkit.model.hub import DEFAULT_MODEL, ModelUnavailable, fetch_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def missing():
    """Skips a test whose outside tool is absent. `.ci/run` installs them all, so there it fails instead."""
    return pytest.fail if os.environ.get("LABKIT_NO_SKIPS") else pytest.skip


@pytest.fixture(scope="session")
def smollm_folder(missing):
    try:
        return fetch_model(DEFAULT_MODEL)
    except ModelUnavailable as error:
        missing(str(error))


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(str(self.headers))
        self.send_response(self.server.status)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        events = "".join(f": keep-alive\n\ndata: {json.dumps(chunk)}\n\n" for chunk in self.server.reply)
        self.wfile.write((events if self.server.status == 200 else json.dumps(self.server.reply[0])).encode())


@pytest.fixture
def provider(monkeypatch):
    """A mock endpoint on loopback, set as the live one."""
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.seen, server.status, server.reply = (
            [],
            200,
            [{"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}],
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("LLM_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("LLM_MODEL", "m")
        monkeypatch.setenv("LLM_API_KEY", "sk-the-live-key")
        yield server
        server.shutdown()
