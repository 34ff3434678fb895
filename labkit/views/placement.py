"""What does moving one timestamp do to the bill? The placement lab's controls."""

import ipywidgets

from labkit.experiments.filler import TOOL_TOKENS
from labkit.experiments.placement import MARKERS, MOST_SYSTEM_TOKENS, Scenario, run
from labkit.experiments.context_blocks import PRECISIONS
from labkit.prompt.placement import PLACEMENTS
from labkit.serving.rules import PROFILES, profile
from labkit.views.panel import Panel, slider
from labkit.views.placement_figure import duration, placement_figure
from labkit.views.svg import Drawing

ORDERS = {
    "The provider's own": None,
    "Tools, then system": ("settings", "tools", "system"),
    "System, then tools": ("settings", "system", "tools"),
}
PAUSES_SECONDS = (10, 45, 120, 240, 360, 1200, 2700, 7200, 28_800)


def placement_lab() -> Panel:
    def draw(placement: str, provider: str, against: str, order: str, **settings: object) -> Drawing:
        rules = profile(provider).change(order=ORDERS[order]) if ORDERS[order] else profile(provider)
        scenario = Scenario(**settings)  # type: ignore[arg-type]
        return placement_figure(
            [run(place, rules, scenario) for place in (placement, against)], rules, scenario
        )

    usual = Scenario()
    controls = {
        "placement": _menu("Time goes", PLACEMENTS, "system_start"),
        "provider": _menu("Provider", {name: name for name in PROFILES}, "anthropic"),
        "turns": slider("Turns", usual.turns, 1, 50),
    }
    controls["turns"].layout.width = "280px"  # so that the three share a row
    folded = {
        "against": _menu("Compare with", PLACEMENTS, "history"),
        "precision": _menu("Precision", {name: name for name in PRECISIONS}, usual.precision),
        "pause_seconds": _menu("Pause", {s: duration(s) for s in PAUSES_SECONDS}, usual.pause_seconds),
        "markers": _menu("Cache markers", MARKERS, usual.markers),
        "order": _menu("Order of sections", {name: name for name in ORDERS}, "The provider's own"),
        "system_tokens": slider("System tokens", usual.system_tokens, 100, MOST_SYSTEM_TOKENS, 100),
        "tool_tokens": slider("Tool tokens", usual.tool_tokens, 0, 10_000, TOOL_TOKENS),
        "turn_tokens": slider("Tokens a turn", usual.turn_tokens, 50, 1000, 50),
        "system_text": ipywidgets.Textarea(
            description="Your system prompt",
            placeholder="Paste it here to use it in place of the filler. It stays in this kernel.",
            rows=3,
            layout={"width": "96%"},
        ),
    }
    return Panel(draw, controls, folded)


def _menu(description: str, labels: dict, value: object) -> ipywidgets.Dropdown:
    options = [(label, key) for key, label in labels.items()]
    layout = {"width": "max-content"}
    return ipywidgets.Dropdown(options=options, value=value, description=description, layout=layout)
