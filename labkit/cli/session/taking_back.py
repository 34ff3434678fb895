"""What would taking a run back do, and whose edits would it overwrite?"""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from labkit.agent.backups import Change, digest
from labkit.agent.workspace import Workspace


def by_path(changes: Sequence[Change]) -> dict[str, list[Change]]:
    paths: dict[str, list[Change]] = {}
    for change in changes:
        paths.setdefault(change.path, []).append(change)
    return paths


def edited_since(changes: Sequence[Change], root: Path) -> list[str]:
    """The files that someone else has changed after the run last did."""
    return [
        path
        for path, history in by_path(changes).items()
        if not history[-1].left(root / path)
        if digest(root / path) not in (history[0].before, history[-1].before)  # undone already, or cut short
    ]


def edited_between(changes: Sequence[Change]) -> list[Change]:
    """The changes that found someone else's edit in a file that the run had changed before."""
    return [
        later
        for history in by_path(changes).values()
        for earlier, later in pairwise(history)
        if earlier.after and later.before not in (earlier.after["digest"], earlier.before)
    ]


def take_back(changes: Sequence[Change], undoing: Workspace) -> None:
    """Each file returns to what it was before the first of `changes`. `undoing` backs this up in turn."""
    firsts = {undoing.resolve(path): history[0] for path, history in by_path(changes).items()}
    # New files and folders go first, since they may stand where a deleted file was.
    for file, first in firsts.items():
        if first.was_new and file.is_file():
            undoing.backups.change(file, None)
    for change in reversed(changes):
        for folder in change.after.get("folders", []):
            with suppress(OSError):  # it holds other files now
                undoing.resolve(folder).rmdir()
    for file, first in firsts.items():
        if not first.was_new:
            for emptied, _, _ in os.walk(file, topdown=False):
                os.rmdir(emptied)
            undoing.backups.change(file, first.copy.read_bytes(), like=first.copy)
