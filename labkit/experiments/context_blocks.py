"""What does an agent tell its model about the world? One block that is fixed, and one that holds the time."""

from dataclasses import dataclass
from datetime import datetime

from labkit.errors import LabkitError

PRECISIONS = ("second", "minute", "day")


@dataclass(frozen=True)
class Environment:
    """Only what cannot change during a conversation, so that it is safe in the system prompt."""

    directory: str = "/srv/shop"
    git: bool = True
    platform: str = "linux"
    shell: str = "bash"
    os: str = "Debian 13"
    model: str = "example-model"
    locale: str = "en-GB"
    region: str = "cn"
    data_directory: str = "/srv/shop/.agent"

    def block(self) -> str:
        lines = (f"- {name.replace('_', ' ')}: {value}" for name, value in vars(self).items())
        return "\n".join(["# Environment", *lines])


def agent_context(time: str, full: bool = False) -> str:
    """Opens a user message. The first is full; later ones are slim, since the history keeps the first."""
    introduction = ["agent: shop assistant", "role: root", "conversation: c-0417", "scratchpad: notes/"]
    lines = [*introduction, f"time: {time}"] if full else [f"time: {time}"]
    return "\n".join(["<agent-context>", *lines, "</agent-context>"])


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
