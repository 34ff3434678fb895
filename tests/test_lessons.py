"""What holds for every lesson. nbval, which runs each one untouched, checks the outputs."""

import json
import re
from pathlib import Path

import pytest
from nbclient import NotebookClient

from labkit.course.editions import CODE, FENCED, edition, fingerprint, lessons, translations
from labkit.paths import NOTEBOOKS

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)


@each_lesson
def test_every_solution_passes_with_no_model_on_disk(lesson, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = edition(lesson)
    cells = {cell.id: cell for cell in notebook.cells}
    exercises = [id.removesuffix("-stub") for id in cells if id.endswith("-stub")]
    assert 2 <= len(exercises) <= 4 or lesson.stem == "00_start"
    for name in exercises:
        assert "not attempted" in json.dumps(cells[f"{name}-check"].outputs)
        solution = FENCED.search(cells[f"{name}-help"].source.partition("<summary>Solution")[2])[0]
        cells[f"{name}-stub"].source = solution.removeprefix("```python").removesuffix("```")

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    for name in exercises:
        assert "✓ passed" in json.dumps(cells[f"{name}-check"].outputs, ensure_ascii=False)
    assert list(tmp_path.iterdir()) == []


@each_lesson
def test_the_stored_notebook_is_clean(lesson):
    notebook = edition(lesson)
    assert "widgets" not in notebook.metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            assert cell.execution_count and "nbval" not in json.dumps([cell.source, cell.metadata]).lower()
            assert not any(output.get("name") == "stderr" for output in cell.outputs)
        for target in re.findall(r"\]\((\w+\.ipynb)\)", cell.source):
            assert (NOTEBOOKS / target).exists()
    assert str(Path.home()) + "/" not in re.sub(r'"image/png": ".*"', "", lesson.read_text(encoding="utf-8"))


@each_lesson
def test_the_chinese_edition_is_complete_and_current(lesson):
    english = {cell.id: cell.source for cell in edition(lesson).cells if cell.cell_type == "markdown"}
    chinese = translations(lesson, "zh")
    assert {id: mark for id, (mark, _) in chinese.items()} == {
        id: fingerprint(text) for id, text in english.items()
    }
    for id, (_, text) in chinese.items():
        assert re.search("[\u4e00-\u9fff]", text) and "```" not in text, id
        assert text.count(CODE) == len(FENCED.findall(english[id])), id

    def code(notebook):
        return [cell if cell.cell_type == "code" else FENCED.findall(cell.source) for cell in notebook.cells]

    assert code(edition(lesson, "zh")) == code(edition(lesson))
