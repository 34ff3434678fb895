"""Where does what cannot be reread go? Into dated notes on disk, word for word, and never rewritten."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from labkit.agent.tools import Tool, takes
from labkit.files import replace_file

MAX_HITS, MAX_HIT_CHARACTERS = 20, 500
MAX_NOTE_CHARACTERS = 12_000  # shown when a note is opened


class Notes:
    """One file a day, `notes/DATE.md`, inside the run's private folder."""

    def __init__(self, state: Path, now: Callable[[], datetime] = datetime.now) -> None:
        self.state, self.now = state, now
        (state / "notes").mkdir(mode=0o700, parents=True, exist_ok=True)
        self._notes: list[str] = []
        for entry in re.split(r"(?m)^(?=## note \d+, )", self.text())[1:]:
            if entry.startswith(f"## note {len(self._notes) + 1}, ") or not self._notes:
                self._notes.append(entry.partition("\n")[2])
            else:  # a line inside a note, which only looks like a heading
                self._notes[-1] += entry
        self._notes = [note.removesuffix("\n\n") for note in self._notes]
        self._numbers = {note: number for number, note in enumerate(self._notes, 1)}

    def add(self, source: str, text: str) -> str:
        """Returns the note's name, for the context to keep. The same text is written only once."""
        if text not in self._numbers:
            number, now = len(self._notes) + 1, self.now()
            with open(self.state / f"notes/{now:%Y-%m-%d}.md", "ab") as file:
                file.write(_encoded(f"## note {number}, {now:%H:%M}, {source}\n{text}\n\n"))
            self._notes.append(text)
            self._numbers[text] = number
        return f"note {self._numbers[text]}"

    def write(self, name: str, text: str) -> None:
        replace_file(self.state / name, _encoded(text))

    def text(self) -> str:
        return "".join(file.read_bytes().decode("utf-8") for file in sorted(self.state.glob("notes/*.md")))

    def search(self, text: str) -> str:
        """The newest lines that contain `text`. Asking for "note 12" opens that note."""
        if (asked := re.fullmatch(r"note (\d{1,9})", text)) and 0 < int(asked[1]) <= len(self._notes):
            note = self._notes[int(asked[1]) - 1]
            return (
                note
                if len(note) <= MAX_NOTE_CHARACTERS
                else f"{note[:MAX_NOTE_CHARACTERS]}\n(Search for the rest.)"
            )
        hits = [
            f"note {number}: {line[:MAX_HIT_CHARACTERS]}"
            for number, note in enumerate(self._notes, 1)
            for line in note.split("\n")
            if line and text.casefold() in line.casefold()
        ]
        more = [f"({len(hits) - MAX_HITS} more lines match.)"] if len(hits) > MAX_HITS else []
        return "\n".join(hits[-MAX_HITS:] + more) or "No matches."

    @property
    def tool(self) -> Tool:
        description = 'Find lines in your notes that contain the text, or open one note, as in "note 12".'
        return Tool("search_notes", description, takes("text"), self.search)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
