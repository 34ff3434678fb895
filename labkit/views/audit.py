"""How is an audit shown in a notebook? As its summary, and as one strip for each request."""

from labkit.audit.report import Report, Row
from labkit.audit.summary import summary
from labkit.language import _
from labkit.views.svg import ACCENT, FAINT, READ, RECOMPUTED, Drawing

MOST_STRIPS = 40

DESCRIPTION = _("cache reads and losses, by request ({shown:,} of {requests:,})")
LEFT_OUT = _(
    "Showing {shown:,} of {requests:,} requests. They include the worst {faults_shown:,} of the {faults:,} "
    "with a break or a failure."
)
LABEL = _("line {line}, conv. {conversation}")


def show(report: Report) -> None:
    print(summary(report))


def strips(report: Report) -> Drawing:
    """What each request read, what it could have read, and what was new. A long log shows its worst."""
    every = report.requests
    worst = sorted(
        range(len(every)),
        key=lambda i: (not every[i].failed, -every[i].lost_dollars, not _is_fault(every[i])),
    )
    rows = [every[index] for index in sorted(worst[:MOST_STRIPS])]
    counts = {"shown": len(rows), "requests": len(every)}
    bottom = 46 + 20 * len(rows)
    drawing = Drawing(bottom + 20 if len(rows) < len(every) else bottom, DESCRIPTION.format(**counts))
    drawing.legend(
        130, 20, {_("read from the cache"): READ, _("lost to a break"): ACCENT, _("new"): RECOMPUTED}
    )
    scale = 440 / max(1, *(row.prompt_tokens for row in rows))
    for index, row in enumerate(rows):
        y = 36 + 20 * index
        read = row.predicted_cached if row.reported_cached is None else row.reported_cached
        drawing.text(
            122, y + 13, LABEL.format(line=row.line, conversation=row.conversation), 13, FAINT, "end"
        )
        drawing.rect(130, y, row.prompt_tokens * scale, 16, RECOMPUTED)
        drawing.rect(130, y, read * scale, 16, READ)
        drawing.rect(130 + read * scale, y + 4, row.lost_tokens * scale, 8, ACCENT)  # thinner, so not by hue
        drawing.text(580, y + 13, _("failed") if row.failed else f"{row.cause} {row.where or ''}", 14)
    if len(rows) < len(every):
        faults = {"faults_shown": sum(map(_is_fault, rows)), "faults": sum(map(_is_fault, every))}
        drawing.text(130, bottom + 8, LEFT_OUT.format(**counts, **faults), 13, FAINT)
    return drawing


def _is_fault(row: Row) -> bool:
    return row.failed or row.lost_tokens > 0 or row.cause not in ("first", "intact")
