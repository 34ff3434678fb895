"""How is a change undone? Each file is copied aside before it changes, and changes in one step.

In a run's folder, `backups/N/PATH` is PATH as it was before change N, and `created/N/PATH` says that it was
new. `after/N` holds a digest of what the change left, and the folders that it made.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from labkit.files import remove_file, replace_file

CLOCK_SLACK_SECONDS = 2  # the coarsest that a file system keeps time


@dataclass(frozen=True)
class Change:
    number: int
    path: str
    copy: Path  # the file as it was; empty if it was new
    was_new: bool
    record: Path

    @property
    def before(self) -> str | None:
        return None if self.was_new else digest(self.copy)

    @property
    def after(self) -> dict:
        """Empty for a change made by release 0.1.0, which recorded only the copy."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self.record.read_bytes())
        return {}

    def left(self, file: Path) -> bool:
        """Whether `file` holds what this change left, so that nobody has edited it since."""
        if self.after:
            return digest(file) == self.after["digest"]
        return not file.exists() or file.stat().st_mtime < self.copy.stat().st_mtime + CLOCK_SLACK_SECONDS


class Backups:
    def __init__(self, root: Path, state: Path) -> None:
        self.root, self.state = root, state
        self._newest = max((change.number for change in self.changes()), default=0)

    def change(self, file: Path, content: bytes | None, like: Path | None = None) -> None:
        """Gives `file` this content, or deletes it. It keeps its permissions, or takes those of `like`."""
        existed, name = file.exists(), file.relative_to(self.root)
        new_folders = takewhile(lambda folder: not (self.root / folder).exists(), name.parents)
        number = self._record(
            {
                "digest": None if content is None else hashlib.sha256(content).hexdigest(),
                "folders": [folder.as_posix() for folder in new_folders],
            }
        )
        copy = self.state / ("backups" if existed else "created") / str(number) / name
        replace_file(copy, file.read_bytes() if existed else b"", like=file)
        if content is None:
            remove_file(file)
        else:
            replace_file(file, content, like)

    def changes(self) -> list[Change]:
        """Oldest first."""
        found = (
            Change(int(n.name), copy.relative_to(n).as_posix(), copy, kind == "created", self._after(n.name))
            for kind in ("backups", "created")
            for n in (self.state / kind).glob("[0-9]*")
            for copy in n.rglob("*")
            if copy.is_file() and not copy.name.startswith(".labkit-")  # a draft that was never finished
        )
        return sorted(found, key=lambda change: change.number)

    def _record(self, after: dict) -> int:
        """Takes a number by creating its file, which two writers cannot both do."""
        (self.state / "after").mkdir(exist_ok=True)
        while True:
            self._newest += 1
            with suppress(FileExistsError), open(self._after(self._newest), "x", encoding="utf-8") as record:
                json.dump(after, record)
                return self._newest

    def _after(self, number: int | str) -> Path:
        return self.state / "after" / str(number)


def digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
