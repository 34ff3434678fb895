"""What should each request have read? Its stand-ins go through the same cache as the simulator's tokens."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from labkit.audit.conversations import Conversations, Link
from labkit.audit.prompts import Sent
from labkit.audit.rejections import Rejection, validate
from labkit.audit.ruler import Ruler
from labkit.audit.sections import OPEN_REPLY, STAND_IN_TOKENS, Section, Sections, size
from labkit.prefix.matcher import common_prefix
from labkit.serving.breakpoints import Plan
from labkit.serving.provider_cache import ProviderCache
from labkit.serving.usage import Usage

NO_REPLY = np.empty(0, dtype=np.uint32)


@dataclass(eq=False, slots=True)
class Replayed:
    link: Link
    earlier: "Replayed | None"
    shared: int  # stand-ins in common with `earlier`
    ruler: Ruler
    predicted: Usage
    writes: dict[int, bool]  # where its markers stored a prefix, and whether for the long lifetime
    unseen: int  # where `earlier` stored the most of what they share, if no marker looks there; else 0
    altered_reply: list[Section]  # the reply to `earlier` as it is resent here, if that is not as logged
    rejection: Rejection | None

    @property
    def billed(self) -> Usage:
        usage = self.link.sent.usage
        return usage if usage and usage.cached_tokens is not None else self.predicted


class Replay:
    def __init__(self, sections: Sections) -> None:
        self._text, self._conversations = sections.text, Conversations(sections)
        self._replayed: dict[Link, Replayed] = {}
        self._replies: set[int] = set()  # all of them, since a prompt that is sent twice has two
        self._caches: dict[str, ProviderCache] = {}
        self._now = 0.0

    def send(self, sent: Sent) -> Replayed:
        """Requests must come in order of time."""
        link, prompt = self._conversations.place(sent), _stand_ins(sent.sections)
        earlier = self._replayed[link.earlier] if link.earlier else None
        shared = common_prefix(prompt, _stand_ins(earlier.link.sent.sections)) if earlier else 0
        ruler = _ruler(sent, len(prompt), earlier, shared)
        plan, rejection = validate(sent)
        if rejection and sent.accepted:  # by a server whose rules are not quite those of its profile
            sent.partly_read, rejection = True, None
        sent.failed = sent.failed or rejection is not None

        altered: list[Section] = []
        if earlier and not (plan or sent.failed) and shared == earlier.ruler.positions[-1]:
            altered = self._store_reply(sent, prompt, ruler, earlier)
        self._now, tokens = sent.seconds, ruler.tokens[-1]
        if sent.failed or tokens < sent.rules.minimum_tokens:  # it reads nothing and stores nothing
            predicted = Usage(tokens, 0, 0, 0)
        else:
            scope = sent.model, sent.cache_key
            predicted = self._cache(sent).serve(prompt, NO_REPLY, plan, scope, ruler, sent.ttl_seconds)
        if not sent.failed:
            self._conversations.remember(link)
            if sent.reply:
                self._replies.add(_digest(sent.reply))

        writes, unseen = {}, 0
        if plan:
            writes = {
                end: long for end, long in plan.writes.items() if ruler(end) >= sent.rules.minimum_tokens
            }
            stored = max([end for end in earlier.writes if end <= shared], default=0) if earlier else 0
            unseen = 0 if stored in plan.lookups else stored
            # Only now, with the prediction made, may the request's own cache counts be looked at.
            if plan.writes and sent.usage:
                _learn_marker_counts(ruler, plan, sent.usage, sent.rules.minimum_tokens)
        self._replayed[link] = Replayed(
            link, earlier, shared, ruler, predicted, writes, unseen, altered, rejection
        )
        return self._replayed[link]

    def _cache(self, sent: Sent) -> ProviderCache:
        rules = sent.rules
        if rules.name not in self._caches:
            in_stand_ins = rules.change(capacity_tokens=rules.capacity_tokens // STAND_IN_TOKENS)
            self._caches[rules.name] = ProviderCache(in_stand_ins, lambda: self._now)
        return self._caches[rules.name]

    def _store_reply(self, sent: Sent, prompt: np.ndarray, ruler: Ruler, earlier: Replayed) -> list[Section]:
        """Generated tokens are cached too, and this request resends them. Returns them if it altered them."""
        asked, start, scope = earlier.link.sent, earlier.ruler.positions[-1], (sent.model, sent.cache_key)
        resent = list(takewhile(lambda s: s.role == "assistant", sent.history[len(asked.history) :]))
        end = start - 1 + size(resent)
        if not start < end < len(prompt) or (asked.model, asked.cache_key) != scope:
            return []
        altered = []
        if asked.reply and not sent.partly_read and self._differ(asked.reply, resent):
            altered, end = resent, start - 1 + common_prefix(_stand_ins(asked.reply), _stand_ins(resent))
            if sent.rules.hits_end_at == "stored_prefix":
                return altered
        elif asked.usage:
            generated, by_length = asked.usage.completion_tokens, (end - start) * STAND_IN_TOKENS
            total = asked.usage.prompt_tokens + generated - 1  # a reply's last token is never run
            # Of quite another size, this is not the reply as generated: its reasoning was dropped, say.
            if not max(0, by_length / 3 - 8) < generated < by_length * 2 + 32 or total >= ruler(len(prompt)):
                return []
            ruler.pin(end, total)
        if ruler(end) >= sent.rules.minimum_tokens:
            self._now = asked.seconds
            self._cache(sent).prefixes.store(
                prompt, scope, ends={end: asked.ttl_seconds}, renew=sent.rules.renews
            )
        return altered

    def _differ(self, logged: list[Section], resent: list[Section]) -> bool:
        """Space at the very end does not count, since nothing of the reply comes after it."""
        return (
            _digest(resent) not in self._replies
            and self._text(logged).rstrip() != self._text(resent).rstrip()
        )


def _digest(sections: list[Section]) -> int:
    return hash(tuple([section.digest for section in sections]))


def _stand_ins(sections: list[Section]) -> np.ndarray:
    return np.frombuffer(b"".join([*[s.stand_ins for s in sections], OPEN_REPLY]), dtype=np.uint32)


def _ruler(sent: Sent, length: int, earlier: Replayed | None, shared: int) -> Ruler:
    if earlier and earlier.link.sent.model == sent.model:
        ruler, rate = earlier.ruler.up_to(shared), earlier.ruler.rate
    else:
        ruler, rate = Ruler(), STAND_IN_TOKENS
    estimate = ruler.tokens[-1] + round(rate * (length - ruler.positions[-1]))
    ruler.pin(length, sent.usage.prompt_tokens if sent.usage else estimate)
    return ruler


def _learn_marker_counts(ruler: Ruler, plan: Plan, usage: Usage, minimum: int) -> None:
    """Read plus written is the exact count at the last marker, and a read ends at a marker too."""
    read, last = usage.cached_tokens or 0, max(plan.writes)
    if usage.cache_write_tokens is None:
        return
    if read + usage.cache_write_tokens == 0:
        if minimum <= ruler(last) < 1.5 * minimum:  # the provider ignored it, so our estimate was too high
            ruler.pin(last, minimum - 1)
        return
    ruler.pin(last, read + usage.cache_write_tokens)
    nearest = min(plan.writes, key=lambda end: abs(ruler(end) - read))
    if read not in ruler.tokens and nearest != last and abs(ruler(nearest) - read) < read / 5:
        ruler.pin(nearest, read)
