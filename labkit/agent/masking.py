"""How do secrets stay out of what the model reads? Each is swapped for a mask, and back again on a write.

A secret is known by its shape, by the name that it is assigned to, or because a hidden file holds it.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

MASK = re.compile(r"\[masked(?::\w*)?\]")

_SECRET_WORDS = "key|token|secret|passw|passphrase|credential|auth|cookie"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|_(pat|pass|pwd)$|^llm_", re.IGNORECASE)
_SHAPED = re.compile(
    r"""\b(?: (?:sk|rk|gsk|xai|hf|npm|pypi|glpat|gh[pousr]|github_pat|xox[a-z])[-_]
              (?=[\w-]{0,99}\d|\w{30})[\w-]{16,}
            | A[KS]IA[0-9A-Z]{16} | AIza[\w-]{30,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,} )""",
    re.VERBOSE | re.ASCII,
)
_IN_CONTEXT = re.compile(
    r"""://[^/\s:@]{0,99}:([^/\s@{$]{3,999})@
      | \b(?:bearer|basic)\ ((?=[\w.+/=-]{0,99}\d)[\w.+/=-]{16,})
      | (?:password|passwd|passphrase)["']?\ *[:=]\ *["']([^"'\n{$]{4,999})["']
      | (?:[_-]key|apikey|token|secret|password|passwd)["']?\ *[:=]\ *["']?
        ((?=[\w+/=!@#%^&*~-]{0,99}\d)(?=\d{0,99}[a-z])[\w+/=!@#%^&*~-]{8,}+)(?![(\[.])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_KEY_BLOCK = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|\Z)", re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{16,}")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)["']? *[:=] *(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,;{\[]+))""")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_RANDOM = re.compile(r"\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]+\d")
_ORDINARY = re.compile(r"[A-Za-z]{1,12}|[\d.:-]{1,15}")  # localhost, production, 127.0.0.1


def secret_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) or re.search(r"^sk-|://[^/\s]*@", value)
    }


@lru_cache(maxsize=64)  # an agent reads and searches the same files again and again
def credentials_in(text: str) -> frozenset[str]:
    """What looks like a credential wherever it stands."""
    found = frozenset(_SHAPED.findall(text)) | {max(groups, key=len) for groups in _IN_CONTEXT.findall(text)}
    return found | {line for block in _KEY_BLOCK.findall(text) for line in _BASE64.findall(block)}


class Masks:
    """`hidden` has the name and text of each file that the agent may not read, and whether it is private."""

    def __init__(self, hidden: Iterable[tuple[str, str, bool]], salt: str) -> None:
        self._salt = salt
        self._values = {
            value
            for name, value in secret_environment().items()
            if len(value) >= 8 and name not in ("LLM_MODEL", "LLM_BASE_URL") and not os.path.exists(value)
        }
        self._runs: set[str] = set()  # far too many to search for one by one
        for name, text, private in hidden:
            for_keys = private or bool(_SECRET_NAME.search(name))
            self._values |= credentials_in(text) | set(_assigned_in(text, for_keys))
            self._runs |= {run for run in _RUN.findall(text) if _RANDOM.search(run)}
            if for_keys:  # a bare token, or a column of passwords
                words = re.findall(r"[^\s,;:=\"']{8,}", text)
                self._values |= {
                    word for word in words if re.search(r"\d", word) and not _ORDINARY.fullmatch(word)
                }

    def find(self, text: str) -> dict[str, str]:
        """Each secret in `text`, longest first, and its mask. A mask is the same all through a run."""
        secrets = credentials_in(text) | {value for value in self._values if value in text}
        if self._runs:
            secrets |= self._runs.intersection(_RUN.findall(text))
        return {secret: self._mask(secret) for secret in sorted(secrets, key=len, reverse=True)}

    def hide(self, text: str) -> str:
        masks = self.find(text)
        return re.sub("|".join(map(re.escape, masks)), lambda found: masks[found[0]], text) if masks else text

    def _mask(self, secret: str) -> str:
        # Salted, so that a short password cannot be found by trying every one.
        digest = hashlib.sha256(f"{self._salt}{secret}".encode(errors="replace")).hexdigest()
        return f"[masked:{digest[:8]}]"


def _assigned_in(text: str, for_keys: bool) -> Iterator[str]:
    """In a file for keys, any value but an ordinary word. Elsewhere, a quoted one with a secret's name."""
    for name, double, single, bare in _ASSIGNMENT.findall(text):
        value = double or single or bare
        named = _SECRET_NAME.search(name) and len(value) >= 6
        unusual = len(value) >= 8 and not _ORDINARY.fullmatch(value)
        if (named or unusual) if for_keys else (named and not bare):
            yield value
