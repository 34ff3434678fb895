"""Where can a conversation be told the time? In what is stored once, or in what each request rebuilds."""

from labkit.errors import LabkitError
from labkit.prompt.context_blocks import agent_context
from labkit.prompt.layout import text_parts
from labkit.prompt.messages import Json

PLACEMENTS = {
    "system_start": "Start of the system prompt",
    "system_end": "End of the system prompt",
    "history": "In each user message, kept",
    "tail": "Throwaway tail",
    "tool": "Behind a tool",
    "once": "Once, in the first message",
}
NO_CLOCK = "none"  # the baseline that the six are priced against
REBUILT = ("system_start", "system_end", "tail")
TIME_TOOL: Json = {
    "type": "function",
    "function": {
        "name": "get_time",
        "description": "The current date and time.",
        "parameters": {"type": "object", "properties": {}},
    },
}


def stored_message(question: str, placement: str, time: str, first: bool) -> Json:
    """The user's message as it enters the history, where it will never change again."""
    if placement == "history" or (placement == "once" and first):
        question = f"{agent_context(time, full=first)}\n\n{question}"
    return {"role": "user", "content": question}


def sent_messages(system: str, history: list[Json], placement: str, time: str) -> list[Json]:
    """What one request sends: the history, and around it whatever is rebuilt every time."""
    if placement not in (*PLACEMENTS, NO_CLOCK):
        raise LabkitError(f"No placement is called {placement!r}. Choose from {', '.join(PLACEMENTS)}.")
    line = f"Current time: {time}"
    texts = {"system_start": [line, system], "system_end": [system, line]}.get(placement, [system])
    # A user message, because some templates move a late system message up to the front.
    tail = [{"role": "user", "content": line}] if placement == "tail" else []
    return [{"role": "system", "content": text_parts(texts)}, *history, *tail]
