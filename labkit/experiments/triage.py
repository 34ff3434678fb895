"""What does each way of treating an item save, and what does it lose? Tried on the history of one run."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from labkit.agent.extract import sentences
from labkit.agent.reread import Item, Pointer, classify
from labkit.experiments import long_task
from labkit.prompt.tokenizer import bundled_tokenizer

TURNS = 8
CHOICES = ("keep", "pointer", "note", "drop")
GROUPS = ("changed files", "edits and checks", "searches", "user's words", "conclusions")


@dataclass(frozen=True)
class Outcome:
    items: int
    tokens_before: int
    tokens_after: int
    lost: int  # items that are not in view, not on disk, and cannot be reread
    rules_out_of_view: int


def outcomes(choices: Mapping[str, str]) -> dict[str, Outcome]:
    return {group: _all_outcomes()[group, choices[group]] for group in GROUPS}


def group_of(item: Item) -> str:
    if item.pointer:
        return "searches" if item.rereadable else "changed files"
    return {"user": "user's words", "answer": "conclusions"}.get(item.source, "edits and checks")


@cache
def _all_outcomes() -> dict[tuple[str, str], Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        run = long_task.start(Path(folder)).play(TURNS)
        items = [item for item in classify(run.agent.messages[1:], run.workspace) if item.text]

        def remainder(item: Item, choice: str) -> str:
            if choice == "pointer" and item.pointer:
                return item.pointer.text(run.workspace)
            if choice == "pointer":  # it can be written for any call, though following it will not help
                return f"{item.source} {Pointer.to(item.call, item.text).arguments}" if item.call else ""
            if choice == "note":
                return f"{sentences(item.text)[0]} ({run.notes.add(item.source, item.text)})"
            return item.text if choice == "keep" else ""

        def outcome(group: str, choice: str) -> Outcome:
            members = [item for item in items if group_of(item) == group]
            before, after = [item.text for item in members], [remainder(item, choice) for item in members]
            lost = sum(not item.rereadable for item in members) if choice in ("pointer", "drop") else 0
            hidden = sum(
                r.words in " ".join(before) and r.words not in " ".join(after) for r in run.task.rules
            )
            count = bundled_tokenizer().count
            return Outcome(len(members), sum(map(count, before)), sum(map(count, after)), lost, hidden)

        return {(group, choice): outcome(group, choice) for group in GROUPS for choice in CHOICES}
