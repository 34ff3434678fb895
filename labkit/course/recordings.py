"""How does a lesson show a pretrained model with none on disk? From a recording that one command remakes."""

import json
import os
import platform
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import DATA

FOLDER = DATA / "recordings"


@dataclass(frozen=True)
class Evidence:
    label: str  # says whether it was recorded or measured just now, and on which model
    data: Any


def evidence(name: str, rerun: bool = False) -> Evidence:
    """The recording called `name` or, with `rerun`, the same experiment run for real just now."""
    stored = _read(name)
    model = stored["arguments"]["model"].rpartition("/")[2]
    if rerun:
        return Evidence(f"measured just now: {model}", _run(stored))
    return Evidence(f"recorded {stored['date']}: {model}", stored["data"])


def remake(name: str) -> None:
    """Each file names the function and the arguments that made it."""
    stored = _read(name)
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    stored |= {"date": date.today().isoformat(), "machine": machine, "data": _run(stored)}
    text = json.dumps(stored, ensure_ascii=False, indent=1) + "\n"
    (FOLDER / f"{name}.json").write_text(text, encoding="utf-8", newline="\n")


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.json"))


def _read(name: str) -> dict[str, Any]:
    if name not in names():
        raise LabkitError(f"No recording is called {name!r}. Choose from {', '.join(names())}.")
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def _run(stored: dict[str, Any]) -> Any:
    module, _, function = stored["function"].partition(".")
    result = getattr(import_module(f"labkit.experiments.{module}"), function)(**stored["arguments"])
    return json.loads(json.dumps(result))  # the same types as a recording has
