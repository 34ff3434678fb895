"""Every widget of the course, found by the name of its factory, and the ends of each control's range."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

import labkit.views
from labkit.views.panel import Panel

AWKWARD_TEXT = "<script>window.hacked = 1</script> $x^2$ 缓存 & <b>"


def factories() -> dict[str, Callable[[], Panel]]:
    modules = [
        import_module(f"labkit.views.{found.name}") for found in pkgutil.iter_modules(labkit.views.__path__)
    ]
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if name.endswith(("_panel", "_lab"))
    }


def extremes(control) -> list:
    if hasattr(control, "options"):
        options = control.options.items() if isinstance(control.options, dict) else control.options
        values = [option[1] if isinstance(option, tuple) else option for option in options]
        return [(), tuple(values)] if isinstance(control.value, tuple) else values
    if isinstance(control.value, bool):
        return [False, True]
    if isinstance(control.value, str):
        return ["", "\x00\r\n", "长" * 1_000_000, AWKWARD_TEXT]
    return [control.min, control.max]
