"""How does text become tokens? A byte-level BPE that remembers what it has already encoded."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import tokenizers

from labkit.errors import LabkitError
from labkit.paths import DATA

MEMO_CHARACTERS = 32_000_000
PARAGRAPH_END = "\n\n"


class Tokenizer:
    def __init__(self, file: Path, paragraphs_are_independent: bool = False) -> None:
        try:
            self.bpe = tokenizers.Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises nothing more specific
            raise LabkitError(f"Cannot read the tokenizer {file}: {error}") from error
        if not isinstance(self.bpe.decoder, tokenizers.decoders.ByteLevel):
            raise LabkitError(f"Unsupported model: {file} is not a byte-level BPE tokenizer.")
        # Only a template may write control tokens. In a user's text, "<|im_end|>" is ten characters.
        self.bpe.encode_special_tokens = True
        self.bpe.no_truncation()
        added = self.bpe.get_added_tokens_decoder()
        self.control_ids = {token.content: id for id, token in added.items() if token.special}
        longest_first = sorted(map(re.escape, self.control_ids), key=len, reverse=True)
        self.control_pattern = re.compile(f"({'|'.join(longest_first) or '(?!)'})")
        self.longest_token_bytes = max(map(len, self.bpe.get_vocab()))
        self._paragraphs_are_independent = paragraphs_are_independent
        self._memo: dict[str, np.ndarray] = {}
        self._memo_characters = 0

    def encode(self, text: str) -> np.ndarray:
        """A read-only array of ids. Each turn resends the history, so most texts are in the memo."""
        tokens = self._memo.get(text)
        if tokens is not None:
            return tokens
        if self._paragraphs_are_independent and 0 <= text.find(PARAGRAPH_END) < len(text) - 2:
            # An edit to a long prompt then costs one paragraph, not the whole text again.
            *whole, last = text.split(PARAGRAPH_END)
            tokens = np.concatenate([*(self.encode(p + PARAGRAPH_END) for p in whole), self.encode(last)])
        else:
            [encoding] = self.bpe.encode_batch_fast([text], add_special_tokens=False)
            tokens = np.array(encoding.ids, dtype=np.int32)
        tokens.flags.writeable = False
        if self._memo_characters > MEMO_CHARACTERS:
            self._memo, self._memo_characters = {}, 0
        self._memo[text] = tokens
        self._memo_characters += len(text) + 200  # with the dictionary's own cost for an entry
        return tokens

    def count(self, text: str) -> int:
        return len(self.encode(text))

    def decode(self, tokens: Sequence[int] | np.ndarray) -> str:
        return self.bpe.decode(list(map(int, tokens)), skip_special_tokens=False)

    def pieces(self, tokens: Sequence[int] | np.ndarray) -> list[str]:
        """Each token's own text. A token that holds part of a character shows as U+FFFD."""
        return [self.decode([token]) for token in tokens]


@cache
def bundled_tokenizer() -> Tokenizer:
    """Ours, for the toy and the simulator. Its counts for a hosted provider are estimates."""
    return Tokenizer(DATA / "tokenizer.json", paragraphs_are_independent=True)
