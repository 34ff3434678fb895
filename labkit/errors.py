"""Which failures are the user's to fix?"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class LabkitError(Exception):
    """A problem whose message names the cause, so neither a terminal nor a notebook shows its traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class ServerError(LabkitError):
    """The server refused a request or could not be reached. The message is the server's own."""


class ContextOverflow(ServerError):
    """The request did not fit the server's window."""


def first_problem(error: "ValidationError") -> str:
    """One line from pydantic's report. Of a union's complaints, the deepest is the useful one."""
    problem = max(error.errors()[:2], key=lambda problem: len(problem["loc"]))
    where = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
    what = "not a supported option" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{where}: {what}" if where else what
