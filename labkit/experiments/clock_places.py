"""Where can a conversation be told the time? In what is stored once, or in what each request rebuilds."""

from datetime import datetime

from labkit.errors import LabkitError
from labkit.language import _
from labkit.prompt.layout import text_parts
from labkit.prompt.messages import Json

PRECISIONS = {"second": _("second"), "minute": _("minute"), "day": _("day")}
PLACEMENTS = {
    "system_start": _("Start of the system prompt"),
    "system_end": _("End of the system prompt"),
    "history": _("In each user message, kept"),
    "tail": _("Throwaway last message"),
    "tool": _("Behind a tool"),
    "once": _("Once, in the first message"),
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
# The first are the same for every conversation on this machine, and the second belong to one.
MACHINE = {"directory": "/srv/shop", "platform": "linux", "shell": "bash", "locale": "en-GB"}
CONVERSATION = {"agent": "shop assistant", "role": "root", "conversation": "c-0417", "scratchpad": "notes/"}


def environment_block() -> str:
    return "\n".join(["# Environment", *(f"- {name}: {value}" for name, value in MACHINE.items())])


def stored_message(question: str, placement: str, time: str, first: bool) -> Json:
    """The user's message as it enters the history, where it will never change again."""
    if placement == "history" or (placement == "once" and first):
        facts = (CONVERSATION if first else {}) | {"time": time}
        block = [
            "<agent-context>",
            *(f"{name}: {value}" for name, value in facts.items()),
            "</agent-context>",
        ]
        question = "\n".join([*block, "", question])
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


def rounded_down(now: datetime, precision: str) -> datetime:
    if precision not in PRECISIONS:
        raise LabkitError(f"Precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    now = now.replace(microsecond=0, second=now.second if precision == "second" else 0)
    return now.replace(hour=0, minute=0) if precision == "day" else now


def stamp(now: datetime, precision: str = "second") -> str:
    """Every precision keeps the offset, which fixes the instant, and the zone, which fixes "tomorrow"."""
    if now.utcoffset() is None:
        raise LabkitError("A time with no zone is ambiguous. Give the datetime a tzinfo.")
    shown = rounded_down(now, precision)
    clock = {"second": f" {shown:%H:%M:%S}", "minute": f" {shown:%H:%M}", "day": ""}[precision]
    return f"{shown:%Y-%m-%d}{clock} {now:%z} ({now.tzinfo})"
