"""What stays in view when the history goes? A constant layer, a small index and the newest steps.

The constant layer is the head, which no compaction touches. The index follows it, and is rebuilt only at a
compaction. Between compactions the request only grows. Everything else is on disk, or can be reread.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from labkit.agent import reread
from labkit.agent.compaction import STRUCTURED_PROMPT, Compaction, Trigger, summary
from labkit.agent.history import Split, context_message, fingerprint, from_harness, from_user, with_calls
from labkit.agent.loop import Agent
from labkit.agent.notes import Notes
from labkit.agent.workspace import Workspace
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of

INDEX_SHARE = 0.15  # of the window
ANCHOR_SHARE = 2 / 3  # of the index. Past it, the longest anchors are shortened as notes are
SAVED_INDEX = "index.json"
HEADING = "Earlier in this conversation, oldest first. Repeat a call, or open a note with search_notes."

Line = tuple[str, str]  # its kind (anchor, pointer or note) and its text


def compact(lines: Sequence[Line], budget: float, count: Callable[[str], int]) -> list[str]:
    """The texts that fit, in their own order. Anchors choose first, and newer lines before older ones."""
    kept = set()
    for index in sorted(range(len(lines)), key=lambda index: (lines[index][0] != "anchor", -index)):
        if (size := count(lines[index][1])) <= budget:
            kept.add(index)
            budget -= size
    return [text for index, (_, text) in enumerate(lines) if index in kept]


@dataclass
class Index:
    """A rewrite that asks no model, so nothing is paraphrased. Any of its four rules can be replaced."""

    workspace: Workspace
    notes: Notes
    budget_tokens: float
    classify: Callable[[Json, Json | None], str] = reread.classify
    pointer: Callable[[Json, bool], str] = reread.pointer
    note: Callable[[str, Callable[[str], str]], str] = reread.note
    compact: Callable[[list[Line], float, Callable[[str], int]], list[str]] = compact
    # All that has left the context, oldest first. A pointer keeps its call, and is written afresh each time.
    entries: dict[str, Json] = field(default_factory=dict)

    def __call__(self, agent: Agent, parts: Split) -> list[Json]:
        for message, call in with_calls(parts.old):
            if not from_harness(message):
                self._add(message, call)
        lines = [(entry["kind"], self._text(entry)) for entry in self.entries.values()]
        self._save(parts, lines)
        self._shorten_anchors(lines)
        kept = self.compact(
            lines, self.budget_tokens - count_tokens(HEADING), lambda text: count_tokens(text) + 1
        )
        return [context_message("\n".join([HEADING, *kept])), *parts.unfinished_request]

    def _add(self, message: Json, call: Json | None) -> None:
        kind, text = self.classify(message, call), text_of(message)
        source = call["function"]["name"] if call else message["role"]
        save = partial(self.notes.add, source)
        if message.get("tool_calls") or message.get("reasoning_content"):
            save(json.dumps(message, ensure_ascii=False))
        if kind == "pointer" and call:
            key, entry = json.dumps(call["function"]), {"call": call, "fingerprint": fingerprint(text)}
            if reread.has_changed(call, fingerprint(text), self.workspace):
                save(text)  # the pointer leads to the file as it is now, and this is what it was
        elif not text.strip():
            return
        else:
            key = f"{source}: {text if kind == 'anchor' else self.note(text, save)}"
            entry = {"text": key} | (
                {"short": f"{source}: {self.note(text, save)}"} if kind == "anchor" else {}
            )
        self.entries.pop(key, None)  # a repeat moves to the end, so a change of mind keeps its order
        self.entries[key] = {"kind": kind, **entry}

    def _text(self, entry: Json) -> str:
        if "call" not in entry:
            return entry["text"]
        return self.pointer(
            entry["call"], reread.has_changed(entry["call"], entry["fingerprint"], self.workspace)
        )

    def _shorten_anchors(self, lines: list[Line]) -> None:
        """A long paste would otherwise crowd out everything else."""
        entries = list(self.entries.values())
        sizes = {n: count_tokens(text) for n, (kind, text) in enumerate(lines) if kind == "anchor"}
        excess = sum(sizes.values()) - ANCHOR_SHARE * self.budget_tokens
        for n in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0 and "short" in entries[n]:
                lines[n] = "anchor", entries[n]["short"]
                excess -= sizes[n] - count_tokens(entries[n]["short"])

    def _save(self, parts: Split, lines: list[Line]) -> None:
        """`progress.md` has no budget, and is enough for a new conversation to carry on from."""
        goal, newest = (
            [f"user: {text_of(m)}" for m in part if from_user(m)] for part in (parts.head, parts.tail)
        )
        self.notes.write(
            "progress.md", "\n".join(["# Progress", *goal, *(text for _, text in lines), *newest, ""])
        )
        self.notes.write(SAVED_INDEX, json.dumps({"entries": self.entries}))


def three_layers(
    workspace: Workspace, window: int, notes: Notes | None = None, triggers: Sequence[Trigger] = ()
) -> Compaction:
    """Give the agent `notes.tool` as well, so that it can open what has gone to disk."""
    index = Index(workspace, notes or Notes(workspace.state), INDEX_SHARE * window)
    if (file := index.notes.state / SAVED_INDEX).exists():  # a resumed run, whose early turns are gone
        saved = json.loads(file.read_bytes())
        # Release 0.1.0 kept two lists.
        lines = [("anchor", f"user: {text}") for text in saved.get("said", [])]
        lines += [("note", text) for text in saved.get("done", [])]
        index.entries = saved.get("entries") or {text: {"kind": kind, "text": text} for kind, text in lines}
    return Compaction(window, index, triggers)


def anchored_summary(window: int, triggers: Sequence[Trigger] = ()) -> Compaction:
    """The model writes the summary, but our code copies the anchors: they never pass through it."""
    anchors: list[Line] = []

    def rewrite(agent: Agent, parts: Split) -> list[Json]:
        anchors.extend(("anchor", text_of(message)) for message in parts.old if from_user(message))
        said = ["What the user said, oldest first:", *compact(anchors, INDEX_SHARE * window, count_tokens)]
        return [context_message("\n".join(said)), *summary(STRUCTURED_PROMPT)(agent, parts)]

    return Compaction(window, rewrite, triggers)
