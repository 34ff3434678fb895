"""At which prices, lengths and windows is it cheapest to keep everything? The widget of lesson 9."""

import ipywidgets

from labkit.experiments.crossover import MOST_TURNS, bills, cheapest
from labkit.views.panel import Panel, slider
from labkit.views.svg import ACCENT, FAINT, INK, READ, WRITTEN, Drawing

STYLES = [(READ, 5, ""), (ACCENT, 3, "10 5"), (INK, 3, "2 4"), (WRITTEN, 3, "12 4 3 4")]
LEFT, RIGHT, TOP, BOTTOM = 80, 520, 90, 320


def draw_crossover(read_percent: int, turns: int, window: int, batch: int, write_percent: int) -> Drawing:
    results = bills(turns, read_percent / 100, write_percent / 100, window, batch)
    winner = cheapest(results)
    headline = f"Cheapest: {winner}" if winner else "Nothing fits this window"
    drawing = Drawing(375, f"{headline}, over {turns} turns with cached tokens at {read_percent}%")
    drawing.text(10, 24, drawing.description, size=18, bold=True)
    drawing.text(10, 48, "simulated: an ideal prefix cache, 1,000 tokens a turn, no rereads", colour=FAINT)
    drawing.text(10, 74, "bill so far, in thousands of plain input tokens", colour=FAINT)

    highest = max(bill.by_turn[-1] for bill in results.values())
    drawing.line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)])
    for share in (0, 0.5, 1):
        drawing.text(
            LEFT - 8, BOTTOM - share * (BOTTOM - TOP) + 5, f"{share * highest / 1000:,.0f}", anchor="end"
        )
        drawing.text(LEFT + share * (RIGHT - LEFT), BOTTOM + 20, f"{share * turns:g}", anchor="middle")
    drawing.text((LEFT + RIGHT) / 2, BOTTOM + 44, "turn", anchor="middle")

    baseline = results["keep everything"]
    for row, ((name, bill), style) in enumerate(zip(results.items(), STYLES, strict=True)):
        points = [
            (LEFT + turn / turns * (RIGHT - LEFT), BOTTOM - total / highest * (BOTTOM - TOP))
            for turn, total in enumerate([0, *bill.by_turn])
        ]
        drawing.line(points, *style)
        outcome = f"{bill.by_turn[-1] / 1000:,.0f}"
        if not bill.finished:
            drawing.text(points[-1][0], points[-1][1] + 9, "×", size=28, anchor="middle", bold=True)
            outcome = f"× overflows at turn {len(bill.by_turn) + 1}"
        elif baseline.finished and bill is not baseline:
            outcome += f", or {bill.by_turn[-1] / baseline.by_turn[-1]:.2f} of keeping all"
        y = TOP + 15 + 58 * row
        drawing.line([(550, y - 5), (595, y - 5)], *style)
        drawing.text(605, y, name, size=16, bold=name == winner)
        drawing.text(605, y + 21, outcome, colour=FAINT)
    return drawing


def crossover_panel() -> Panel:
    controls: dict[str, ipywidgets.ValueWidget] = {
        "read_percent": slider("cache read price, %", 10, 0, 100),
        "turns": slider("turns", 40, 2, MOST_TURNS),
        "window": slider("window", 128_000, 16_000, 200_000, 4000),
        "batch": slider("batch size", 20, 1, 60),
    }
    return Panel(
        draw_crossover, controls, {"write_percent": slider("cache write price, %", 125, 100, 200, 5)}
    )
