"""How do the placements compare? All ranked by their bill, then the chosen one, request by request."""

import math
from collections.abc import Mapping

from labkit.experiments.clock_places import PLACEMENTS
from labkit.experiments.placement import Placed, Scenario
from labkit.language import _
from labkit.serving.prices import prices
from labkit.serving.rules import Rules
from labkit.views.svg import ACCENT, FAINT, INK, WIDTH, Drawing, columns

ROW, STRIPS_HEIGHT = 24, 200
PAPER, HIGHLIGHT = "#F3F3F3", "#FFE2C2"


def placement_figure(chosen: str, rules: Rules, results: Mapping[str, Placed], scenario: Scenario) -> Drawing:
    labels = PLACEMENTS | {"yours": _("Your two functions")}
    ranked = sorted(results, key=lambda name: results[name].dollars)
    ratio = results[chosen].dollars / results[ranked[0]].dollars
    title = _("{place}: {ratio:.2f} times the cheapest bill").format(place=labels[chosen], ratio=ratio)
    top = 76 + ROW * len(results)
    bills = "; ".join(f"{labels[name]} {money(results[name].dollars)}" for name in ranked)
    drawing = Drawing(top + STRIPS_HEIGHT + 168, f"{title}. {bills}")
    drawing.text(10, 22, title, 19, bold=True)

    for row, name in enumerate(ranked):
        y, result = 34 + ROW * row, results[name]
        drawing.rect(4, y, WIDTH - 8, ROW, HIGHLIGHT if name == chosen else "none")
        drawing.text(10, y + 17, labels[name], bold=name == chosen)
        drawing.text(296, y + 17, money(result.dollars), anchor="end", bold=True)
        drawing.rect(304, y + 5, 170 * result.dollars / results[ranked[-1]].dollars, 14, INK)
        # Rounded down, so that 100% is never claimed.
        drawing.text(
            560,
            y + 17,
            _("{percent}% read").format(percent=math.floor(100 * result.share_read)),
            anchor="end",
        )
        drawing.text(580, y + 17, _clock(result), colour=ACCENT if result.wrong_dates else FAINT)

    _strips(drawing, top, results[chosen])
    _difference(drawing, top + STRIPS_HEIGHT + 26, results[chosen])
    for row, line in enumerate(_footnotes(rules, scenario, results[chosen])):
        drawing.text(10, top + STRIPS_HEIGHT + 114 + 21 * row, line, 14, FAINT)
    return drawing


def _clock(result: Placed) -> str:
    if not result.worst_stale_seconds:
        return _("clock always right")
    said = (
        _("clock up to {age} old, date wrong {turns}×") if result.wrong_dates else _("clock up to {age} old")
    )
    return said.format(age=duration(result.worst_stale_seconds), turns=result.wrong_dates)


def _strips(drawing: Drawing, top: float, result: Placed) -> None:
    usages = result.bill.usages
    longest = max(usage.prompt_tokens for usage in usages)
    drawing.text(10, top - 12, _("Each request, up to {tokens:,} tokens").format(tokens=longest), bold=True)
    drawing.strip_legend(340, top - 12, usages)
    pitch = min(28, STRIPS_HEIGHT / len(usages))
    for index, usage in enumerate(usages):
        if index == 0 or (index + 1) % (1 if pitch > 15 else 5) == 0:
            drawing.text(30, top + (index + 0.5) * pitch + 4, str(index + 1), 13, FAINT, "end")
        drawing.strip(36, top + index * pitch, pitch - max(1, pitch / 7), usage, (WIDTH - 46) / longest)


def _difference(drawing: Drawing, y: float, result: Placed) -> None:
    drawing.rect(10, y + 10, WIDTH - 20, 52, PAPER)
    if not (found := result.bill.last_break):
        drawing.text(20, y + 41, _("Every request only appends to the one before it."))
        return
    said = _("Request {request} first differs from the one before at token {token:,}")
    drawing.text(10, y, said.format(request=found.request + 1, token=found.shared_tokens + 1), bold=True)
    shared, split = _fit(found.text.before[::-1], 40)[::-1], 430
    for down, label, text in ((30, _("was"), found.text.old), (53, _("now"), found.text.new)):
        drawing.rect(split, y + down - 16, 360, 21, HIGHLIGHT)
        drawing.text(20, y + down, label, 14, FAINT)
        drawing.text(split, y + down, shared, 14, anchor="end", mono=True)
        drawing.text(split, y + down, _fit(text, 40), 14, bold=True, mono=True)


def _footnotes(rules: Rules, scenario: Scenario, result: Placed) -> list[str]:
    price = prices(rules)
    priced = _("Priced as {model}: ${input:g} for a million input tokens, ${read:g} for cached ones.")
    if not rules.price_model:
        priced = _("No bill: ${input:g} stands for a million tokens computed.")
    script = [_("Turns: {turns}, from {start:%H:%M}.").format(turns=scenario.turns, start=scenario.start)]
    if scenario.pause_seconds >= rules.ttl_seconds:
        script.append(_("The pauses are longer than the cache lives."))
    if not rules.breakpoints:
        script.append(_("This provider has no markers."))
    elif scenario.markers == "before_clock" and not result.marked:
        script.append(
            _("No marker was added: this placement has no changing clock with a place for one before it.")
        )
    own = _("Your system prompt, {tokens:,} tokens: {start}").format(
        tokens=scenario.own_tokens, start=_fit(scenario.system_text, 64)
    )
    first = f"{rules.label}. {priced.format(model=rules.price_model, input=price.input, read=price.read)}"
    return [first, " ".join(script), own if scenario.system_text else ""]


def money(dollars: float) -> str:
    """At least cents, and three significant figures, so that close bills can be told apart."""
    places = max(2, 2 - math.floor(math.log10(dollars))) if dollars > 0 else 2
    return f"${dollars:,.{places}f}"


def duration(seconds: float) -> str:
    units = ((3600, _("{:g} h")), (60, _("{:g} min")), (1, _("{:g} s")))
    size, unit = next((unit for unit in units if seconds >= unit[0]), units[-1])
    return unit.format(round(seconds / size, 1))


def _fit(text: str, width: int) -> str:
    """The start of `text` on one line of at most `width` columns."""
    line = text[: width + 1].replace("\n", "↵").replace("\t", " ").replace("\r", "")
    if columns(line) <= width and len(text) <= width:
        return line
    while columns(line) >= width:
        line = line[:-1]
    return line + "…"
