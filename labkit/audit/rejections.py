"""Was a request rejected, or would it be, and where is the fault? The simulator's own checks decide."""

from dataclasses import dataclass

from labkit.audit.prompts import Sent
from labkit.language import _
from labkit.serving.breakpoints import Plan, plan_breakpoints
from labkit.serving.pairs import check_pairs
from labkit.serving.protocol import Refusal

KEEP_PAIRS = _("Cut the history only between steps, so that a call and its results stay or go together.")
FEWER_MARKERS = _(
    "Keep one marker after the system prompt and one on the newest block, and remove the old ones."
)
ONE_TTL = _("Give every marker the same ttl, and one that this provider offers.")
ASK_THE_PROVIDER = _("The audit sees no fault in its messages or markers, so go by the provider's words.")
PROVIDER_SAID = _("The provider said: {words}")


@dataclass(frozen=True)
class Rejection:
    file: str | None
    line: int
    observed: bool  # whether the log shows it, or the rules predict it
    where: str | None
    problem: str
    fix: str


def validate(sent: Sent) -> tuple[Plan | None, Rejection | None]:
    """Where the request writes and looks, on a cache with markers, and why it is refused, if it is."""

    def rejected(where: str | None, problem: str, fix: str) -> tuple[Plan, Rejection]:
        return Plan({}, set()), Rejection(*sent.place, sent.refusal is not None, where, problem, fix)

    if sent.whole and not sent.accepted and any(s.calls or s.results for s in sent.history):
        placed = zip(sent.indexes, sent.history, strict=True)
        try:
            check_pairs(
                [(f"{sent.field}[{i}]", s.calls, s.results) for i, s in placed], sent.field == "messages"
            )
        except Refusal as refusal:
            return rejected(refusal.error["param"], str(refusal), KEEP_PAIRS)
    try:
        plan = _plan(sent)
    except Refusal as refusal:
        places = _marked_places(sent)
        too_many = sent.rules.breakpoints and len(places) > sent.rules.breakpoints.most
        return rejected(", ".join(places) or None, str(refusal), FEWER_MARKERS if too_many else ONE_TTL)
    if sent.refusal:
        return rejected(None, PROVIDER_SAID.format(words=sent.refusal), ASK_THE_PROVIDER)
    return plan, None


def _plan(sent: Sent) -> Plan | None:
    if not sent.rules.breakpoints:
        return None
    if not sent.can_cache:
        return Plan({}, set())
    blocks, start, opening = [], 0, len(sent.head)
    for index, section in enumerate(sent.sections):
        for end, kind, markers in section.blocks:
            blocks.append(
                (start + end, "developer" if kind == "system" and index >= opening else kind, index, markers)
            )
        start += section.size
    return plan_breakpoints(sent.rules.breakpoints, blocks, sent.top_marker, sent.options)


def _marked_places(sent: Sent) -> list[str]:
    places, system_blocks = [], 0
    for index, section in enumerate(sent.sections):
        where = sent.locate(index)[1]
        for number, markers in enumerate(block[2] for block in section.blocks if block[1] != "name"):
            if markers and where == "system":
                places.append(f"system[{system_blocks}]")
            elif markers:
                places.append(f"tools[{number}]" if where == "tools" else f"{where}.content[{number}]")
        system_blocks += where == "system"
    return [*places, "cache_control"] if sent.top_marker else places
