"""How does a lesson show text, tables and progress? In the learner's language, with plain text beside it."""

import inspect
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping
from html import escape
from typing import Any, TypeVar

from labkit.language import Verbatim, _
from labkit.views.svg import columns

T = TypeVar("T")


def translated(text: str) -> str:
    """Data is left as it is, and so is a number with its unit."""
    return text if isinstance(text, Verbatim) or not re.search("[A-Za-z]{3}", text) else _(text)


def display(thing: Any, **options: Any) -> Any:
    from IPython.display import display  # a command that uses this room should not wait for IPython

    return display(thing, **options)


def say(sentence: str, **values: Any) -> None:
    """`print`, for a sentence with `{placeholders}`."""
    print(translated(sentence).format(**values))


def reveal(guess: Any, actual: Any) -> None:
    """Show a prediction beside the result."""
    if guess is not ...:
        say("Your prediction: {guess}", guess=_shown(guess))
    say("Result: {actual}", actual=_shown(actual))


def show_table(rows: Iterable[Mapping[str, Any]], source: str = "") -> None:
    """`source` says what kind of evidence this is: measured, simulated, recorded or quoted."""
    records = list(rows)
    names = list(records[0]) if records else []
    cells = [list(map(translated, names)), *([_shown(record[name]) for name in names] for record in records)]
    sides = [
        "right" if all(c[:1] in "0123456789$-+?" for c in column[1:]) else "left"
        for column in zip(*cells, strict=True)
    ]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]

    def as_text(row: list[str]) -> str:
        gaps = (" " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (g + c if side == "right" else c + g for c, g, side in zip(row, gaps, sides, strict=True))
        return "   ".join(padded).rstrip()

    def as_html(row: list[str], tag: str = "td") -> str:
        each = (f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(row, sides, strict=True))
        return f"<tr>{''.join(each)}</tr>"

    text = "\n".join([*map(as_text, cells), translated(source)]).rstrip()
    if not _in_notebook():
        print(text)
        return
    # The class keeps two dollar signs from being typeset as a formula.
    table = f"<thead>{as_html(cells[0], 'th')}</thead><tbody>{''.join(map(as_html, cells[1:]))}</tbody>"
    html = (
        '<div class="mathjax_ignore tex2jax_ignore" style="overflow-x:auto">'
        f'<table style="font-size:14px;margin:0 0 4px">{table}</table>'
        f"<small>{escape(translated(source))}</small></div>"
    )
    display({"text/html": html, "text/plain": text}, raw=True)


def show_source(*things: Any) -> None:
    """The library's own code, so that what a lesson shows cannot drift from what runs."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    display({"text/markdown": f"```python\n{code}```", "text/plain": code}, raw=True)


def progress(items: Collection[T], description: str) -> Iterator[T]:
    """A bar that goes away when the work is done. It is no widget, so a saved notebook keeps no dead one."""
    if not _in_notebook():
        from tqdm import tqdm

        yield from tqdm(items, translated(description), leave=False, disable=None)
        return

    def bar(done: int) -> dict[str, str]:
        html = f'<progress max="{len(items)}" value="{done}"></progress> {escape(translated(description))}'
        return {"text/html": html if done < len(items) else "", "text/plain": ""}

    shown = display(bar(0), raw=True, display_id=True)
    for done, item in enumerate(items, 1):
        yield item
        if done % (1 + len(items) // 50) == 0 or done == len(items):
            shown.update(bar(done), raw=True)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def _shown(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value  # a NumPy number
    match value:
        case None:
            return "?"
        case bool():
            return _("yes") if value else _("no")
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.2f}"
        case str():
            return translated(value)
        case list():
            return ", ".join(map(_shown, value))
    return str(value)
