"""How long does a learner wait in the browser edition? Each lesson on a first visit, over loopback."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from labkit.course import show_table
from labkit.course.editions import lessons
from labkit.site.live import live_link
from tests.rigs.browser import chromium, command, move_first_control, open_notebook, run_cell, static_host

# From the learner's input to the frame after the picture has changed.
WATCH = """panel => { window.shown = new Promise(done => {
    let started;
    for (const kind of ["change", "input", "keydown"])
        panel.addEventListener(kind, () => { started ??= performance.now() }, {capture: true, once: true});
    const report = () => setTimeout(() => done(performance.now() - started));
    new MutationObserver(() => requestAnimationFrame(report))
        .observe(panel.querySelector("svg[role=img]").parentNode, {childList: true});
}) }"""


def redraw_milliseconds(page):
    if not (panel := page.locator(".labkit-panel")).count():
        return None
    panel.scroll_into_view_if_needed()
    waits = []
    for _ in range(5):
        page.wait_for_timeout(300)
        panel.evaluate(WATCH)
        move_first_control(panel)
        waits.append(page.evaluate("window.shown"))
    return round(median(waits))


def main():
    with tempfile.TemporaryDirectory() as folder, static_host(folder) as host, chromium() as browser:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "labkit", "html", folder, "--live"], check=True, capture_output=True
        )
        print(f"Building: {time.perf_counter() - started:.0f} s")

        with browser.new_page() as page:
            started = time.perf_counter()
            open_notebook(page, f"{host.url}/{live_link(lessons()[5], 'en')}")
            run_cell(page, "setup")
            run_cell(page, "lab-widget")
            page.locator(".labkit-panel svg[role=img]").wait_for()
            print(
                f"A live placement lab: {time.perf_counter() - started:.1f} s, {host.sent_bytes / 1e6:.1f} MB"
            )
            for provider in ("openai", "vllm", "deepseek"):  # each replays all seven conversations
                page.locator(".labkit-panel").evaluate(WATCH)
                page.locator(".labkit-panel select").nth(1).select_option(provider)
                print(f"  another provider, {provider}: {page.evaluate('window.shown'):.0f} ms")

        rows = []
        for lesson in lessons():
            with browser.new_page() as page:
                started = time.perf_counter()
                open_notebook(page, f"{host.url}/{live_link(lesson, 'en')}")
                opened = time.perf_counter()
                command(page, "notebook:run-all-cells")
                seconds = {"opening": opened - started, "Run All": time.perf_counter() - opened}
                rows.append({"lesson": lesson.stem, **seconds, "redraw ms": redraw_milliseconds(page)})
    show_table(rows, "The browser edition.")
