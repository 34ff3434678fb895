"""Lesson 1, attention: its checks and its widget."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.course.exercises import Exercise, Mistake
from labkit.course.small_model import ANIMALS, RECALL, WORDS, SmallModel, encode, recall_model
from labkit.language import _
from labkit.model.attention import attention
from labkit.views.panel import Panel, menu
from labkit.views.svg import ACCENT, FAINT, READ, Drawing

__all__ = ["EXERCISES", "LOCKERS", "WORDS", "attention_panel", "encode", "recall_model"]

LOCKERS = "cat 17 dog 32 owl 25 fox 11 bee 40 hen 28"


def numbers(rng: random.Random, *shape: int) -> np.ndarray:
    return np.random.default_rng(rng.randrange(2**32)).normal(size=shape).round(1)


def _qkv(rng: random.Random, size: int, width: int, value_width: int) -> dict[str, Any]:
    new = rng.choice([size, rng.randint(1, size)])
    return {
        "q": numbers(rng, new, width),
        "k": numbers(rng, size, width),
        "v": numbers(rng, size, value_width),
    }


def _with_heads(rng: random.Random, size: int) -> dict[str, Any]:
    heads = rng.randint(1, min(size + 1, 4))
    width = heads * rng.choice([2, 3, 5])
    return _qkv(rng, size, width, width) | {"heads": heads}


def _one_head(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    if {np.ndim(q), np.ndim(k), np.ndim(v)} != {2} or np.shape(q)[1] != np.shape(k)[1] or len(k) != len(v):
        said = _(
            "`attention` takes one head: [new, width], [total, width], [total, width]. It was given {shapes}."
        )
        raise Mistake(said.format(shapes=[list(np.shape(x)) for x in (q, k, v)]))
    return attention(q, k, v)[0]


EXERCISES = {
    "attention": Exercise(
        lambda rng, size: _qkv(rng, size, rng.choice([2, 3, 9]), rng.choice([1, 2, 4])),
        mistakes={
            _("The scores are not scaled."): (" / np.sqrt(width)", ""),
            _("You divide by the width. Divide by its square root."): ("np.sqrt(width)", "width"),
            _("You scale by the number of keys. Use their width."): ("np.sqrt(width)", "np.sqrt(total)"),
            _("Nothing is masked, so tokens see the future."): ("-np.inf", "scores"),
            _("A score of 0 still gets weight. Hide the future with -np.inf."): ("-np.inf", "0"),
            _("The queries are the newest tokens, and your mask takes them for the first."): (
                ", total - new",
                "",
            ),
            _("These are the weights. Use them to mix the values."): ("weights @ v", "weights"),
            _("You mix the keys. Keys are matched, and values are returned."): ("weights @ v", "weights @ k"),
            _("0 times infinity is nan. Put -np.inf in with `np.where`."): (
                "np.where(visible, scores, -np.inf)",
                "scores + ~visible * -np.inf",
            ),
            _("Mask before the softmax, so that the weights still sum to 1."): (
                "softmax(np.where(visible, scores, -np.inf))",
                "softmax(scores) * visible",
            ),
            _("A token may see itself too."): ("total - new,", "total - new - 1,"),
        },
        read_only=("q", "k", "v"),
    ),
    "multi_head": Exercise(
        _with_heads,
        lambda piece, q, k, v, heads: piece(q, k, v, heads, _one_head),
        {
            _("The results are stacked. Put them side by side."): ("axis=1)", "axis=0)"),
            _("All the columns go through one lookup. Each head needs its own."): (
                "    width = ",
                "    heads = 1\n    width = ",
            ),
        },
        read_only=("q", "k", "v"),
        sizes=5,
    ),
}


def attention_panel(model: SmallModel) -> Panel:
    words = LOCKERS.split()

    def draw(query: str, layer: int, head: int) -> Drawing:
        # An animal is asked after the table; a number asks from its own place in it.
        seen = [*words, query] if query in ANIMALS else words[: words.index(query) + 1]
        weights, answer = _look(model, encode(" ".join(seen)), layer - 1, head - 1)
        top = int(weights.argmax())
        title = _('"{query}" takes {share:.0%} of its mix from "{token}"').format(
            query=query, share=weights[top], token=seen[top]
        )
        drawing = Drawing(270, title)
        drawing.text(10, 24, title, 19, bold=True)
        drawing.text(10, 150, _("weight"), colour=FAINT)
        drawing.text(10, 222, _("token"), colour=FAINT)
        for index, word in enumerate(seen):
            x, height = 110 + 59 * index, 130 * round(float(weights[index]), 2)
            drawing.rect(x - 22, 198 - height, 44, height + 1, READ)
            drawing.text(x, 192 - height, f"{weights[index]:.0%}", anchor="middle")
            drawing.text(x, 222, word, 17, anchor="middle", bold=True)
        drawing.rect(84 + 59 * (len(seen) - 1), 203, 52, 26, "none", ACCENT)
        drawing.text(
            10, 258, _("measured on the recall model; the token in the box is the one that asks"), 14, FAINT
        )
        if query in ANIMALS:
            drawing.text(850, 24, _("The model answers {word}").format(word=answer), 19, ACCENT, "end")
        return drawing

    queries = menu(_("Query"), [*words[::2], "yak", *words[1::2]], "owl")
    return Panel(
        draw, {"query": queries, "layer": menu(_("Layer"), [1, 2], 2), "head": menu(_("Head"), [1, 2], 1)}
    )


def _look(model: SmallModel, tokens: list[int], layer: int, head: int) -> tuple[np.ndarray, str]:
    """The last token's weights. With the identity as its values, attention returns the weights themselves."""
    by_layer, columns = [], slice(head * RECALL.head_dim, (head + 1) * RECALL.head_dim)

    def watched(q: np.ndarray, k: np.ndarray, v: np.ndarray, heads: int, one: Callable) -> np.ndarray:
        by_layer.append(np.asarray(one(q[:, columns], k[:, columns], np.eye(len(k))))[-1])
        return model.multi_head(q, k, v, heads, one)

    logits = replace(model, multi_head=watched).next_logits(tokens)
    return by_layer[layer], WORDS[logits.argmax()]
