"""Where does a run keep its backups, notes and conversation? In a private folder of its own."""

import json
import tempfile
from datetime import date
from pathlib import Path

from labkit.agent.backups import replace_file
from labkit.agent.workspace import Workspace
from labkit.errors import LabkitError
from labkit.prompt.messages import Json


def new_run(root: Path) -> Workspace:
    """The run is named after its folder, `workspace.state`, which only its owner can open."""
    _runs().mkdir(mode=0o700, parents=True, exist_ok=True)
    workspace = Workspace(root, Path(tempfile.mkdtemp(prefix=f"{date.today()}-", dir=_runs())))
    save(workspace, [])
    return workspace


def save(workspace: Workspace, messages: list[Json]) -> None:
    file = workspace.state / "run.json"
    replace_file(file, json.dumps({"workspace": str(workspace.root), "messages": messages}).encode(), file)


def earlier_run(name: str, root: Path) -> tuple[Workspace, list[Json]]:
    """A run's workspace and its conversation so far."""
    file = _runs() / Path(name).name / "run.json"
    try:
        saved = json.loads(file.read_bytes())
    except (OSError, ValueError):
        raise LabkitError(f"No run called {name!r} can be read in {_runs()}.") from None
    if Path(saved["workspace"]) != root.resolve():
        raise LabkitError(f"The run {name} worked in {saved['workspace']}. Give that as --workspace.")
    return Workspace(root, file.parent), saved["messages"]


def _runs() -> Path:
    return Path.home() / ".labkit" / "runs"
