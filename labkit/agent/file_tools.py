"""What does each file tool do? Its result is text for the model: short, and with relative paths only."""

import difflib
import re
from bisect import bisect_right
from itertools import accumulate

from pydantic_core import SchemaError, SchemaValidator, core_schema

from labkit.agent.masking import MASK
from labkit.agent.workspace import ToolError, Workspace

MAX_ROWS = 200  # of a listing or a search
MAX_HIT_CHARACTERS = 300
MAX_NAMED = 30  # of the files that a search skipped
BOM = "\ufeff"
_MEDIA = re.compile(r"\.(png|jpe?g|gif|ico|webp|woff2?|ttf|pdf|zip|pyc)$", re.IGNORECASE)  # named last


def list_dir(workspace: Workspace, path: str = ".") -> str:
    return _first_rows(workspace.entries(path)) or "The folder is empty."


def grep(workspace: Workspace, pattern: str, path: str = ".") -> str:
    try:
        # Pydantic matches with Rust's engine, which takes linear time. `re` can run for years on `(a+)+$`.
        matches = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise ToolError(f"The pattern is not a usable regular expression: {reason}") from None
    in_folder, hits, skipped = workspace.locate(path).is_dir(), [], []
    for name in workspace.files(path):
        try:
            text = workspace.read_unmasked(name)
        except (ToolError, OSError):
            if not in_folder:
                raise
            skipped.append(name)
            continue
        # Masking is the slow part, so it waits for a match. What counts is a match in the masked text.
        if any(map(matches, _lines(text))):
            lines = enumerate(_lines(workspace.masks.hide(text)), 1)
            hits += [f"{name}:{at}: {line[:MAX_HIT_CHARACTERS]}" for at, line in lines if matches(line)]
        if len(hits) > MAX_ROWS:
            break
    result = _first_rows(hits) or "No matches."
    if skipped:
        skipped.sort(key=lambda name: bool(_MEDIA.search(name)))
        named = ", ".join(skipped[:MAX_NAMED])
        more = f" and {len(skipped) - MAX_NAMED} more" if len(skipped) > MAX_NAMED else ""
        result += f"\n(Not searched, as not UTF-8, too large or unreadable: {named}{more}.)"
    return result


def read_file(workspace: Workspace, path: str, start_line: int = 1, end_line: int | None = None) -> str:
    lines = _lines(workspace.read(path))
    name = workspace.name(workspace.locate(path))
    if not lines:
        return f"{name} is empty."
    first, wanted = max(start_line, 1), len(lines) if end_line is None else min(end_line, len(lines))
    if first > wanted:
        raise ToolError(f"That range holds no lines: {name} has lines 1-{len(lines)}.")
    ends = list(accumulate(len(line) + 1 for line in lines[first - 1 : wanted]))
    last = first - 1 + max(1, bisect_right(ends, workspace.page_characters))
    page = "\n".join(lines[first - 1 : last])
    if len(page) > workspace.page_characters:
        page = f"{page[: int(workspace.page_characters)]}\n(The rest of this very long line is not shown.)"
    if last < wanted:
        page += f"\n(The page ends here. Read on with start_line={last + 1}, or use grep.)"
    return f"{name}, lines {first}-{last} of {len(lines)}:\n{page}"


def write_file(workspace: Workspace, path: str, content: str) -> str:
    workspace.write(path, written(workspace, path, content))
    return f"Wrote {path}."


def edit_file(workspace: Workspace, path: str, old: str, new: str) -> str:
    workspace.write(path, edited(workspace, path, old, new))
    return f"Edited {path}."


def delete_file(workspace: Workspace, path: str) -> str:
    workspace.delete(path)
    return f"Deleted {path}."


def written(workspace: Workspace, path: str, content: str) -> str:
    """`content`, with the byte order mark and the line endings of the file it replaces."""
    before = _text_or_nothing(workspace, path)
    return (BOM if before.startswith(BOM) else "") + _with_endings_of(before, content.removeprefix(BOM))


def edited(workspace: Workspace, path: str, old: str, new: str) -> str:
    """The file with `old` replaced. The model sees plain newlines, so they match either line ending."""
    before = workspace.read(path)
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file.")
    plain, old = before.replace("\r\n", "\n"), old.replace("\r\n", "\n")
    start = plain.find(old)
    if start < 0:
        raise ToolError(f"`old` is not in {path}. Read the file and copy the text exactly.")
    spans = (mask.span() for mask in MASK.finditer(plain))
    if any(opens < edge < closes for opens, closes in spans for edge in (start, start + len(old))):
        raise ToolError("`old` holds part of a mask. Take the mask whole, or leave it out.")
    if plain.find(old, start + 1) >= 0:
        raise ToolError(f"`old` is in {path} more than once. Include more of the text around it.")
    # Where each CRLF sits in `plain`, which is one character shorter for every one before it.
    shortened = [found.start() - count for count, found in enumerate(re.finditer("\r\n", before))]
    start, end = (at + sum(crlf < at for crlf in shortened) for at in (start, start + len(old)))
    return before[:start] + _with_endings_of(before, new) + before[end:]


def diff(workspace: Workspace, path: str, after: str) -> str:
    name = workspace.name(workspace.locate(path))  # a link's target, since that is what changes
    before = _text_or_nothing(workspace, path)
    rows = difflib.unified_diff(_lines(before), _lines(after), name, name, lineterm="")
    return "\n".join(rows) or f"No line of {name} changes."


def _text_or_nothing(workspace: Workspace, path: str) -> str:
    return workspace.read(path) if workspace.locate(path).exists() else ""


def _with_endings_of(before: str, text: str) -> str:
    mostly_crlf = 2 * before.count("\r\n") > before.count("\n")
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if mostly_crlf else text


def _lines(text: str) -> list[str]:
    # Not `splitlines`, which also splits at form feeds and so disagrees with an editor's line numbers.
    plain = text.removeprefix(BOM).replace("\r\n", "\n")
    return plain.removesuffix("\n").split("\n") if plain else []


def _first_rows(rows: list[str]) -> str:
    more = [f"(Only the first {MAX_ROWS} are shown.)"] if len(rows) > MAX_ROWS else []
    return "\n".join(rows[:MAX_ROWS] + more)
