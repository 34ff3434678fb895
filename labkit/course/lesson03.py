"""Lesson 3, the prefix cache: its checks, its looks inside the model, and its widget."""

import random
from collections.abc import Callable, Hashable
from itertools import product
from typing import Any

import numpy as np

from labkit.course.charts import show_heat
from labkit.course.exercises import Exercise, Mistake, Observed
from labkit.course.pieces import ours
from labkit.course.small_model import WORDS, SmallModel, encode, recall_model, text_model
from labkit.errors import LabkitError
from labkit.experiments.reference import rulebook
from labkit.language import Verbatim, _
from labkit.prefix.matcher import common_prefix, first_difference
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.usage import Usage
from labkit.views.panel import Panel, menu, text_box
from labkit.views.svg import ACCENT, FAINT, INK, MONO_WIDTH, READ, RECOMPUTED, WIDTH, Drawing, columns

__all__ = [
    "EXERCISES",
    "WORDS",
    "Verbatim",
    "edit_panel",
    "encode",
    "recall_model",
    "rulebook",
    "show_heat",
    "text_model",
]

PROMPT = """You are the support agent for a small book shop. Always check the order before you reply.
Never promise a refund without an invoice. The time is 09:30.
Keep each answer under fifty words, and name the ticket that it belongs to."""
MOST_CHARACTERS, SHOWN_TOKENS = 20_000, 160
SHARED_ONLY = "#A6D4F2"


def tokenize(text: str) -> list[int]:
    return bundled_tokenizer().encode(text).tolist()


def usage(prompt_tokens: int, tokens_run: int) -> Usage:
    return Usage(prompt_tokens, cached_tokens=prompt_tokens - tokens_run)


def kv_of(model: SmallModel, text: str) -> np.ndarray:
    """[layer, K or V, token, width]"""
    model.next_logits(encode(text), cache := ours("KVCache")(model.layers))
    return np.array([cache.get(layer) for layer in range(model.layers)])


def kv_change(model: SmallModel, old: str, new: str) -> np.ndarray:
    return relative_change(
        *(np.concatenate(kv_of(model, text).swapaxes(0, 1), axis=-1) for text in (old, new))
    )


def relative_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far the numbers of each [layer, token] moved, as a share of their size."""
    return np.linalg.norm(after - before, axis=-1) / np.linalg.norm(before, axis=-1)


def _two_prompts(rng: random.Random, length: int) -> tuple[list[int], list[int]]:
    first = [rng.choice([0, 1, 2, 3, 12, 23]) for _n in range(length)]
    second = first[: rng.choice([length, rng.randint(1, length)])] + [7] * rng.choice([0, 0, 1, 3])
    if rng.random() < 0.6:
        second[rng.randrange(len(second))] = 9
    return first, second


def _matcher_case(rng: random.Random, size: int) -> dict[str, Any]:
    cached, new = _two_prompts(rng, size)
    return {"cached": cached[: rng.choice([size] * 9 + [0])], "new": new}


def _keys_case(rng: random.Random, blocks: int) -> dict[str, Any]:
    size = rng.randint(1, 3)
    one, another = _two_prompts(rng, blocks * size + rng.randrange(size))
    if rng.random() < 0.4:  # the same blocks or tokens in another order, or the same digits in other tokens
        swapped = one[size : 2 * size] + one[:size] + one[2 * size :]
        one, another = rng.choice(
            [(one, swapped), ([1, 2, *one], [2, 1, *one]), ([1, 23, *one], [12, 3, *one])]
        )
    return {"one_prompt": one, "another": another, "size": size}


def _compare_keys(chained_keys: Callable, one_prompt: list[int], another: list[int], size: int) -> None:
    keyed = []
    for tokens in (one_prompt, another):
        if len(keys := chained_keys(list(tokens), size)) != len(tokens) // size:
            said = _("{tokens} should have {expected} keys, one for each full block, and has {got}.")
            raise Mistake(said.format(tokens=tokens, expected=len(tokens) // size, got=len(keys)))
        if not all(isinstance(key, Hashable) for key in keys):
            raise Mistake(_("A list cannot be the key of a dict. Use a tuple, a string or a hash."))
        keyed += [(tokens[: size * (n + 1)], {key}) for n, key in enumerate(keys)]
    for (a, key_of_a), (b, key_of_b) in product(keyed, keyed):
        if a == b and key_of_a != key_of_b:
            raise Mistake(_("The prefix {a} gets two different keys.").format(a=a))
        if a != b and key_of_a == key_of_b:
            raise Mistake(_("The prefixes {a} and {b} get the same key.").format(a=a, b=b))


def _traffic(rng: random.Random, size: int) -> dict[str, Any]:
    stored = [[*"ab"[: rng.randint(0, 2)], *rng.sample("cdefg", rng.randint(1, 2))] for _n in range(size)]
    return {"capacity": rng.randint(1, 2 + size), "stored_in_turn": stored}


def _serve(make: Callable, capacity: int, stored_in_turn: list[list[str]]) -> Observed:
    cache, seen, label = make(capacity), Observed(), _("{call}, after step {step}")
    for step, keys in enumerate(stored_in_turn, 1):
        cache.store(list(keys), [key.upper() for key in keys])
        for asked in (*stored_in_turn, ["z", *stored_in_turn[0]]):
            seen[label.format(call=f"lookup({asked})", step=step)] = list(cache.lookup(list(asked)))
    seen[_("a new cache, which should share nothing with the first")] = list(make(capacity).lookup(keys))
    return seen


EXERCISES = {
    "reusable": Exercise(
        _matcher_case,
        mistakes={
            _("The last token of the new prompt must always run."): ("new[:-1]", "new"),
            _("Take one off only when the whole of the new prompt matches."): (
                "return count",
                "return max(0, count - (cached[: len(new)] != new))",
            ),
            _("You count every equal token. Stop at the first difference."): ("break", "continue"),
        },
    ),
    "chained_keys": Exercise(_keys_case, _compare_keys, sizes=5, cases_of_a_size=20),
    "BlockCache": Exercise(
        _traffic,
        _serve,
        {
            _("A prompt's first block is evicted before its last, which makes the rest useless."): (
                "reversed(list(zip(keys, blocks)))",
                "zip(keys, blocks)",
            ),
            _("A block that is stored again should count as newly used."): (
                "self.blocks.pop(key, None)",
                "pass",
            ),
            _("Evict until the blocks fit, and not only once."): ("while len", "if len"),
            _("`popitem` removes the newest block. The oldest should go."): (
                "del self.blocks[next(iter(self.blocks))]",
                "self.blocks.popitem()",
            ),
            _("`lookup` goes on after a miss. Stop at the first."): ("break", "continue"),
        },
        sizes=6,
    ),
}


def edit_panel(reusable: Callable[[list[int], list[int]], int]) -> Panel:
    def draw(new: str, block_tokens: int, old: str) -> Drawing:
        if max(len(old), len(new)) > MOST_CHARACTERS:
            raise LabkitError(
                _("This widget takes up to {limit:,} characters.").format(limit=MOST_CHARACTERS)
            )
        tokens = tokenize(new)
        reused = reusable(tokenize(old), list(tokens)) // block_tokens * block_tokens if tokens else 0
        drawing = Drawing(
            0, _("{reused:,} of {total:,} tokens reused").format(reused=reused, total=len(tokens))
        )
        drawing.text(10, 24, drawing.description, 19, bold=True)
        y = _draw_tokens(drawing, tokens, reused, common_prefix(tokenize(old), tokens), block_tokens)
        kinds = {
            _("reused"): READ,
            _("equal, but last or in an unfinished block"): SHARED_ONLY,
            _("recomputed"): RECOMPUTED,
        }
        drawing.legend(10, y + 56, kinds)
        drawing.text(10, y + 82, _difference(old, new))
        source = _("simulated; · is a token that holds part of the next character")
        drawing.text(
            10, y + 106, source if "" in bundled_tokenizer().pieces(tokens) else _("simulated"), 14, FAINT
        )
        drawing.height = y + 116
        return drawing

    new = text_box(_("New prompt"), PROMPT.replace("09:30", "09:31"))
    controls = {"new": new, "block_tokens": menu(_("Tokens in a block"), [1, 4, 16], 4)}
    return Panel(draw, controls, folded={"old": text_box(_("Cached prompt"), PROMPT)})


def _draw_tokens(drawing: Drawing, tokens: list[int], reused: int, shared: int, block_tokens: int) -> float:
    """Those around the first difference. Returns the top of the last row."""
    first = max(0, shared - SHOWN_TOKENS // 2)
    end, pieces = first + SHOWN_TOKENS, bundled_tokenizer().pieces(tokens)
    boxes: list[tuple[str, int | None]] = [(piece, index) for index, piece in enumerate(pieces)][first:end]  # type: ignore[assignment]
    if first:
        boxes.insert(0, (_("({count:,} more)").format(count=first), None))
    if end < len(tokens):
        boxes.append((_("({count:,} more)").format(count=len(tokens) - end), None))
    x, y = 10.0, 42
    for piece, index in boxes:
        shown = piece.replace("\n", "↵") or "·"
        width = columns(shown) * 15 * MONO_WIDTH + 4
        if x + width > WIDTH - 10:
            x, y = 10, y + 30
        fill = (
            "none"
            if index is None
            else READ
            if index < reused
            else SHARED_ONLY
            if index < shared
            else RECOMPUTED
        )
        drawing.rect(x, y, width, 24, fill, ACCENT if index == shared else "")
        drawing.text(x + 2, y + 17, shown, colour="white" if fill == READ else INK, mono=True)
        x += width + (8 if index is not None and block_tokens > 1 and (index + 1) % block_tokens == 0 else 2)
    return y


def _difference(old: str, new: str) -> str:
    if found := first_difference(old, new, context=16):
        said = _("First difference, at character {place:,}: {old!r} became {new!r}")
        return said.format(place=found.index + 1, old=found.old, new=found.new)
    if new == old:
        return _("The two prompts are the same.")
    return _("Nothing changed, and this was appended: {new!r}").format(new=new[len(old) :][:32])
