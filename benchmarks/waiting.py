"""How long does a learner wait: for a command, a lesson or a widget?"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from timeit import repeat, timeit

import nbformat
from nbclient import NotebookClient

from benchmarks.jupyterlab import move_first_control, open_lab
from benchmarks.panels import extremes, factories
from labkit.course.editions import edition, lessons
from labkit.views.text import table

USE_THE_DEFAULT_MODEL = ("02_kv_cache", "03_prefix_cache", "05_time", "06_recall")
PEAK_MEGABYTES = "from benchmarks.audit_speed import peak_megabytes; print(peak_megabytes())"
# From the learner's input to the frame after the picture has changed.
WATCH = """panel => { window.shown = new Promise(done => {
    let started;
    for (const kind of ["change", "input", "keydown"])
        panel.addEventListener(kind, () => { started ??= performance.now() }, {capture: true, once: true});
    const report = () => setTimeout(() => done(performance.now() - started));
    new MutationObserver(() => requestAnimationFrame(report))
        .observe(panel.querySelector(".widget-html-content"), {childList: true});
}) }"""


def commands():
    def seconds(*arguments):
        def run():
            subprocess.run([sys.executable, *arguments], capture_output=True, check=True)

        return median(repeat(run, number=1, repeat=1 if "demo" in arguments else 5))

    timed = {
        "import labkit": seconds("-c", "import labkit"),
        "labkit --help": seconds("-m", "labkit", "--help"),
        "labkit audit, the sample log": seconds("-m", "labkit", "audit", "data/sample_log.jsonl"),
        "labkit demo": seconds("-m", "labkit", "demo"),
    }
    table(({"command": name, "seconds": taken} for name, taken in timed.items()), "Commands.")


def course(run_model=False):
    rows = []
    for lesson in lessons():
        if run_model and lesson.stem not in USE_THE_DEFAULT_MODEL:
            continue
        notebook = edition(lesson)
        for cell in notebook.cells:
            cell.source = cell.source.replace("RUN_MODEL = False", f"RUN_MODEL = {run_model}")
        notebook.cells.append(nbformat.v4.new_code_cell(PEAK_MEGABYTES))
        started, cell_seconds = time.perf_counter(), {}

        def clock(cell, cell_seconds=cell_seconds, **_):
            cell_seconds[cell.id] = time.perf_counter() - cell_seconds.get(cell.id, 0)

        NotebookClient(notebook, on_cell_execute=clock, on_cell_executed=clock).execute()
        slow = ", ".join(f"{id} {taken:.1f}" for id, taken in cell_seconds.items() if taken > 2)
        peak = int(notebook.cells[-1].outputs[0].text)
        rows.append(
            {
                "lesson": lesson.stem,
                "seconds": time.perf_counter() - started,
                "peak MB": peak,
                "cells over 2 s": slow,
            }
        )
    table(rows, f"Lessons, with the kernel's start: {sum(row['seconds'] for row in rows):.0f} s in all.")


def widgets():
    rows = {}
    for name, factory in factories().items():
        panel = factory()
        usual = median(repeat(panel._redraw, number=1, repeat=5))
        for control in panel.controls.values():
            if hasattr(control, "max"):
                control.value = control.max
        largest = []
        for control in panel.controls.values():
            start = control.value
            for value in (
                [] if isinstance(start, str) and not hasattr(control, "options") else extremes(control)
            ):
                largest.append(timeit(lambda: setattr(control, "value", value), number=1))  # noqa: B023
            control.value = start
        rows[name] = {
            "widget": name,
            "kernel ms": round(usual * 1000),
            "worst ms, sliders at the top": round(max(largest) * 1000),
        }

    with tempfile.TemporaryDirectory() as scratch, open_lab(Path(scratch)) as lab:
        cells = [
            nbformat.v4.new_code_cell(f"from {f.__module__} import {name}\n{name}()")
            for name, f in factories().items()
        ]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata=edition(lessons()[0]).metadata)
        nbformat.write(notebook, Path(scratch, "lessons/widgets.ipynb"))
        with lab.run_all("widgets.ipynb") as page:
            for index, row in enumerate(rows.values()):
                panel, waits = page.locator(".labkit-panel").nth(index), []
                panel.scroll_into_view_if_needed()
                for _ in range(5):
                    page.wait_for_timeout(300)
                    panel.evaluate(WATCH)
                    move_first_control(panel)
                    waits.append(page.evaluate("window.shown"))
                row["browser ms"] = round(median(waits))
    table(rows.values(), "Widgets.")
