"""Is a learner's answer right, and if not, which mistake is it?

An exercise is a function that tries the learner's work and raises Mistake. They live in `course/checks/`,
one module for each lesson, so that a notebook does not show its answers.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


class Mistake(Exception):
    """Its message names the likely cause, not only the symptom."""


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "not attempted", "not yet"]
    detail: str = ""

    def __repr__(self) -> str:
        mark = {"passed": "✓", "not attempted": "·", "not yet": "✗"}[self.status]
        return f"{mark} {self.status}" + (f": {self.detail}" if self.detail else "")


def exercise(trial: Callable[[Any], str | None]) -> Callable[[Any], Verdict]:
    """Turn a trial into a check that never stops Run All. A stub is `...`, or raises NotImplementedError."""

    def check(answer: Any) -> Verdict:
        if answer is ...:
            return Verdict("not attempted")
        try:
            return Verdict("passed", trial(answer) or "")
        except NotImplementedError:
            return Verdict("not attempted")
        except Mistake as mistake:
            return Verdict("not yet", str(mistake))
        except Exception as error:
            return Verdict("not yet", f"trying your answer raised {type(error).__name__}: {error}")

    return check


def name_the_mistake(got: Any, right: Any, mistakes: Mapping[str, Any]) -> None:
    """Pass if `got` is `right`. Otherwise say which known mistake gives that very result, if one does."""

    def matches(expected: Any) -> bool:
        return np.shape(got) == np.shape(expected) and np.allclose(got, expected, rtol=1e-4)

    if got is None:
        raise Mistake("your function returns nothing")
    if not matches(right):
        unknown = f"expected {np.round(right, 2)}, got {np.round(got, 2)}"
        raise Mistake(next((cause for cause, result in mistakes.items() if matches(result)), unknown))


def reveal(guess: Any, actual: Any, unit: str = "") -> None:
    """Show a prediction beside the result."""

    def shown(value: Any) -> str:
        number = isinstance(value, int | float) and not isinstance(value, bool)
        return f"{value:,} {unit}".strip() if number else str(value)

    print(f"Your prediction: {'none made' if guess is ... else shown(guess)}. Result: {shown(actual)}.")
