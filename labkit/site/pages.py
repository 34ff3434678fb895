"""How does a lesson read with no kernel? As a page with no script, and the results of predictions folded."""

import re
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Template
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from labkit.course.editions import diagrams, in_language, lessons
from labkit.language import catalogue
from labkit.site.live import live_link

LANGUAGE_NAMES = {"en": "English", "zh": "中文"}
_COLOURS = HtmlFormatter(nowrap=True, style="friendly")


def page_files(notebooks: list[Any], lang: str, languages: list[str], live: bool) -> dict[str, bytes]:
    """`notebooks` are the lessons with their outputs. `languages` and `live` say what else the site has."""
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    names = [f"{lesson.stem}.html" for lesson in lessons()]
    contents = [
        (name, notebook.cells[0].source.split("\n")[0].lstrip("# "))
        for name, notebook in zip(names, notebooks, strict=True)
    ]
    top, files = "../" * (lang != "en"), diagrams(lang)

    def _(english: str) -> str:
        return catalogue(lang).get(english, english)

    for number, (lesson, notebook) in enumerate(zip(lessons(), notebooks, strict=True)):
        files[names[number]] = template.render(
            lang={"zh": "zh-Hans"}.get(lang, lang),
            contents=contents,
            number=number,
            others={
                LANGUAGE_NAMES[other]: top + in_language(names[number], other)
                for other in languages
                if other != lang
            },
            live=live and top + live_link(lesson, lang),
            words={"contents": _("Contents"), "run": _("Run it in your browser")},
            colours=_COLOURS.get_style_defs("pre"),
            body="\n".join(map(partial(_cell, _=_), notebook.cells)),
        ).encode()
    files["index.html"] = files[names[0]]
    return {in_language(name, lang): content for name, content in files.items()}


def _cell(cell: Any, _: Callable[[str], str]) -> str:
    if cell.cell_type == "markdown":
        return _markdown(cell.source)
    if cell.id.endswith("-check"):
        return ""  # there is no answer here to check
    unwanted = _("Running our {names}, until yours passes its check.").partition("{")[0], _("· not attempted")
    outputs = "".join(_output(output, unwanted) for output in cell.outputs)
    if "guess = ..." in cell.source:
        outputs = f"<details><summary>{_('Predict first, then open the result')}</summary>{outputs}</details>"
    return f"<pre>{_coloured(cell.source)}</pre>{outputs}"


def _output(output: Any, unwanted: tuple[str, ...]) -> str:
    data = output.get("data") or {"text/plain": output.text}
    if figure := data.get("image/svg+xml"):
        return f'<div class="wide">{figure}</div>'
    if "text/html" in data:
        return data["text/html"] and f'<div class="result">{data["text/html"]}</div>'
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    text = "\n".join(line for line in data["text/plain"].splitlines() if not line.startswith(unwanted))
    return text and f'<pre class="result">{escape(text)}</pre>'


def _markdown(source: str) -> str:
    source = re.sub(
        r"(?m)^\$\$(.+)\$\$$",
        lambda found: f'<div class="wide">{convert(found[1], display="block")}</div>',
        source,
    )
    parser = MarkdownIt("commonmark", {"highlight": lambda code, *about: _coloured(code)}).enable("table")
    html = re.sub(r'(href="\w+)\.ipynb"', r'\1.html"', parser.render(source))
    return re.sub(r"(?s)<p>(<img .*?>)</p>|(<table>.*?</table>)", r'<div class="wide">\1\2</div>', html)


def _coloured(code: str) -> str:
    return highlight(code, PythonLexer(), _COLOURS)
