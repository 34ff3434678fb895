"""Lesson 6, a prefix that looks right and misses: its checks, and servers to try it on."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.course.exercises import Exercise, Observed
from labkit.experiments.filler import prose
from labkit.language import Verbatim, _
from labkit.prompt.messages import ChatRequest, Json, Message
from labkit.prompt.template import ChatML
from labkit.prompt.tokenizer import BundledTokenizer, bundled_tokenizer
from labkit.serving.rules import profile
from labkit.serving.simulator import Simulator
from labkit.serving.usage import Usage

__all__ = ["EXERCISES", "BundledTokenizer", "Verbatim", "prose"]

VLLM = profile("vllm").label
SYSTEM = {"role": "system", "content": prose(1000, "You are the shop's assistant.")}


class Replica:
    """One simulated server under vLLM's rules, which shows its tokens. `template` sets its template."""

    def __init__(self, step_tokens: int = 16, **template: bool) -> None:
        rules = profile("vllm").change(step_tokens=step_tokens)
        self._simulator = Simulator(rules, template=ChatML(**template))  # type: ignore[arg-type]
        self.prompt: list[str] = []  # the last request, token by token
        self.stored: list[str] = []  # the same, and the reply that followed

    def send(
        self, messages: Sequence[Json], reply: Json | None = None, written: Sequence[str] = (), **options: Any
    ) -> Usage:
        """`written` is the reply as the model cut it, if the tokenizer would cut it otherwise."""
        tokenizer, request = (
            bundled_tokenizer(),
            ChatRequest.model_validate({"messages": messages, **options}),
        )
        prompt = self._simulator.template.render(request)
        generated = self._simulator.reply_tokens(
            Message(**reply or {"role": "assistant", "content": "Done."})
        )
        if written:
            generated = np.concatenate([*map(tokenizer.encode, written), generated[-1:]])
        self.prompt = tokenizer.pieces(prompt.tokens)
        self.stored = self.prompt + tokenizer.pieces(generated[:-1])
        return self._simulator.account(request, prompt, generated)


def turn(number: int, tokens: int = 300) -> list[Json]:
    """A question and its reply."""
    return [
        {"role": "user", "content": prose(tokens, f"Question {number}.")},
        {"role": "assistant", "content": "Done."},
    ]


def five_users() -> Iterator[tuple[str, list[Json]]]:
    """Each request's user and messages. They take turns, six times each."""
    histories: dict[str, list[Json]] = {f"user {number}": [SYSTEM] for number in range(5)}
    for number, (user, history) in enumerate([*histories.items()] * 6):
        history += turn(number)
        yield user, history[:-1]


def quoted(text: str) -> str:
    return Verbatim(repr(text))


def _prompts(rng: random.Random, size: int) -> dict[str, Any]:
    stored = rng.choices(["a", "b", "ab", " c"], k=rng.choice([size, size * 5]))
    new, place = list(stored), rng.randrange(len(stored))
    match rng.choice(["same", "same", "edit", "cut", "split"]):
        case "edit":
            new[place] = "x"
        case "cut":
            del new[place]
        case "split":
            new[place : place + 1] = new[place]
    new += rng.choices("de", k=rng.choice([0, 1, 9]))
    return {"stored": stored, "new": new, "read": max(0, len(stored) - rng.choice([0, 15, 16, 17, 40]))}


def _route(make: Callable, replicas: int, keys: list[str]) -> Observed:
    router, label = make(replicas), _("a new router, which should share nothing with the first")
    picks = [router.pick(key) for key in keys]
    return Observed({_("the replica picked for each key"): picks, label: make(replicas).pick(keys[-1])})


EXERCISES = {
    "why_miss": Exercise(
        _prompts,
        mistakes={
            _("The same text in other tokens is reported as changed text."): (
                'cause = "tokens"',
                'cause = "text"',
            ),
            _("A prefix that is intact but was not read is reported as a hit."): (
                'else "server"',
                'else "hit"',
            ),
        },
        read_only=("stored", "new"),
        cases_of_a_size=25,
    ),
    "Router": Exercise(
        lambda rng, size: {
            "replicas": rng.randint(2, 4),
            "keys": rng.choices("abcdefg"[: size + 1], k=2 * size),
        },
        _route,
        {
            _("A key that comes again should go where it went before."): (
                "if key not in self.homes",
                "if True",
            )
        },
        sizes=6,
    ),
}
