"""How do two placements look side by side? One strip a request, on scales that both columns share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from labkit.experiments.placement import MARKERS, Run, Scenario
from labkit.prompt.placement import PLACEMENTS
from labkit.serving.prices import prices
from labkit.serving.rules import Rules
from labkit.serving.usage import Usage
from labkit.views.svg import ACCENT, FAINT, INK, READ, RECOMPUTED, WIDTH, WRITTEN, Drawing, columns

HEIGHT, MARGIN, COLUMN = 596, 10, 408
TOP, BOTTOM = 146, 396  # of the strips
# Where each of a column's three charts starts, and its width.
TOKENS, COST, AGE = (24, 222), (258, 68), (338, 70)
PAPER, HIGHLIGHT = "#F3F3F3", "#FFE2C2"
HITS_END = {
    "any_token": "anywhere",
    "stored_prefix": "where a stored prefix ends",
    "breakpoint": "at a marker",
}


@dataclass(frozen=True)
class Scales:
    tokens: int
    dollars: float
    seconds: float


def placement_figure(runs: Sequence[Run], rules: Rules, scenario: Scenario) -> Drawing:
    summary = "; ".join(
        f"{PLACEMENTS[run.placement]}: {money(run.dollars)}, {_percent(run.share_read)} read" for run in runs
    )
    height = HEIGHT + 22 * bool(scenario.system_text)
    drawing = Drawing(height, f"{scenario.turns} turns, {rules.label}. {summary}")
    scales = Scales(
        max(usage.prompt_tokens for run in runs for usage in run.bill.usages),
        max(turn.dollars for run in runs for turn in run.turns),
        max(60, *(run.worst_stale_seconds for run in runs)),
    )
    drawing.legend(
        MARGIN, 20, {"read from cache": READ, "written to cache": WRITTEN, "recomputed": RECOMPUTED}
    )
    drawing.text(WIDTH - MARGIN, 20, rules.label, 14, FAINT, "end")
    drawing.line([(WIDTH / 2, 38), (WIDTH / 2, 532)], RECOMPUTED)
    for x, run, other in zip((MARGIN, WIDTH - MARGIN - COLUMN), runs, reversed(runs), strict=True):
        _headline(drawing, x, run, other, scenario)
        _charts(drawing, x, run, scales)
        _difference(drawing, x, run)
        _clock(drawing, x, run)
    _footnotes(drawing, rules, scenario)
    return drawing


def _headline(drawing: Drawing, x: float, run: Run, other: Run, scenario: Scenario) -> None:
    calls = f", every {scenario.asks_every} turns" * (run.placement == "tool")
    drawing.text(x, 56, f"Time: {PLACEMENTS[run.placement].lower()}{calls}", 20, bold=True)
    dearer = run.dollars >= 1.05 * other.dollars
    drawing.text(x, 100, money(run.dollars), 36, ACCENT if dearer else INK, bold=True)
    ratio = f"in total, {run.dollars / other.dollars:.1f} times the other" if dearer else "in total"
    drawing.text(x + 180, 83, ratio, 16, bold=dearer)
    drawing.text(x + 180, 103, f"{_percent(run.share_read)} of prompt tokens read", 16)


def _charts(drawing: Drawing, x: float, run: Run, scales: Scales) -> None:
    for (left, width), title, most in (
        (TOKENS, "each request, by turn", f"{scales.tokens:,} tokens"),
        (COST, "cost", money(scales.dollars)),
        (AGE, "clock age", duration(scales.seconds)),
    ):
        drawing.text(x + left, TOP - 8, title, 14, FAINT)
        axis = [(left, TOP), (left, BOTTOM + 2), (left + width, BOTTOM + 2), (left + width, BOTTOM + 6)]
        drawing.line([(x + across, y) for across, y in axis], RECOMPUTED)
        drawing.text(x + left + width, BOTTOM + 20, most, 14, FAINT, "end")

    if not run.worst_stale_seconds:
        drawing.text(x + AGE[0] + 8, (TOP + BOTTOM) / 2, "always 0", 14, FAINT)

    pitch = min(36, (BOTTOM - TOP) / len(run.turns))
    height = pitch - max(1, pitch / 7)
    for index, turn in enumerate(run.turns):
        y = TOP + index * pitch
        if index == 0 or (index + 1) % (1 if pitch > 16 else 5) == 0:
            drawing.text(x + TOKENS[0] - 5, y + height / 2 + 5, str(index + 1), 13, FAINT, "end")
        share = height / len(turn.usages)
        for number, usage in enumerate(turn.usages):
            _strip(drawing, x + TOKENS[0], y + number * share, share, usage, TOKENS[1] / scales.tokens)
        drawing.rect(x + COST[0], y, COST[1] * turn.dollars / scales.dollars, height, INK)
        age = AGE[1] * (turn.stale_seconds or 0) / scales.seconds
        drawing.rect(x + AGE[0], y, age, height, ACCENT if turn.wrong_date else FAINT)


def _strip(drawing: Drawing, x: float, y: float, height: float, usage: Usage, scale: float) -> None:
    shares = (usage.cached_tokens or 0, usage.cache_write_tokens or 0, usage.recomputed_tokens)
    for tokens, colour in zip(shares, (READ, WRITTEN, RECOMPUTED), strict=True):
        drawing.rect(x, y, tokens * scale, height, colour)
        x += tokens * scale


def _difference(drawing: Drawing, x: float, run: Run) -> None:
    drawing.rect(x, 452, COLUMN, 52, PAPER)
    if not (found := run.bill.last_break):
        drawing.text(x, 444, "First difference: none", bold=True)
        drawing.text(x + 10, 483, "Every request only appends to the one before it.")
        return
    total = run.bill.usages[found.request].prompt_tokens
    where = f"token {found.shared_tokens + 1:,} of {total:,}, request {found.request + 1}"
    drawing.text(x, 444, f"First difference: {where}", bold=True)
    shared, split = _fit(found.text.before[::-1], 30)[::-1], x + 294
    for y, label, text in ((472, "was", found.text.old), (495, "now", found.text.new)):
        drawing.rect(split, y - 16, COLUMN - 298, 21, HIGHLIGHT)
        drawing.text(x + 6, y, label, 14, FAINT)
        drawing.text(split, y, shared, 14, anchor="end", mono=True)
        drawing.text(split, y, _fit(text, 13), 14, bold=True, mono=True)


def _clock(drawing: Drawing, x: float, run: Run) -> None:
    age = run.worst_stale_seconds
    said = f"Clock: up to {duration(age)} old" if age else "Clock: always current"
    if run.wrong_dates:
        said += f", wrong date on {run.wrong_dates} turn{'s' * (run.wrong_dates > 1)}"
    drawing.text(x, 527, said, colour=ACCENT if run.wrong_dates else INK, bold=True)


def _footnotes(drawing: Drawing, rules: Rules, scenario: Scenario) -> None:
    price = prices(rules)
    facts = [f"A hit ends {HITS_END[rules.hits_end_at]}"]
    facts += [f"steps of {rules.step_tokens} tokens"] * (rules.step_tokens > 1)
    facts += [f"minimum {rules.minimum_tokens:,} tokens"] * (rules.minimum_tokens > 0)
    if rules.ttl_seconds < math.inf:
        facts.append(f"lifetime {duration(rules.ttl_seconds)}")
    if rules.price_model:
        facts.append(f"a read costs {price.read / price.input:.2g} of the input price")
    else:
        facts.append(f"no bill, so ${price.input:g} stands for a million tokens computed")
    if rules.breakpoints:
        facts.append(f"a write {rules.breakpoints.write_premium:g}")
    drawing.text(MARGIN, 562, "; ".join(facts) + ".", 14, FAINT)

    said = f"Starts at {scenario.start:%H:%M}, with {duration(scenario.pause_seconds)} between turns"
    expired = scenario.pause_seconds >= rules.ttl_seconds
    said += ": longer than the cache lives." if expired else "."
    drawing.text(MARGIN, 584, said, 14, ACCENT if expired else FAINT, bold=expired)
    markers = MARKERS[scenario.markers] if rules.breakpoints else "this provider has none"
    drawing.text(WIDTH - MARGIN, 584, f"Markers: {markers}.", 14, FAINT, "end")
    if scenario.system_text:
        drawing.text(MARGIN, 606, f"Your system prompt, {scenario.own_tokens:,} tokens:", 14, FAINT)
        drawing.text(260, 606, _fit(scenario.system_text, 64), 14, mono=True)


def money(dollars: float) -> str:
    """At least cents, and at least two significant figures."""
    places = max(2, 1 - math.floor(math.log10(dollars))) if dollars > 0 else 2
    return f"${dollars:,.{places}f}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size * (2 if unit == "days" else 1):
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:g} s"


def _percent(share: float) -> str:
    return f"{math.floor(share * 100)}%"  # rounded down, so that 100% is never claimed


def _fit(text: str, width: int) -> str:
    """The start of `text` on one line of at most `width` columns."""
    line = text[: width + 1].replace("\n", "↵").replace("\t", " ").replace("\r", "")
    if columns(line) <= width and len(text) <= width:
        return line
    while columns(line) >= width:
        line = line[:-1]
    return line + "…"
