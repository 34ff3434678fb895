"""Which of a project's files are not the agent's business? Those that the project's ignore files exclude."""

from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

IGNORE_FILES = (".gitignore", ".ignore")
# Blind to case, since macOS and Windows open SECRETS.PY as secrets.py.
_AS_GIT = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | glob.IGNORECASE


class Pattern(NamedTuple):
    """One line of an ignore file."""

    base: Path
    matcher: glob.WcMatcher[str]
    folders_only: bool
    excludes: bool

    def fits(self, path: Path, is_folder: bool) -> bool:
        name = "/".join(path.parts[len(self.base.parts) :])
        return (is_folder or not self.folders_only) and self.matcher.match(name)


class Ignored:
    def __init__(self, root: Path) -> None:
        repository = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        above = _read(repository, ".git/info/exclude")
        for folder in reversed(root.parents):
            if folder.is_relative_to(repository):
                above += _read(folder, *IGNORE_FILES)
        # The user chose this folder, so a pattern from above that excludes all of it does not count.
        above = [pattern for pattern in above if pattern.base == root or not pattern.fits(root, True)]
        self._patterns = {root: above + _read(root, *IGNORE_FILES)}

    def excludes(self, path: Path, is_folder: bool) -> bool:
        """By its own name: the caller has asked about the folders above it. The last that fits decides."""
        return next((p.excludes for p in reversed(self._in(path.parent)) if p.fits(path, is_folder)), False)

    def _in(self, folder: Path) -> list[Pattern]:
        if folder not in self._patterns:
            self._patterns[folder] = self._in(folder.parent) + _read(folder, *IGNORE_FILES)
        return self._patterns[folder]


def _read(folder: Path, *names: str) -> list[Pattern]:
    patterns = []
    for file in filter(Path.is_file, (folder / name for name in names)):
        for line in map(str.rstrip, file.read_text(encoding="utf-8-sig", errors="replace").splitlines()):
            if (text := line.removeprefix("!").rstrip("/")) and not line.startswith("#"):
                anchored = text.lstrip("/") if "/" in text else f"**/{text}"
                matcher = glob.compile(anchored, flags=_AS_GIT)
                patterns.append(Pattern(folder, matcher, line.endswith("/"), not line.startswith("!")))
    return patterns
