"""Whose code does an experiment run? The learner's once it has passed its check, and otherwise ours.

Ours is the solution that the lesson shows. Theirs is kept in `my_pieces/`, so that later lessons can use it.
"""

import ast
import dis
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from io import StringIO
from pathlib import Path
from types import CodeType
from typing import Any

from labkit.course.exercises import Exercise, define, fault
from labkit.errors import LabkitError
from labkit.files import replace_file
from labkit.language import _
from labkit.paths import NOTEBOOKS

FOLDER = Path("my_pieces")
_checked: dict[str, Any] = {}  # in this kernel: the piece if it passed, None if it failed


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str

    def __repr__(self) -> str:
        return self.text


def check(name: str, piece: Any) -> Verdict:
    """Never raises for a wrong answer, so Run All goes on."""
    try:
        problem = fault(exercise(name), piece, solutions()[name][1], name)
    except NotImplementedError:
        _checked.pop(name, None)
        return Verdict(False, _("· not attempted"))
    _checked[name] = None if problem else piece
    if problem:
        return Verdict(False, "\n  ".join([_("✗ not yet"), *problem.split("\n")]))
    with suppress(OSError):  # it still works in this kernel
        if source := _source_of(name):
            replace_file(FOLDER / f"{name}.py", source.encode())
    return Verdict(True, _("✓ passed"))


def yours(*names: str) -> Any:
    """The piece, or a tuple of the pieces, with a line that says whose they are."""
    theirs = {name: _checked[name] if name in _checked else _saved(name) for name in names}
    if used := [name for name in names if theirs[name]]:
        print(_("Running your {names}.").format(names=", ".join(used)))
    if missing := [name for name in names if not theirs[name]]:
        print(_("Running our {names}, until yours passes its check.").format(names=", ".join(missing)))
    pieces = tuple(theirs[name] or ours(name) for name in names)
    return pieces if len(pieces) > 1 else pieces[0]


def ours(name: str) -> Any:
    return define(solutions()[name][1], name)


def exercise(name: str) -> Exercise:
    if name not in solutions():
        raise LabkitError(f"No exercise is called {name!r}.")
    return import_module(f"labkit.course.lesson{solutions()[name][0]}").EXERCISES[name]


@cache
def solutions() -> dict[str, tuple[str, str]]:
    """For each piece, its lesson's number and the last block of code in its help cell."""
    return {
        cell["id"].removesuffix("-help"): (
            file.name[:2],
            "".join(cell["source"]).split("```python\n")[-1].split("```")[0],
        )
        for file in sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))
        for cell in json.loads(file.read_bytes())["cells"]
        if cell["id"].endswith("-help")
    }


def _saved(name: str) -> Any:
    """It is checked again, since the file or the exercise may have changed."""
    with suppress(Exception), redirect_stdout(StringIO()):
        return _passing(name, (FOLDER / f"{name}.py").read_text(encoding="utf-8-sig"))
    return None


@cache
def _passing(name: str, source: str) -> Any:
    piece = define(source, name)
    return None if fault(exercise(name), piece, solutions()[name][1], name) else piece


def _source_of(name: str) -> str:
    """The statement that last defined `name` in this kernel, and those that define the names it uses."""
    statements: list[tuple[ast.stmt, str]] = []
    for cell in getattr(sys.modules["__main__"], "In", []):
        with suppress(SyntaxError):
            statements += [(node, cell) for node in ast.parse(cell).body]
    latest = {bound: place for place, (node, _cell) in enumerate(statements) for bound in _binds(node)}
    needed, waiting = set(), [name]
    while waiting:
        if (place := latest.get(waiting.pop())) is not None and place not in needed:
            needed.add(place)
            waiting += _globals_in(compile(ast.Module([statements[place][0]], []), name, "exec"))

    def text(node: ast.stmt, cell: str) -> str:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return "\n".join(cell.split("\n")[first - 1 : node.end_lineno]) + "\n"

    return "\n\n".join(text(*statements[place]) for place in sorted(needed))


def _binds(node: ast.stmt) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            yield node.name
        case ast.Import() | ast.ImportFrom():
            yield from ((alias.asname or alias.name).partition(".")[0] for alias in node.names)
        case ast.Assign() | ast.AnnAssign():
            yield from (
                n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_in(inner)
