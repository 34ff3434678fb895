import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from labkit.course.editions import edition, lessons

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): ast.parse(file.read_bytes())
    for file in (ROOT / "labkit").rglob("*.py")
}
# The shop is the task that `experiments.long_task` runs, so it lies below the rest of the course.
TOP_DOWN = [
    "__main__",
    "cli",
    "site",
    "course",
    "views",
    "experiments",
    "course.shop",
    "audit",
    "agent",
    "serving",
]
TOP_DOWN += ["model", "prompt", "prefix", "language", "files", "lazy", "errors", "paths"]
PUBLIC = ["labkit", "labkit.model", "labkit.agent", "labkit.audit", "labkit.course"]


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def height(name):
    rooms = [room for room in TOP_DOWN if f"{name}.".startswith(f"labkit.{room}.")]
    return -TOP_DOWN.index(
        max(rooms, key=len) if rooms else "course"
    )  # `labkit` itself is for the course and above


def upward(module, tree):
    return [name for name in imports(tree) if name.startswith("labkit") and height(name) > height(module)]


def test_imports_point_down():
    assert {module: found for module, tree in MODULES.items() if (found := upward(module, tree))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "import labkit.cli",
        "import labkit.agent.loop as x",
        "from labkit import agent",
        "from labkit import connect",
    ],
)
def test_every_form_of_an_upward_import_is_seen(line):
    assert upward("labkit.prefix.cache", ast.parse(line))


def test_a_class_name_has_one_owner():
    classes = (node for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)
def test_a_lesson_imports_public_names_and_its_own_module(lesson):
    code = "\n".join(cell.source for cell in edition(lesson).cells if cell.cell_type == "code")
    own, page = (
        (f"labkit.course.lesson{lesson.stem[:2]}", "labkit.course.start"),
        (ROOT / "docs/library.md").read_text("utf-8"),
    )
    for name in imports(ast.parse(code)):
        if name.startswith("labkit") and not name.startswith(own):
            module, _, public = name.rpartition(".")
            assert module in PUBLIC and f"`{public}" in page, name


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names_are_on_one_page(module):
    page = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    for name in __import__(module, fromlist=["*"]).__all__:
        assert f"`{name}" in page


def test_no_lesson_module_needs_what_a_browser_lacks():
    absent = [
        "torch",
        "tokenizers",
        "safetensors",
        "jinja2",
        "huggingface_hub",
        "psutil",
        "nbformat",
        "uvicorn",
    ]
    modules = [name for name in MODULES if re.search(r"course\.(lesson|start)", name)]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_tests_import_nothing_from_the_benchmarks():
    names = (name for file in ROOT.glob("tests/**/*.py") for name in imports(ast.parse(file.read_bytes())))
    assert not [name for name in names if name.startswith("benchmarks")]
