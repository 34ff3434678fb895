"""How is JupyterLab started for a learner? With this Python's kernel, and nothing that waits on a network."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labkit.course.editions import lab_settings, lessons

# The lessons' arrays are small. A second thread gains nothing, and stalls if another program has its core.
KERNEL_DEFAULTS = {"OPENBLAS_NUM_THREADS": "1"}
WIDGET = "application/vnd.jupyter.widget-view+json"


def open_lab(folder: Path, lang: str, jupyter_options: Sequence[str] = ()) -> None:
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this Python's kernel, not one registered by another project
    os.environ.update(KERNEL_DEFAULTS | dict(os.environ))
    from jupyterlab.labapp import LabApp

    options = [
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{lessons()[0].name}",
        f"--ContentsManager.pre_save_hook={__name__}.before_saving",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # usual in a container
        options.append("--allow-root")
    with tempfile.TemporaryDirectory() as settings:
        Path(settings, "overrides.json").write_text(json.dumps(lab_settings(lang)), encoding="utf-8")
        LabApp.launch_instance([*options, f"--LabApp.app_settings_dir={settings}", *jupyter_options])


def executed(notebook: Any, lang: str = "en") -> Any:
    """The notebook with fresh outputs, run in an empty folder so that it finds no pieces of a learner's."""
    from nbclient import NotebookClient

    metadata = dict(notebook.metadata)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, record_timing=False, store_widget_state=False)
        client.execute(
            cwd=folder,
            env=KERNEL_DEFAULTS | dict(os.environ) | {"LABKIT_LANG": lang},
            stderr=subprocess.DEVNULL,
        )
    notebook.metadata = metadata
    keep_figures(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _joined(cell.outputs)
    return notebook


def _joined(outputs: list[Any]) -> list[Any]:
    """Printed text arrives in chance pieces. nbclient would join them even across a table between them."""
    joined: list[Any] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def before_saving(model: dict[str, Any], **details: Any) -> None:
    if model["type"] == "notebook" and model.get("content"):
        keep_figures(model["content"])


def keep_figures(notebook: dict[str, Any]) -> None:
    """A widget dies with its kernel. Without the link to it, a page shows the figure stored beside it."""
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if "image/svg+xml" in output.get("data", {}):
                output["data"].pop(WIDGET, None)
