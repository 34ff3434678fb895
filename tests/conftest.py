import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import settings
from playwright.sync_api import expect

from labkit.model.hub import DEFAULT_MODEL, ModelUnavailable, fetch_model
from tests.rigs.browser import chromium, find_chromium
from tests.rigs.streams import says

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


@pytest.fixture(scope="module")
def browser(missing):
    if not find_chromium():
        missing("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        yield context.new_page()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(str(self.headers))
        self.server.bodies.append(body)
        status, reply, headers = self.server.respond(body)
        self.send_response(status)
        for name, value in {"location": "/elsewhere", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if status == 200 and isinstance(reply, list):
            reply = "".join(f": keep-alive\n\ndata: {json.dumps(chunk)}\n\n" for chunk in reply)
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *details):
        pass


class Provider(HTTPServer):
    """Gives each of `script` in turn, then the last again: a stream's chunks, or (status, body, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.bodies, self.script = [], [], [says("ok")]

    def respond(self, body):
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(body) if callable(step) else step
        return step if isinstance(step, tuple) else (200, step, {})


@pytest.fixture
def provider(monkeypatch):
    """A mock endpoint on loopback, set as the live one."""
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("LLM_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("LLM_MODEL", "m")
        monkeypatch.setenv("LLM_API_KEY", "sk-the-live-key")
        yield server
        server.shutdown()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Where the agent's runs go."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path
