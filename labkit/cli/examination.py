"""Will the lessons run on this machine? Each check tries the real thing, and a failure names its fix."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from labkit.errors import LabkitError
from labkit.model import has_torch
from labkit.model.hub import DEFAULT_MODEL, ModelUnavailable, find_model


class Absent(LabkitError):
    """Something that no lesson needs."""


@dataclass(frozen=True)
class Finding:
    name: str
    detail: str
    fix: str = ""  # empty when all is well
    required: bool = True


def _python() -> str:
    if sys.maxsize < 2**32:
        raise LabkitError("this Python is 32-bit, and the packages need 64")
    return sys.version.split()[0]


def _torch() -> str:
    if not has_torch():
        raise Absent("not installed, so the cells that need it show their recordings")
    import torch

    from labkit.model.weights import toy_decoder

    toy_decoder().next_logits([1, 2, 3])
    return f"{torch.__version__} runs the toy model on {torch.get_num_threads()} threads"


def _kernel() -> str:
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # as `labkit lab` does
    from jupyter_client import BlockingKernelClient, run_kernel

    with run_kernel(kernel_name="python3", stderr=subprocess.DEVNULL) as kernel:
        reply = cast(BlockingKernelClient, kernel).execute_interactive(
            "import labkit, ipywidgets", timeout=60, output_hook=lambda message: None
        )["content"]
    if reply["status"] != "ok":
        raise LabkitError(f"the python3 kernel is another Python: {reply['evalue']}")
    return "starts, and imports labkit"


def _widgets() -> str:
    from jupyter_core.paths import jupyter_path

    manager = "@jupyter-widgets/jupyterlab-manager"
    if not any(Path(folder, manager).is_dir() for folder in jupyter_path("labextensions")):
        raise LabkitError("JupyterLab has no widget extension")
    return "JupyterLab has the extension"


def _model() -> str:
    if not (folder := find_model(DEFAULT_MODEL)):
        raise Absent("no whole copy on this disk, so the lessons show their recordings")
    if not has_torch():
        return f"{DEFAULT_MODEL} is in {folder}"
    from labkit.serving.engine import load_engine

    load_engine(str(folder))
    return f"{DEFAULT_MODEL} loads from {folder}"


def _endpoint() -> str:
    if not any(os.environ.get(f"LLM_{name}") for name in ("BASE_URL", "MODEL", "API_KEY")):
        return "none is set, and no lesson needs one"
    import openai

    from labkit.serving.live import endpoint_from_environment

    endpoint = endpoint_from_environment()
    try:
        # Listing the models is free and sends no text.
        served = [model.id for model in endpoint.client().models.list(timeout=10)]
    except openai.APIError as error:
        raise LabkitError(endpoint.redact(f"{endpoint.url.host}: {error}")) from None
    listed = "lists" if endpoint.model in served else "does not list"
    return f"{endpoint.url.host} answers, and {listed} {endpoint.model}"


_PIP = f'"{sys.executable}" -m pip install --force-reinstall'
CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "Python": (_python, "install a 64-bit Python, 3.11 or later"),
    "torch": (
        _torch,
        f"{_PIP} torch (there is none for Intel Macs or Windows on ARM; "
        "Windows needs Microsoft's Visual C++ Redistributable)",
    ),
    "kernel": (_kernel, f'"{sys.executable}" -m ipykernel install --sys-prefix'),
    "widgets": (_widgets, f"{_PIP} jupyterlab_widgets, then restart JupyterLab"),
    "model": (_model, "labkit fetch (HF_ENDPOINT names a mirror), or set LABKIT_MODELS to a kit's folder"),
    "endpoint": (_endpoint, "correct LLM_BASE_URL (it usually ends in /v1), LLM_MODEL and LLM_API_KEY"),
}


def examine() -> Iterator[Finding]:
    for name, (check, fix) in CHECKS.items():
        try:
            yield Finding(name, check())
        except Exception as error:  # a broken installation can raise anything
            yield Finding(
                name,
                str(error) or type(error).__name__,
                fix,
                required=not isinstance(error, Absent | ModelUnavailable),
            )
