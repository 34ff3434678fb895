"""How does a lesson show a model that is not here? From a recording, which one command remakes."""

import json
import os
import platform
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib import import_module
from typing import Any

from labkit.errors import LabkitError
from labkit.language import Verbatim, _
from labkit.model import has_torch
from labkit.paths import DATA

FOLDER = DATA / "recordings"


@dataclass(frozen=True)
class Evidence:
    label: str  # says whether it was recorded or measured here, and on which model
    data: Any


def evidence(name: str, rerun: bool = False, **arguments: Any) -> Evidence:
    """The recording called `name` or, with `rerun`, the same experiment run just now with these arguments."""
    stored = _read(name)
    if rerun and (has_torch() or arguments.get("model") == "live"):
        arguments = stored["arguments"] | arguments
        label = _("measured here: {model}").format(model=_model(arguments))
        return Evidence(Verbatim(label), _run(stored["function"], json.dumps(arguments)))
    if rerun:
        print(_("This needs torch, so you see our recording. For the full lab, see the start page."))
    label = _("recorded {date}: {model}").format(date=stored["date"], model=_model(stored["arguments"]))
    return Evidence(Verbatim(label), stored["data"])


def remake(name: str) -> None:
    """Each file names the function and the arguments that made it."""
    stored = _read(name)
    data = _run(stored["function"], json.dumps(stored["arguments"]))
    stored |= {"date": date.today().isoformat(), "machine": f"{platform.machine()}, {os.cpu_count()} cores"}
    text = json.dumps(stored | {"data": data}, ensure_ascii=False, indent=1) + "\n"
    (FOLDER / f"{name}.json").write_text(text, encoding="utf-8", newline="\n")


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.json"))


def _read(name: str) -> dict[str, Any]:
    if name not in names():
        raise LabkitError(f"No recording is called {name!r}. Choose from {', '.join(names())}.")
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def _model(arguments: dict[str, Any]) -> str:
    name = arguments.get("model", "CPU").rpartition("/")[2]
    return _("an untrained toy model") if name == "toy" else name


@cache  # so that running a cell again neither waits nor pays again
def _run(function: str, arguments: str) -> Any:
    module, _dot, name = function.partition(".")
    result = getattr(import_module(f"labkit.course.{module}"), name)(**json.loads(arguments))
    return json.loads(json.dumps(result))  # the same types as a recording has
