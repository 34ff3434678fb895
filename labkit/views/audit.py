"""How is an audit shown? As plain text for a terminal or a notebook, and as one strip for each request."""

import textwrap
from typing import TYPE_CHECKING

from labkit.views.svg import ACCENT, FAINT, READ, RECOMPUTED, Drawing

if TYPE_CHECKING:
    from labkit.audit.report import Break, Report

MOST_LISTED = 10
MOST_STRIPS = 40


def show(report: "Report") -> None:
    print(summary(report))


def summary(report: "Report") -> str:
    rows = [row for row in report.requests if not row.failed]
    sent, conversations = sum(row.prompt_tokens for row in rows), len({row.conversation for row in rows})
    reported = [row for row in rows if row.reported_cached is not None]
    about = "about " * any(row.estimated for row in rows)
    lines = [
        f"{_count(len(report.requests), 'request')} in {_count(conversations, 'conversation')}: "
        f"{about}{sent:,} prompt tokens, costing ${report.input_dollars:,.4f}",
        f"Predicted cached: {sum(row.predicted_cached for row in rows):,} ({'; '.join(report.evidence)})",
    ]
    if reported:
        total = sum(row.reported_cached or 0 for row in reported)
        lines.append(f"Reported cached:  {total:,} (by {_count(len(reported), 'request')} of the log)")
    if failed := len(report.requests) - len(rows):
        lines.append(f"{_count(failed, 'request')} failed: taken to have stored nothing and cost nothing.")
    for rank, found in enumerate(report.breaks, 1):
        lines += ["", *_describe(rank, found)]
    if not report.breaks:
        lines += ["", "No breaks found."]
    for remarks in ([f"Skipped line {s['line']}: {s['problem']}." for s in report.skipped], report.notes):
        if remarks:
            more = len(remarks) - MOST_LISTED
            lines += [
                "",
                *remarks[:MOST_LISTED],
                *[f"... and {more:,} more; --json lists them."] * (more > 0),
            ]
    return "\n".join(map(_printable, lines))


def _describe(rank: int, found: "Break") -> list[str]:
    scope = " between conversations" * found.between_conversations
    lines = [
        f"{rank}. {found.cause}{scope}: ${found.lost_dollars:,.4f}, "
        f"about {found.lost_tokens:,} tokens not read in {_count(len(found.lines), 'request')}",
        f"   dearest: line {found.line}" + (f", {found.where}" if found.where else ""),
    ]
    if difference := found.difference:
        before = difference.before[-30:]
        lines += [f"   was: {before}»{difference.old}", f"   now: {before}»{difference.new}"]
    return lines + textwrap.wrap(found.fix, 100, initial_indent="   fix: ", subsequent_indent=" " * 8)


def strips(report: "Report") -> Drawing:
    """The first requests of the log: what each read, what it could have read, and what was new."""
    rows = report.requests[:MOST_STRIPS]
    drawing = Drawing(46 + 20 * len(rows), f"cache reads and losses of {_count(len(rows), 'request')}")
    drawing.legend(130, 20, {"read": READ, "lost to a break": ACCENT, "new": RECOMPUTED})
    scale = 440 / max(1, *(row.prompt_tokens for row in rows))
    for index, row in enumerate(rows):
        y = 36 + 20 * index
        read = row.predicted_cached if row.reported_cached is None else row.reported_cached
        drawing.text(122, y + 13, f"line {row.line}, conv. {row.conversation}", 13, FAINT, "end")
        drawing.rect(130, y, row.prompt_tokens * scale, 16, RECOMPUTED)
        drawing.rect(130, y, read * scale, 16, READ)
        drawing.rect(130 + read * scale, y + 4, row.lost_tokens * scale, 8, ACCENT)  # thinner, so not by hue
        drawing.text(580, y + 13, f"{row.cause} {row.where or ''}", 14)
    return drawing


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _printable(text: str) -> str:
    """A prompt may hold escape codes, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
