"""How do the lessons' static charts look? One style, which tells series apart by more than colour."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from labkit.views.svg import ACCENT, FAINT, INK, READ, WRITTEN

STYLES = [
    (READ, "o", "-"),
    (ACCENT, "s", "--"),
    (INK, "^", ":"),
    (WRITTEN, "D", "-."),
    ("#009E73", "v", "-"),
    (FAINT, "x", "--"),
    ("#CC79A7", "P", ":"),
]


def axes(title: str, x_label: str = "", y_label: str = "", height: float = 3.2) -> Axes:
    """The title should say what kind of evidence this is: measured, simulated, recorded or quoted."""
    _, ax = plt.subplots(figsize=(7.5, height), dpi=90, layout="constrained")
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.set_title(title, loc="left", fontsize=11, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def lines(
    x: Sequence[float],
    series: Mapping[str, Sequence[float]],
    title: str,
    x_label: str,
    y_label: str,
    bands: Mapping[str, Sequence[tuple[float, float]]] | None = None,
) -> None:
    """`bands` gives the low and high end of an error bar for each point of a series."""
    ax = axes(title, x_label, y_label)
    for (label, y), (colour, marker, dash) in zip(series.items(), cycle(STYLES)):
        every = max(1, len(x) // 12)
        ax.plot(x, y, label=label, color=colour, marker=marker, linestyle=dash, markevery=every)
        if bands:
            low, high = zip(*bands[label], strict=True)
            ax.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def bars(values: Mapping[str, float], title: str, x_label: str, number: str = "{:,.0f}") -> None:
    ax = axes(title, x_label, height=1 + 0.35 * len(values))
    ax.bar_label(ax.barh(list(values), list(values.values()), color=READ), fmt=number, padding=3)
    ax.invert_yaxis()
    ax.margins(x=0.12)
    plt.show()
