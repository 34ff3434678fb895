"""How does the course reach a learner? As their own copy in JupyterLab, or as pages to read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from labkit.cli.delivery import Delivery, deliver
from labkit.course.editions import edition, lessons


def copy_lessons(folder: Path, lang: str = "en") -> list[Path]:
    """Add the lessons that `folder` lacks, and return them. A file that is there is never touched."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [lesson for lesson in lessons() if not os.path.lexists(folder / lesson.name)]
    with NotebookNotary() as notary:
        for lesson in missing:
            notebook = edition(lesson, lang)
            notary.sign(notebook)  # JupyterLab hides the stored SVG figures of a notebook it does not trust
            (folder / lesson.name).write_text(nbformat.writes(notebook), encoding="utf-8")
    return [folder / lesson.name for lesson in missing]


def open_lab(folder: Path, jupyter_options: Sequence[str] = ()) -> None:
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this Python's kernel, not one registered by another project
    from jupyterlab.labapp import LabApp

    options = [
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{lessons()[0].name}",
        # These three would each wait on the network.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # usual in a container
        options.append("--allow-root")
    LabApp.launch_instance([*options, *jupyter_options])


def write_html(folder: Path, lang: str = "en") -> Delivery:
    from nbconvert import HTMLExporter

    exporter, pages = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True), {}
    for lesson in lessons():
        page, _ = exporter.from_notebook_node(edition(lesson, lang), {"metadata": {"name": lesson.stem}})
        pages[f"{lesson.stem}.html"] = re.sub(r'(href="\d\w+)\.ipynb', r"\1.html", page).encode()
    return deliver(folder, pages)
