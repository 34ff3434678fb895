"""Which earlier request does this one follow? Logs interleave conversations, and no field tells them apart.

A request continues the closest earlier one with which it shares messages, if the same agent sent both.
Otherwise it opens a conversation, and is compared with the latest opening built from the same template.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from labkit.audit.entries import Request
from labkit.audit.sections import Section, Sections

CANDIDATES = 4  # of one kind, since "continue" may end requests in any number of conversations
RECENT_OPENINGS = 32
SAMPLES = 8
TELLING_SIZE = 3  # in stand-ins: a role and at least 16 bytes


@dataclass(eq=False, slots=True)
class Turn:
    request: Request
    head: int  # a hash of the model and everything before the history
    digests: list[int]  # of the history
    earlier: "Turn | None" = None
    opens: bool = True  # if so, `earlier` belongs to another conversation
    continued: bool = False


class Conversations:
    def __init__(self, sections: Sections) -> None:
        self._text = sections.text
        self._index: dict[Hashable, list[Turn]] = {}
        self._openings: deque[Turn] = deque(maxlen=RECENT_OPENINGS)

    def place(self, request: Request) -> Turn:
        head = hash((request.model, *(section.digest for _, _, section in request.head)))
        turn = Turn(request, head, [section.digest for section in request.history])
        if earlier := self._sharing_messages(turn):
            # The same examples and another question, or the same question from another user, start afresh.
            same_question = turn.digests == earlier.digests and _system(turn) != _system(earlier)
            turn.earlier, turn.opens = (
                earlier,
                earlier.opens and (same_question or _swaps_last(turn, earlier)),
            )
        elif earlier := self._rewritten_opening(turn):
            turn.earlier, turn.opens = earlier, False
        else:
            turn.earlier = self._same_template(turn)
        return turn

    def remember(self, turn: Turn) -> None:
        """Under its whole history, its first message, and its last two: the very last may be a throwaway."""
        whole = hash(tuple(turn.digests))
        for key in [whole, (turn.head, whole), ("first", *turn.digests[:1]), *turn.digests[-2:]]:
            self._index[key] = [*self._index.get(key, [])[1 - CANDIDATES :], turn]
        if turn.opens:
            self._openings.appendleft(turn)
        elif turn.earlier:
            turn.earlier.continued = True

    def _sharing_messages(self, turn: Turn) -> Turn | None:
        keys: list[Hashable] = [
            ("first", *turn.digests[:1]),
            *[d for d in turn.digests if d in self._index][-3:],
        ]
        for length in (len(turn.digests), _start_of_last_reply(turn.request.history)):
            whole = hash(tuple(turn.digests[:length]))
            keys += [whole, (turn.head, whole)]
        candidates = {earlier for key in keys for earlier in self._index.get(key, ())}
        # A live conversation with this first message outranks any other, however much they have in common.
        same_start = {earlier for earlier in candidates if earlier.digests[:1] == turn.digests[:1]}
        if any(not earlier.continued for earlier in same_start):
            candidates = same_start
        messages = set(turn.digests)
        ranked = sorted(candidates, key=lambda earlier: _closeness(turn, earlier, messages), reverse=True)
        for same_agent in (self._same_system, _hands_over):
            for earlier in ranked:
                if _overlaps(turn, earlier, messages) and same_agent(turn, earlier):
                    return earlier
        return None

    def _rewritten_opening(self, turn: Turn) -> Turn | None:
        """A second request shares no message with the first if a clock in the first message has moved."""
        opening = turn.request.history[: _start_of_last_reply(turn.request.history)]
        for earlier in self._openings if opening else ():
            waiting = len(earlier.digests) == len(opening) and not earlier.continued
            if waiting and self._alike(earlier.request.history, opening) and self._same_system(turn, earlier):
                return earlier
        return None

    def _same_template(self, turn: Turn) -> Turn | None:
        openings = [t for t in self._openings if t.request.model == turn.request.model]
        identical = next((t for t in openings if t.head == turn.head), None)
        return identical or next((t for t in openings[:CANDIDATES] if self._same_system(turn, t)), None)

    def _same_system(self, turn: Turn, earlier: Turn) -> bool:
        return _system(turn) == _system(earlier) or self._alike(
            earlier.request.part("system"), turn.request.part("system")
        )

    def _alike(self, old: list[Section], new: list[Section]) -> bool:
        """Whether half of a few samples of the shorter text occur in the longer."""
        short, long = sorted(("".join(map(self._text, sections)) for sections in (old, new)), key=len)
        stride = max(8, len(short) // SAMPLES)
        samples = [short[start : start + min(stride, 32)] for start in range(0, len(short), stride)]
        return bool(samples) and 2 * sum(sample in long for sample in samples) >= len(samples)


def _closeness(turn: Turn, earlier: Turn, messages: set[int]) -> tuple[float, ...]:
    extends, swaps, same_head = _extends(turn, earlier), _swaps_last(turn, earlier), earlier.head == turn.head
    is_next = extends and not earlier.continued
    # A side call that forked from this conversation holds its last reply too, which must not count.
    shared = len(messages.intersection(earlier.digests)) - (swaps and not earlier.opens)
    when = earlier.request.seconds, earlier.request.number
    return is_next and same_head, is_next, shared, extends, swaps, same_head, *when


def _system(turn: Turn) -> list[int]:
    return [section.digest for section in turn.request.part("system")]


def _start_of_last_reply(history: list[Section]) -> int:
    """Where the request before this one ended, if all is well. 0 if there is no reply."""
    for index in range(len(history) - 1, 0, -1):
        if history[index].role == "assistant" != history[index - 1].role:
            return index
    return 0


def _extends(turn: Turn, earlier: Turn) -> bool:
    """Whether `turn` repeats `earlier`, or goes on from its reply."""
    length = len(earlier.digests)
    following = turn.request.history[length : length + 1]
    return turn.digests[:length] == earlier.digests and all(s.role == "assistant" for s in following)


def _swaps_last(turn: Turn, earlier: Turn) -> bool:
    return turn.digests[-1:] != earlier.digests[-1:] and turn.digests[:-1] == earlier.digests[:-1]


def _overlaps(turn: Turn, earlier: Turn, messages: set[int]) -> bool:
    """Under another first message, a stock "continue" or "OK" in common proves nothing."""
    if turn.digests[:1] == earlier.digests[:1]:
        return True
    shared = [section for section in earlier.request.history if section.digest in messages]
    answered = any(section.role == "assistant" for section in turn.request.history)
    return answered and (len(shared) > 1 or sum(section.size for section in shared) >= TELLING_SIZE)


def _hands_over(turn: Turn, earlier: Turn) -> bool:
    """A wholly new system prompt on the same conversation. A side call's is short, and it has no tools."""
    new, old = turn.request, earlier.request
    new_size, old_size = (sum(section.size for section in request.part("system")) for request in (new, old))
    equipped = bool(new.part("tools")) or (not old.part("tools") and 4 * new_size > old_size)
    return new.model == old.model and equipped and len(new.history) > len(old.history)
