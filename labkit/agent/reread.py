"""Can one definite action get this back? If so a pointer will do. If not, it goes to the notes."""

from collections.abc import Callable
from functools import partial

from labkit.agent.compaction import Compaction
from labkit.agent.history import Split, fingerprint, is_shortened, shortened, with_calls
from labkit.agent.loop import Agent
from labkit.agent.notes import Notes
from labkit.agent.tools import reading_tools, run_call
from labkit.agent.workspace import Workspace
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of

READS = ("list_dir", "grep", "read_file")
CHANGED = "CHANGED since it was read"
SHORT_CHARACTERS, END_CHARACTERS = 300, 100  # a text that stays whole; each end of a longer one


def classify(message: Json, call: Json | None) -> str:
    """When in doubt, a note: a needless one costs some disk, and a wrong pointer costs the fact."""
    if message["role"] == "user":
        return "anchor"
    if call and call["function"]["name"] in READS and not text_of(message).startswith("Error:"):
        return "pointer"
    return "note"


def pointer(call: Json, changed: bool) -> str:
    """The action that gets a result back, and a warning if it would now give something else."""
    action = f"{call['function']['name']} {call['function']['arguments']}"
    return f"{action} ({CHANGED})" if changed else action


def note(text: str, save: Callable[[str], str]) -> str:
    """All of it goes to disk. Its two ends stay in view, since that is where conclusions tend to be."""
    place = save(text)
    if len(text) <= SHORT_CHARACTERS:
        return text
    lines = text.strip().split("\n")
    return f"{lines[0][:END_CHARACTERS]} ... {lines[-1][-END_CHARACTERS:]} ({place})"


def has_changed(call: Json, result_fingerprint: str, workspace: Workspace) -> bool:
    """Repeats the call. Only reading tools are on offer, so that has no side effect."""
    return fingerprint(run_call(reading_tools(workspace), call)) != result_fingerprint


def pointers_and_notes(workspace: Workspace, window: int, notes: Notes | None = None) -> Compaction:
    """Shrinks old results where they stand. Every call, and all that anyone said, stays in the context."""
    notes = notes or Notes(workspace.state)

    def shrunk(message: Json, call: Json | None) -> Json:
        text = text_of(message)
        if not call or is_shortened(text) or count_tokens(text) < 60:
            return message
        if classify(message, call) == "pointer":
            short = f"Repeat {pointer(call, has_changed(call, fingerprint(text), workspace))}"
        else:
            short = note(text, partial(notes.add, call["function"]["name"]))
        return message | {"content": shortened(text, short)}

    def rewrite(agent: Agent, parts: Split) -> list[Json]:
        return [shrunk(message, call) for message, call in with_calls(parts.old)]

    return Compaction(window, rewrite)
