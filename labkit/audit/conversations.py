"""Which earlier request does this one follow? Logs interleave conversations, and no field tells them apart.

A request continues the closest earlier one with which it shares messages, if the same agent sent both.
Otherwise it opens a conversation, and is compared with the opening that has the most text in common with it.
"""

from collections import deque
from dataclasses import dataclass

from labkit.audit.likeness import alike
from labkit.audit.prompts import Sent
from labkit.audit.sections import Section, Sections, size

CANDIDATES = 4  # of one kind, since "continue" may end requests in any number of conversations
RECENT_OPENINGS = 32
TELLING_SIZE = 3  # in stand-ins: a role and at least 16 bytes
CAPTION_BYTES = 256  # the start of a message, before an image or a file that outweighs it
QUOTED_SIZE = 256  # about 1,000 tokens: more than a call for a title quotes


@dataclass(eq=False, slots=True)
class Link:
    sent: Sent
    head: int  # a hash of the model and everything before the history
    digests: list[int]  # of the history
    earlier: "Link | None" = None
    later: "Link | None" = None
    opens: bool = True  # if so, `earlier` belongs to another conversation
    quoted: int = 0  # stand-ins of `earlier` that it resends behind another prefix, as a summary call may
    user_began: bool = True  # whether its conversation's first message was not the assistant's


class Conversations:
    def __init__(self, sections: Sections) -> None:
        self._text = sections.text
        self._by_message: dict[int, tuple[Link, ...]] = {}
        self._by_landmark: dict[int, Link] = {}  # each mixed with the hash of a head or a model
        self._latest: dict[int, Link] = {}
        self._openings: deque[Link] = deque(maxlen=RECENT_OPENINGS)

    def place(self, sent: Sent) -> Link:
        head = _key(sent.model, *[section.digest for _, _, section in sent.head])
        link = Link(sent, head, [section.digest for section in sent.history])
        similar = self._sharing_messages(link)
        if similar and not _starts_afresh(link, similar):
            earlier: Link | None = similar
        else:
            earlier = None if similar else self._sharing_no_message(link)
        if earlier:
            link.earlier, link.opens, link.user_began = earlier, False, earlier.user_began
        else:
            link.earlier, link.user_began = self._template(link, similar), not _begins_with_reply(link)
        return link

    def remember(self, link: Link) -> None:
        """Under its whole history, its first message, and its last two: the very last may be a throwaway."""
        sent, whole, model = link.sent, _key(*link.digests), hash(link.sent.model)
        keys = [whole, _key(link.head, whole), _key("first", *link.digests[:1]), *link.digests[-2:]]
        self._latest[link.head] = link
        if link.opens:
            keys.append(_key("opening", len(link.digests), *link.digests[:1]))
            self._openings.appendleft(link)
            self._latest[_key("opening", link.head)] = self._latest[_key(model, *_system(link))] = link
            self._index(link, link.head, sent.history)
            self._index(link, ~model, sent.part("system"))
        elif link.earlier and not link.quoted:
            link.earlier.later = link
            self._index(link, model, sent.history[start_of_last_reply(sent.history) :])
        for key in keys:
            self._by_message[key] = (*self._by_message.get(key, ())[1 - CANDIDATES :], link)

    def _index(self, link: Link, scope: int, sections: list[Section]) -> None:
        for section in sections:
            for mark in section.landmarks:
                self._by_landmark[scope ^ mark] = link

    def _closest(self, scope: int, sections: list[Section]) -> Link | None:
        """Of the requests indexed in `scope`, the one that has most of these sections' landmarks."""
        marks = _landmarks(sections)
        found = {self._by_landmark.get(scope ^ mark) for mark in marks}
        return max(
            filter(None, found),
            key=lambda link: (
                len(marks & _landmarks(link.sent.sections)),
                link.sent.seconds,
                link.sent.number,
            ),
            default=None,
        )

    def _sharing_messages(self, link: Link) -> Link | None:
        index, digests = self._by_message, link.digests
        whole, before = _key(*digests), _key(*digests[: start_of_last_reply(link.sent.history)])
        for earlier in reversed(index.get(_key(link.head, before), ())):
            if not earlier.later and _key(link.head, whole) not in index:
                return earlier  # the usual case, which the ranking below would also put first

        keys = [whole, before, _key(link.head, whole), _key(link.head, before)]
        keys += [_key("first", *digests[:1]), _key("opening", len(digests), *digests[:1])]
        keys += [digest for digest in digests if digest in index][-3:]
        candidates = {e for key in keys for e in index.get(key, ()) if not e.quoted or _extends(link, e)}
        if not candidates:
            return None
        # A live conversation with this first message outranks any other, however much they have in common.
        same_start = {earlier for earlier in candidates if earlier.digests[:1] == digests[:1]}
        if any(not earlier.later for earlier in same_start):
            candidates = same_start
        messages = set(digests)
        overlapping = [earlier for earlier in candidates if _overlaps(link, earlier, messages)]
        overlapping.sort(key=lambda earlier: _closeness(link, earlier, messages), reverse=True)
        for belongs in (self._same_system, self._quotes, _hands_over):
            for earlier in overlapping:
                if belongs(link, earlier):
                    return earlier
        return None

    def _sharing_no_message(self, link: Link) -> Link | None:
        history = link.sent.history
        # The first message has been edited since the first request.
        if opening := history[: start_of_last_reply(history)]:
            for earlier in filter(None, [self._closest(link.head, opening), *self._openings]):
                waiting = len(earlier.digests) == len(opening) and not earlier.later
                if waiting and self._same_system(link, earlier):
                    old, new = self._text(earlier.sent.history), self._text(opening)
                    if alike(old, new) or alike(old[:CAPTION_BYTES], new[:CAPTION_BYTES]):
                        return earlier
        # A window has slid past everything that was sent before. Some agents, though, do speak first.
        latest = self._latest.get(link.head)
        if latest and _begins_with_reply(link) and (latest.user_began or history[0].calls):
            return latest
        # The conversation is pasted into one message.
        pasted = self._closest(hash(link.sent.model), history)
        while pasted and pasted.later:
            pasted = pasted.later
        return pasted if pasted and self._quotes(link, pasted) else None

    def _template(self, link: Link, similar: Link | None) -> Link | None:
        sent, known = link.sent, set(similar.digests if similar else ())
        return (
            self._closest(link.head, [section for section in sent.history if section.digest not in known])
            or similar
            or self._latest.get(_key("opening", link.head))
            or self._latest.get(_key(hash(sent.model), *_system(link)))
            or self._with_like_system(link)
        )

    def _with_like_system(self, link: Link) -> Link | None:
        earlier = self._closest(~hash(link.sent.model), link.sent.part("system"))
        return earlier if earlier and self._same_system(link, earlier) else None

    def _same_system(self, link: Link, earlier: Link) -> bool:
        if link.head == earlier.head or _system(link) == _system(earlier):
            return True
        return alike(self._text(earlier.sent.part("system")), self._text(link.sent.part("system")))

    def _quotes(self, link: Link, earlier: Link) -> bool:
        """Whether `link` resends half of a conversation's messages, whole or pasted. Notes how much."""
        history, messages = earlier.sent.history, set(link.digests)
        if earlier.opens or link.sent.model != earlier.sent.model or size(history) < QUOTED_SIZE:
            return False
        had = set(earlier.digests)
        pasted = self._text(section for section in link.sent.history if section.digest not in had)

        def is_resent(section: Section) -> bool:
            # One line, since pasting may indent or escape the others.
            return (
                section.digest in messages or max(self._text([section]).split(b"\n"), key=len)[:96] in pasted
            )

        said = [s for s in history if s.size >= TELLING_SIZE and (s.digest in messages or not s.calls)]
        resent = list(filter(is_resent, said))
        if len(resent) >= max(2, min(3, len(said)), len(said) / 2) and size(resent) >= QUOTED_SIZE:
            link.quoted = min(size(resent), size(link.sent.history))
        return link.quoted > 0


def start_of_last_reply(history: list[Section]) -> int:
    """Where the request before this one ended, if all is well. 0 if there is no reply."""
    for index in range(len(history) - 1, 0, -1):
        if history[index].role == "assistant" != history[index - 1].role:
            return index
    return 0


def _key(*parts: str | int) -> int:
    return hash(parts)


def _closeness(link: Link, earlier: Link, messages: set[int]) -> tuple[float, ...]:
    extends, swaps, same_head = _extends(link, earlier), _swaps_last(link, earlier), earlier.head == link.head
    is_next = extends and not earlier.later
    # A side call that forked from this conversation holds its last reply too, which must not count.
    shared = len(messages.intersection(earlier.digests)) - (swaps and not earlier.opens)
    twin = earlier.opens and len(earlier.digests) == len(link.digests)
    when = earlier.sent.seconds, earlier.sent.number
    return is_next and same_head, is_next, shared, extends, swaps, same_head, twin, *when


def _system(link: Link) -> list[int]:
    return [section.digest for part, _, section in link.sent.head if part == "system"]


def _landmarks(sections: list[Section]) -> set[int]:
    return {mark for section in sections for mark in section.landmarks}


def _begins_with_reply(link: Link) -> bool:
    return any(first.role == "assistant" or first.results for first in link.sent.history[:1])


def _starts_afresh(link: Link, earlier: Link) -> bool:
    """The same examples and another question, or the same question from another user."""
    if not earlier.opens:
        return False
    if link.digests == earlier.digests:
        return _system(link) != _system(earlier)
    had = set(earlier.digests)
    answered = any(s.role == "assistant" and s.digest not in had for s in link.sent.history)
    slid = link.digests[:1] != earlier.digests[:1] and link.digests[0] in had
    return not (answered or slid or link.digests[: len(earlier.digests)] == earlier.digests)


def _extends(link: Link, earlier: Link) -> bool:
    """Whether `link` repeats `earlier`, or goes on from its reply."""
    length = len(earlier.digests)
    following = link.sent.history[length : length + 1]
    return link.digests[:length] == earlier.digests and all(s.role == "assistant" for s in following)


def _swaps_last(link: Link, earlier: Link) -> bool:
    return link.digests[-1:] != earlier.digests[-1:] and link.digests[:-1] == earlier.digests[:-1]


def _overlaps(link: Link, earlier: Link, messages: set[int]) -> bool:
    """Under another first message, a stock "continue" or "OK" in common proves nothing."""
    if link.digests[:1] == earlier.digests[:1]:
        return True
    if not any(section.role == "assistant" for section in link.sent.history):
        return False
    shared = [section for section in earlier.sent.history if section.digest in messages]
    slid = link.head == earlier.head and earlier.digests[-1:] == link.digests[:1]
    return slid or len(shared) > 1 or size(shared) >= TELLING_SIZE


def _hands_over(link: Link, earlier: Link) -> bool:
    """A wholly new system prompt on the same conversation. A side call's is short, and it has no tools."""
    new, old = link.sent, earlier.sent
    long_enough = 4 * size(new.part("system")) > size(old.part("system"))
    equipped = bool(new.part("tools")) or (not old.part("tools") and long_enough)
    return new.model == old.model and equipped and len(new.history) > len(old.history)
