"""Where does a run keep its backups, notes and conversation? In a private folder of its own."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from labkit.agent.history import context_message
from labkit.agent.loop import sendable
from labkit.agent.workspace import Workspace
from labkit.errors import LabkitError
from labkit.files import replace_file
from labkit.prompt.messages import Json


@contextmanager
def new_run(root: Path) -> Iterator[tuple[Workspace, list[Json]]]:
    """The run is named after its folder, `workspace.state`, which only its owner can open."""
    if not root.is_dir():
        raise LabkitError(f"The workspace {root} is not a folder.")
    _runs().mkdir(mode=0o700, parents=True, exist_ok=True)
    state = Path(tempfile.mkdtemp(prefix=f"{date.today()}-", dir=_runs()))
    with _alone_in(state):
        workspace = Workspace(root, state)
        save(workspace, [])
        yield workspace, []


@contextmanager
def earlier_run(name: str, root: Path) -> Iterator[tuple[Workspace, list[Json]]]:
    """A run's workspace, which may have been moved or renamed, and its conversation so far."""
    file = _runs() / Path(name).name / "run.json"
    if not file.is_file():
        raise LabkitError(f"There is no run called {name!r} in {_runs()}.")
    with _alone_in(file.parent):
        try:
            saved = json.loads(file.read_bytes())
            was, messages = Path(saved["workspace"]), list(map(_upgraded, saved["messages"]))
        except (ValueError, KeyError, TypeError):
            raise LabkitError(f"{file} is damaged.") from None
        workspace = Workspace(root, file.parent)
        if was.exists() and not was.samefile(root) and saved.get("inode") != root.stat().st_ino:
            raise LabkitError(f"The run {name} worked in {was}. Give that as --workspace.")
        yield workspace, messages


def save(workspace: Workspace, messages: list[Json]) -> None:
    saved = {"workspace": str(workspace.root), "inode": workspace.root.stat().st_ino, "messages": messages}
    replace_file(workspace.state / "run.json", json.dumps(saved).encode())


@contextmanager
def _alone_in(state: Path) -> Iterator[None]:
    try:
        lock = FileLock(state / "lock").acquire(timeout=0)
    except Timeout:
        raise LabkitError(f"Another labkit is using the run {state.name}. Wait for it, or stop it.") from None
    with lock:
        yield


def _upgraded(message: Json) -> Json:
    """Release 0.1.0 marked a policy's messages by name, and kept malformed calls and empty replies."""
    if message.get("name") == "context":
        return context_message(message["content"])
    if message["role"] == "assistant" and not (message.get("content") or message.get("tool_calls")):
        return message | {"content": "(no reply)"}
    return sendable(message)


def _runs() -> Path:
    return Path.home() / ".labkit" / "runs"
