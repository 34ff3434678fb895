"""Lesson 8, what can be reread: its checks, and two ways to lose something."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from labkit.agent.history import with_calls
from labkit.course.charts import lines
from labkit.course.display import display
from labkit.course.exercises import Exercise, Mistake
from labkit.course.recall_by_position import trials, wilson
from labkit.course.recordings import evidence
from labkit.course.rivals import PLACES, SEEDS, Played, layered, lost_by_kind, play
from labkit.course.shapes import holds, lacks
from labkit.course.shop import stand_in
from labkit.course.shop.tasks import make_task
from labkit.experiments import long_task
from labkit.language import Verbatim, _
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json
from labkit.serving.rules import profile

__all__ = ["EXERCISES", "Verbatim", "long_task"]

RULES = [rule.words for rule in make_task().rules]
LABEL = Verbatim(f"{profile('anthropic').label}; {stand_in.LABEL}")


def finish_after(damage: Callable[[str], str]) -> Json:
    """Lesson 7's task in a large window. After turn 8, every message's text passes through `damage`."""
    run = long_task.start(window=200_000).play(turns=8)
    before = count_tokens(run.agent.messages)
    for message in run.agent.messages[1:]:
        message["content"] = damage(message["content"])
    freed = before - count_tokens(run.agent.messages)
    run.play()
    return {
        "tokens freed": freed,
        "files read": run.calls("read_file"),
        "rules broken": len(run.judgement.broken),
    }


def refused_history() -> Iterator[tuple[Json, Json | None]]:
    """Lesson 7's history when it overflowed: each message and, for a tool result, its call."""
    return with_calls(long_task.start().play().agent.messages[1:])


def play_all(window: int, **pieces: Callable) -> list[Played]:
    return [play(layered(**pieces), seed, window) for seed in SEEDS[:12]]


def losses(runs: Sequence[Played]) -> Json:
    lost = lost_by_kind(runs)
    return {
        "receipts lost": lost["one-time result"],
        "settings lost": lost["file read once"] + lost["changed file"],
    }


def pairs(runs: Sequence[Played], baseline: Sequence[Played]) -> Json:
    """The same facts under two policies: how many are further away, and how many nearer."""
    ranks = [[PLACES.index(place) for run in some for _fact, place in run.found] for some in (runs, baseline)]
    moves = [new - old for new, old in zip(*ranks, strict=True)]
    return {"worse": sum(move > 0 for move in moves), "better": sum(move < 0 for move in moves)}


def show_recall(rerun: bool = False) -> None:
    recorded = {"135M": evidence("recall_135m", rerun), "360M": evidence("recall_360m")}
    shares, bands = {}, {}
    for name, recording in recorded.items():
        fifths = [
            [t["right"] for t in trials(recording.data) if t["fifth"] == fifth] for fifth in range(1, 6)
        ]
        shares[Verbatim(name)] = [100 * sum(right) / len(right) for right in fifths]
        bands[name] = [tuple(100 * end for end in wilson(sum(right), len(right))) for right in fifths]
    source = Verbatim("; ".join(recording.label for recording in recorded.values()))
    title, axes = (
        "Both models recall the middle worst",
        ("fifth of the document, 80 questions each", "% recalled"),
    )
    display(lines(range(1, 6), shares, title, axes, source, bands))  # type: ignore[arg-type]


def _call(name: str, path: str) -> Json:
    return {
        "id": "1",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps({"path": path})},
    }


def _message(rng: random.Random, size: int) -> dict[str, Any]:
    role, text = (
        rng.choice(["user", "assistant", "tool", "tool", "tool"]),
        rng.choice(["Fine.", "Error: no.", "See Error: 7"]),
    )
    tool = rng.choice(["read_file", "grep", "list_dir", "edit_file", "run_check", "read_mail", "pay"])
    return {
        "message": {"role": role, "content": text},
        "call": _call(tool, "a.py") if role == "tool" else None,
    }


def _try_pointer(pointer: Callable, call: Json, changed: bool) -> None:
    text, path = pointer(call, changed), json.loads(call["function"]["arguments"])["path"]
    holds(text, [call["function"]["name"], path, *(["CHANGED"] if changed else [])])
    lacks(text, [] if changed else ["CHANGED"])


def _text(rng: random.Random, size: int) -> dict[str, Any]:
    if size == 3:
        return {"text": "x" * rng.choice([300, 301])}
    widths = rng.choices([3, 12, 40], k=size)
    rows = (" ".join(str(rng.randrange(1000)) for _n in range(width)) for width in widths)
    return {"text": "\n".join(rows) + rng.choice(["", "\n"])}


def _try_note(note: Callable, text: str) -> None:
    saved: list[str] = []

    def save(written: str) -> str:
        saved.append(written)
        return "note 4711"

    stays, rows = note(text, save), text.splitlines()
    if saved != [text]:
        raise Mistake(_("`save` should be called once, with the whole text."))
    if len(text) <= 300:
        if stays != text:
            raise Mistake(
                _("A text of up to 300 characters stays as it is. Yours is {text!r}").format(text=stays)
            )
        return
    holds(stays, [rows[0][:100], rows[-1][-100:], "note 4711"])
    if len(stays) > 300:
        raise Mistake(_("What stays has {got} characters, and the limit is 300.").format(got=len(stays)))


EXERCISES = {
    "classify": Exercise(
        _message,
        mistakes={
            _("A failed read is no pointer: the same call may not fail again."): (
                ' and not message["content"].startswith("Error:")',
                "",
            ),
            _("Only the three reading tools are safe to repeat."): (
                ' and call["function"]["name"] in reads',
                "",
            ),
        },
        read_only=("message",),
    ),
    "pointer": Exercise(
        lambda rng, size: {
            "call": _call(rng.choice(["read_file", "grep"]), f"src/{size}.py"),
            "changed": rng.random() < 0.5,
        },
        _try_pointer,
        sizes=3,
    ),
    "note": Exercise(_text, _try_note),
}
