"""Lesson 9, compaction: its checks, and how the learner's pieces become a policy."""

import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from labkit.agent import Agent
from labkit.agent.history import Split, context_message, request_tokens, split
from labkit.agent.layers import INDEX_SHARE
from labkit.agent.triggers import subtask_finished
from labkit.course import rivals, summary_scores
from labkit.course.crossover import bills, crossover_panel
from labkit.course.display import progress, say
from labkit.course.exercises import Exercise
from labkit.course.own_conversation import offer_upload, replay_policy
from labkit.course.rivals import KEEP_EVERYTHING, ONE_LINERS, SEEDS, Rival, keeping, layered, play, score
from labkit.experiments.replay import Exchange, replay
from labkit.language import Verbatim, _
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json
from labkit.serving.prices import prices
from labkit.serving.rules import profile
from labkit.serving.usage import Usage

__all__ = [
    "EXERCISES",
    "KEEP_EVERYTHING",
    "ONE_LINERS",
    "Verbatim",
    "bills",
    "context_message",
    "crossover_panel",
    "keeping",
    "layered",
    "offer_upload",
    "play",
    "replay_policy",
    "subtask_finished",
]

ANTHROPIC = profile("anthropic").label
PROVIDERS = ("anthropic", "deepseek")


def cutting_with(safe_cut: Callable) -> Callable[[Sequence[Json], float], Split]:
    def cut(messages: Sequence[Json], tail_tokens: float) -> Split:
        head = split(messages, 0).head
        rest = list(messages[len(head) :])
        start = safe_cut(list(rest), tail_tokens, count_tokens) if rest else 0
        return Split(head, rest[:start], rest[start:])

    return cut


def triggered_by(should_compact: Callable, window: int, provider: str) -> Callable[[Agent], bool]:
    rules = profile(provider)
    read = prices(rules).read / prices(rules).input
    write = rules.breakpoints.write_premium if rules.breakpoints else 1

    def trigger(agent: Agent) -> bool:
        parts = split(agent.messages, 0.1 * window)
        index = min(count_tokens(parts.old), round(INDEX_SHARE * window))  # at most
        removed, rewritten = count_tokens(parts.old) - index, index + count_tokens(parts.tail)
        return should_compact(request_tokens(agent), window, removed, rewritten, read, write)

    return trigger


def results(entrants: dict[str, Rival], window: int, providers: Sequence[str] = PROVIDERS) -> list[Json]:
    return [
        {"policy": name} | _row(rival, window, tuple(providers))
        for name, rival in progress(entrants.items(), "playing")
    ]


@cache  # the rivals' rows never change, so only the learner's is played again
def _row(rival: Rival, window: int, providers: tuple[str, ...]) -> Json:
    return score([play(rival, seed, window) for seed in SEEDS[:4]], providers)


def summary_table(recorded: Json) -> list[Json]:
    names = {
        "full": _("the whole conversation"),
        "free": _("free summary"),
        "structured": _("structured summary"),
        "newest": _("the newest text"),
        "nothing + anchors": _("anchors alone"),
        "free + anchors": _("anchors + free"),
        "structured + anchors": _("anchors + structured"),
        "newest + anchors": _("anchors + newest"),
    }
    rows = {row["context"]: row for row in summary_scores.context_rows(recorded)}
    return [
        {
            "context": name,
            "tokens": rows[context]["tokens"],
            "right": Verbatim("{share:.0%}".format(**rows[context])),
            "95% interval": Verbatim("{low:.0%} - {high:.0%}".format(**rows[context])),
            "right on the user's facts": f"{summary_scores.score(recorded, context, by='user')['share']:.0%}",
        }
        for context, name in names.items()
    ]


def show_inventions(recorded: Json) -> None:
    rows = summary_scores.summary_rows(recorded)
    free, structured = (
        "/".join(str(sum(row[key] for row in rows if row["prompt"] == style)) for key in ("count", "of"))
        for style in ("free", "structured")
    )
    say(
        "Sentences that the model itself judges invented: {free} free, {structured} structured.",
        free=free,
        structured=structured,
    )


def sample_conversation() -> list[Json]:
    return play(KEEP_EVERYTHING, SEEDS[0]).exchanges[-1].messages


def next_request(rewrite: Callable[[list[Json], list[Json], list[Json]], list[Json]]) -> Usage:
    """On Anthropic's rules, 30 requests into a session. `rewrite` is given its head, middle and tail."""
    exchanges = play(KEEP_EVERYTHING, SEEDS[0]).exchanges[:30]
    last = exchanges[-1]
    changed = Exchange(last.at_seconds + 1, rewrite(*split([*last.messages, last.reply], 1200)), last.options)
    return replay([*exchanges, changed], rivals.MARKED).usages[-1]


def _moment(rng: random.Random, size: int) -> dict[str, Any]:
    read, write = rng.choice([(0.125, 1.25), (0.25, 1), (0.5, 2)])
    removed, requests = rng.choice([0, 900, 1800, 1800]), rng.choice([2, 9.5, 10, 10.5, 40])
    rewritten = round(requests * (removed or 900) * read / (write - read))
    window = rng.choice([8000, 20_000])
    full = rng.choice([window // 4, window // 2, window * 3 // 4, window * 3 // 4 + 1])
    return {
        "size": full,
        "window": window,
        "removed": removed,
        "rewritten": rewritten,
        "read": read,
        "write": write,
    }


def _history(rng: random.Random, size: int) -> dict[str, Any]:
    steps = rng.choices(
        [["user"], ["assistant"], ["assistant", "tool"], ["assistant", "tool", "tool"]], k=size
    )
    messages = [{"role": role, "content": "x" * rng.randint(1, 4)} for step in steps for role in step]
    return {"messages": messages, "budget": rng.randint(0, 4 * size)}


def _index(rng: random.Random, size: int) -> dict[str, Any]:
    kinds = rng.choices(["anchor", "pointer", "note"], k=size)
    lines = [(kind, rng.choice("abcdefgh") * rng.randint(1, 4)) for kind in kinds]
    return {"lines": lines, "budget": rng.randint(0, 3 * size)}


EXERCISES = {
    "should_compact": Exercise(
        _moment,
        mistakes={
            _("A rewritten token would have cost `read` anyway. The extra is `write - read`."): (
                "(write - read)",
                "write",
            ),
            _("A removed token saves its read price, and not the full price."): ("removed * read", "removed"),
            _("Over 75% of the window, compact whatever it costs."): ("size > 0.75 * window or ", ""),
        },
    ),
    "safe_cut": Exercise(
        _history,
        lambda piece, messages, budget: piece(messages, budget, lambda message: len(message["content"]) + 1),
        {
            _("The tail can start with a result whose call is gone."): (
                'messages[position]["role"] != "tool"',
                "True",
            ),
            _("The newest step stays even if it is over the budget."): (" and cut < len(messages)", ""),
        },
    ),
    "compact": Exercise(
        _index,
        lambda piece, lines, budget: piece(lines, budget, lambda text: len(text) + 1),
        {
            _("Anchors choose before the other lines."): ("anchors + others", "newest_first"),
            _("Newer lines choose before older ones."): ("[::-1]", ""),
            _("The lines that are kept should be in their original order."): ("sorted(kept)", "kept"),
        },
    ),
}
