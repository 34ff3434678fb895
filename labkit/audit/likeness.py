"""Do two texts share a long stretch, wherever it stands in each? A prefix cache cannot tell; the audit must.

Landmarks find the few earlier texts worth comparing, however many a log holds. Samples then measure.
"""

from array import array
from collections.abc import Sequence

import numpy as np

LANDMARK_BYTES = 64
MOST_LANDMARKS = 16
SHORTEST_STRETCH = 256  # bytes for each landmark
LONGEST_SEARCHED = 2**18  # bytes, taken from both ends
MOST_SAMPLES = 32
SAMPLE_BYTES = 96  # too long to recur by chance, even in a form letter

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def landmarks(text: bytes, with_ends: bool = False) -> Sequence[int]:
    """Hashes of a few short passages, chosen by their content so that moving the text does not change them.

    In each stretch, the passage starts where the next eight bytes scramble to the smallest number.
    """
    if len(text) > LONGEST_SEARCHED:
        text = text[: LONGEST_SEARCHED // 2] + text[-LONGEST_SEARCHED // 2 :]
    marks = [hash(text[:32]), hash(text[-32:])] if with_ends else []
    if (count := min(MOST_LANDMARKS, len(text) // SHORTEST_STRETCH)) > 1:
        stretch = (len(text) - LANDMARK_BYTES) // count
        words = np.ndarray((count, stretch), np.uint64, text, strides=(stretch, 1))
        for index, offset in enumerate((words * _SCRAMBLE).argmin(axis=1).tolist()):
            start = index * stretch + offset
            marks.append(hash(text[start : start + LANDMARK_BYTES]))
    return array("q", marks) if marks else ()


def share_found(text: bytes, other: bytes) -> float:
    """The share of `text` that also occurs in `other`, judged by evenly spread samples."""
    width = min(SAMPLE_BYTES, max(8, len(text) // 8))
    stride = max(width, len(text) // MOST_SAMPLES)
    starts = range((stride - width) // 2, len(text), stride)
    return sum(text[start : start + width] in other for start in starts) / max(1, len(starts))


def alike(one: bytes, other: bytes) -> bool:
    return share_found(*sorted((one, other), key=len)) >= 0.5
