"""How is a file written so that an interruption leaves its old content or its new, and never half?"""

import os
import secrets
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path


def replace_file(file: Path, content: bytes, like: Path | None = None) -> None:
    """The file keeps its permissions and its owner, or takes those of `like`."""
    like = like or file
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".labkit-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as stream:
            if like.exists():
                shutil.copymode(like, draft)  # first, so that a private file is never open to others
                _copy_owner(like, draft)
            stream.write(content)
        _unlock(file)
        os.replace(draft, file)
    finally:
        remove_file(draft)


def remove_file(file: Path) -> None:
    _unlock(file)
    file.unlink(missing_ok=True)


def _copy_owner(source: Path, target: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # only root may give a file away
            os.chown(target, source.stat().st_uid, source.stat().st_gid)


def _unlock(file: Path) -> None:
    """Windows will neither replace nor delete a read-only file."""
    if sys.platform == "win32" and file.exists():
        file.chmod(stat.S_IWRITE)
