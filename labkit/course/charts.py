"""How do the lessons' charts look? The title is the finding, and where it comes from goes beneath."""

import math
from collections.abc import Mapping, Sequence

from labkit.course.display import display, translated
from labkit.serving.usage import Usage
from labkit.views.svg import ACCENT, FAINT, INK, READ, RECOMPUTED, WIDTH, WRITTEN, Drawing, text_width

# Colour, width and dashes, so that series differ by more than colour.
STYLES = [(READ, 4, ""), (ACCENT, 3, "10 5"), (INK, 3, "2 4"), (WRITTEN, 3, "12 4 3 4")]
LEFT, RIGHT, TOP, BOTTOM = 80, 600, 72, 300
Series = Mapping[str, Sequence[float]]


def framed(title: str, source: str, height: float) -> Drawing:
    drawing = Drawing(height, translated(title))
    drawing.text(10, 26, drawing.description, 19, bold=True)
    drawing.text(10, height - 10, translated(source), 14, FAINT)
    return drawing


def lines(
    x: Sequence[float],
    series: Series,
    title: str,
    axes: tuple[str, str],
    source: str,
    bands: Mapping[str, Sequence[tuple[float, float]]] | None = None,
) -> Drawing:
    """`axes` names x and y. `bands` gives the low and high end of an interval for each point."""
    drawing = framed(title, source, 380)
    highs = [
        *(max(y) for y in series.values()),
        *(high for band in (bands or {}).values() for _, high in band),
    ]
    y_ticks = _ticks(0, max(highs), past_the_end=True)

    def at(across: float, up: float) -> tuple[float, float]:
        share = (across - x[0]) / max(x[-1] - x[0], 1e-9)
        return LEFT + share * (RIGHT - LEFT), BOTTOM - up / y_ticks[-1] * (BOTTOM - TOP)

    for tick in y_ticks:
        drawing.line([at(x[0], tick), at(x[-1], tick)], "#E4E4E4" if tick else INK)
        drawing.text(LEFT - 8, at(0, tick)[1] + 5, f"{tick:,.10g}", anchor="end")
    for tick in _ticks(x[0], x[-1]):
        drawing.text(at(tick, 0)[0], BOTTOM + 22, f"{tick:,.10g}", anchor="middle")
    drawing.text((LEFT + RIGHT) / 2, BOTTOM + 44, translated(axes[0]), colour=FAINT, anchor="middle")
    drawing.text(10, TOP - 18, translated(axes[1]), colour=FAINT)

    for row, ((name, y), style) in enumerate(zip(series.items(), STYLES, strict=False)):
        if bands:
            lows, tops = (
                [at(a, band[end]) for a, band in zip(x, bands[name], strict=True)] for end in (0, 1)
            )
            drawing.area(lows + tops[::-1], style[0])
        drawing.line([at(*point) for point in zip(x, y, strict=False)], *style)
        drawing.line([(RIGHT + 18, TOP + 10 + 34 * row), (RIGHT + 58, TOP + 10 + 34 * row)], *style)
        drawing.text(RIGHT + 66, TOP + 15 + 34 * row, translated(name))
    return drawing


def show_lines(x: Sequence[float], series: Series, title: str, axes: tuple[str, str], source: str) -> None:
    display(lines(x, series, title, axes, source))


def show_bars(values: Mapping[str, float], title: str, source: str, number: str = "{:,.0f}") -> None:
    drawing, left = _labelled_rows(list(values), title, source, 46)
    scale = (WIDTH - left - 110) / (max(values.values()) or 1)
    for row, value in enumerate(values.values()):
        drawing.rect(left, 46 + 30 * row, value * scale, 22, READ)
        drawing.text(left + value * scale + 8, 63 + 30 * row, number.format(value))
    drawing.description += f" ({', '.join(map(number.format, values.values()))})"
    display(drawing)


def show_strips(requests: Mapping[str, Usage] | Sequence[Usage], title: str, source: str) -> None:
    """Each request as a strip: what was read from the cache, written to it, and recomputed."""
    named = requests if isinstance(requests, Mapping) else {str(n): u for n, u in enumerate(requests, 1)}
    drawing, left = _labelled_rows(list(named), title, source, 72)
    drawing.strip_legend(left, 58, named.values())
    scale = (WIDTH - left - 190) / max(usage.prompt_tokens for usage in named.values())
    for row, usage in enumerate(named.values()):
        drawing.strip(left, 72 + 30 * row, 22, usage, scale)
        counts = translated("{read:,} of {total:,} read").format(
            read=usage.cached_tokens or 0, total=usage.prompt_tokens
        )
        drawing.text(left + usage.prompt_tokens * scale + 8, 89 + 30 * row, counts)
    drawing.description += f" ({', '.join(f'{u.cached_tokens}/{u.prompt_tokens}' for u in named.values())})"
    display(drawing)


def show_heat(change: Sequence[Sequence[float]], pieces: Sequence[str], title: str, source: str) -> None:
    """`change` is [layer, token]. The scale is logarithmic, so that a small change still shows."""
    width, height = 760 / len(pieces), min(44, 240 / len(change))
    bottom = 50 + height * len(change)
    drawing = framed(title, source, bottom + 100)
    for layer, row in enumerate(change, 1):
        y = bottom - layer * height
        if layer in (1, len(change)) or layer % 10 == 0:
            drawing.text(
                78, y + height / 2 + 5, translated("layer {number}").format(number=layer), anchor="end"
            )
        for place, moved in enumerate(row):
            drawing.rect(86 + place * width, y, width - 1, height - 0.5, _heat(moved))
    for place, piece in enumerate(pieces):
        stagger = 17 * (place % 2) if width < 45 else 0
        drawing.text(86 + (place + 0.5) * width, bottom + 18 + stagger, piece.strip(), anchor="middle")
    scale = {translated("unchanged"): _heat(0), "1%": _heat(0.01), "10%": _heat(0.1)}
    scale[translated("100% of the vector's length")] = _heat(1)
    drawing.legend(86, bottom + 64, scale)
    display(drawing)


def _heat(moved: float) -> str:
    if moved < 1e-4:  # below this is rounding
        return RECOMPUTED + "55"
    return f"{ACCENT}{round(255 * min(1, max(0.15, 1 + math.log10(moved) / 3))):02X}"


def _labelled_rows(names: Sequence[str], title: str, source: str, top: int) -> tuple[Drawing, float]:
    drawing, labels = framed(title, source, top + 30 * len(names) + 30), list(map(translated, names))
    left = 24 + max(map(text_width, labels))
    for row, label in enumerate(labels):
        drawing.text(left - 10, top + 17 + 30 * row, label, anchor="end")
    return drawing, left


def _ticks(low: float, high: float, past_the_end: bool = False) -> list[float]:
    """About five round numbers."""
    span = (high - low) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(size * power for size in (1, 2, 5, 10) if span / (size * power) <= 6)
    last = max(1, math.ceil(high / step)) if past_the_end else math.floor(high / step)
    return [n * step for n in range(math.ceil(low / step), last + 1)]
