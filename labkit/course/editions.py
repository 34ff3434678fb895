"""What does a lesson look like in another language? The same code and outputs, with the prose swapped.

A translation is `notebooks/LANG/LESSON.md`. Each cell starts with `<!-- cell: ID FINGERPRINT -->`, and has
a line `<!-- code -->` wherever the English has a fenced block.
"""

import hashlib
import re
from pathlib import Path

import nbformat

from labkit.paths import NOTEBOOKS

CODE = "<!-- code -->"
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
_HEADER = re.compile(r"^<!-- cell: (\S+) (\w+) -->$", re.MULTILINE)


def lessons() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def fingerprint(english: str) -> str:
    """Changes when the prose does, which is how a test finds a stale translation."""
    return hashlib.sha256(FENCED.sub(CODE, english).encode()).hexdigest()[:8]


def translations(lesson: Path, lang: str) -> dict[str, tuple[str, str]]:
    """Cell id: the fingerprint of the English that was translated, and the translation."""
    parts = _HEADER.split((NOTEBOOKS / lang / f"{lesson.stem}.md").read_text(encoding="utf-8"))
    return {
        id: (mark, text.strip()) for id, mark, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    }


def edition(lesson: Path, lang: str = "en") -> nbformat.NotebookNode:
    notebook = nbformat.read(lesson, as_version=4)
    translated = translations(lesson, lang) if lang != "en" else {}
    for cell in notebook.cells:
        if cell.id in translated:
            text = translated[cell.id][1]
            for block in FENCED.findall(cell.source):
                text = text.replace(CODE, block, 1)
            cell.source = text
    return notebook
