"""What holds for every lesson. nbval runs each one untouched, and compares with the stored outputs."""

import json
import os
import re
from pathlib import Path

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from labkit.cli.jupyter import KERNEL_DEFAULTS
from labkit.course import lesson10, start
from labkit.course.editions import FENCED, edition, learners_files, lessons
from labkit.course.exercises import define
from labkit.course.pieces import FOLDER, ours, solutions
from labkit.files import replace_file
from labkit.language import catalogue
from labkit.paths import NOTEBOOKS
from tests.rigs.lessons import comparable, results, said, solved

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)

PRELUDE = """
import sys as _sys, labkit.language as _language
_sys.modules.update(torch=None, tokenizers=None, safetensors=None)
class _Asked(dict):
    get = dict.setdefault
_asked = _Asked()
_language.catalogue = lambda lang: _asked"""
MESSAGES_SHOWN = "import json as _json; print(_json.dumps(list(_asked)))"
# A learner may reuse any name but those of modules, functions, classes and constants.
SCRIBBLE = """
import inspect as _inspect
for _name, _value in list(globals().items()):
    _defined = _inspect.ismodule(_value) or getattr(_value, "__name__", "") == _name or _name.isupper()
    if not (_defined or _name.startswith("_") or _name in ("In", "Out", "exit", "quit", "get_ipython")):
        globals()[_name] = [1, 2, 3]"""


def run(folder, sources):
    notebook = new_notebook(cells=[new_code_cell(source) for source in [PRELUDE, *sources]])
    NotebookClient(notebook).execute(cwd=folder, env=KERNEL_DEFAULTS | dict(os.environ))
    return notebook.cells[1:]


@each_lesson
def test_with_no_torch_a_learner_solves_it_reruns_each_cell_and_goes_back(lesson, tmp_path):
    for name, (number, source) in solutions().items():
        if number < lesson.stem[:2]:
            replace_file(tmp_path / FOLDER / f"{name}.py", source.encode())
    code = [cell for cell in solved(lesson).cells if cell.cell_type == "code"]
    order = [*(cell for cell in code for _twice in range(2)), *reversed(code)]
    sources = [source for cell in order for source in (SCRIBBLE, cell.source)]
    *ran, messages = run(tmp_path, [*sources, MESSAGES_SHOWN])

    first = {}
    for cell, outcome in zip(order, ran[1::2], strict=True):
        outcome.id = cell.id
        assert results([outcome])[cell.id] == first.setdefault(cell.id, results([outcome])[cell.id]), cell.id
        assert "Running our" not in said(outcome) and "stderr" not in str(outcome.outputs)
        if cell.id.endswith("-check"):
            assert said(outcome) == "✓ passed"
        if "rerun=True" in cell.source:
            assert "needs torch" in said(outcome)
    stored = results(filter(comparable, code))
    assert {id: first[id] for id in stored} == stored
    assert sorted(set(json.loads(said(messages))) - set(catalogue("zh"))) == []
    saved = {file.stem for file in tmp_path.rglob("*") if file.is_file()}
    assert saved == {name for name, (number, _) in solutions().items() if number <= lesson.stem[:2]}


def test_a_piece_is_kept_with_its_helpers_for_tomorrow_and_a_wrong_one_is_not_used(tmp_path):
    opening = "from labkit.course import check, yours"
    today = [
        "import os\nunrelated = open('scratch.txt', 'w')",
        "def shared(a, b):\n    return len(os.path.commonprefix([a, b]))",
        "def reusable(cached, new):\n    return shared(cached, new[:-1])",
        "check('reusable', reusable)",
        "def reusable(cached, new):\n    return 0",
        "check('reusable', reusable)",
        "yours('reusable')([1, 2], [1, 2, 3])",
    ]
    *_, failed, used = map(said, run(tmp_path, [opening, *today]))
    assert failed.startswith("✗ not yet") and used == "Running our reusable, until yours passes its check.\n2"
    assert "unrelated" not in (tmp_path / FOLDER / "reusable.py").read_text()
    assert said(run(tmp_path, [opening, today[-1]])[-1]) == "Running your reusable.\n2"


def test_the_finales_cheaper_way_is_well_under_par():
    [cell] = [cell for cell in edition(lessons()[-1]).cells if cell.id == "under-par"]
    prepare = define(FENCED.search(cell.source)[0].strip("`").removeprefix("python"), "prepare")
    score = lesson10.play(lesson10.Harness(ours("open_turn"), prepare, ours("write_index")))
    assert not score.problems and score.cents < 0.9 * lesson10.played_with().cents


@each_lesson
def test_the_stored_notebook_is_clean(lesson):
    notebook = edition(lesson)
    assert "widgets" not in notebook.metadata
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        assert cell.execution_count and "nbval" not in json.dumps([cell.source, cell.metadata]).lower()
        assert "stderr" not in str(cell.outputs) and "widget-view" not in str(cell.outputs)
    assert [cell.id for cell in code if re.search(r"(?m)^assert ", cell.source)] in ([], ["answer-code"])
    for alternative, target in re.findall(
        r"!\[(.*?)\]\((.+?)\)", text := "\n".join(c.source for c in notebook.cells)
    ):
        assert len(alternative) > 60 and (NOTEBOOKS / target).exists()
    assert all((NOTEBOOKS / target).exists() for target in re.findall(r"\]\((\w+\.ipynb)\)", text))
    assert f"{Path.home()}/" not in lesson.read_text(encoding="utf-8")


def test_the_learners_copy_shows_no_answer():
    notebooks = [json.loads(content) for name, content in learners_files().items() if name.endswith(".ipynb")]
    assert len(notebooks) == 11 and not any(
        cell.get("outputs") for each in notebooks for cell in each["cells"]
    )


@pytest.mark.parametrize(
    "believed, printed",
    [
        ([], "8 of 16"),
        (range(1, 17), "8 of 16"),
        (start.TRUE, "16 of 16"),
        ([*start.TRUE, 3, 15], "read first: 9, 10."),
        ("2, 4", "Give a list"),
        ([17], "Give a list"),
    ],
)
def test_the_quiz(believed, printed, capsys):
    start.quiz(believed)
    assert printed in capsys.readouterr().out
