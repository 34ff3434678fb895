"""How are tables and source code shown? As plain text, which reads anywhere and which the tests compare."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import ipywidgets
from IPython.display import Markdown, display

from labkit.views.svg import columns

T = TypeVar("T")


def table(rows: Iterable[Mapping[str, Any]], caption: str = "") -> None:
    """The caption should say what kind of evidence this is. Text is aligned left, and numbers right."""
    records = list(rows)
    names = list(records[0]) if records else []
    cells = [names, *([_shown(record[name]) for name in names] for record in records)]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    numeric = [
        all(cell[:1] in "0123456789$-+?" for cell in column[1:]) for column in zip(*cells, strict=True)
    ]
    if caption:
        print(caption)
    for row in cells:
        gaps = [" " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)
        )
        print("   ".join(padded).rstrip())


def source(*things: Any) -> Markdown:
    """The library's own code, so that what a lesson shows cannot drift from what runs."""
    return Markdown(
        "```python\n" + "\n\n".join(textwrap.dedent(inspect.getsource(t)) for t in things) + "```"
    )


def progress(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """A bar for a lesson's slow cell. Unlike tqdm's, it leaves no timings in the stored output."""
    bar = ipywidgets.IntProgress(max=total, description=description, style={"description_width": "initial"})
    display(bar._repr_mimebundle_() | {"text/plain": f"[progress] {description}"}, raw=True)
    for item in items:
        yield item
        bar.value += 1


def _shown(value: Any) -> str:
    if value is None:
        return "?"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        f"{value:,}"
        if isinstance(value, int)
        else f"{value:,.2f}"
        if isinstance(value, float)
        else str(value)
    )
