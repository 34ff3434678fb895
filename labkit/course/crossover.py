"""When does shortening the history raise the bill? Turns of a fixed size, on an ideal cache, and a widget.

No agent runs here, so nothing is reread and nothing forgotten. Costs are in plain input tokens.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from labkit.course.charts import lines
from labkit.course.display import translated
from labkit.language import Verbatim, _
from labkit.prefix.matcher import common_prefix
from labkit.views.panel import Panel, Slider
from labkit.views.svg import Drawing

PREFIX, CALL, RESULT, PLACEHOLDER, SUMMARY = 5000, 160, 840, 10, 500  # tokens
KEEP, SUMMARY_KEEPS = 10, 2  # the results that masking leaves whole, and the turns that a summary does
OUTPUT_PRICE = 5
MOST_TURNS, WINDOW = 120, 200_000


def bills(
    turns: int = 40, read: float = 0.1, write: float = 1.25, window: int = WINDOW, batch: int = 20
) -> dict[str, list[float]]:
    """Each strategy's running total, for as long as its requests fit the window."""

    def running(usage: np.ndarray) -> list[float]:
        cached, written, output, peak = usage[:turns].T
        fitting = np.logical_and.accumulate(peak <= window)
        return np.cumsum(cached * read + written * write + output * OUTPUT_PRICE)[fitting].tolist()

    return {
        "keep everything": running(_usage(MOST_TURNS, np.inf)),  # a batch that never fills
        "mask every turn": running(_usage(1, np.inf)),
        "mask in batches": running(_usage(batch, np.inf)),
        "summarise at 75%": running(_usage(MOST_TURNS, 0.75 * window)),
    }


@lru_cache(maxsize=256)
def _usage(batch: int, summarise_at: float) -> np.ndarray:
    """For each turn: tokens read from the cache, written to it and generated, and the longest prompt."""
    usage, previous = np.zeros((MOST_TURNS, 4)), np.empty(0)
    for turn, segments, output in _requests(batch, summarise_at):
        written_in, sizes = np.array(segments).T
        ids = written_in * 10_000 + sizes  # a segment matches whole or not at all
        cached, previous = sizes[: common_prefix(previous, ids)].sum(), ids
        usage[turn, :3] += cached, sizes.sum() - cached, output
        usage[turn, 3] = max(usage[turn, 3], sizes.sum())
    return usage


def _requests(batch: int, summarise_at: float) -> Iterator[tuple[int, list[tuple[int, int]], int]]:
    """Each is its turn, its segments (the turn that wrote it, and its tokens) and any summary it asks for."""
    history = [(0, PREFIX)]
    for turn in range(MOST_TURNS):
        masked = max(0, turn - KEEP) // batch * batch
        history = [(t, PLACEHOLDER if size == RESULT and t < masked else size) for t, size in history]
        if sum(size for _turn, size in history) > summarise_at:
            yield turn, history[: -2 * SUMMARY_KEEPS], SUMMARY
            history = [(0, PREFIX), (turn, SUMMARY), *history[-2 * SUMMARY_KEEPS :]]
        yield turn, history, 0
        history = [*history, (turn, CALL), (turn, RESULT)]


def crossover_panel() -> Panel:
    def draw(read_percent: int, turns: int, window: int, batch: int, write_percent: int) -> Drawing:
        totals = bills(turns, read_percent / 100, write_percent / 100, window, batch)
        finished = {name: total[-1] for name, total in totals.items() if len(total) == turns}
        title = _("Cheapest: {name}").format(name=translated(min(finished, key=finished.__getitem__)))
        series = {}
        for name, total in totals.items():
            end = f"{total[-1] / 1000:,.0f}" if name in finished else _("overflows")
            series[Verbatim(f"{translated(name)}: {end}")] = [0, *(tokens / 1000 for tokens in total)]
        axes = ("turn", "bill so far, in thousands of plain input tokens")
        source = "simulated: an ideal prefix cache, 1,000 tokens a turn, no rereads"
        return lines(range(turns + 1), series, Verbatim(title), axes, source)  # type: ignore[arg-type]

    controls = {
        "read_percent": Slider(_("Read price, %"), 10, 0, 100),
        "turns": Slider(_("Turns"), 40, 5, MOST_TURNS),
        "window": Slider(_("Window"), WINDOW, 16_000, WINDOW, 500),
    }
    folded = {
        "batch": Slider(_("Batch"), 20, 1, 60),
        "write_percent": Slider(_("Write price, %"), 125, 100, 200, 5),
    }
    return Panel(draw, controls, folded)
