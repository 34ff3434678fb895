"""Why did a request read less than it could have, and how much less?"""

from dataclasses import dataclass, replace

from labkit.audit.conversations import Turn
from labkit.audit.entries import Request
from labkit.audit.sections import Section
from labkit.prefix.matcher import common_prefix
from labkit.serving.prices import cost
from labkit.serving.provider_cache import reported_hit
from labkit.serving.usage import Usage

SLACK = 0.15  # a shortfall under this share of the prefix may be an error of estimation
SLACK_TOKENS = 128


@dataclass(frozen=True)
class Evidence:
    turn: Turn
    predicted: Usage
    earlier_rate: float  # tokens for each stand-in in `turn.earlier`
    shared: int  # stand-ins in common with `turn.earlier`
    shared_tokens: int
    gone: bool  # whether what `turn.earlier` stored of them has left the cache


@dataclass(frozen=True, slots=True)
class Verdict:
    cause: str
    where: str | None = None
    old: Section | None = None
    new: Section | None = None
    lost_tokens: int = 0
    lost_dollars: float = 0.0


def judge(evidence: Evidence) -> Verdict:
    turn, predicted = evidence.turn, evidence.predicted
    if turn.earlier is None:
        return Verdict("first")
    request, earlier = turn.request, turn.earlier.request
    verdict = _find_change(request, earlier, evidence.shared)
    if verdict and turn.opens and verdict.cause == "history_changed":
        verdict = None  # another conversation is meant to have another history

    reusable = evidence.shared_tokens
    if verdict:
        reusable = max(reusable, round(_resent(turn, verdict) * evidence.earlier_rate))
    could_read = reported_hit(reusable, predicted.prompt_tokens, request.rules)
    billed = request.usage if request.usage and request.usage.cached_tokens is not None else predicted
    lost = 0 if request.failed else max(0, could_read - (billed.cached_tokens or 0))

    if verdict is None:
        verdict = Verdict(_explain_shortfall(evidence, could_read, lost))
    elif (
        _only_tail_changed(turn, verdict)
        and request.rules.breakpoints
        and _matters(lost, could_read, request)
    ):
        verdict = replace(verdict, cause="breakpoint")
    if turn.opens and (verdict.cause == "intact" or not _matters(lost, could_read, request)):
        return Verdict("first")
    if verdict.cause == "intact":
        return verdict
    return replace(verdict, lost_tokens=lost, lost_dollars=_price_of(lost, billed, request))


def _find_change(request: Request, earlier: Request, shared: int) -> Verdict | None:
    if request.model != earlier.model:
        return Verdict("model_changed", "model")
    if request.cache_key != earlier.cache_key:
        return Verdict("settings_changed", "prompt_cache_key or cache_salt")
    new, old = request.sections, earlier.sections
    if shared >= min(sum(section.size for section in sections) for sections in (new, old)):
        return None
    index = common_prefix([section.digest for section in new], [section.digest for section in old])
    # If a part was added or removed, the two requests are in different parts here. The earlier part changed.
    order = [*request.rules.order, "history"]
    part, where = min(request.locate(index), earlier.locate(index), key=lambda place: order.index(place[0]))
    before, after = (
        sections[index] if index < len(sections) and owner.locate(index)[0] == part else None
        for owner, sections in ((earlier, old), (request, new))
    )
    if part == "tools" and after:
        start = sum(section.size for section in new[:index])
        where = f"tools[{sum(start + end <= shared for end, _, _ in after.blocks)}]"
    return Verdict(f"{part}_changed", where, before, after)


def _resent(turn: Turn, change: Verdict) -> int:
    """How many stand-ins the earlier request had too, wherever they now are. An edited section counts."""
    assert turn.earlier
    request, earlier = turn.request, turn.earlier.request
    had = set(turn.earlier.digests)
    kept = sum(section.size for section in request.history if section.digest in had)
    head = min(sum(section.size for _, _, section in each.head) for each in (request, earlier))
    edited = change.cause == "history_changed" and not _only_tail_changed(turn, change)
    if edited and change.old and change.new and change.new.digest not in had:
        kept += min(change.old.size, change.new.size)
    return head + min(kept, sum(section.size for section in earlier.history))


def _only_tail_changed(turn: Turn, change: Verdict) -> bool:
    assert turn.earlier
    history = turn.earlier.request.history
    if change.cause != "history_changed" or len(history) < 2 or change.old is not history[-1]:
        return False
    return change.new is not None and change.new.role != history[-1].role  # removed, rather than edited


def _explain_shortfall(evidence: Evidence, could_read: int, lost: int) -> str:
    """The prefix is intact. What the provider reported outranks what the rules predict."""
    request, expected = evidence.turn.request, evidence.predicted.cached_tokens or 0
    if could_read == 0:
        read = request.usage and request.usage.cached_tokens
        return "intact" if read or expected else "below_minimum"
    if not _matters(lost, could_read, request):
        return "intact"
    if not _matters(could_read - expected, could_read, request):
        return "provider_miss"
    if evidence.gone:
        return "expired"
    # With no markers to blame, this is a cache that stores a shared start only once it has seen it twice.
    return "breakpoint" if request.rules.breakpoints else "intact"


def _matters(lost: int, could_read: int, request: Request) -> bool:
    return 0 < lost == could_read or lost > max(SLACK * could_read, SLACK_TOKENS, request.rules.step_tokens)


def _price_of(lost: int, billed: Usage, request: Request) -> float:
    """The bill, less what it would have been had `lost` more tokens been read instead of written."""
    if not lost:
        return 0.0
    written = max(0, (billed.cache_write_tokens or 0) - lost)
    repaired = replace(
        billed,
        cached_tokens=(billed.cached_tokens or 0) + lost,
        cache_write_tokens=written,
        long_write_tokens=min(written, billed.long_write_tokens),
    )
    return cost(billed, request.rules) - cost(repaired, request.rules)
