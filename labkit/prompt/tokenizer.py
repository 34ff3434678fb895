"""How does text become tokens? Byte-pair encoding: split it into words, and merge each word's bytes."""

import codecs
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import chain, pairwise

import numpy as np

from labkit.paths import DATA

MEMO_CHARACTERS = 32_000_000
PARAGRAPH_END = "\n\n"  # no token of ours spans one
# An ending such as 's, letters, up to three digits, punctuation, or space. The cap keeps merging quick.
WORDS = re.compile(
    r"'(?:s|t|re|ve|m|ll|d)| ?[^\W\d_]{1,64}|\d{1,3}| ?(?:[^\s\w]|_){1,64}|\s{1,64}(?!\S)|\s{1,64}"
)

# A vocabulary file spells each byte as a visible character.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SPELLING = {byte: chr(byte) for byte in _VISIBLE}
_SPELLING |= {byte: chr(256 + n) for n, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}
_BYTE = {character: byte for byte, character in _SPELLING.items()}


class Tokenizer:
    """What any byte-level tokenizer does, given its own way to `split` a text."""

    def __init__(self, vocabulary: Mapping[str, int], control_ids: Mapping[str, int]) -> None:
        # Only a template may write control tokens. In a user's text, "<|im_end|>" is ten characters.
        self.control_ids = control_ids
        self._spellings = {id: spelling for spelling, id in vocabulary.items()}
        self._memo: dict[str, np.ndarray] = {}
        self._memo_characters = 0

    def split(self, text: str) -> np.ndarray:
        raise NotImplementedError

    def encode(self, text: str) -> np.ndarray:
        """A read-only array of ids. Each turn resends the history, so most texts are in the memo."""
        if (tokens := self._memo.get(text)) is None:
            tokens = self.split(text)
            tokens.flags.writeable = False
            if self._memo_characters > MEMO_CHARACTERS:
                self._memo, self._memo_characters = {}, 0
            self._memo[text] = tokens
            self._memo_characters += len(text) + 200  # with the dictionary's own cost for an entry
        return tokens

    def count(self, text: str) -> int:
        return len(self.encode(text))

    def bytes_of(self, token: int) -> bytes:
        spelling = self._spellings.get(int(token), "")
        return b"".join(bytes([_BYTE[c]]) if c in _BYTE else c.encode() for c in spelling)

    def pieces(self, tokens: Iterable[int]) -> list[str]:
        """Each token's own text. A character that takes several tokens goes to the last of them."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [decoder.decode(self.bytes_of(token)) for token in tokens]

    def decode(self, tokens: Iterable[int]) -> str:
        return "".join(self.pieces(tokens))


class BundledTokenizer(Tokenizer):
    """Ours, for the toy and the simulator. Its counts for a hosted provider are estimates."""

    def __init__(self) -> None:
        saved = json.loads((DATA / "tokenizer.json").read_bytes())
        self._ids = saved["model"]["vocab"]
        self._ranks = {(left, right): rank for rank, (left, right) in enumerate(saved["model"]["merges"])}
        self._word_ids = lru_cache(2**16)(self.merge)
        super().__init__(self._ids, {token["content"]: token["id"] for token in saved["added_tokens"]})

    def merge(self, word: str) -> list[int]:
        """Start from single bytes, and keep joining the pair that training joined first."""
        parts = [_SPELLING[byte] for byte in word.encode(errors="replace")]
        while known := [
            (self._ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in self._ranks
        ]:
            _, at = min(known)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return [self._ids[part] for part in parts]

    def split(self, text: str) -> np.ndarray:
        *whole, last = text.split(PARAGRAPH_END)
        if len(whole) > 1 or (whole and last):
            # An edit to a long prompt then costs one paragraph, not the whole text again.
            return np.concatenate([*(self.encode(p + PARAGRAPH_END) for p in whole), self.encode(last)])
        return np.fromiter(chain.from_iterable(map(self._word_ids, WORDS.findall(text))), np.int32)


@cache
def bundled_tokenizer() -> BundledTokenizer:
    return BundledTokenizer()
