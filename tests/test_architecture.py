import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOP_DOWN = [
    "cli",
    "commands",
    "course",
    "views",
    "experiments",
    "agent",
    "audit",
    "serving",
    "model",
    "prompt",
    "prefix",
    "files",
    "errors",
    "paths",
]


def test_imports_point_down():
    upward = []
    for file in (ROOT / "labkit").glob("*/**/*.py"):
        room = file.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "labkit":
                imported = [*node.module.split("."), "cli"][1]  # the package's own front door is at the top
                if TOP_DOWN.index(imported) < TOP_DOWN.index(room):
                    upward.append(f"{file.name} imports {node.module}")
    assert upward == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_manual_links_to_files_that_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
