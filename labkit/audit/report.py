"""What does the audit hand back? A row for each request, and the breaks grouped and ranked by cost."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from labkit.audit.advice import BEYOND_REPAIR, FIXES, sharpen
from labkit.audit.causes import Diagnosis, name_thrashing
from labkit.audit.reader import Remarks
from labkit.audit.rejections import Rejection
from labkit.audit.replay import Replayed
from labkit.audit.sections import Sections
from labkit.errors import LabkitError
from labkit.prefix.matcher import TextDifference, first_difference
from labkit.prompt.messages import Json

END = " [end]"  # without it, a lengthened text would show no difference
ALLOWABLE = (*FIXES, "expired")

Judged = tuple[Replayed, Diagnosis]


@dataclass(slots=True)
class Row:
    line: int
    conversation: int
    profile: str
    prompt_tokens: int
    estimated: bool  # whether `prompt_tokens` comes from lengths, the log having no count
    reported_cached: int | None
    predicted_cached: int
    cause: str
    where: str | None
    lost_tokens: int
    lost_dollars: float
    failed: bool
    partly_read: bool
    file: str | None


@dataclass(frozen=True)
class Break:
    cause: str
    between_conversations: bool
    lines: list[int]
    lost_tokens: int
    lost_dollars: float
    line: int  # the most expensive of `lines`, which the rest describe
    where: str | None
    difference: TextDifference | None
    fix: str
    reason: str  # the name of that fix
    repairable: bool
    file: str | None


@dataclass(frozen=True)
class Report:
    evidence: list[str]
    input_dollars: float
    rejected: list[Rejection]
    breaks: list[Break]
    skipped: list[Json]
    notes: list[str]
    requests: list[Row]

    def passes(self, allow: str | Collection[str] = ()) -> bool:
        """Nothing rejected, nothing skipped, and every repairable break allowed by its cause or reason."""
        allowed = {allow} if isinstance(allow, str) else set(allow)
        if unknown := allowed.difference(ALLOWABLE):
            raise LabkitError(f"Cannot allow {min(unknown)!r}. Choose from {', '.join(sorted(ALLOWABLE))}.")
        to_repair = [b for b in self.breaks if b.repairable and allowed.isdisjoint((b.cause, b.reason))]
        return not (to_repair or self.rejected or self.skipped)

    def to_json(self) -> Json:
        rows = [{name: getattr(row, name) for name in Row.__slots__} for row in self.requests]
        return asdict(replace(self, requests=[])) | {"requests": rows}  # asdict is slow on a long list

    def __repr__(self) -> str:
        counts = f"{len(self.requests):,} requests, {len(self.breaks):,} breaks"
        return f"<Report: {counts}, {len(self.rejected):,} rejected, {len(self.skipped):,} skipped>"


def make_report(judged: list[Judged], sections: Sections, remarks: Remarks) -> Report:
    """`judged` is in order of time."""
    numbers: dict[Replayed, int] = {}
    conversations: dict[int, list[Judged]] = defaultdict(list)
    for this, found in judged:
        numbers[this] = (
            numbers[this.earlier] if this.earlier and not this.link.opens else len(conversations) + 1
        )
        conversations[numbers[this]].append((this, found))
    for conversation in conversations.values():
        if len(conversation) > 2:
            name_thrashing(conversation)

    rows, rejected, groups, dollars = [], [], defaultdict(list), 0.0
    for this, found in sorted(judged, key=lambda each: each[0].link.sent.number):
        sent, billed = this.link.sent, this.billed
        rows.append(_row(this, found, numbers[this]))
        if this.rejection:
            rejected.append(this.rejection)
        if not sent.failed:
            dollars += sent.cost(replace(billed, completion_tokens=0) if billed.completion_tokens else billed)
            if found.cause not in ("first", "intact"):
                role = (
                    found.edit.old.role
                    if found.edit and found.edit.old and found.reason == found.cause
                    else None
                )
                groups[found.cause, found.reason, this.link.opens, role].append((this, found))

    breaks = sorted((_describe(group, sections) for group in groups.values()), key=lambda b: -b.lost_dollars)
    used = {this.link.sent.rules.name: this.link.sent.rules for this, _ in judged}
    skipped = [place._asdict() | {"problem": problem} for place, problem in remarks.skipped]
    return Report(
        [rules.label for rules in used.values()],
        dollars,
        rejected,
        breaks,
        skipped,
        list(remarks.notes),
        rows,
    )


def _row(this: Replayed, found: Diagnosis, conversation: int) -> Row:
    sent = this.link.sent
    # What a new conversation failed to share is ranked, but it broke nothing of its own. A one-off
    # request from the same template as an earlier one, as in a batch job, has only that to be judged by.
    opens = this.link.opens and this.link.later
    return Row(
        sent.place.line,
        conversation,
        sent.rules.name,
        this.predicted.prompt_tokens,
        sent.usage is None,
        sent.usage.cached_tokens if sent.usage else None,
        this.predicted.cached_tokens or 0,
        "first" if opens else found.cause,
        found.edit.where if found.edit and not opens else None,
        found.lost_tokens,
        found.lost_dollars,
        sent.failed,
        sent.partly_read,
        sent.place.file,
    )


def _describe(group: list[Judged], sections: Sections) -> Break:
    this, found = max(group, key=lambda each: each[1].lost_dollars)
    sent, edit = this.link.sent, found.edit
    old, new = (
        sections.text([section]).decode(errors="surrogatepass") if section else ""
        for section in ((edit.old, edit.new) if edit else (None, None))
    )
    if found.cause == "model_changed" and this.earlier:
        old, new = this.earlier.link.sent.model, sent.model
    difference = first_difference(old + END, new + END)
    reason = sharpen(found.reason, old, new, difference)
    return Break(
        found.cause,
        this.link.opens,
        [each.link.sent.place.line for each, _ in group],
        sum(each.lost_tokens for _, each in group),
        sum(each.lost_dollars for _, each in group),
        sent.place.line,
        edit.where if edit else None,
        difference,
        FIXES[reason].format(**found.facts),
        reason,
        reason not in BEYOND_REPAIR,
        sent.place.file,
    )
