"""Which failures are the user's to fix?"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class LabkitError(Exception):
    """A problem whose message names the cause. The command line prints it without a traceback."""


def first_problem(error: "ValidationError") -> str:
    """One line from pydantic's report. Of a union's complaints, the deepest is the useful one."""
    problem = max(error.errors()[:2], key=lambda problem: len(problem["loc"]))
    where = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
    what = "not a supported option" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{where}: {what}" if where else what
