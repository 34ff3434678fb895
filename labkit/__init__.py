"""One path from an agent's messages to real K/V tensors to the bill. docs/library.md lists the names."""

from typing import TYPE_CHECKING

from labkit.errors import ContextOverflow, LabkitError, ServerError
from labkit.lazy import on_first_use

if TYPE_CHECKING:
    from labkit.prompt.clock import VirtualClock
    from labkit.prompt.counting import count_tokens
    from labkit.serving.client import connect
    from labkit.serving.rules import profile

__all__ = [
    "ContextOverflow",
    "LabkitError",
    "ServerError",
    "VirtualClock",
    "connect",
    "count_tokens",
    "profile",
]
__getattr__ = on_first_use(
    __name__,
    VirtualClock="prompt.clock",
    connect="serving.client",
    count_tokens="prompt.counting",
    profile="serving.rules",
)
