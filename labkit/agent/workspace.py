"""Which files may the agent touch? Ordinary text files inside one folder, and none that holds secrets."""

import fnmatch
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from labkit.agent.backups import Backups
from labkit.errors import LabkitError

MAX_FILE_BYTES = 1_000_000
MAX_WALKED_ENTRIES = 20_000

# A secret is known by its name alone. Version control is here too, since writing a hook runs code.
PRIVATE_NAMES = (
    *(".git", ".hg", ".svn", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".labkit"),
    *(".env", ".env[._-]*", "*.env", ".envrc", ".dev.vars", "*.tfvars", "*.tfstate", "*.tfstate.*"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", ".*_history"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks"),
    *("credentials", ".credentials*", ".secrets", "client_secret*.json", "service[_-]account*.json"),
    *(f"{name}.{kind}" for name in ("secret", "secrets", "credentials") for kind in ("json", "y*ml", "toml")),
)
_PRIVATE = re.compile("|".join(map(fnmatch.translate, PRIVATE_NAMES)))
# On Windows these name something else: a drive or a stream, the name without its last dot, a device.
_WINDOWS_ALIAS = re.compile(r".*:.*|.*[. ]|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_NOT_TEXT = re.compile(r"[\x00-\x1f\ud800-\udfff]")
_GENERATED = {"__pycache__", "node_modules", ".venv", "venv", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


class ToolError(LabkitError):
    """A call that cannot be carried out. The model reads the message, and may try something else."""


def is_private(name: str) -> bool:
    """macOS and Windows open `.ENV` as `.env`, and some of their disks ignore invisible characters."""
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return bool(_PRIVATE.match(name.casefold()))


class Workspace:
    """`state` is the run's private folder, for backups and notes. No path given here can reach it."""

    def __init__(self, root: Path, state: Path) -> None:
        self.root, self.state = Path(root).resolve(), Path(state).resolve()
        if not self.root.is_dir():
            raise LabkitError(f"The workspace {root} is not a folder.")
        if is_private(self.root.name):
            raise LabkitError(f"{root} is a private folder, so it cannot be a workspace.")
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.backups = Backups(self.root, self.state)

    def locate(self, path: str) -> Path:
        """Where `path` really is, once `..` and links are followed, if the agent may go there."""
        spelled = path.replace("\\", "/")
        parts = [part for part in spelled.split("/") if part not in ("", ".")]
        if len(path) > 1000 or _NOT_TEXT.search(path):
            raise ToolError("That is not a usable path.")
        if spelled.startswith("/") or any(_WINDOWS_ALIAS.fullmatch(part) for part in parts if part != ".."):
            raise ToolError(f"{path} is not a plain path relative to the workspace, such as src/app.py.")
        real = Path(os.path.realpath(self.root.joinpath(*parts)))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the workspace.")
        inside = real.parts[len(self.root.parts) :]
        # At a loop of links `realpath` gives up, and leaves the links after it unfollowed.
        if any(os.path.islink(os.path.join(self.root, *inside[: end + 1])) for end in range(len(inside))):
            raise ToolError(f"{path} passes through a loop of links.")
        if any(map(is_private, (*parts, *inside))) or self._is_state(real):
            raise ToolError(f"{path} is private: the agent may not read or change it.")
        return real

    def name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def entries(self, path: str = ".") -> list[str]:
        """What a folder holds that the agent may see, as sorted paths. A folder's ends with a slash."""
        folder = self.locate(path)
        if not folder.is_dir():
            raise ToolError(f"{path} is not a folder.")
        prefix = "" if folder == self.root else self.name(folder) + "/"
        with os.scandir(folder) as found:
            return sorted(
                prefix + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
                for entry in found
                if not (is_private(entry.name) or entry.path == str(self.state))
                if not (entry.name in _GENERATED or _NOT_TEXT.search(entry.name))
            )

    def files(self, path: str = ".") -> Iterator[str]:
        """Every file under `path`, the shallowest first. Links to folders are not followed."""
        start = self.locate(path)
        if not start.exists():
            raise ToolError(f"{path} does not exist.")
        queue = self.entries(path) if start.is_dir() else [self.name(start)]
        for seen, entry in enumerate(queue):
            if seen == MAX_WALKED_ENTRIES:
                raise ToolError(f"{path} holds over {MAX_WALKED_ENTRIES:,} entries. Name a smaller folder.")
            if not entry.endswith("/"):
                yield entry
                continue
            try:
                queue += self.entries(entry)
            except (ToolError, OSError):
                continue  # one closed folder should not stop a search of the rest

    def read(self, path: str) -> str:
        """The file exactly as it is saved, byte order mark and line endings included."""
        file = self._regular_file(path)
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is too large: {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        try:
            text = file.read_bytes().decode("utf-8")
        except UnicodeDecodeError:
            raise ToolError(f"{path} is binary, or text that is not saved as UTF-8.") from None
        if "\0" in text:
            raise ToolError(f"{path} is binary, or text that is not saved as UTF-8.")
        return text

    def write(self, path: str, text: str) -> None:
        content = text.encode("utf-8")
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(f"{path} would be too large: the limit is {MAX_FILE_BYTES:,} bytes.")
        file = self.locate(path)
        if file.exists() and not self._regular_file(path).stat().st_mode & stat.S_IWUSR:
            raise ToolError(f"{path} is read-only.")
        self.backups.change(file, content)

    def delete(self, path: str) -> None:
        file = self._regular_file(path)
        if (self.root / path.replace("\\", "/")).is_symlink():
            raise ToolError(f"{path} is a link to {self.name(file)}, and links are left alone.")
        self.backups.change(file, None)

    def restore(self, originals: dict[str, Path | None]) -> None:
        """Undoes another run, from its `backups.originals()`. This is backed up too, so it loses nothing."""
        files = {self.locate(path): copy for path, copy in originals.items()}
        # New files go first, since their folder may stand where a deleted file was.
        for file in [file for file, copy in files.items() if copy is None and file.is_file()]:
            self.backups.change(file, None)
            with suppress(OSError):  # the folder holds other files
                for folder in file.relative_to(self.root).parents[:-1]:
                    (self.root / folder).rmdir()
        for file, copy in files.items():
            if copy:
                self.backups.change(file, copy.read_bytes(), like=copy)

    def _regular_file(self, path: str) -> Path:
        file = self.locate(path)
        if not file.exists():
            raise ToolError(f"{path} does not exist.")
        if not file.is_file():  # opening a pipe would wait for ever
            raise ToolError(f"{path} is {'a folder' if file.is_dir() else 'not an ordinary file'}.")
        if file.stat().st_nlink > 1:
            raise ToolError(f"{path} is a hard link, whose other name may be outside the workspace.")
        return file

    def _is_state(self, real: Path) -> bool:
        return f"{real}{os.sep}".casefold().startswith(f"{self.state}{os.sep}".casefold())
