"""The lessons in a real Chromium, served by `labkit lab` or as a static site. For tests and for timings."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from playwright.sync_api import sync_playwright

from tests.rigs.lessons import said

NOTEBOOK = "jupyterapp.shell.currentWidget"
# Every name but these fails, in workers too. The second stands for a teacher's laptop, on plain HTTP.
ONLY_LOOPBACK = "--host-resolver-rules=MAP laptop.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=[ONLY_LOOPBACK])


def open_notebook(page, url):
    page.set_default_timeout(120_000)
    page.goto(url)
    page.wait_for_function(
        f"() => window.jupyterapp && {NOTEBOOK}?.sessionContext?.session?.kernel?.status == 'idle'"
    )


def command(page, name):
    page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)


def cells(page):
    return {cell["id"]: cell for cell in page.evaluate(f"() => {NOTEBOOK}.content.model.toJSON().cells")}


def set_source(page, id, source):
    script = f"([index, text]) => {NOTEBOOK}.content.widgets[index].model.sharedModel.setSource(text)"
    page.evaluate(script, [list(cells(page)).index(id), source])


def run_cell(page, id, source=None):
    if source is not None:
        set_source(page, id, source)
    page.evaluate(f"index => {{ {NOTEBOOK}.content.activeCellIndex = index }}", list(cells(page)).index(id))
    command(page, "notebook:run-cell")
    return said(cells(page)[id])


@contextmanager
def jupyterlab(scratch, *options):
    """Yields a function from a lesson's name to its address. The user's Jupyter settings are left alone."""
    (scratch / "jupyter_lab_config.json").write_text(json.dumps({"LabApp": {"expose_app_in_browser": True}}))
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(scratch),
        "JUPYTER_DATA_DIR": str(scratch),
    }
    launch = [sys.executable, "-m", "labkit", "lab", "lessons", "--no-browser", "--port=0", *options]
    with subprocess.Popen(launch, cwd=scratch, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[0]
                for line in process.stderr
                if (found := re.search(r"http://127.0.0.1:[1-9]\d*", line))
            )
            Thread(target=process.stderr.read, daemon=True).start()  # a full pipe would stall the server
            yield lambda name: f"{url}/lab/tree/{name}?reset&token={token}"
        finally:
            process.terminate()


class _Files(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        self.server.sent_bytes += os.fstat(source.fileno()).st_size
        super().copyfile(source, outputfile)

    def log_message(self, *details):
        pass


@contextmanager
def static_host(folder):
    """As plain as a host can be: no compression, and no headers of its own. It counts what it sends."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        server.sent_bytes, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def move_first_control(panel):
    control = panel.locator("select, textarea, .noUi-handle").first
    tag = control.evaluate("element => element.tagName")
    if tag == "SELECT":
        control.select_option(index=control.evaluate("s => (s.selectedIndex + 1) % s.length"))
    elif tag == "TEXTAREA":
        control.fill("Now " + control.input_value())
    else:
        at_end = control.get_attribute("aria-valuenow") == control.get_attribute("aria-valuemax")
        control.press("ArrowLeft" if at_end else "ArrowRight")
