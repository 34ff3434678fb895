"""How does a report read as text? Rejections come first, and all is well only if all was understood."""

import textwrap

from labkit.audit.rejections import Rejection
from labkit.audit.report import Break, Report
from labkit.language import _

MOST_LISTED = 10

COUNTS = _("Requests: {requests:,}. Conversations: {conversations:,}.")
TOKENS = _("Prompt tokens: {tokens:,}, costing ${dollars:,.4f}.")
ESTIMATED_TOKENS = _("Prompt tokens: about {tokens:,}, costing ${dollars:,.4f}.")
PREDICTED = _("Predicted cached: {tokens:,} ({evidence})")
REPORTED = _("Reported cached:  {tokens:,} (requests that gave a count: {counted:,} of {requests:,})")
NOT_REPORTED = _("Reported cached:  unknown (no count was read from the log)")
WAS_REJECTED = _("Rejected: {place}. {problem}")
WOULD_BE_REJECTED = _("Would be rejected: {place}. {problem}")
FAILED = _("Requests that failed, and so stored nothing and cost nothing: {count:,}. The first is {place}.")
PARTLY_READ = _("Requests that were only partly understood: {count:,}. The first is {place}.")
BREAK = _("{rank}. {cause}: {loss}")
BREAK_BETWEEN = _("{rank}. {cause} between conversations: {loss}")
LOSS = _("${dollars:,.4f}, about {tokens:,} tokens not read (requests: {count:,})")
WORST, WAS, NOW, FIX = _("worst: {place}"), _("was: {text}"), _("now: {text}"), _("fix ({reason}): {advice}")
PLAIN_FIX = _("fix: {advice}")
ALL_CLEAR = _("No breaks found.")
NO_ALL_CLEAR = _("This is no all-clear: some of the log failed, was skipped or was only partly understood.")
NOTHING_CACHED = _(
    "No breaks found, but nothing is cached either: no two requests share a long enough start."
)
SKIPPED = _("Skipped {place}: {problem}")
MORE = _("There are {count:,} more, which --json lists.")
LINE, LINE_OF_FILE = _("line {line}"), _("line {line} of {file}")


def summary(report: Report) -> str:
    paragraphs = [
        _capped([_rejection(rejection) for rejection in report.rejected[:MOST_LISTED]], len(report.rejected)),
        _totals(report),
        *(_break(rank, found) for rank, found in enumerate(report.breaks, 1)),
        [] if report.breaks else [_no_breaks(report)],
        skipped_lines(report),
        _capped([[note] for note in report.notes[:MOST_LISTED]], len(report.notes)),
    ]
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in paragraphs if lines)


def skipped_lines(report: Report) -> list[str]:
    listed = [
        [_printable(SKIPPED.format(place=_place(each["file"], each["line"]), problem=each["problem"]))]
        for each in report.skipped[:MOST_LISTED]
    ]
    return _capped(listed, len(report.skipped))


def _no_breaks(report: Report) -> str:
    if report.skipped or any(row.failed or row.partly_read for row in report.requests):
        return NO_ALL_CLEAR
    cached = any(row.predicted_cached or row.reported_cached for row in report.requests)
    return ALL_CLEAR if cached else NOTHING_CACHED


def _totals(report: Report) -> list[str]:
    rows = [row for row in report.requests if not row.failed]
    counts = [row.reported_cached for row in rows if row.reported_cached is not None]
    counted = COUNTS.format(requests=len(report.requests), conversations=len({r.conversation for r in rows}))
    sentence = ESTIMATED_TOKENS if any(row.estimated for row in rows) else TOKENS
    priced = sentence.format(tokens=sum(row.prompt_tokens for row in rows), dollars=report.input_dollars)
    lines = [
        f"{counted} {priced}",
        PREDICTED.format(
            tokens=sum(row.predicted_cached for row in rows), evidence="; ".join(report.evidence)
        ),
        REPORTED.format(tokens=sum(counts), counted=len(counts), requests=len(rows))
        if counts
        else NOT_REPORTED,
    ]
    failed, doubtful = (
        [row for row in report.requests if row.failed],
        [row for row in rows if row.partly_read],
    )
    for sentence, some in ((FAILED, failed), (PARTLY_READ, doubtful)):
        if some:
            lines.append(sentence.format(count=len(some), place=_place(some[0].file, some[0].line)))
    return lines


def _rejection(rejection: Rejection) -> list[str]:
    sentence = WAS_REJECTED if rejection.observed else WOULD_BE_REJECTED
    place = _place(rejection.file, rejection.line, rejection.where)
    return [
        sentence.format(place=place, problem=rejection.problem),
        *_wrap(PLAIN_FIX.format(advice=rejection.fix)),
    ]


def _break(rank: int, found: Break) -> list[str]:
    loss = LOSS.format(dollars=found.lost_dollars, tokens=found.lost_tokens, count=len(found.lines))
    sentence = BREAK_BETWEEN if found.between_conversations else BREAK
    heading = sentence.format(rank=rank, cause=found.cause, loss=loss)
    details = [WORST.format(place=_place(found.file, found.line, found.where)), *was_and_now(found)]
    return [
        heading,
        *(f"   {line}" for line in details),
        *_wrap(FIX.format(reason=found.reason, advice=found.fix)),
    ]


def was_and_now(found: Break) -> list[str]:
    if not (difference := found.difference):
        return []
    before = difference.before[-30:]
    return [WAS.format(text=f"{before}»{difference.old}"), NOW.format(text=f"{before}»{difference.new}")]


def _place(file: str | None, line: int, where: str | None = None) -> str:
    place = (LINE_OF_FILE if file else LINE).format(line=line, file=file)
    return f"{place}, {where}" if where else place


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=" " * 3, subsequent_indent=" " * 8, break_on_hyphens=False)


def _capped(listed: list[list[str]], count: int) -> list[str]:
    lines = [line for item in listed for line in item]
    return [*lines, MORE.format(count=count - len(listed))] if count > len(listed) else lines


def _printable(text: str) -> str:
    """A prompt may hold escape codes, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
