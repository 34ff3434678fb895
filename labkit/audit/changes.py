"""Where does a request differ from the earlier one, in what way, and how much did it send again?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labkit.audit.conversations import start_of_last_reply
from labkit.audit.likeness import share_found
from labkit.audit.replay import Replayed
from labkit.audit.sections import STAND_IN_BYTES, Section, Sections, size
from labkit.prefix.matcher import common_prefix

NOTICEABLE_CUT = 32  # stand-ins


@dataclass(frozen=True, slots=True)
class Edit:
    cause: str
    where: str
    index: int = 0  # of the section
    start: int = 0  # where that section starts, in stand-ins
    at: int = 0  # the first stand-in that differs
    old: Section | None = None
    new: Section | None = None


def edits(this: Replayed, earlier: Replayed) -> Iterator[Edit]:
    """From the front of the prompt to the back."""
    sent, before = this.link.sent, earlier.link.sent
    if sent.model != before.model:
        yield Edit("model_changed", "model")
    if sent.cache_key != before.cache_key:
        yield Edit("settings_changed", "prompt_cache_key or cache_salt")
    if (
        this.shared >= min(this.ruler.positions[-1], earlier.ruler.positions[-1]) - 1
        and not this.altered_reply
    ):
        return

    news, olds = sent.sections, before.sections + ((this.altered_reply and before.reply) or [])
    order, start = [*sent.rules.order, "history"], 0
    for index, (new, old) in enumerate(zip(news, olds, strict=False)):
        if new.digest != old.digest:
            common = common_prefix(*(np.frombuffer(section.stand_ins, np.uint32) for section in (new, old)))
            # Where a part was added or removed, the two are in different parts here. The earlier one changed.
            part, where = min(sent.locate(index), before.locate(index), key=lambda p: order.index(p[0]))
            if part == "tools" == new.role:
                where = f"tools[{sum(end <= common for end, _, _ in new.blocks)}]"
            was, now = (s if r.locate(index)[0] == part else None for r, s in ((before, old), (sent, new)))
            yield Edit(f"{part}_changed", where, index, start, start + common, was, now)
        start += new.size


def resent(this: Replayed, earlier: Replayed, edit: Edit) -> int:
    """How many stand-ins of its conversation's last request it has too, wherever they now are."""
    sent, before = this.link.sent, earlier.link.sent
    had = set(earlier.link.digests)
    kept = this.link.quoted or size(section for section in sent.history if section.digest in had)
    in_place = edit.cause == "history_changed" and not (this.link.quoted or drops_tail(this, earlier, edit))
    if in_place and edit.old and edit.new and edit.new.digest not in had:  # an edited message counts
        kept += min(edit.old.size, edit.new.size)
    return min(head_size(this), head_size(earlier)) + min(kept, size(before.history))


def stranded(this: Replayed, earlier: Replayed, edit: Edit, sections: Sections) -> int:
    """How many stand-ins behind the edit another conversation's opening has too."""
    news, olds = (each.link.sent.sections[edit.index :] for each in (this, earlier))
    has, had = ({section.digest for section in each} for each in (news, olds))
    own, others = [s for s in news if s.digest not in had], [s for s in olds if s.digest not in has]
    same, marks = size(news) - size(own), {mark for section in others for mark in section.landmarks}
    if all(marks.isdisjoint(section.landmarks) for section in own):
        return same
    common = edit.at - edit.start
    new, old = (sections.text(each)[max(0, common - 1) * STAND_IN_BYTES :] for each in (own, others))
    return same + round(share_found(new, old) * max(0, size(own) - common))


def head_size(replayed: Replayed) -> int:
    return size(section for _, _, section in replayed.link.sent.head)


def drops_tail(this: Replayed, earlier: Replayed, edit: Edit) -> bool:
    """Whether all that changed is a throwaway: the last message, or the end of it, is gone."""
    before, old, new = earlier.link.sent, edit.old, edit.new
    if not (old and new and edit.cause == "history_changed" and edit.index == len(before.sections) - 1):
        return False
    if new.role != old.role:
        return len(before.history) > 1
    return new.size <= old.size and edit.at - edit.start >= max(2, new.size - 1)


def drops_reasoning(this: Replayed, earlier: Replayed, edit: Edit) -> bool:
    """And not whole steps with it, as a compaction does."""
    if not (edit.old and edit.new and edit.old.holds("reasoning")) or edit.new.holds("reasoning"):
        return False
    has = set(this.link.digests)
    return all(s.digest in has or s.role == "assistant" for s in earlier.link.sent.history[:-1])


def freed(this: Replayed, earlier: Replayed) -> int:
    """The stand-ins cut from the history, less those put in their place. 0 if it was only reworded."""
    history, has, had = this.link.sent.history, set(this.link.digests), set(earlier.link.digests)
    cut = [section for section in earlier.link.sent.history if section.digest not in has]
    has_reply = any(section.role == "assistant" for section in history)
    put = [s for s in history[: start_of_last_reply(history) if has_reply else None] if s.digest not in had]
    saved = size(cut) - size(put)
    return max(0, saved) if len(cut) > len(put) or saved >= NOTICEABLE_CUT else 0
