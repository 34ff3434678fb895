"""What does moving one timestamp do to the bill? The placement lab's controls."""

from functools import lru_cache
from typing import Any

from labkit.experiments.clock_places import PLACEMENTS, PRECISIONS
from labkit.experiments.filler import TOOL_TOKENS
from labkit.experiments.placement import MARKERS, MOST_SYSTEM_TOKENS, Builders, Placed, Scenario, run
from labkit.language import _
from labkit.serving.rules import PROFILES, Rules, profile
from labkit.views.panel import Panel, Slider, menu, text_box
from labkit.views.placement_figure import duration, placement_figure
from labkit.views.svg import Drawing

PAUSES_SECONDS = (10, 45, 120, 240, 360, 1200, 2700, 7200, 28_800)
ORDERS = {
    (): _("the provider's own"),
    ("settings", "tools", "system"): _("tools, then system"),
    ("settings", "system", "tools"): _("system, then tools"),
}


def placement_lab(builders: Builders | None = None) -> Panel:
    """With `builders`, lesson 5's two functions, the ranking has a row for them too."""
    places: dict[str, str | Builders] = {name: name for name in PLACEMENTS} | (
        {"yours": builders} if builders else {}
    )

    @lru_cache(maxsize=8)
    def replayed(
        provider: str, order: tuple[str, ...], scenario: Scenario
    ) -> tuple[Rules, dict[str, Placed]]:
        rules = profile(provider).change(order=order) if order else profile(provider)
        return rules, {name: run(place, rules, scenario) for name, place in places.items()}

    def draw(
        placement: str, provider: str, order: tuple[str, ...], system_text: str, **settings: Any
    ) -> Drawing:
        own = system_text if system_text.strip() else ""
        folded["system_tokens"].disabled = bool(own)
        scenario = Scenario(system_text=own, **settings)
        return placement_figure(placement, *replayed(provider, order, scenario), scenario)

    usual, labels = Scenario(), PLACEMENTS | {"yours": _("Your two functions")}
    controls = {
        "placement": menu(_("Time goes"), {name: labels[name] for name in places}, "system_start"),
        "provider": menu(_("Provider"), (*PROFILES, "gpt-5.5"), "anthropic"),
        "markers": menu(_("Markers"), MARKERS, usual.markers),
        "pause_seconds": menu(_("Pause"), {s: duration(s) for s in PAUSES_SECONDS}, usual.pause_seconds),
        "precision": menu(_("Precision"), PRECISIONS, usual.precision),
    }
    folded = {
        "turns": Slider(_("Turns"), usual.turns, 1, 50),
        "turn_tokens": Slider(_("Tokens a turn"), usual.turn_tokens, 50, 1000, 50),
        "system_tokens": Slider(_("System tokens"), usual.system_tokens, 100, MOST_SYSTEM_TOKENS, 100),
        "tool_tokens": Slider(_("Tool tokens"), usual.tool_tokens, 0, 20_000, TOOL_TOKENS),
        "order": menu(_("Order"), ORDERS, ()),
        "system_text": text_box(
            _("Your system prompt"), rows=1, placeholder=_("Paste it here. It is sent nowhere.")
        ),
    }
    return Panel(draw, controls, folded)
