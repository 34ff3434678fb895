"""One path from an agent's messages to real K/V tensors to the bill. docs/architecture.md is the map."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labkit.serving.client import connect

__all__ = ["connect"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `labkit --help` does not wait for the `openai` package.
    if name == "connect":
        from labkit.serving.client import connect

        return connect
    raise AttributeError(f"module 'labkit' has no attribute {name!r}")
