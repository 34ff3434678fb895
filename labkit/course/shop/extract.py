"""How is a summary made with no model? By SumBasic, which keeps the sentences with the commonest words.

It counts words and understands none, so it cannot favour the facts that an experiment will score.
"""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean


def sentences(text: str) -> list[str]:
    return [sentence for part in re.split(r"(?<=[.?!])\s+|\n", text) if (sentence := part.strip())]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def sum_basic(texts: Sequence[str], most_words: int) -> str:
    said = [sentence for text in texts for sentence in sentences(text) if words(sentence)]
    counts = Counter(word for sentence in said for word in words(sentence))
    weight = {word: count / counts.total() for word, count in counts.items()}
    candidates, kept = {sentence: words(sentence) for sentence in said}, set()
    while fitting := [sentence for sentence in candidates if len(sentence.split()) <= most_words]:
        best = max(fitting, key=lambda sentence: fmean(weight[word] for word in candidates[sentence]))
        for word in set(candidates.pop(best)):
            weight[word] **= 2  # a word that has been said is worth less, which keeps repeats out
        kept.add(best)
        most_words -= len(best.split())
    return " ".join(sentence for sentence in dict.fromkeys(said) if sentence in kept)
