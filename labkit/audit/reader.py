"""Which JSON objects does a file hold? One at a time, from lines, an array or pretty-printed text."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from labkit.errors import LabkitError
from labkit.prompt.messages import Json

CHUNK_CHARACTERS = 2**20
MOST_CHARACTERS = 64_000_000  # in one record: twice the largest request that Anthropic accepts
MOST_BROKEN = 1000
MARGIN = 80  # kept around the end of a chunk: more than any indentation, keyword or escape

# An array's brackets and commas count as space, so its items stream like lines. Joined files repeat the BOM.
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")


@dataclass
class Skipped:
    lines: list[tuple[int, str]] = field(default_factory=list)

    def add(self, line: int, problem: str) -> None:
        self.lines.append((line, problem))


def read_records(path: str | os.PathLike[str], skipped: Skipped) -> Iterator[tuple[int, Json]]:
    """Each object with the number of the line where it starts."""
    try:
        # A stray byte, such as half a character where a writer was killed, spoils at most its own line.
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from _records(_Window(file), skipped)
    except OSError as error:
        raise LabkitError(f"Cannot read {path}: {error.strerror}.") from None


class _Window:
    """The part of the file around the record being read."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at, self.line = file, "", 0, 1

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.at, position)
        self.at = position

    def grow(self) -> bool:
        """Doubles what is left to read, so that a long record is parsed only a few times over."""
        more = self.file.read(max(CHUNK_CHARACTERS, len(self.text) - self.at))
        drop = max(0, self.at - MARGIN)
        self.text, self.at = self.text[drop:] + more, self.at - drop
        return bool(more)

    def skip_record(self) -> None:
        """Go to the next line that opens an object or an array no further in than this one did."""
        before = self.text[max(0, self.at - MARGIN) : self.at]
        indent = len(before.rpartition("\n")[2])
        opening = re.compile(rf"\n[ \t,]{{0,{indent}}}(?=[{{\[])")
        line, passed = self.line, 0
        while not (found := opening.search(self.text, self.at)):
            if (passed := passed + len(self.text) - self.at) > MOST_CHARACTERS:
                raise _too_long(line)
            self.move_to(max(self.at, len(self.text) - 2 * MARGIN))
            if not self.grow():
                self.move_to(len(self.text))
                return
        self.move_to(found.end())


def _too_long(line: int) -> LabkitError:
    return LabkitError(f"Line {line}: a record is longer than {MOST_CHARACTERS:,} characters.")


def _records(window: _Window, skipped: Skipped) -> Iterator[tuple[int, Json]]:
    window.grow()
    if "\0" in window.text[:4]:
        raise LabkitError("The log is not UTF-8 text: it may be UTF-16, or compressed. Save it as UTF-8.")
    decode, broken = json.JSONDecoder().raw_decode, 0
    while True:
        space = _BETWEEN.match(window.text, window.at)
        assert space
        window.move_to(space.end())
        if window.at == len(window.text):
            if window.grow():
                continue
            return
        try:
            if window.text[window.at] != "{":
                raise ValueError("no object starts here")
            record, end = decode(window.text, window.at)
        except json.JSONDecodeError as error:
            if error.pos > len(window.text) - MARGIN or error.msg.startswith("Unterminated"):
                if len(window.text) - window.at > MOST_CHARACTERS:
                    raise _too_long(window.line) from None
                if window.grow():
                    continue
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
        except RecursionError:
            problem = "nested too deeply"
        except ValueError as error:
            problem = str(error).partition(":")[0]
        else:
            yield window.line, record
            window.move_to(end)
            continue

        first = window.line
        window.skip_record()
        extent = f", skipped up to line {window.line - 1}" if window.line > first + 1 else ""
        skipped.add(first, f"broken JSON ({problem}){extent}")
        if (broken := broken + 1) > MOST_BROKEN:
            raise LabkitError(f"More than {MOST_BROKEN:,} lines are not JSON. The last read is line {first}.")
