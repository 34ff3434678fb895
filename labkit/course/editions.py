"""What does a lesson look like in another language, or in a learner's hands? The same code, in either case.

A translation is `notebooks/LANG/LESSON.md`. Each cell starts with `<!-- cell: ID FINGERPRINT -->`, and has
a line `<!-- code -->` wherever the English has a fenced block.
"""

import hashlib
import re
from html import escape, unescape
from pathlib import Path

import nbformat

from labkit.language import LANGUAGE_FILE, catalogue
from labkit.paths import NOTEBOOKS

CODE = "<!-- code -->"
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
LABEL = re.compile(r'(?<=>)(?<!translate="no">)[^<>\n]*[A-Za-z][^<>\n]*(?=</text>)')  # in a diagram
_HEADER = re.compile(r"^<!-- cell: (\S+) (\w+) -->$", re.MULTILINE)


def lessons() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def in_language(name: str, lang: str) -> str:
    """The editions' files have the same names, so all but the English go in a folder of their own."""
    return name if lang == "en" else f"{lang}/{name}"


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


def learners_files(lang: str = "en") -> dict[str, bytes]:
    """The lessons with no output, so that no answer is showing, and what they need beside them."""
    files = {}
    for lesson in lessons():
        notebook = edition(lesson, lang)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        files[lesson.name] = (nbformat.writes(notebook) + "\n").encode()
    return files | diagrams(lang) | ({LANGUAGE_FILE: f"{lang}\n".encode()} if lang != "en" else {})


def lab_settings(lang: str) -> dict[str, dict[str, object]]:
    """Defaults for JupyterLab. A learner's own settings still win."""
    return {
        "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
        "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 5},
        "@jupyterlab/filebrowser-extension:browser": {"autoOpenUploads": False},  # a log can be huge
        "@jupyterlab/notebook-extension:tracker": {
            "windowingMode": "none",  # or the page jumps beside a widget
            "codeCellConfig": {"lineWrap": True},
        },
        "@jupyterlab/translation-extension:plugin": {"locale": {"zh": "zh_CN"}.get(lang, "default")},
    }


def diagrams(lang: str) -> dict[str, bytes]:
    def label(found: re.Match[str]) -> str:
        return escape(catalogue(lang).get(english := unescape(found[0]), english), quote=False)

    return {
        f"figures/{file.name}": LABEL.sub(label, file.read_text(encoding="utf-8")).encode()
        for file in sorted(NOTEBOOKS.glob("figures/*.svg"))
    }
