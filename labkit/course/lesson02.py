"""Lesson 2, the KV cache: its checks and its widget."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from labkit.course.exercises import Exercise, Mistake, Observed
from labkit.course.pieces import ours
from labkit.course.small_model import WORDS, SmallModel, encode, recall_model, text_model
from labkit.language import _
from labkit.views.panel import Panel, Slider
from labkit.views.svg import ACCENT, FAINT, READ, RECOMPUTED, Drawing

__all__ = ["EXERCISES", "WORDS", "encode", "generation_panel", "recall_model", "text_model"]


def _fill(make: Callable[[int], Any], layers: int, tokens_in_each_step: list[int]) -> Observed:
    """What the cache holds after each step, and what a second cache holds meanwhile."""
    cache, counter = make(layers), iter(range(1, 10_000))
    seen = Observed({_("length(), before any append"): cache.length()})
    for step, tokens in enumerate(tokens_in_each_step, 1):
        for layer in range(layers):
            k, v = (np.fromiter(counter, float, 2 * tokens).reshape(tokens, 2) for _role in "kv")
            cache.append(layer, k, v)
            if any(np.ndim(rows[0]) != 1 for rows in cache.get(layer)):
                raise Mistake(_("`get` should give two arrays with a row for each token. Join the pieces."))
            label = _("{call}, after step {step}")
            seen[label.format(call=f"get({layer})", step=step)] = tuple(map(np.array, cache.get(layer)))
        seen[label.format(call="length()", step=step)] = cache.length()
    seen[_("a new cache, which should share nothing with the first")] = make(layers).length()
    return seen


@dataclass
class _Checksum:
    """A model whose next token depends on every token that it has run, and on their order."""

    calls: list[list[int]] = field(default_factory=list)
    layers: int = 1

    def next_logits(self, tokens: Sequence[int], cache: Any = None) -> np.ndarray:
        if cache is None:
            raise Mistake(_("The model was called without the cache."))
        if np.ndim(tokens) != 1 or len(tokens) == 0:
            raise Mistake(
                _("The model takes a list of one or more tokens. It was given {tokens}.").format(
                    tokens=tokens
                )
            )
        self.calls.append(list(map(int, tokens)))
        cache.append(0, *[np.array(tokens, float)[:, None]] * 2)
        return np.eye(47)[int(np.arange(1, cache.length() + 1) @ cache.get(0)[0][:, 0] + 5) % 47]


def _generate(generate: Callable, prompt: list[int], count: int, already_in_cache: int) -> Observed:
    cache = ours("KVCache")(1)
    if already_in_cache:
        _Checksum().next_logits(prompt[:already_in_cache], cache)
    new = generate(model := _Checksum(), prompt, count, cache)
    # Running the last new token as well does no harm, so that call is left out.
    calls = model.calls[:count] + model.calls[count + 1 :]
    return Observed({_("the tokens given to the model in each call"): calls, _("what it returned"): new})


def _generation(rng: random.Random, size: int) -> dict[str, Any]:
    prompt = [rng.randrange(47) for _n in range(size + 1)]
    return {
        "prompt": prompt,
        "count": rng.randint(1, size + 1),
        "already_in_cache": rng.choice([0, rng.randint(0, size)]),
    }


EXERCISES = {
    "KVCache": Exercise(
        lambda rng, size: {
            "layers": rng.randint(1, min(size, 3)),
            "tokens_in_each_step": [rng.choice([1, 1, 3]) for _n in range(size)],
        },
        _fill,
        {
            _("All the layers share one list. Each needs its own."): (
                "[[] for _ in range(layers)]",
                "[[]] * layers",
            ),
            _("`length` counts the calls of `append`. One call can bring several tokens."): (
                "sum(len(k) for k in self.keys[0])",
                "len(self.keys[0])",
            ),
            _("`length` adds up the layers. Every layer holds the same tokens."): (
                "for k in self.keys[0])",
                "for layer in self.keys for k in layer)",
            ),
        },
        sizes=4,
    ),
    "generate": Exercise(
        _generation,
        _generate,
        {
            _("The whole prompt is run, though the cache already holds its start."): (
                "[cache.length() :]",
                "",
            ),
            _("The result should hold the new tokens only, without the prompt."): (
                "return new",
                "return prompt + new",
            ),
        },
        read_only=("prompt",),
        sizes=5,
    ),
}


def generation_panel(model: SmallModel, make_cache: Callable, generate: Callable) -> Panel:
    prompt, most = encode("cat 17 dog 32 owl 25 dog"), 7
    cached, uncached = replace(model, steps=[]), replace(model, steps=[])
    tokens = [*prompt, *generate(cached, list(prompt), most, make_cache(model.layers))]
    for length in range(len(prompt), len(tokens)):
        uncached.next_logits(tokens[:length])

    def draw(step: int) -> Drawing:
        sides = {_("No cache"): uncached.steps[:step], _("KV cache"): cached.steps[:step]}
        drawing = Drawing(450, " | ".join(f"{name}: {steps[-1][0]}" for name, steps in sides.items()))
        for left, (name, steps) in zip((10, 440), sides.items(), strict=True):
            new, total = steps[-1]
            drawing.text(left, 24, name, 19, bold=True)
            said = _("Tokens run in this step: {new}. So far: {so_far}.")
            drawing.text(left, 48, said.format(new=new, so_far=sum(ran for ran, _total in steps)))
            for row, token in enumerate(tokens[:total]):
                is_run, y = row >= total - new, 64 + 25 * row
                drawing.text(left + 32, y + 16, WORDS[token], anchor="end", bold=is_run)
                drawing.rect(left + 38, y, 36, 22, RECOMPUTED if is_run else READ)
                drawing.text(left + 56, y + 16, "K V", 13, "black" if is_run else "white", "middle")
                for column in range(row + 1 if is_run else 0):
                    drawing.rect(left + 88 + 25 * column, y + 3, 16, 16, ACCENT)
        kinds = {
            _("K/V computed now"): RECOMPUTED,
            _("K/V read from the cache"): READ,
            _("one query scoring one key"): ACCENT,
        }
        drawing.legend(10, 414, kinds)
        drawing.text(
            10, 440, _("measured on the recall model; scores are for one head of one layer"), 14, FAINT
        )
        return drawing

    return Panel(draw, {"step": Slider(_("Step"), 1, 1, most)})
