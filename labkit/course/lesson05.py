"""Lesson 5, where the time goes: its checks, and a slow command."""

import random
from collections.abc import Callable
from typing import Any

from labkit.course.exercises import Exercise, Mistake
from labkit.course.shapes import holds, lacks
from labkit.experiments import filler
from labkit.experiments.clock_places import CONVERSATION, MACHINE, PLACEMENTS
from labkit.experiments.markers import automatic
from labkit.experiments.placement import Scenario, run
from labkit.experiments.replay import Exchange, replay
from labkit.language import Verbatim, _
from labkit.prompt.messages import Json
from labkit.serving.rules import profile
from labkit.views.placement import placement_lab

__all__ = ["EXERCISES", "PLACEMENTS", "Scenario", "Verbatim", "placement_lab", "run"]

TURNS, TURN_SECONDS, POLL_SECONDS = 10, 20, 240


def label(provider: str) -> str:
    return profile(provider).label


def slow_command(strategy: str, minutes: float) -> float:
    """Dollars on Anthropic's rules, for 20 turns from 20,000 tokens to 30,000, with one command half way."""
    rules = profile("anthropic")
    options = automatic(rules, long=strategy == "one-hour lifetime")
    started = (TURNS - 1) * TURN_SECONDS
    finished = started + round(minutes * 60)
    sends = [(turn * TURN_SECONDS, filler.prose(500, f"Before {turn}.")) for turn in range(TURNS)]
    if strategy == "check every 4 minutes":
        sends += [
            (second, "It is still running.")
            for second in range(started + POLL_SECONDS, finished, POLL_SECONDS)
        ]
    sends += [(finished + turn * TURN_SECONDS, filler.prose(500, f"After {turn}.")) for turn in range(TURNS)]

    history: list[Json] = [{"role": "system", "content": filler.prose(20_000)}]
    exchanges = []
    for second, text in sends:
        exchanges.append(Exchange(second, history := [*history, {"role": "user", "content": text}], options))
        history = [*history, exchanges[-1].reply]
    return sum(replay(exchanges, rules).dollars)


def _facts(rng: random.Random, names: list[str]) -> Json:
    return {name: f"{name[:3]}-{rng.randrange(1000, 9999)}" for name in rng.sample(names, len(names))}


def _machine(rng: random.Random, size: int) -> dict[str, Any]:
    others = rng.sample(["time", "user", "conversation", "branch", "battery"], min(size, 5))
    return {
        "rules": rng.choice(["Be brief.", "Be exact.\nAsk first.\n"]),
        "facts": _facts(rng, [*MACHINE, *others]),
    }


def _try_system_prompt(system_prompt: Callable, rules: str, facts: Json) -> None:
    text = system_prompt(rules, dict(facts))
    holds(text, [rules.strip(), "# Environment", *(word for name in MACHINE for word in (name, facts[name]))])
    lacks(text, [value for name, value in facts.items() if name not in MACHINE])
    places = [text.index(facts[name]) for name in MACHINE]
    if places != sorted(places) or system_prompt(rules, dict(reversed(facts.items()))) != text:
        raise Mistake(
            _("Keep the task's order. That of `facts`, or of a set, can change and break the cache.")
        )


def _turn(rng: random.Random, size: int) -> dict[str, Any]:
    facts = _facts(rng, rng.sample([*CONVERSATION, "time", "branch"], size))
    told = {name: rng.choice([value, value, "old"]) for name, value in facts.items() if rng.random() < 0.8}
    return {"question": "Is it late?", "facts": facts, "told": told}


def _try_user_message(user_message: Callable, question: str, facts: Json, told: Json) -> None:
    text = user_message(question, dict(facts), dict(told))
    news = {name: value for name, value in facts.items() if told.get(name) != value}
    holds(text, [question])
    lacks(text, [value for name, value in facts.items() if name not in news])
    if not news:
        lacks(text, ["agent-context"])
        return
    holds(text, ["<agent-context>", "</agent-context>"])
    block, _end, after = text.partition("<agent-context>")[2].partition("</agent-context>")
    holds(text, [*news, *news.values()])
    if question not in after or not all(value in block for value in news.values()):
        raise Mistake(
            _("The facts belong between the two tags, and the question after them. Yours is {text!r}").format(
                text=text
            )
        )


EXERCISES = {
    "system_prompt": Exercise(_machine, _try_system_prompt, sizes=5),
    "user_message": Exercise(_turn, _try_user_message, sizes=6),
}
