"""Can one definite action get this back? If so a pointer will do. If not, it goes to the notes."""

from collections.abc import Sequence
from dataclasses import dataclass

from labkit.agent.compaction import Compaction
from labkit.agent.forgetting import MASK
from labkit.agent.history import Split, fingerprint, from_harness, shortened, tokens, with_calls
from labkit.agent.loop import Agent
from labkit.agent.notes import Notes
from labkit.agent.tools import reading_tools, run_call
from labkit.agent.workspace import Workspace
from labkit.prompt.messages import Json, text_of

READS = ("list_dir", "grep", "read_file")
CHANGED = "CHANGED since it was read"
_POINTER, _NOTED = "[pointer] ", "[noted] "


@dataclass(frozen=True)
class Pointer:
    tool: str
    arguments: str  # the path, and the lines or the query
    summary: str
    digest: str  # of the result, so that a change is noticed

    @classmethod
    def to(cls, call: Json, result: str) -> "Pointer":
        return cls(call["function"]["name"], call["function"]["arguments"], gist(result), fingerprint(result))

    def follow(self, workspace: Workspace) -> str:
        """What the same call gives now. Only reading tools are on offer, so this has no side effect."""
        return run_call(
            reading_tools(workspace), {"function": {"name": self.tool, "arguments": self.arguments}}
        )

    def is_stale(self, workspace: Workspace) -> bool:
        return fingerprint(self.follow(workspace)) != self.digest

    def text(self, workspace: Workspace) -> str:
        when = CHANGED if self.is_stale(workspace) else "Unchanged so far"
        return f"{self.tool} {self.arguments}\n{self.summary}\n{when}. Repeat the call for the exact text."


@dataclass(frozen=True)
class Item:
    """One message, and what may be done with it."""

    message: Json
    call: Json | None
    rereadable: bool
    reason: str
    pointer: Pointer | None = None  # a changed file has one too: to the file as it is now

    @property
    def source(self) -> str:
        if self.call:
            return self.call["function"]["name"]
        return "context" if from_harness(self.message) else self.message["role"]

    @property
    def text(self) -> str:
        return text_of(self.message)


def classify(messages: Sequence[Json], workspace: Workspace) -> list[Item]:
    """When in doubt, not rereadable: a needless note costs some disk, and a wrong pointer costs the fact."""
    return [_classify(message, call, workspace) for message, call in with_calls(messages)]


def _classify(message: Json, call: Json | None, workspace: Workspace) -> Item:
    if call is None:
        reason = "the model's own decision" if message["role"] == "assistant" else "someone's own words"
        return Item(message, call, False, reason)
    tool, result = call["function"]["name"], text_of(message)
    if result.startswith("Error:"):  # which includes a call that the user declined
        return Item(message, call, False, "the call failed, and may not fail again")
    if result == MASK:
        return Item(message, call, True, "nothing is left of it to keep")
    if tool == "answer":
        return Item(message, call, False, "a conclusion")
    if tool not in READS:
        return Item(message, call, False, "repeating it may have side effects")
    pointer = Pointer.to(call, result)
    if pointer.is_stale(workspace):
        return Item(message, call, False, "the file has changed since", pointer)
    return Item(message, call, True, "the same call gives the same text", pointer)


def save(item: Item, notes: Notes) -> str:
    """Writes down all of a message: its reasoning and its calls as well as its text."""
    calls = [
        f"{c['function']['name']} {c['function']['arguments']}" for c in item.message.get("tool_calls") or []
    ]
    return notes.add(
        item.source, "\n".join(filter(None, [item.message.get("reasoning_content"), item.text, *calls]))
    )


def pointers_and_notes(workspace: Workspace, window: int, notes: Notes | None = None) -> Compaction:
    """Shrinks old results where they stand. Every call, and all that anyone said, stays in the context."""
    notes = notes or Notes(workspace.state)

    def shrunk(item: Item) -> Json:
        if not item.call or item.text.startswith((_POINTER, _NOTED)) or tokens([item.message]) < 60:
            return item.message
        # A model does not open notes unprompted, so the conclusion stays beside the path.
        text = _POINTER + item.pointer.text(workspace) if item.pointer else _NOTED + gist(item.text, lines=3)
        text = text if item.rereadable else f"{text} ({save(item, notes)})"
        return item.message | {"content": shortened(item.text, text)}

    def rewrite(agent: Agent, parts: Split) -> list[Json]:
        return [shrunk(item) for item in classify(parts.old, workspace)]

    return Compaction(window, rewrite)


def gist(text: str, lines: int = 1) -> str:
    """Tools put their conclusion first."""
    return " ".join(text.split("\n", lines)[:lines])[:200]
