"""How do new files reach a folder that holds someone's work? Nothing of theirs is ever written over."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import count
from pathlib import Path

from labkit.files import replace_file

RECEIPT = ".labkit-delivered.json"  # for each name, a digest of what labkit last put there


@dataclass
class Delivery:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # where each file that was in the way is now


def deliver(folder: Path, files: Mapping[str, bytes], retired: Iterable[str] = ()) -> Delivery:
    """A file that the user has edited stays until there is a new version, and then moves aside, whole."""
    receipt: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        receipt = dict(json.loads((folder / RECEIPT).read_bytes()))
    done, days = Delivery(), (folder / f"earlier-{date.today()}{f'-{n}' if n > 1 else ''}" for n in count(1))
    aside = next(day for day in days if not os.path.lexists(day))

    def clear(name: str) -> None:
        file = folder / name
        if file.is_symlink() or not file.is_file() or _digest(file.read_bytes()) != receipt.get(name):
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            done.kept.append(file.rename(aside / name))

    for name, content in files.items():
        file, digest = folder / name, _digest(content)
        present = os.path.lexists(file)
        if present and receipt.get(name) == digest:
            continue
        if not (file.is_file() and file.read_bytes() == content):
            if present:
                clear(name)
            replace_file(file, content)
            (done.updated if present else done.added).append(name)
        receipt[name] = digest
    # Last, since after an interruption a file that is already right is recognised by its content.
    replace_file(folder / RECEIPT, json.dumps(receipt, indent=1).encode())

    for name in retired:
        if os.path.lexists(folder / name):
            clear(name)
            (folder / name).unlink(missing_ok=True)
    return done


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
