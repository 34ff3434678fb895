"""`labkit lab` in a real Chromium, for the browser tests and the widget timings."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from playwright.sync_api import Browser, Locator, Page, sync_playwright


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@dataclass
class Lab:
    browser: Browser
    url: str
    token: str

    @contextmanager
    def run_all(self, notebook: str) -> Iterator[Page]:
        """Open a notebook and run every cell."""
        with self.browser.new_page(viewport={"width": 1400, "height": 1300}) as page:
            page.set_default_timeout(120_000)
            page.goto(f"{self.url}/lab/tree/{notebook}?reset&token={self.token}")
            kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            page.wait_for_function(f"() => {kernel}?.status == 'idle'")
            page.evaluate("async () => { await jupyterapp.commands.execute('notebook:run-all-cells') }")
            yield page
            page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")


@contextmanager
def open_lab(scratch: Path) -> Iterator[Lab]:
    """The lessons are copied to `scratch / "lessons"`, and the user's own Jupyter settings are left alone."""
    settings = scratch / "lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text(
        '{"windowingMode": "none"}'
    )  # draw cells off screen too
    (scratch / "jupyter_lab_config.json").write_text(json.dumps({"LabApp": {"expose_app_in_browser": True}}))
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(scratch),
        "JUPYTER_DATA_DIR": str(scratch),
    }
    command = [sys.executable, "-m", "labkit", "lab", "lessons", "--no-browser", "--port=0"]
    with subprocess.Popen(
        command, cwd=scratch, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = next(
                found[0]
                for line in process.stderr
                if (found := re.search(r"http://127.0.0.1:[1-9]\d*", line))
            )
            Thread(target=process.stderr.read, daemon=True).start()  # a full pipe would stall the server
            with sync_playwright() as playwright:
                yield Lab(playwright.chromium.launch(executable_path=find_chromium()), url, token)
        finally:
            process.terminate()


def move_first_control(panel: Locator) -> None:
    control = panel.locator("select, textarea, .noUi-handle, input[type=checkbox]").first
    tag = control.evaluate("element => element.tagName")
    if tag == "SELECT":
        control.select_option(index=control.evaluate("s => (s.selectedIndex + 1) % s.length"))
    elif tag == "TEXTAREA":
        control.fill("Now " + control.input_value())
    elif tag == "INPUT":
        control.click()
    else:
        at_end = control.get_attribute("aria-valuenow") == control.get_attribute("aria-valuemax")
        control.press("ArrowLeft" if at_end else "ArrowRight")
