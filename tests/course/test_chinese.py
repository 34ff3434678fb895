"""Is the Chinese edition whole, and current? test_lessons.py checks the labels made at run time."""

import ast
import re
from html import unescape
from string import Formatter

import polib
import pytest
from markdown_it import MarkdownIt

from labkit.course.editions import CODE, FENCED, LABEL, edition, fingerprint, lessons, translations
from labkit.language import catalogue
from labkit.paths import NOTEBOOKS
from tests.test_architecture import MODULES

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)
CELLS = [cell.source for lesson in lessons() for cell in edition(lesson).cells if cell.cell_type == "code"]
NODES = [node for tree in [*MODULES.values(), *map(ast.parse, CELLS)] for node in ast.walk(tree)]
LABELS = {
    unescape(label)
    for file in NOTEBOOKS.glob("figures/*.svg")
    for label in LABEL.findall(file.read_text("utf-8"))
}
AVOIDED = "缓存中断|替身|录制|外围框架|逐步遮蔽"


def marked_messages():
    for node in NODES:
        match node:
            case ast.Call(ast.Name("_" | "say" | "translated"), [ast.Constant(str(english)), *_]):
                yield english


def test_every_message_and_label_is_translated():
    assert sorted({*marked_messages(), *LABELS} - set(catalogue("zh"))) == []


def test_the_catalogue_has_nothing_stale_and_keeps_every_placeholder():
    texts = LABELS | {node.value for node in NODES if isinstance(node, ast.Constant)}
    entries = polib.pofile(str(NOTEBOOKS / "zh/messages.po"), check_for_duplicates=True)
    assert [entry.msgid for entry in entries if entry.msgid not in texts] == []
    for entry in entries:
        english, chinese = (
            {part[1:] for part in Formatter().parse(text) if part[1] is not None}
            for text in (entry.msgid, entry.msgstr)
        )
        assert english == chinese and not re.search(AVOIDED, entry.msgstr), entry.msgid


@each_lesson
def test_the_prose_is_complete_and_current(lesson):
    english = {cell.id: cell.source for cell in edition(lesson).cells if cell.cell_type == "markdown"}
    chinese = translations(lesson, "zh")
    assert {id: mark for id, (mark, _) in chinese.items()} == {id: fingerprint(english[id]) for id in english}
    for id, (_, text) in chinese.items():
        assert re.search("[\u4e00-\u9fff]", text) and not re.search(f"```|{AVOIDED}", text), id
        assert text.count(CODE) == len(FENCED.findall(english[id])), id
        assert re.findall(r"\]\((.+?)\)", text) == re.findall(r"\]\((.+?)\)", FENCED.sub("", english[id])), id
        assert "**" not in MarkdownIt().render(text), id  # bold can fail beside Chinese punctuation


@each_lesson
def test_the_code_is_the_same(lesson):
    def code(notebook):
        return [cell if cell.cell_type == "code" else FENCED.findall(cell.source) for cell in notebook.cells]

    assert code(edition(lesson, "zh")) == code(edition(lesson))
