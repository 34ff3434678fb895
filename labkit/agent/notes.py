"""Where does what cannot be reread go? Into dated notes on disk, word for word, and never rewritten."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from labkit.agent.tools import Tool, takes

MAX_HITS = 20
MAX_HIT_CHARACTERS = 500
_HEADING = re.compile(r"## note (\d+), ")


class Notes:
    """One file a day, `notes/DATE.md`, inside the run's private folder."""

    def __init__(self, state: Path, now: Callable[[], datetime] = datetime.now) -> None:
        self.state, self.now = state, now
        (state / "notes").mkdir(mode=0o700, parents=True, exist_ok=True)
        self._count = len(re.findall(f"^{_HEADING.pattern}", self.text(), re.MULTILINE))

    def add(self, source: str, text: str) -> str:
        """Returns where the note is, for the context to keep."""
        self._count += 1
        now = self.now()
        name = f"notes/{now:%Y-%m-%d}.md"
        self.write(name, f"## note {self._count}, {now:%H:%M}, {source}\n{text}\n\n", mode="a")
        return f"{name}, note {self._count}"

    def write(self, name: str, text: str, mode: str = "w") -> None:
        with open(self.state / name, mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)

    def text(self) -> str:
        return "".join(file.read_bytes().decode("utf-8") for file in sorted(self.state.glob("notes/*.md")))

    def search(self, text: str) -> str:
        """The newest lines that contain `text`. Asking for "note 12" gives the start of that note."""
        hits, note = [], ""
        for line in self.text().split("\n"):
            if heading := _HEADING.match(line):
                note = f"note {heading[1]}"
            elif line and (text == note or text.casefold() in line.casefold()):
                hits.append(f"{note}: {line[:MAX_HIT_CHARACTERS]}")
        shown = hits[:MAX_HITS] if re.fullmatch(r"note \d+", text) else hits[-MAX_HITS:]
        more = [f"({len(hits) - MAX_HITS} more lines match.)"] if len(hits) > MAX_HITS else []
        return "\n".join(shown + more) or "No matches."

    @property
    def tool(self) -> Tool:
        description = 'Find lines in your notes that contain the text, or open one note, as in "note 12".'
        return Tool("search_notes", description, takes("text"), self.search)
