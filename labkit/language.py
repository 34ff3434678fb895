"""In which language does labkit speak? That of LABKIT_LANG, or of the folder of lessons that it runs in.

Translations are gettext catalogues, `notebooks/LANG/messages.po`.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from labkit.paths import NOTEBOOKS

LANGUAGES = ("en", "zh")
LANGUAGE_FILE = "language.txt"


class Verbatim(str):
    """Text that is data, or is translated already, so it is shown as it is."""

    def format(self, *values: object, **named: object) -> "Verbatim":
        return Verbatim(super().format(*values, **named))


def _(english: str) -> str:
    return Verbatim(catalogue(language()).get(english, english))


@cache
def language() -> str:
    chosen = os.environ.get("LABKIT_LANG", "")
    with suppress(OSError, ValueError):
        chosen = chosen or Path(LANGUAGE_FILE).read_text(encoding="utf-8-sig").strip()
    return chosen if chosen in LANGUAGES else "en"


@cache
def catalogue(lang: str) -> dict[str, str]:
    if lang == "en":
        return {}
    import polib

    entries = polib.pofile(str(NOTEBOOKS / lang / "messages.po")).translated_entries()
    return {entry.msgid: entry.msgstr for entry in entries}
