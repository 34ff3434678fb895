"""How is a change undone? Each file is copied aside before it changes, and changes in one step."""

import os
import secrets
import shutil
from pathlib import Path


class Backups:
    """`state/backups/N/PATH` is PATH as it was before change N; `state/created/N/PATH` says it was new."""

    def __init__(self, root: Path, state: Path) -> None:
        self.root, self._saved, self._created = root, state / "backups", state / "created"
        self._count = max((number for number, _, _ in self._changes()), default=0)

    def change(self, file: Path, content: bytes | None, like: Path | None = None) -> None:
        """Gives `file` this content, or deletes it. It keeps its permissions, or takes those of `like`."""
        self._count += 1
        existed = file.exists()
        copy = (self._saved if existed else self._created) / str(self._count) / file.relative_to(self.root)
        replace_file(copy, file.read_bytes() if existed else b"", file)
        if content is None:
            file.unlink()
        else:
            replace_file(file, content, like or file)

    def originals(self) -> dict[str, Path | None]:
        """For each path that was changed, its earliest copy, or None if it began by not existing."""
        earliest: dict[str, Path | None] = {}
        for _, path, copy in sorted(self._changes()):
            earliest.setdefault(path, copy if copy.is_relative_to(self._saved) else None)
        return earliest

    def _changes(self) -> list[tuple[int, str, Path]]:
        return [
            (int(change.name), copy.relative_to(change).as_posix(), copy)
            for change in (*self._saved.glob("[0-9]*"), *self._created.glob("[0-9]*"))
            for copy in change.rglob("*")
            if copy.is_file()
        ]


def replace_file(file: Path, content: bytes, like: Path) -> None:
    """An interruption leaves the old content or the new, never half. Permissions are those of `like`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".labkit-{secrets.token_hex(8)}")
    try:
        draft.touch(exist_ok=False)
        with open(draft, "wb") as stream:
            if like.exists():
                shutil.copymode(like, draft)
            stream.write(content)
        os.replace(draft, file)
    finally:
        draft.unlink(missing_ok=True)
