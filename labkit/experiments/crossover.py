"""When does shortening the history raise the bill? Turns of a fixed size, replayed through the prefix cache.

No agent runs here, so nothing is reread and nothing forgotten. The cache is ideal: it hits at any token, and
never expires. Costs are in plain input tokens.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from labkit.errors import LabkitError
from labkit.prefix.cache import PrefixCache

PREFIX, CALL, RESULT, PLACEHOLDER, SUMMARY = 5000, 160, 840, 10, 500  # tokens
KEEP = 10  # results that masking leaves whole
SUMMARY_KEEPS = 2  # turns that a summary leaves whole
OUTPUT_PRICE = 5
MOST_TURNS = 120

Segment = tuple[int, int]  # the turn that wrote it, and its tokens
Request = tuple[int, list[Segment], int]  # its turn, its prompt, and the tokens of summary that it asks for


@dataclass(frozen=True)
class Bill:
    by_turn: list[float]  # the running total, as far as the requests fit the window
    finished: bool


def bills(
    turns: int = 40, read: float = 0.1, write: float = 1.25, window: int = 200_000, batch: int = 20
) -> dict[str, Bill]:
    if not (1 <= turns <= MOST_TURNS and batch >= 1 and window >= 12_000):
        raise LabkitError(
            f"Use 1 to {MOST_TURNS} turns, a batch of 1 or more, and a window of 12,000 or more."
        )

    def bill(usage: np.ndarray) -> Bill:
        cached, written, output, peak = usage[:turns].T
        fitting = int(np.logical_and.accumulate(peak <= window).sum())
        total = np.cumsum(cached * read + written * write + output * OUTPUT_PRICE)
        return Bill(total[:fitting].tolist(), fitting == turns)

    return {
        "keep everything": bill(_masking(batch=MOST_TURNS)),  # a batch that never fills
        "mask every turn": bill(_masking(batch=1)),
        "mask in batches": bill(_masking(batch)),
        "summarise at 75%": bill(_summarising(window)),
    }


def cheapest(by_strategy: dict[str, Bill]) -> str | None:
    """Of those that fit. A tie goes to the simpler."""
    totals = {name: bill.by_turn[-1] for name, bill in by_strategy.items() if bill.finished}
    return min(totals, key=totals.__getitem__, default=None)


@lru_cache(maxsize=256)
def _masking(batch: int) -> np.ndarray:
    def prompt(turn: int) -> list[Segment]:
        masked = max(0, turn - KEEP) // batch * batch
        steps = ((t, size) for t in range(turn) for size in (CALL, PLACEHOLDER if t < masked else RESULT))
        return [(0, PREFIX), *steps]

    return _replay((turn, prompt(turn), 0) for turn in range(MOST_TURNS))


@lru_cache(maxsize=256)
def _summarising(window: int) -> np.ndarray:
    def requests() -> Iterator[Request]:
        prompt = [(0, PREFIX)]
        for turn in range(MOST_TURNS):
            if sum(size for _, size in prompt) > 0.75 * window:
                yield turn, prompt[: -2 * SUMMARY_KEEPS], SUMMARY
                prompt = [(0, PREFIX), (turn, SUMMARY), *prompt[-2 * SUMMARY_KEEPS :]]
            yield turn, prompt, 0
            prompt = [*prompt, (turn, CALL), (turn, RESULT)]

    return _replay(requests())


def _replay(requests: Iterable[Request]) -> np.ndarray:
    """For each turn: tokens read from the cache, written to it and generated, and the longest prompt."""
    cache, usage = PrefixCache(), np.zeros((MOST_TURNS, 4))
    for turn, prompt, output in requests:
        # Segments match whole or not at all, so one number can stand for all of a segment's tokens.
        written_in, sizes = np.array(prompt).T
        ids = written_in * 10_000 + sizes
        cached = sizes[: cache.match(ids).length].sum()
        cache.store(ids)
        usage[turn, :3] += cached, sizes.sum() - cached, output
        usage[turn, 3] = max(usage[turn, 3], sizes.sum())
    return usage
