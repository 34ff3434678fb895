"""In what order should a prompt's parts go? By how often they change, slowest first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from labkit.errors import LabkitError
from labkit.prompt.messages import Json

CHANGES = ("never", "daily", "each conversation", "each request")  # slowest first


@dataclass(frozen=True)
class Part:
    name: str
    text: str
    changes: str = "never"

    def __post_init__(self) -> None:
        if self.changes not in CHANGES:
            raise LabkitError(f"A part changes {', '.join(map(repr, CHANGES))}, not {self.changes!r}.")

    @property
    def pace(self) -> int:
        return CHANGES.index(self.changes)


def stable_first(parts: Iterable[Part]) -> list[Part]:
    """Parts that change equally often keep their order."""
    return sorted(parts, key=lambda part: part.pace)


def text_parts(texts: Iterable[str]) -> list[Json]:
    """A message's content as a list. A cache marker can go at the end of a part, never inside one."""
    return [{"type": "text", "text": text} for text in texts]


def marked(message: Json, marker: Json, part: int = -1) -> Json:
    """A copy of `message` with `marker`, such as {"cache_control": {"type": "ephemeral"}}, on one part."""
    content: str | Sequence[Json] = message["content"]
    parts = text_parts([content]) if isinstance(content, str) else list(content)
    parts[part] = parts[part] | marker
    return message | {"content": parts}
