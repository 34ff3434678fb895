"""Where do two prompts first differ? Everything before that point can be reused, and nothing after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def common_prefix(a: Sequence[int] | np.ndarray, b: Sequence[int] | np.ndarray) -> int:
    """How many leading tokens are equal."""
    length = min(len(a), len(b))
    if length == 0:
        return 0
    differs = np.not_equal(a[:length], b[:length])
    first = int(differs.argmax())
    return first if differs[first] else length


@dataclass(frozen=True)
class TextDifference:
    index: int  # in characters
    before: str  # the last few characters that both texts share
    old: str
    new: str


def first_difference(old: str, new: str, context: int = 40) -> TextDifference | None:
    """None when `new` only appends to `old`."""
    if new.startswith(old):
        return None
    index = common_prefix(_code_points(old), _code_points(new))
    after = slice(index, index + context)
    return TextDifference(index, old[max(0, index - context) : index], old[after], new[after])


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
