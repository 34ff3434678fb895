"""How does one function become both a widget and a stored figure?"""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets

from labkit.errors import LabkitError
from labkit.views.svg import Drawing

Controls = dict[str, ipywidgets.ValueWidget]


class Panel:
    """Calls `draw` with each control's value, by name, whenever one changes.

    Its output holds the live widget and the first drawing, so a page without a kernel still shows a figure.
    """

    def __init__(
        self, draw: Callable[..., Drawing], controls: Controls, folded: Controls | None = None
    ) -> None:
        self.draw, self.controls = draw, controls | (folded or {})
        self.picture = ipywidgets.HTML()
        rows = [_row(controls), self.picture]
        if folded:
            rows.append(ipywidgets.Accordion([_row(folded)], titles=["More controls"]))
        self.widget = ipywidgets.VBox(rows)
        self.widget.add_class("labkit-panel")
        for control in self.controls.values():
            control.style.description_width = "initial"
            control.observe(self._redraw, "value")
        self._redraw()

    def figure(self) -> Drawing:
        return self.draw(**{name: control.value for name, control in self.controls.items()})

    def _redraw(self, change: Any = None) -> None:
        try:
            self.picture.value = self.figure()._repr_svg_()
        except LabkitError as error:
            self.picture.value = f"<p><b>{escape(str(error))}</b></p>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        figure = self.figure()
        return self.widget._repr_mimebundle_() | {
            "image/svg+xml": figure._repr_svg_(),
            "text/plain": repr(figure),
        }


def slider(description: str, value: int, low: int, high: int, step: int = 1) -> ipywidgets.IntSlider:
    layout = {"width": "340px"}
    return ipywidgets.IntSlider(
        value, low, high, step, description=description, readout_format=",", layout=layout
    )


def _row(controls: Controls) -> ipywidgets.Box:
    return ipywidgets.Box(list(controls.values()), layout={"flex_flow": "row wrap", "grid_gap": "4px 16px"})
