"""Is a learner's piece right? It is tried on seeded cases, smallest first, beside the lesson's solution."""

import copy
import inspect
import io
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.language import _

MOST_LINES = 300_000  # of the learner's code, run for one case: past this it is a loop with no end
SHOWN_CHARACTERS = 500


class Mistake(Exception):
    """Raised by an exercise's `observe` when the answer goes against the task's words."""


class Observed(dict[str, Any]):
    """Several things that `observe` saw, each under words that tell the learner what it is."""


class _Endless(BaseException):
    """Not an Exception, so that the learner's own `except` cannot swallow it."""


@dataclass(frozen=True)
class Exercise:
    # Named inputs for a case of this size, which runs from 1 to `sizes`.
    case: Callable[[random.Random, int], dict[str, Any]]
    # What a piece does with them. This is compared with the solution's, so it holds only what the task fixes.
    observe: Callable[..., Any] = lambda piece, **inputs: piece(*inputs.values())
    # A likely mistake in words: the edit of the solution that makes it.
    mistakes: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    read_only: Sequence[str] = ()  # inputs that an experiment goes on using after the call
    sizes: int = 8
    cases_of_a_size: int = 12

    def cases(self, seed: int = 0) -> list[dict[str, Any]]:
        rng = random.Random(seed)
        sizes = (size for size in range(1, self.sizes + 1) for _n in range(self.cases_of_a_size))
        return [self.case(rng, size) for size in sizes]


@dataclass(frozen=True)
class Behaviour:
    """What a piece did in one case."""

    value: Any = None
    problem: str = ""
    printed: str = ""


def define(source: str, name: str) -> Any:
    """As a notebook would run it."""
    namespace = {"__name__": "__main__"}
    exec(compile(source, f"<{name}>", "exec"), namespace)
    return namespace[name]


def fault(exercise: Exercise, piece: Any, solution: str, name: str, seed: int = 0) -> str | None:
    """What is wrong with `piece`, in words for the learner, or None. A stub raises NotImplementedError."""
    ours, cases = define(solution, name), exercise.cases(seed)
    if problem := _misfit(piece, ours, name):
        return problem
    for case in cases:
        got = _try(exercise, piece, case)
        expected = exercise.observe(ours, **copy.deepcopy(case)) if got.value is not None else None
        if got.problem or not _same(got.value, expected):
            lines = [_named_mistake(exercise, piece, solution, name, cases), got.problem]
            lines += [f"{given} = {_shown(value)}" for given, value in case.items() if given != "seed"]
            lines += [] if got.problem else _contrast(expected, got.value)
            lines += (
                [_("It printed: {text}").format(text=got.printed[:SHOWN_CHARACTERS])] if got.printed else []
            )
            return "\n".join(filter(None, lines))
    return None


def _misfit(piece: Any, ours: Any, name: str) -> str | None:
    """Whether it can be called as ours is."""
    pairs = {name: (piece, ours)}
    if inspect.isclass(ours):
        public = (method for method in vars(ours) if not method.startswith("_"))
        pairs |= {method: (getattr(piece, method, None), getattr(ours, method)) for method in public}
    for called, (theirs, wanted) in pairs.items():
        signature = inspect.signature(wanted)
        try:
            inspect.signature(theirs).bind(*signature.parameters)
        except (TypeError, ValueError):
            return _("It must be possible to call {call}.").format(call=f"{called}{signature}")
    return None


def _try(exercise: Exercise, piece: Any, case: dict[str, Any]) -> Behaviour:
    returned: list[Any] = []

    def watched(*arguments: Any) -> Any:
        returned.append(result := piece(*arguments))
        if result is None:
            raise Mistake(_("It returns nothing. Is a `return` missing?"))
        return list(result) if isinstance(result, Iterator) else result

    with redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            with _line_limit():
                value = exercise.observe(watched, **(given := copy.deepcopy(case)))
            if changed := [name for name in exercise.read_only if not _same(given[name], case[name])]:
                raise Mistake(
                    _("It changes `{name}`, which the caller still needs. Use a copy.").format(
                        name=changed[0]
                    )
                )
            return Behaviour(value, "", printed.getvalue())
        except NotImplementedError:
            raise
        except _Endless:
            problem = _("It does not finish. Does every loop end?")
        except (Mistake, LabkitError) as mistake:
            problem = str(mistake)
        except Exception as error:
            problem = _blame(error, returned)
    return Behaviour(None, problem, printed.getvalue())


def _blame(error: Exception, returned: list[Any]) -> str:
    theirs = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_learners(frame)]
    if not theirs:  # our own code tripped over the result
        for made in returned:
            if hidden := [
                name
                for name in getattr(made, "__dict__", ())
                if inspect.isfunction(getattr(type(made), name, None))
            ]:
                return _("`self.{name} = ...` hides the method `{name}`. Use another name.").format(
                    name=hidden[0]
                )
        return _("The result does not have the form that the task asks for: {value}").format(
            value=_shown(returned[-1:] and returned[-1])
        )
    said = f"{type(error).__name__}: {error}".split("\n")[0]
    return _("Line {line} of your cell raised {error}").format(line=theirs[-1][1], error=said)


def _is_learners(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"


@contextmanager
def _line_limit() -> Iterator[None]:
    """A kernel in a browser cannot be interrupted, so the check itself must stop an endless loop."""
    lines, earlier = 0, sys.gettrace()

    def count(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal lines
        if (lines := lines + 1) > MOST_LINES:
            raise _Endless
        return count

    sys.settrace(lambda frame, event, argument: count if _is_learners(frame) else None)
    try:
        yield
    finally:
        sys.settrace(earlier)


def _named_mistake(
    exercise: Exercise, piece: Any, solution: str, name: str, cases: list[dict[str, Any]]
) -> str:
    """A mistake is named only if it gives the learner's very results, in every case."""
    for words, edit in exercise.mistakes.items():
        wrong = define(solution.replace(*edit), name)
        pairs = ((_try(exercise, piece, case), _try(exercise, wrong, case)) for case in cases)
        if all(not (a.problem or b.problem) and _same(a.value, b.value) for a, b in pairs):
            return words
    return ""


def _same(got: Any, expected: Any) -> bool:
    """A list, a tuple and an array with the same items are the same, and numbers may differ by rounding."""
    if isinstance(expected, dict):
        return (
            isinstance(got, Mapping)
            and got.keys() == expected.keys()
            and all(_same(got[k], expected[k]) for k in got)
        )
    if isinstance(expected, np.ndarray | float):
        try:
            return np.shape(got) == np.shape(expected) and np.allclose(
                got, expected, 1e-4, 1e-6, equal_nan=True
            )
        except (TypeError, ValueError):
            return False
    if isinstance(expected, list | tuple):
        return _is_series(got) and len(got) == len(expected) and all(map(_same, got, expected))
    return not getattr(got, "ndim", 0) and bool(got == expected)


def _contrast(expected: Any, got: Any) -> list[str]:
    """If the two would look alike or be too long, only the first place where they differ."""
    where = []
    if isinstance(expected, Observed):
        label = next(label for label in expected if not _same(got[label], expected[label]))
        where, expected, got = [label], expected[label], got[label]
    while _is_series(expected) and _is_series(got) and len(got) == len(expected):
        if len(text := _shown(expected)) < 150 and text != _shown(got):
            break
        index = next(index for index in range(len(got)) if not _same(got[index], expected[index]))
        where, expected, got = [*where, f"[{index}]"], expected[index], got[index]
    lines = [_("The first difference is in: {place}").format(place=" ".join(where))] if where else []
    return [
        *lines,
        _("Expected: {value}").format(value=_shown(expected)),
        _("Got: {value}").format(value=_shown(got)),
    ]


def _is_series(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        text = f"{np.round(value, 3).tolist() if value.dtype.kind == 'f' else value.tolist()}"
        text = f"array {list(value.shape)} {text}"
    else:
        text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]} ..."
