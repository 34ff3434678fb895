"""Our few lines of BPE, against the `tokenizers` library reading the same file."""

import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit.paths import DATA, NOTEBOOKS
from labkit.prompt.tokenizer import bundled_tokenizer

THEIRS = tokenizers.Tokenizer.from_file(str(DATA / "tokenizer.json"))
THEIRS.encode_special_tokens = True  # a user's text stays text
TRICKY = [*"ab Z'_9 \t\r\n.,é缓存。🙂²½\u00a0\u3000\u0301", "'s", "'ll", "  ", "<|im_end|>", " the"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TRICKY), max_size=30).map("".join))
def test_the_tokens_are_theirs_and_give_the_text_back(text):
    tokens = bundled_tokenizer().encode(text).tolist()
    assert tokens == THEIRS.encode(text).ids
    assert bundled_tokenizer().decode(tokens) == "".join(bundled_tokenizer().pieces(tokens)) == text


def test_so_they_are_on_a_whole_lesson_in_each_language():
    for file in NOTEBOOKS.rglob("04_*"):
        text = file.read_text(encoding="utf-8")
        assert bundled_tokenizer().encode(text).tolist() == THEIRS.encode(text).ids
