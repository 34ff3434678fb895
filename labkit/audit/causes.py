"""Why did a request read less than it could have, and how much less? Reported counts outrank the rules."""

from dataclasses import dataclass, field, replace

from labkit.audit import changes
from labkit.audit.changes import Edit
from labkit.audit.replay import Replayed
from labkit.audit.sections import Sections, size
from labkit.prompt.messages import Json
from labkit.serving.provider_cache import reported_hit

SLACK = 0.15  # a shortfall under this share of the prefix may be an error of estimation
SLACK_TOKENS = 128
ROUNDING_TOKENS = 16  # what closes a message and opens the reply
HEADER_SIZE = 16  # stand-ins: a block this small may be one that a server strips
STRANDED_TOKENS = 1024  # worth moving to the front; a quarter of it too, if that is half of what follows
COMPACTION_SHARE = 0.25


@dataclass(slots=True)
class Diagnosis:
    cause: str
    reason: str  # a key of advice.FIXES, which the differing text may yet sharpen
    edit: Edit | None = None
    facts: Json = field(default_factory=dict)  # for the advice
    lost_tokens: int = 0
    lost_dollars: float = 0.0


FIRST, INTACT = Diagnosis("first", "first"), Diagnosis("intact", "intact")


class Causes:
    def __init__(self, sections: Sections) -> None:
        self._sections = sections
        self._harmless: dict[Replayed, str] = {}  # where it differed, and was seen to hit regardless

    def judge(self, this: Replayed) -> Diagnosis:
        if not (earlier := this.earlier):
            return FIRST
        sent, opens = this.link.sent, this.link.opens
        edit, passed_over = self._first_edit_that_counts(this, earlier)
        whole = min(earlier.ruler.tokens[-1], this.ruler.tokens[-1])
        intact = whole if passed_over and not edit else this.ruler(edit.at if edit else this.shared)
        behind = self._behind(this, earlier, edit, intact) if edit else 0
        # Another conversation is meant to have another history, unless the two have much text in common.
        new_topic = opens and edit is not None and edit.cause == "history_changed"
        rest = this.predicted.prompt_tokens - intact
        if new_topic and behind < min(STRANDED_TOKENS, max(STRANDED_TOKENS / 4, rest / 2)):
            edit, behind = None, 0

        could_read = reported_hit(intact + behind, this.predicted.prompt_tokens, sent.rules)
        lost = 0 if sent.failed else max(0, could_read - (this.billed.cached_tokens or 0))
        matters = lost > behind / 2 if new_topic and edit else _matters(lost, could_read, this)
        found: Diagnosis | None = None
        if edit and _is_harmless(this, whole, could_read, lost):
            self._harmless[this] = edit.where
        elif opens and not matters:
            pass
        elif edit and new_topic:
            found = Diagnosis(edit.cause, "shared_text_late", edit)
        elif edit and not changes.drops_tail(this, earlier, edit):
            found = _explain_edit(this, earlier, edit)
        elif edit and matters and _expected_shortfall(this, could_read) and not _has_expired(this, earlier):
            found = Diagnosis("breakpoint" if sent.rules.breakpoints else edit.cause, "throwaway", edit)
        else:
            found = _explain_shortfall(this, earlier, could_read, matters, passed_over)
        return _priced(found, this, earlier, lost) if found else FIRST if opens else INTACT

    def _first_edit_that_counts(self, this: Replayed, earlier: Replayed) -> tuple[Edit | None, bool]:
        """And whether the provider passed over another before it."""
        passed_over = False
        for edit in changes.edits(this, earlier):
            if not self._is_passed_over(this, earlier, edit):
                return edit, passed_over
            passed_over = True
        return None, passed_over

    def _is_passed_over(self, this: Replayed, earlier: Replayed, edit: Edit) -> bool:
        """Whether the provider read beyond this section, or has just shown that it would have."""
        usage = this.link.sent.usage
        if not (usage and usage.cached_tokens is not None and edit.old and edit.new):
            return False
        known = max(this.ruler(edit.start + edit.new.size), this.predicted.cached_tokens or 0)
        if usage.cached_tokens > known * (1 + SLACK) + SLACK_TOKENS:
            self._harmless[this] = edit.where
            return True
        if self._harmless.get(earlier) != edit.where or edit.at != this.shared:
            return False
        return edit.new.size <= HEADER_SIZE or _has_expired(this, earlier)

    def _behind(self, this: Replayed, earlier: Replayed, edit: Edit, intact: int) -> int:
        """The tokens after the edit that had been sent before."""
        if this.altered_reply:
            return this.ruler(this.shared - 1 + size(this.altered_reply)) - intact
        if this.link.opens:
            return round(changes.stranded(this, earlier, edit, self._sections) * earlier.ruler.rate)
        return max(0, round(changes.resent(this, earlier, edit) * earlier.ruler.rate) - intact)


def name_thrashing(conversation: list[tuple[Replayed, Diagnosis]]) -> None:
    """One compaction is a bargain. Several that each leave the prompt nearly as long are a fault."""
    cuts = [(this, found) for this, found in conversation if "freed" in found.facts]
    before = sum(this.earlier.predicted.prompt_tokens for this, _ in cuts if this.earlier)
    after = sum(this.predicted.prompt_tokens for this, _ in cuts)
    if len(cuts) > 1 and after > (1 - COMPACTION_SHARE) * before:
        mean = sum(found.facts["freed"] for _, found in cuts) // len(cuts)
        for _, found in cuts:
            found.reason = "frequent_compaction"
            found.facts = {"cuts": len(cuts), "requests": len(conversation), "freed": mean}


def _matters(lost: int, could_read: int, this: Replayed) -> bool:
    step = this.link.sent.rules.step_tokens
    return 0 < lost == could_read or lost > max(SLACK * could_read, SLACK_TOKENS, step)


def _expected_shortfall(this: Replayed, could_read: int) -> bool:
    return _matters(could_read - (this.predicted.cached_tokens or 0), could_read, this)


def _is_harmless(this: Replayed, whole: int, could_read: int, lost: int) -> bool:
    """Whether the provider reported reading the whole earlier prompt, or all that the edit put at stake."""
    sent = this.link.sent
    if not (sent.usage and (read := sent.usage.cached_tokens)):
        return False
    unedited = max(could_read, reported_hit(whole, sent.usage.prompt_tokens, sent.rules))
    at_stake = could_read - (this.predicted.cached_tokens or 0)
    return read >= unedited - ROUNDING_TOKENS or (at_stake > SLACK_TOKENS and lost < SLACK * at_stake)


def _explain_edit(this: Replayed, earlier: Replayed, edit: Edit) -> Diagnosis:
    def drops(part: str) -> bool:
        return bool(earlier.link.sent.part(part)) and not this.link.sent.part(part)

    if this.link.quoted or (not this.link.opens and edit.cause == "tools_changed" and drops("tools")):
        return Diagnosis(edit.cause, "prefix_dropped", edit)
    if edit.cause != "history_changed":
        return Diagnosis(edit.cause, edit.cause, edit)
    if changes.drops_reasoning(this, earlier, edit):
        return Diagnosis(edit.cause, "reasoning_removed", edit)
    if this.altered_reply:
        return Diagnosis(edit.cause, "reply_altered", edit)
    if not (freed := changes.freed(this, earlier)):
        return Diagnosis(edit.cause, edit.cause, edit)
    reason = "compaction" if freed >= COMPACTION_SHARE * size(earlier.link.sent.history) else edit.cause
    return Diagnosis(edit.cause, reason, edit, {"freed": round(freed * earlier.ruler.rate)})


def _explain_shortfall(
    this: Replayed, earlier: Replayed, could_read: int, matters: bool, passed_over: bool
) -> Diagnosis | None:
    """The prefix is intact."""
    sent, rules = this.link.sent, this.link.sent.rules
    if could_read == 0 and not (this.billed.cached_tokens or this.predicted.cached_tokens):
        minimum = max(rules.minimum_tokens, rules.step_tokens + rules.held_back_tokens)
        return Diagnosis("below_minimum", "below_minimum", facts={"minimum": minimum})
    if not matters:
        return None
    expired = _has_expired(this, earlier)
    if not _expected_shortfall(this, could_read) or (passed_over and not expired):
        return Diagnosis("provider_miss", "provider_miss")

    longest, option = rules.ttl_seconds, '"prompt_cache_retention": "24h"'
    if markers := rules.breakpoints:
        longest, option = markers.long_ttl_seconds, f'"ttl": "{markers.long_ttl}"'
        stored = max([end for end in earlier.writes if end <= this.shared or passed_over], default=0)
        if not this.writes:
            return Diagnosis("breakpoint", "no_marker" if sent.can_cache else "uncached_endpoint")
        if earlier.ruler(stored) - (this.predicted.cached_tokens or 0) <= SLACK_TOKENS:
            return Diagnosis("breakpoint", "breakpoint")
        if this.unseen and not expired:
            reason = "lookback" if max(this.writes) > this.unseen else "breakpoint"
            return Diagnosis("breakpoint", reason, facts={"lookback": markers.lookback})
    elif rules.hits_end_at == "stored_prefix" and not expired and this.shared < earlier.ruler.positions[-1]:
        return None  # such a cache stores a shared start only once it has seen it twice

    pause = sent.seconds - earlier.link.sent.seconds
    reason = "evicted" if not expired else "short_lifetime" if pause < longest else "long_pause"
    facts = {"pause": round(pause / 60, 1), "lifetime": _lifetime(this, earlier) / 60, "option": option}
    return Diagnosis("expired", reason, facts=facts)


def _lifetime(this: Replayed, earlier: Replayed) -> float:
    """Of the longest prefix that `earlier` stored and this request shares."""
    sent = earlier.link.sent
    end = max([end for end in earlier.writes if end <= this.shared] or earlier.writes, default=0)
    return (
        sent.rules.breakpoints.long_ttl_seconds
        if sent.rules.breakpoints and earlier.writes.get(end)
        else sent.ttl_seconds
    )


def _has_expired(this: Replayed, earlier: Replayed) -> bool:
    return this.link.sent.seconds - earlier.link.sent.seconds >= _lifetime(this, earlier)


def _priced(found: Diagnosis, this: Replayed, earlier: Replayed, lost: int) -> Diagnosis:
    """The bill, less what it would have been had `lost` more tokens been read instead of written."""
    sent, billed, dropped = this.link.sent, this.billed, 0
    if lost and this.link.quoted:  # the repair is to send the dropped prefix too, and that is read as well
        dropped = round(max(0, changes.head_size(earlier) - changes.head_size(this)) * earlier.ruler.rate)
    written = max(0, (billed.cache_write_tokens or 0) - lost)
    repaired = replace(
        billed,
        prompt_tokens=billed.prompt_tokens + dropped,
        cached_tokens=(billed.cached_tokens or 0) + lost + dropped,
        cache_write_tokens=written,
        long_write_tokens=min(written, billed.long_write_tokens),
    )
    found.lost_tokens = min(lost + dropped, billed.prompt_tokens - (billed.cached_tokens or 0))
    found.lost_dollars = sent.cost(billed) - sent.cost(repaired) if lost else 0.0
    return FIRST if this.link.quoted and found.lost_dollars <= 0 else found
