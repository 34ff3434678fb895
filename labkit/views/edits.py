"""Lesson 3's widget: edit a prompt, and see which tokens survive."""

import ipywidgets

from labkit.errors import LabkitError
from labkit.experiments.edits import survival
from labkit.views.panel import Panel
from labkit.views.svg import ACCENT, FAINT, INK, MONO_WIDTH, READ, RECOMPUTED, WIDTH, Drawing, columns

PROMPT = """You are the support agent for a small book shop. Always check the order before you reply.
Never promise a refund without an invoice. The time is 09:30.
Keep each answer under fifty words, and name the ticket that it belongs to."""
MOST_CHARACTERS = 20_000
SHOWN_TOKENS = 160
SHARED_ONLY = "#A6D4F2"


def edit_panel() -> Panel:
    def box(description: str, text: str) -> ipywidgets.Textarea:
        return ipywidgets.Textarea(text, description=description, rows=3, layout={"width": f"{WIDTH}px"})

    blocks = ipywidgets.Dropdown(options=[1, 4, 16], value=4, description="Tokens in a block")
    controls = {"new": box("New prompt", PROMPT.replace("09:30", "09:31")), "block_tokens": blocks}
    return Panel(_draw, controls, folded={"old": box("Cached prompt", PROMPT)})


def _draw(new: str, block_tokens: int, old: str) -> Drawing:
    if max(len(old), len(new)) > MOST_CHARACTERS:
        raise LabkitError(f"This widget takes up to {MOST_CHARACTERS:,} characters.")
    result = survival(old, new, block_tokens)
    total = len(result.pieces)
    summary = f"{result.reused:,} of {total:,} tokens reused, {total - result.reused:,} recomputed"
    drawing = Drawing(0, summary)
    drawing.text(10, 24, summary, 18, bold=True)

    x, y, first = 10.0, 42, max(0, result.shared - SHOWN_TOKENS // 2)
    for index, piece in enumerate(result.pieces[first : first + SHOWN_TOKENS], first):
        shown = piece.replace("\n", "↵")
        width = columns(shown) * 15 * MONO_WIDTH + 4
        if x + width > WIDTH - 10:
            x, y = 10, y + 30
        fill = READ if index < result.reused else SHARED_ONLY if index < result.shared else RECOMPUTED
        drawing.rect(x, y, width, 24, fill, ACCENT * (index == result.shared))
        drawing.text(x + 2, y + 17, shown, colour="white" if fill == READ else INK, mono=True)
        x += width + (8 if block_tokens > 1 and (index + 1) % block_tokens == 0 else 2)

    drawing.legend(
        10,
        y + 56,
        {"reused": READ, "equal, but in an unfinished block or last": SHARED_ONLY, "recomputed": RECOMPUTED},
    )
    found = result.difference
    where = f"character {found.index:,}: {found.old[:16]!r} became {found.new[:16]!r}" if found else "none"
    drawing.text(10, y + 82, f"First difference in the text: {where}")
    drawing.text(
        10,
        y + 106,
        "Simulated: whole blocks of a shared prefix, and the last token always runs.",
        colour=FAINT,
    )
    drawing.height = y + 116
    return drawing
