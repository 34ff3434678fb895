"""Keep it, point to it, note it or drop it? The widget of lesson 8."""

import ipywidgets

from labkit.experiments.triage import CHOICES, GROUPS, TURNS, outcomes
from labkit.views.panel import Panel
from labkit.views.svg import ACCENT, FAINT, READ, RECOMPUTED, Drawing

BAR_LEFT, BAR_WIDTH = 250, 280


def draw_triage(**choices: str) -> Drawing:
    results = outcomes(choices)
    saved = sum(result.tokens_before - result.tokens_after for result in results.values())
    lost = sum(result.lost for result in results.values())
    hidden = sum(result.rules_out_of_view for result in results.values())
    drawing = Drawing(
        310, f"Tokens saved: {saved:,}. Items lost for good: {lost}. Rules out of view: {hidden}."
    )
    drawing.text(10, 24, drawing.description, size=18, bold=True)
    drawing.text(
        10, 48, f"simulated: the first {TURNS} turns of the rule-based stand-in's task", colour=FAINT
    )
    scale = BAR_WIDTH / max(result.tokens_before for result in results.values())
    for row, (group, result) in enumerate(results.items()):
        y = 70 + 40 * row
        drawing.text(10, y + 18, f"{result.items} × {group}")
        drawing.text(BAR_LEFT - 10, y + 18, choices[group], anchor="end", bold=True)
        drawing.rect(BAR_LEFT, y, result.tokens_before * scale, 26, RECOMPUTED)
        drawing.rect(BAR_LEFT, y + 5, result.tokens_after * scale, 16, READ)
        drawing.text(
            BAR_LEFT + BAR_WIDTH + 125,
            y + 18,
            f"{result.tokens_before:,} → {result.tokens_after:,}",
            anchor="end",
        )
        harms = {"lost": result.lost, "rules hidden": result.rules_out_of_view}
        harm = ", ".join(f"{count} {what}" for what, count in harms.items() if count)
        drawing.text(BAR_LEFT + BAR_WIDTH + 145, y + 18, harm, colour=ACCENT, bold=True)
    drawing.legend(BAR_LEFT, 295, {"tokens before": RECOMPUTED, "tokens still in the context": READ})
    return drawing


def triage_panel() -> Panel:
    """It opens on the tempting mistake: a pointer for everything."""
    controls: dict[str, ipywidgets.ValueWidget] = {
        group: ipywidgets.Dropdown(
            options=CHOICES, value="pointer", description=group, layout={"width": "240px"}
        )
        for group in GROUPS
    }
    return Panel(draw_triage, controls)
