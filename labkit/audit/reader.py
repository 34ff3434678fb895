"""Which JSON objects does a log hold? One at a time, from lines, an array or pretty-printed text."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from labkit.errors import LabkitError
from labkit.language import _
from labkit.prompt.messages import Json

CHUNK_CHARACTERS = 2**20
MOST_CHARACTERS = 64_000_000  # in one record: twice the largest request that Anthropic accepts
MOST_BROKEN = 1000
MARGIN = 80  # kept around the end of a chunk: more than any indentation, keyword or escape
LOG_NAME = re.compile(r"\.(jsonl?|ndjson|har|log)([.-]\d+)?(\.gz)?$", re.IGNORECASE)

# An array's brackets and commas count as space, so its items stream like lines. Joined files repeat the BOM.
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")

NOT_A_LOG_NAME = _("{file} is not named like a log, so it was not read.")
BROKEN = _("The JSON is broken ({problem}).")
BROKEN_UP_TO = _("The JSON is broken ({problem}), up to line {last}.")
DAMAGED = _("The compressed file is cut short or damaged, so nothing was read from here on.")

FileName = str | os.PathLike[str]
Log = FileName | Iterable[FileName] | Iterable[Json]


class Place(NamedTuple):
    file: str | None  # None unless the log is a folder or several files
    line: int


@dataclass
class Remarks:
    skipped: list[tuple[Place, str]] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set


def read_log(log: Log, remarks: Remarks) -> Iterator[tuple[Place, Any]]:
    """Each record, with the line where it starts. The entries of a HAR are numbered instead."""
    given: Iterator[Any] = iter([log] if isinstance(log, str | os.PathLike | dict) else log)
    first = list(islice(given, 1))
    records: Iterable[tuple[Place, Any]]
    if first and isinstance(first[0], str | os.PathLike):
        files = _files([*first, *given], remarks)
        records = chain.from_iterable(_read_file(path, label, remarks) for path, label in files)
    else:
        records = ((Place(None, line), record) for line, record in enumerate(chain(first, given), 1))
    for place, record in records:
        match record:
            case {"log": {"entries": [*entries]}} | {"requests": [{"params": _}, *_] as entries}:
                yield from ((Place(place.file, number), entry) for number, entry in enumerate(entries, 1))
            case _:
                yield place, record


def _files(names: list[FileName], remarks: Remarks) -> list[tuple[Path, str | None]]:
    def in_order_of_number(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    paths = [Path(os.path.expanduser(name)) for name in names]
    if len(paths) == 1 and not paths[0].is_dir():
        return [(paths[0], None)]
    files: dict[Path, Path] = {}  # a file that is named twice is read once
    for path in paths:
        for file in sorted(path.rglob("*"), key=in_order_of_number) if path.is_dir() else [path]:
            if file == path or (file.is_file() and LOG_NAME.search(file.name)):
                files.setdefault(file.resolve(), file)
            elif file.is_file():
                remarks.notes[NOT_A_LOG_NAME.format(file=file)] = None
    return [(file, str(file)) for file in files.values()]


def _read_file(path: Path, label: str | None, remarks: Remarks) -> Iterator[tuple[Place, Json]]:
    def skip(line: int, problem: str) -> None:
        remarks.skipped.append((Place(label, line), problem))

    line = 0
    try:
        with io.BufferedReader(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as raw:  # type: ignore
            stream: Any = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
            # A stray byte, such as half a character where a writer was killed, spoils at most its own line.
            with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape") as text:
                for line, record in _records(_Window(text), skip):
                    yield Place(label, line), record
    except (EOFError, zlib.error, gzip.BadGzipFile):
        skip(line + 1, DAMAGED)
    except OSError as error:
        raise LabkitError(f"Cannot read {path}: {error.strerror}.") from None
    except LabkitError as error:
        raise LabkitError(f"{label}: {error}") if label else error from None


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


def _records(window: _Window, skip: Callable[[int, str], None]) -> Iterator[tuple[int, Json]]:
    window.grow()
    if "\0" in window.text[:8]:
        raise LabkitError("The log is not UTF-8 text: it may be UTF-16, or an archive. Save it as UTF-8.")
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
        sentence = BROKEN_UP_TO if window.line > first + 1 else BROKEN
        skip(first, sentence.format(problem=problem, last=window.line - 1))
        if (broken := broken + 1) > MOST_BROKEN:
            raise LabkitError(f"More than {MOST_BROKEN:,} lines are not JSON. The last read is line {first}.")
