"""What does the audit hand back? A row for each request, and the breaks grouped and ranked by cost."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace

from labkit.audit.advice import advise
from labkit.audit.conversations import Turn
from labkit.audit.reader import Skipped
from labkit.audit.replay import Outcome
from labkit.audit.sections import Sections
from labkit.prefix.matcher import TextDifference, first_difference
from labkit.prompt.messages import Json
from labkit.serving.prices import cost

END = " [end]"  # without it, a lengthened text would show no difference


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True)
class Break:
    cause: str
    between_conversations: bool
    lines: list[int]
    lost_tokens: int
    lost_dollars: float
    line: int  # the dearest of `lines`, which the next three describe
    where: str | None
    difference: TextDifference | None
    fix: str


@dataclass(frozen=True)
class Report:
    evidence: list[str]
    input_dollars: float
    breaks: list[Break]
    skipped: list[Json]
    notes: list[str]
    requests: list[Row]

    def to_json(self) -> Json:
        rows = [{name: getattr(row, name) for name in Row.__slots__} for row in self.requests]
        return asdict(replace(self, requests=[])) | {"requests": rows}  # asdict is slow on a long list

    def __repr__(self) -> str:
        return f"<Report: {len(self.requests):,} requests, {len(self.breaks):,} breaks>"


def make_report(
    outcomes: dict[Turn, Outcome], sections: Sections, skipped: Skipped, notes: list[str]
) -> Report:
    conversations: dict[Turn, int] = {}
    count = 0
    for turn in outcomes:
        if turn.earlier and not turn.opens:
            conversations[turn] = conversations[turn.earlier]
        else:
            conversations[turn] = count = count + 1

    rows, groups, dollars = [], defaultdict(list), 0.0
    for outcome in sorted(outcomes.values(), key=lambda outcome: outcome.turn.request.number):
        turn, request, verdict = outcome.turn, outcome.turn.request, outcome.verdict
        # What a new conversation failed to share is ranked, but it broke nothing of its own. A one-off
        # request from the same template as an earlier one, as in a batch job, has only that to be judged by.
        opens = turn.opens and turn.continued
        reported = request.usage.cached_tokens if request.usage else None
        rows.append(
            Row(
                request.line,
                conversations[turn],
                request.rules.name,
                outcome.predicted.prompt_tokens,
                request.usage is None,
                reported,
                outcome.predicted.cached_tokens or 0,
                "first" if opens else verdict.cause,
                None if opens else verdict.where,
                verdict.lost_tokens,
                verdict.lost_dollars,
                request.failed,
            )
        )
        if not request.failed:
            billed = request.usage if request.usage and reported is not None else outcome.predicted
            dollars += cost(replace(billed, completion_tokens=0), request.rules)
            if verdict.cause not in ("first", "intact"):
                groups[verdict.cause, turn.opens, verdict.old and verdict.old.role].append(outcome)

    breaks = sorted((_describe(group, sections) for group in groups.values()), key=lambda b: -b.lost_dollars)
    evidence = list(dict.fromkeys(turn.request.rules.label for turn in outcomes))
    unread = [{"line": line, "problem": problem} for line, problem in skipped.lines]
    return Report(evidence, dollars, breaks, unread, notes, rows)


def _describe(group: list[Outcome], sections: Sections) -> Break:
    dearest = max(group, key=lambda outcome: outcome.verdict.lost_dollars)
    turn, verdict = dearest.turn, dearest.verdict
    old, new = (sections.text(section) if section else "" for section in (verdict.old, verdict.new))
    if verdict.cause == "model_changed" and turn.earlier:
        old, new = turn.earlier.request.model, turn.request.model
    difference = first_difference(old + END, new + END)
    return Break(
        verdict.cause,
        turn.opens,
        [outcome.turn.request.line for outcome in group],
        sum(outcome.verdict.lost_tokens for outcome in group),
        sum(outcome.verdict.lost_dollars for outcome in group),
        turn.request.line,
        verdict.where,
        difference,
        advise(verdict.cause, old, new, difference),
    )
