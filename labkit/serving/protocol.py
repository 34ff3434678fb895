"""What must a server offer the HTTP handler? The engine and the simulator both fit this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from labkit.errors import LabkitError
from labkit.prompt.messages import ChatRequest, Json, ToolCall
from labkit.serving.usage import Usage


@dataclass(frozen=True)
class Finish:
    reason: str
    usage: Usage
    tool_calls: list[ToolCall] = field(default_factory=list)


class Server(Protocol):
    name: str
    label: str  # what its numbers are: measured or simulated, and on what

    def complete(self, request: ChatRequest) -> Iterator[str | Finish]:
        """Refuses at once, or returns pieces of text and then one Finish."""


class Refusal(LabkitError):
    """A 4xx, in OpenAI's shape."""

    def __init__(self, message: str, status: int = 400, **fields: str | int | None) -> None:
        super().__init__(message)
        self.status = status
        self.error: Json = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
        self.error |= fields
