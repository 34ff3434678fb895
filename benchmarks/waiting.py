"""How long does a learner wait: for a command, a lesson or a widget?"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat, timeit

import nbformat
from nbclient import NotebookClient

from benchmarks.browser import redraw_milliseconds
from labkit.cli.jupyter import KERNEL_DEFAULTS
from labkit.course import show_table
from labkit.course.editions import edition, lessons
from labkit.course.pieces import solutions
from tests.rigs.browser import chromium, command, jupyterlab, open_notebook
from tests.rigs.lessons import solved
from tests.rigs.panels import PANELS, extremes

USE_THE_DEFAULT_MODEL = ("02_kv_cache", "03_prefix_cache", "05_time")
PEAK_MEGABYTES = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1000)"


def commands():
    def seconds(*arguments):
        def run():
            subprocess.run([sys.executable, *arguments], capture_output=True, check=True)

        return median(repeat(run, number=1, repeat=1 if "demo" in arguments else 5))

    timed = {
        "import labkit": seconds("-c", "import labkit"),
        "labkit --help": seconds("-m", "labkit", "--help"),
        "labkit audit, the sample log": seconds("-m", "labkit", "audit", "data/sample_log.jsonl"),
        "labkit lab --copy-only": seconds("-m", "labkit", "lab", "--copy-only", tempfile.mkdtemp()),
        "labkit demo": seconds("-m", "labkit", "demo"),
    }
    show_table(({"command": name, "seconds": taken} for name, taken in timed.items()), "Commands.")


def _run(notebook):
    """Seconds for each cell, in an empty folder."""
    seconds = {}

    def clock(cell, **_):
        seconds[cell.id] = time.perf_counter() - seconds.get(cell.id, 0)

    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, on_cell_execute=clock, on_cell_executed=clock)
        client.execute(cwd=folder, env=KERNEL_DEFAULTS | dict(os.environ))
    return seconds


def course(run_model=False):
    rows = []
    for lesson in lessons():
        if run_model and lesson.stem not in USE_THE_DEFAULT_MODEL:
            continue
        notebook = edition(lesson)
        for cell in notebook.cells:
            cell.source = cell.source.replace("RUN_MODEL = False", f"RUN_MODEL = {run_model}")
        notebook.cells.append(nbformat.v4.new_code_cell(PEAK_MEGABYTES))
        started, cells = time.perf_counter(), _run(notebook)
        rows.append(
            {
                "lesson": lesson.stem,
                "seconds": time.perf_counter() - started,
                "first cell": next(iter(cells.values())),
                "peak MB": int(notebook.cells[-1].outputs[0].text),
                "cells over 2 s": ", ".join(f"{id} {taken:.1f}" for id, taken in cells.items() if taken > 2),
            }
        )
    show_table(rows, f"Lessons, with the kernel's start: {sum(row['seconds'] for row in rows):.0f} s in all.")


def checks():
    """Each as the first check in its kernel, which is its slowest."""
    rows = []
    for name, (number, _source) in solutions().items():
        notebook = solved(lessons()[int(number)])
        notebook.cells = [
            cell for cell in notebook.cells if cell.id in ("setup", f"{name}-stub", f"{name}-check")
        ]
        rows.append({"check": name, "seconds": _run(notebook)[f"{name}-check"]})
    show_table(rows, "Checks of a right answer.")


def widgets():
    rows = []
    with tempfile.TemporaryDirectory() as scratch, jupyterlab(Path(scratch)) as link, chromium() as browser:
        for lesson, make in PANELS.items():
            panel = make()
            usual = max(_changes(panel))
            for control in panel.controls.values():
                control.value = getattr(control, "max", control.value)
            row = {"lesson": lesson, "kernel ms": usual, "with the sliders at the top": max(_changes(panel))}
            with browser.new_page() as page:
                open_notebook(page, link(f"{lesson}.ipynb"))
                command(page, "notebook:run-all-cells")
                rows.append(row | {"browser ms": redraw_milliseconds(page)})
    show_table(rows, "Widgets: the slowest change of one control, and the first control in JupyterLab.")


def _changes(panel):
    for control in panel.controls.values():
        for value in [*extremes(control), control.value]:
            yield round(1000 * timeit(partial(setattr, control, "value", value), number=1))
