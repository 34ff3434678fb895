"""Where did a log of requests break the cache, why, and what did that cost? docs/audit.md is the manual.

reader (JSON values) > entries (requests, as sections) > conversations (what each one follows)
> replay (the one prefix cache, and a cause) > report (the breaks, ranked, each with its advice)
"""

import os
from collections.abc import Iterable
from functools import partial

from tqdm import tqdm

from labkit.audit.entries import Entries
from labkit.audit.reader import Skipped, read_records
from labkit.audit.replay import Replay
from labkit.audit.report import Report, make_report
from labkit.audit.sections import Sections
from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving import rules

__all__ = ["Report", "audit"]


def audit(
    log: str | os.PathLike[str] | Iterable[Json],
    profile: str | rules.Rules | None = None,
    *,
    progress: bool = False,
) -> Report:
    """`log` is a file, or its records. Without a `profile`, each request's model and shape choose one."""
    skipped = Skipped()
    records = read_records(log, skipped) if isinstance(log, str | os.PathLike) else enumerate(log, 1)
    bar = partial(tqdm, unit=" requests", leave=False, disable=None if progress else True)
    with Sections() as sections:
        entries = Entries(sections, rules.profile(profile) if profile else None, skipped)
        requests = entries.read(bar(records, "Reading"))
        if not requests:
            raise LabkitError(
                "The log holds no request bodies, so it does not show what was sent. A transcript lists each "
                "message once; the audit needs every request whole, with its `model` and its `messages` or "
                "`input`." + "".join(f" Line {line}: {problem}." for line, problem in skipped.lines[:1])
            )
        replay = Replay(sections)
        for request in bar(sorted(requests, key=lambda request: request.seconds), "Replaying"):
            replay.send(request)
        return make_report(replay.outcomes, sections, skipped, [*entries.notes, *replay.notes])
