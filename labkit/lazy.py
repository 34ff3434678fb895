"""How does a package offer a name without loading torch or `openai` before it is wanted?"""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, **homes: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, given the submodule that holds each name."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
