"""Which files may the agent touch? Text files inside one folder, and none that is private or ignored."""

import fnmatch
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from labkit.agent.backups import Backups
from labkit.agent.ignored import IGNORE_FILES, Ignored
from labkit.agent.masking import MASK, Masks
from labkit.errors import LabkitError

MAX_FILE_BYTES = 1_000_000
MAX_WALKED_ENTRIES = 20_000
PAGE_CHARACTERS = 12_000
MAX_HIDDEN_BYTES, HIDDEN_FOLDER_ENTRIES = 100_000, 200  # how far hidden files are read for their secrets

# Hidden whatever the ignore files say. Version control is here too, since writing a hook runs code.
_HISTORY = (".git", ".hg", ".svn", ".labkit")
PRIVATE_NAMES = (
    *(*_HISTORY, ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker"),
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

    def __init__(self, root: Path, state: Path, page_characters: float = PAGE_CHARACTERS) -> None:
        self.root, self.state = Path(root).resolve(), Path(state).resolve()
        if not self.root.is_dir():
            raise LabkitError(f"The workspace {root} is not a folder.")
        if is_private(self.root.name):
            raise LabkitError(f"{root} is a private folder, so it cannot be a workspace.")
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.page_characters = page_characters  # the most that one read returns
        self.backups = Backups(self.root, self.state)
        self.look_again()

    def look_again(self) -> None:
        """Reads the ignore files and the hidden files afresh, since a command may have written some."""
        self._ignored = Ignored(self.root)
        self.masks = Masks(self._hidden_texts(), salt=str(self.state))

    def resolve(self, path: str) -> Path:
        """Where `path` really is, once `..` and links are followed, if that is inside the workspace."""
        spelled = path.replace("\\", "/")
        parts = [part for part in spelled.split("/") if part not in ("", ".")]
        if len(path) > 1000 or _NOT_TEXT.search(path):
            raise ToolError("That is not a usable path.")
        if spelled.startswith("/") or any(_WINDOWS_ALIAS.fullmatch(part) for part in parts if part != ".."):
            raise ToolError(f"{path} is not a plain path relative to the workspace, such as src/app.py.")
        real = Path(os.path.realpath(self.root.joinpath(*parts)))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the workspace.")
        # At a loop of links `realpath` gives up, and leaves the links after it unfollowed.
        if any(map(os.path.islink, self._steps_to(real))):
            raise ToolError(f"{path} passes through a loop of links.")
        return real

    def locate(self, path: str) -> Path:
        """The same, if the agent may go there."""
        real = self.resolve(path)
        named = Path(os.path.normpath(self.root / path.replace("\\", "/")))  # a link's own name counts too
        for end in (real, named):
            if any(self._is_hidden(step, step != end or end.is_dir()) for step in self._steps_to(end)):
                raise ToolError(f"{path} is private or ignored: the agent may not read or change it.")
        return real

    def name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def entries(self, path: str = ".") -> list[str]:
        """What a folder holds that the agent may see, as sorted paths. A folder's ends with a slash."""
        folder = self.locate(path)
        if not folder.is_dir():
            raise ToolError(f"{path} is not a folder.")
        return sorted(
            f"{self.name(child)}/" if is_folder else self.name(child)
            for child, is_folder in _children(folder)
            if not self._is_hidden(child, is_folder)
        )

    def files(self, path: str = ".") -> Iterator[str]:
        """Every file under `path`, the shallowest first, and any folder that could not be opened."""
        start = self.locate(path)
        if not start.exists():
            raise ToolError(f"{path} does not exist.")
        queue = self.entries(path) if start.is_dir() else [self.name(start)]
        for seen, entry in enumerate(queue):
            if seen == MAX_WALKED_ENTRIES:
                raise ToolError(f"{path} holds over {MAX_WALKED_ENTRIES:,} entries. Name a smaller folder.")
            if entry.endswith("/"):
                with suppress(ToolError, OSError):
                    queue += self.entries(entry)
                    continue
            yield entry

    def read(self, path: str) -> str:
        """The file with its secrets masked. Its byte order mark and line endings are as they are saved."""
        return self.masks.hide(self.read_unmasked(path))

    def read_unmasked(self, path: str) -> str:
        file = self._regular_file(path)
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is too large: {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := file.read_bytes().decode("utf-8")):
                return text
        raise ToolError(f"{path} is binary, or text that is not saved as UTF-8.")

    def write(self, path: str, text: str) -> None:
        """Each mask turns back into the value that this file had there. Any other mask is refused."""
        file = self._changeable(path)
        before = self.read_unmasked(path) if file.exists() else ""
        values = {mask: value for value, mask in self.masks.find(before).items()}
        if stray := [mask for mask in MASK.findall(text) if mask not in values and mask not in before]:
            raise ToolError(
                f"{stray[0]} stands for no secret of {path}. Copy a mask exactly, in its own file."
            )
        content = MASK.sub(lambda mask: values.get(mask[0], mask[0]), text).encode("utf-8")
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(f"{path} would be too large: the limit is {MAX_FILE_BYTES:,} bytes.")
        self.backups.change(file, content)

    def delete(self, path: str) -> None:
        self.read_unmasked(path)  # what cannot be shown for confirmation is not deleted
        file = self._changeable(path)
        if (self.root / path.replace("\\", "/")).is_symlink():
            raise ToolError(f"{path} is a link to {self.name(file)}, and links are left alone.")
        self.backups.change(file, None)

    def _changeable(self, path: str) -> Path:
        file = self.locate(path)
        if file.name.casefold() in IGNORE_FILES:
            raise ToolError(f"{path} decides what the agent may see, so only the user may change it.")
        if file.exists() and not self._regular_file(path).stat().st_mode & stat.S_IWUSR:
            raise ToolError(f"{path} is read-only.")
        return file

    def _regular_file(self, path: str) -> Path:
        file = self.locate(path)
        if not file.exists():
            raise ToolError(f"{path} does not exist.")
        if not file.is_file():  # opening a pipe would wait for ever
            raise ToolError(f"{path} is {'a folder' if file.is_dir() else 'not an ordinary file'}.")
        if file.stat().st_nlink > 1:
            raise ToolError(f"{path} is a hard link, whose other name may be outside the workspace.")
        return file

    def _steps_to(self, path: Path) -> list[Path]:
        """From just below the root down to `path`."""
        return (
            [*reversed(path.parents), path][len(self.root.parts) :] if path.is_relative_to(self.root) else []
        )

    def _is_hidden(self, path: Path, is_folder: bool) -> bool:
        is_state = str(path).casefold() == str(self.state).casefold()
        return is_state or is_private(path.name) or self._ignored.excludes(path, is_folder)

    def _hidden_texts(self) -> Iterator[tuple[str, str, bool]]:
        """The small hidden files, where keys are kept. Of a large hidden folder, only the top is read."""
        for top in islice(_walk(self.root, self._is_hidden), MAX_WALKED_ENTRIES):
            if top == self.state or top.name in _HISTORY or not self._is_hidden(top, top.is_dir()):
                continue
            for file in islice(_walk(top), HIDDEN_FOLDER_ENTRIES) if top.is_dir() else [top]:
                with suppress(OSError):
                    if file.is_file() and file.stat().st_size <= MAX_HIDDEN_BYTES:
                        text = file.read_text(encoding="utf-8", errors="replace")
                        yield self.name(file), text, is_private(top.name) or is_private(file.name)


def _children(folder: Path) -> list[tuple[Path, bool]]:
    """Each with whether it is a folder. A link to a folder is not one, so walks do not follow it."""
    with os.scandir(folder) as found:
        return [
            (folder / entry.name, entry.is_dir(follow_symlinks=False))
            for entry in found
            if not (entry.name in _GENERATED or _NOT_TEXT.search(entry.name))
        ]


def _walk(top: Path, stays_shut: Callable[[Path, bool], bool] = lambda *_: False) -> Iterator[Path]:
    folders = [top]
    for folder in folders:
        with suppress(OSError):
            for child, is_folder in _children(folder):
                yield child
                if is_folder and not stays_shut(child, True):
                    folders.append(child)
