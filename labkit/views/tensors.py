"""The pictures of lessons 1 to 3 that look inside the model: a lookup, a decoding step, an edit."""

from collections.abc import Sequence

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

from labkit.experiments.decoding import trace
from labkit.experiments.inside import look
from labkit.model import recall
from labkit.views import charts
from labkit.views.panel import Panel, slider
from labkit.views.svg import ACCENT, FAINT, READ, RECOMPUTED, Drawing

TABLE = "cat 17 dog 32 owl 25 fox 11 bee 40 hen 28"


def attention_panel() -> Panel:
    model, words = recall.stored(), TABLE.split()

    def draw(query: str, layer: int, head: int) -> Drawing:
        # An animal is asked after the table; a number asks from its own place in it.
        seen = [*words, query] if query in recall.KEYS else words[: words.index(query) + 1]
        tokens = recall.encode(" ".join(seen))
        inside = look(model, tokens)
        scores, weights = inside.scores[layer - 1, head - 1, -1], inside.weights[layer - 1, head - 1, -1]
        top = int(weights.argmax())
        summary = (
            f'"{query}" takes {weights[top]:.0%} of its mix from "{seen[top]}" in layer {layer}, head {head}'
        )
        drawing = Drawing(300, summary)
        drawing.text(10, 24, summary, 18, bold=True)
        for y, label in ((150, "weight"), (222, "token"), (250, "score")):
            drawing.text(10, y, label, colour=FAINT)
        for index, word in enumerate(seen):
            x, height = 110 + 59 * index, 130 * round(float(weights[index]), 2)
            drawing.rect(x - 22, 198 - height, 44, height + 1, READ)
            drawing.text(x, 192 - height, f"{weights[index]:.0%}", anchor="middle")
            drawing.text(x, 222, word, 17, anchor="middle", bold=True)
            drawing.text(x, 250, f"{scores[index]:z.0f}", anchor="middle")
        drawing.rect(84 + 59 * (len(seen) - 1), 203, 52, 26, "none", ACCENT)
        answer = f' It answers "{recall.WORDS[model.next_logits(tokens).argmax()]}".' * (query in recall.KEYS)
        drawing.text(10, 286, f"Measured on the recall model. The boxed token asks.{answer}", colour=FAINT)
        return drawing

    return Panel(
        draw,
        {
            "query": ipywidgets.Dropdown(
                options=[*words[::2], "yak", *words[1::2]], value="owl", description="Query"
            ),
            "layer": slider("Layer", 2, 1, 2),
            "head": slider("Head", 1, 1, 2),
        },
    )


def generation_panel() -> Panel:
    model, prompt, most = recall.stored(), recall.encode("cat 17 dog 32 owl 25 dog"), 7
    runs = {"No cache": trace(model, prompt, most, False), "KV cache": trace(model, prompt, most, True)}

    def draw(step: int) -> Drawing:
        now = {name: steps[step - 1] for name, steps in runs.items()}
        ran = " against ".join(str(state.tokens_run) for state in now.values())
        drawing = Drawing(470, f"Step {step}: tokens run, {ran}")
        for left, (name, state) in zip((10, 440), now.items(), strict=True):
            drawing.text(left, 24, f"{name}: {'prefill' if step == 1 else f'step {step}'}", 18, bold=True)
            drawing.text(
                left,
                48,
                f"Tokens run: {state.tokens_run}. Scores: {state.scores}. Kept: {state.cache_bytes:,} bytes.",
            )
            total = sum(earlier.tokens_run for earlier in runs[name][:step])
            drawing.text(left, 70, f'Tokens run so far: {total}. Picks "{recall.WORDS[state.picked]}".')
            for row, token in enumerate(state.tokens):
                is_run, y = row >= len(state.tokens) - state.tokens_run, 86 + 25 * row
                drawing.text(left + 32, y + 16, recall.WORDS[token], anchor="end", bold=is_run)
                drawing.rect(left + 38, y, 36, 22, RECOMPUTED if is_run else READ)
                drawing.text(left + 56, y + 16, "K V", 13, "black" if is_run else "white", "middle")
                for column in range(row + 1 if is_run else 0):
                    drawing.rect(left + 88 + 25 * column, y + 3, 16, 16, ACCENT)
        drawing.legend(
            10,
            434,
            {
                "K/V computed now": RECOMPUTED,
                "K/V read from the cache": READ,
                "one query scoring one key": ACCENT,
            },
        )
        drawing.text(
            10, 460, "Measured on the recall model. Scores are for one head of one layer.", colour=FAINT
        )
        return drawing

    return Panel(draw, {"step": slider("Step", 4, 1, most)})


def kv_change_map(change: Sequence[Sequence[float]], pieces: Sequence[str], title: str) -> None:
    """`change` is [layer, position]. The scale is logarithmic, so that a small change still shows."""
    layers = len(change)
    ax = charts.axes(title, y_label="layer", height=1.9 + min(layers, 10) * 0.22)
    moved = np.ma.masked_less(np.array(change), 1e-4)  # below this is rounding
    cells = ax.pcolormesh(
        range(len(pieces)), range(1, layers + 1), moved, cmap="viridis_r", norm=LogNorm(1e-3, 1)
    )
    ax.set_xticks(range(len(pieces)), [piece.strip() for piece in pieces], rotation=90, parse_math=False)
    ax.set_yticks(range(1, layers + 1, 1 + layers // 8))
    plt.colorbar(cells, label="change (white: none)", format="{x:.1%}")
    plt.show()
