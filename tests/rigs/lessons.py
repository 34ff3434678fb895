"""A lesson as a learner leaves it, and its outputs in a form that can be compared."""

import re

from labkit.course.editions import edition
from labkit.course.pieces import solutions

DURATION = re.compile(r" *\d[\d,]*(\.\d+)? ms\b")


def solved(lesson, lang="en"):
    notebook = edition(lesson, lang)
    for cell in notebook.cells:
        if cell.id.endswith("-stub"):
            cell.source = solutions()[cell.id.removesuffix("-stub")][1]
    return notebook


def said(cell):
    """A cell's outputs as plain text. A figure gives its title and its numbers."""
    text = ""
    for output in cell.get("outputs", []):
        piece = "".join(output.get("text") or output.get("traceback") or output["data"]["text/plain"])
        text += piece if "text" in output or not piece else f"{piece}\n"
    return text.strip()


def results(cells):
    """By cell id, all but what depends on the machine's speed or on whose pieces ran."""
    return {
        cell["id"]: [
            DURATION.sub("", line).split()
            for line in said(cell).splitlines()
            if not line.startswith("Running ")
        ]
        for cell in cells
        if cell["cell_type"] == "code"
    }


def comparable(cell):
    """Not a check, lesson 10's score, or a cell that shows a recording where there is no torch."""
    return not (
        cell["id"].endswith("-check") or cell["id"] == "workbench-run" or "rerun=True" in cell["source"]
    )
