"""How does one function become both a widget and a stored figure?"""

import re
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

import ipywidgets

from labkit.errors import LabkitError
from labkit.language import _
from labkit.views.svg import ACCENT, Drawing

Controls = dict[str, Any]  # widgets with a `value`
STYLE = {"description_width": "initial"}


class Panel:
    """Calls `draw` with each control's value, by name, whenever one changes.

    Its output holds the live widget and the first drawing, so a page without a kernel still shows a figure.
    """

    def __init__(
        self, draw: Callable[..., Drawing], controls: Controls, folded: Controls | None = None
    ) -> None:
        self.draw, self.controls = draw, controls | (folded or {})
        self.picture, self.message = ipywidgets.HTML(), ipywidgets.HTML()
        # All controls are above the picture, so that its totals stay on the screen while one is used.
        more = [ipywidgets.Accordion([_row(folded)], titles=[_("More controls")])] if folded else []
        self.widget = ipywidgets.VBox([_row(controls), *more, self.message, self.picture])
        self.widget.add_class("labkit-panel")
        for control in self.controls.values():
            control.observe(self.redraw, "value")
        self.redraw()

    def redraw(self, change: Any = None) -> None:
        """Bad input leaves the last picture in place, so the page does not jump."""
        try:
            self.figure = self.draw(**{name: control.value for name, control in self.controls.items()})
            self.picture.value, self.message.value = self.figure._repr_svg_(), ""
        except LabkitError as error:
            self.message.value = f'<b style="color:{ACCENT}">{escape(str(error))}</b>'
        self.message.layout.display = None if self.message.value else "none"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        stored = {"image/svg+xml": self.figure._repr_svg_(), "text/plain": repr(self.figure)}
        return self.widget._repr_mimebundle_() | stored


class Slider(ipywidgets.IntSlider):
    """Its number can be typed as people write it. The usual readout takes 12,500 for 12."""

    def __init__(self, description: str, value: int, low: int, high: int, step: int = 1) -> None:
        layout = {"width": "auto", "min_width": "210px"}
        super().__init__(
            value, low, high, step, description=description, readout=False, style=STYLE, layout=layout
        )
        self.box = ipywidgets.Text(f"{value:,}", continuous_update=False, layout={"width": "72px"})
        ipywidgets.link((self, "disabled"), (self.box, "disabled"))
        self.box.observe(self._typed, "value")
        self.observe(self._show, "value")

    def _typed(self, change: Any) -> None:
        digits = re.sub(r"[\s_']|[,，.](?=\d{3}\b)", "", self.box.value)
        if re.fullmatch(r"\d{1,12}", digits):
            self.value = int(digits)
        self._show(change)

    def _show(self, change: Any) -> None:
        self.box.value = f"{self.value:,}"


def menu(description: str, labels: Mapping[Any, str] | Iterable[Any], value: Any) -> ipywidgets.Dropdown:
    named = labels if isinstance(labels, Mapping) else {key: str(key) for key in labels}
    options, layout = [(label, key) for key, label in named.items()], {"width": "max-content"}
    return ipywidgets.Dropdown(
        options=options, value=value, description=description, style=STYLE, layout=layout
    )


def text_box(description: str, text: str = "", rows: int = 3, **options: Any) -> ipywidgets.Textarea:
    return ipywidgets.Textarea(
        text, description=description, rows=rows, style=STYLE, layout={"width": "98%"}, **options
    )


def _row(controls: Controls) -> ipywidgets.Box:
    shown = [ipywidgets.HBox([c, c.box]) if isinstance(c, Slider) else c for c in controls.values()]
    return ipywidgets.Box(shown, layout={"flex_flow": "row wrap", "grid_gap": "0 16px"})
