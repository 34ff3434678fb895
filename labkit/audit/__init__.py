"""Where did a log of requests break the cache, why, and what did that cost? docs/audit.md is the manual.

reader (JSON values) > records (bodies) > prompts (sections) > conversations (what each one follows)
> replay (the one prefix cache) > causes > report (the breaks, ranked, each with its advice) > summary
"""

import gc
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from labkit.audit.causes import Causes
from labkit.audit.formats import REFUSALS
from labkit.audit.prompts import Prompts
from labkit.audit.reader import Log, Remarks, read_log
from labkit.audit.recorder import async_capture, capture
from labkit.audit.replay import Replay
from labkit.audit.report import Report, make_report
from labkit.audit.sections import Sections
from labkit.audit.summary import summary
from labkit.errors import LabkitError
from labkit.language import _
from labkit.serving import rules

__all__ = ["Report", "assert_no_breaks", "async_capture", "audit", "capture"]

NO_REQUESTS = _("The log holds no request bodies that the audit can read. Line {line}: {problem}")
EMPTY = _(
    "The log holds no request bodies. To log some, give your SDK http_client=labkit.audit.capture(PATH)."
)

T = TypeVar("T")
Profile = str | os.PathLike[str] | rules.Rules


def audit(log: Log, profile: Profile | None = None, *, progress: bool = False) -> Report:
    """`log` is a file, a folder, a list of those, or records. With no `profile`, each model has its own."""
    remarks = Remarks()
    with Sections() as sections, _collector_paused():
        prompts = Prompts(sections, rules.profile(profile) if profile else None, remarks)
        requests = prompts.read(_counted(read_log(log, remarks), "Reading", progress))
        if not requests:
            raise LabkitError(_why_empty(remarks))
        replay, causes, judged = Replay(sections), Causes(sections), []
        for sent in _counted(sorted(requests, key=lambda sent: sent.seconds), "Replaying", progress):
            replayed = replay.send(sent)
            judged.append((replayed, causes.judge(replayed)))
        return make_report(judged, sections, remarks)


def assert_no_breaks(
    log: Log, profile: Profile | None = None, *, allow: str | Collection[str] = ()
) -> Report:
    """`labkit audit --check` as an assertion. `allow` names causes or reasons, such as "compaction"."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = audit(log, profile)
    if not report.passes(allow):
        raise AssertionError(summary(report))
    return report


@contextmanager
def _collector_paused() -> Iterator[None]:
    """What the audit makes, it keeps. Searching that for garbage takes a third of the time on a long log."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _why_empty(remarks: Remarks) -> str:
    """A transcript may open with lines that could be anything, so prefer a problem that names a format."""
    named = set(REFUSALS.values()) - {REFUSALS["unknown"]}
    for place, problem in sorted(remarks.skipped, key=lambda skipped: skipped[1] not in named):
        return NO_REQUESTS.format(line=place.line, problem=problem)
    return EMPTY


def _counted(items: Iterable[T], label: str, progress: bool) -> Iterable[T]:
    if not progress:
        return items
    from tqdm import tqdm

    return tqdm(items, label, unit=" requests", leave=False, disable=None)
