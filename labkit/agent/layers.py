"""What stays in view when the history goes? A constant layer, a small index and the newest steps.

The constant layer is the head, which no compaction touches. The index follows it, and is rebuilt only at a
compaction. Between compactions the request only grows. Everything else is on disk, or can be reread.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from labkit.agent.compaction import STRUCTURED_PROMPT, Compaction, Trigger, summary
from labkit.course.shop.extract import words
from labkit.agent.history import Split, context_message, from_harness, from_user
from labkit.agent.loop import Agent
from labkit.agent.notes import Notes
from labkit.agent.reread import Pointer, classify, gist, save
from labkit.agent.workspace import Workspace
from labkit.prompt.messages import Json, text_of
from labkit.prompt.tokenizer import bundled_tokenizer

ANCHOR_SHARE = 0.1  # of the window
SAVED_INDEX = "index.json"
NEWEST = 4  # conclusions and pointers in the index; progress.md has them all


@dataclass
class Anchors:
    """The user's own words. No rule can tell a constraint from small talk, so all are kept while they fit."""

    budget_tokens: float
    said: list[str] = field(default_factory=list)

    def add(self, messages: Sequence[Json]) -> None:
        for text in map(text_of, filter(from_user, messages)):
            self.said = [*(earlier for earlier in self.said if earlier != text), text]

    def in_view(self) -> list[str]:
        """Over the budget, the most routine messages go first: those with the fewest words of their own."""
        uses = Counter(word for text in self.said for word in set(words(text)))
        kept, room = set(), self.budget_tokens
        for text in sorted(self.said, key=lambda text: -sum(uses[word] == 1 for word in set(words(text)))):
            if (size := bundled_tokenizer().count(text)) <= room:
                kept.add(text)
                room -= size
        return [text for text in self.said if text in kept]

    def section(self) -> str:
        shown = self.in_view()
        left_out = [f"({len(self.said) - len(shown)} more are not shown.)"] * (len(shown) < len(self.said))
        return _section("What the user said, word for word, oldest first", shown + left_out)


@dataclass
class Index:
    """A rewrite that asks no model, so nothing is paraphrased and nothing drifts."""

    workspace: Workspace
    notes: Notes
    anchors: Anchors
    done: list[str] = field(default_factory=list)
    pointers: list[Pointer] = field(default_factory=list)

    def __call__(self, agent: Agent, parts: Split) -> list[Json]:
        self.anchors.add(parts.old)
        for item in classify(parts.old, self.workspace):
            if item.pointer:
                self.pointers = [p for p in self.pointers if p.arguments != item.pointer.arguments] + [
                    item.pointer
                ]
            if item.rereadable or from_harness(item.message):
                continue
            place = save(item, self.notes)
            if item.source in ("answer", "assistant") and item.text:
                self.done.append(f"{gist(item.text)} ({place})")
        self._write_progress(parts)
        self.notes.write(SAVED_INDEX, json.dumps({"said": self.anchors.said, "done": self.done}))
        sections = [
            self.anchors.section(),
            _section(f"Latest conclusions, of {len(self.done)}", self.done[-NEWEST:]),
            _section("Latest reads", [pointer.text(self.workspace) for pointer in self.pointers[-NEWEST:]]),
            "All the rest is in the notes, word for word.",
        ]
        return [
            context_message("\n".join(["# Index of the earlier work", *sections])),
            *parts.unfinished_request,
        ]

    def _write_progress(self, parts: Split) -> None:
        """Enough for a new conversation to carry on from."""
        newest = list(map(text_of, filter(from_user, parts.tail)))
        sections = [
            _section("Goal", list(map(text_of, filter(from_user, parts.head)))),
            _section("What the user said", self.anchors.said + newest),
            _section("Done", self.done),
            _section("Read", [f"{pointer.tool} {pointer.arguments}" for pointer in self.pointers]),
        ]
        self.notes.write("progress.md", "\n\n".join(["# Progress", *sections]) + "\n")


def three_layers(
    workspace: Workspace, window: int, notes: Notes | None = None, triggers: Sequence[Trigger] = ()
) -> Compaction:
    """Give the agent `notes.tool` as well, so that it can open what has gone to disk."""
    index = Index(workspace, notes or Notes(workspace.state), Anchors(ANCHOR_SHARE * window))
    if (file := index.notes.state / SAVED_INDEX).exists():  # a resumed run, whose early turns are gone
        saved = json.loads(file.read_bytes())
        index.anchors.said, index.done = saved["said"], saved["done"]
    return Compaction(window, index, triggers)


def anchored_summary(window: int, triggers: Sequence[Trigger] = ()) -> Compaction:
    """The model writes the summary, but our code copies the anchors: they never pass through it."""
    anchors, summarise = Anchors(ANCHOR_SHARE * window), summary(STRUCTURED_PROMPT)

    def rewrite(agent: Agent, parts: Split) -> list[Json]:
        anchors.add(parts.old)
        return [context_message(anchors.section()), *summarise(agent, parts)]

    return Compaction(window, rewrite, triggers)


def _section(title: str, entries: Sequence[str]) -> str:
    return "\n".join([f"## {title}", *(f"- {entry}" for entry in entries)])
