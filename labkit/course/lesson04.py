"""Lesson 4, layout and the bill: its checks and its jobs."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from labkit.course.exercises import Exercise, Mistake, Observed
from labkit.course.shapes import checked_request
from labkit.experiments import filler, reference
from labkit.experiments.live_reference import LiveReference
from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Bill, Exchange, replay
from labkit.language import Verbatim, _
from labkit.prompt.counting import count_tokens
from labkit.prompt.layout import CHANGES, Part, marked
from labkit.prompt.messages import ChatRequest, Json
from labkit.prompt.template import ChatML
from labkit.serving.rules import Rules, profile
from labkit.serving.usage import Usage

__all__ = ["EXERCISES", "LiveReference", "Verbatim", "marked"]

ANTHROPIC = profile("anthropic").label
THREE_KINDS = ("vllm", "deepseek", "anthropic")
JOB = [
    Part("date", "Today is 2027-01-04.", "daily"),
    Part("role and rules", filler.prose(3000, "You answer tickets.")),
    Part("customer", filler.prose(400, "The customer's record:"), "each conversation"),
    Part("examples", filler.prose(2000, "Examples:")),
    Part("trace id", "Trace id: 7f3a.", "each request"),
    Part("refund policy", filler.prose(6000, "Refund policy:")),
    Part("ticket", filler.prose(300, "The ticket:"), "each request"),
]


def tasks(layout: str, rules: int = 4000, count: int = 10) -> list[list[Json]]:
    return reference.batch(layout, rules, count, nonce="Rulebook")


def simulate(requests: Sequence[list[Json]], provider: str | Rules, **options: Any) -> Bill:
    """One second apart, each with a reply of a few tokens."""
    return replay((Exchange(n, messages, options) for n, messages in enumerate(requests)), profile(provider))


def parts_of(messages: list[Json], cache_control: Json | None = None) -> list[tuple[str, int, bool]]:
    """Each part's tokens as a text, their number, and whether it is marked. The last opens the reply."""
    prompt = ChatML().render(ChatRequest.model_validate({"messages": messages}))
    ends = [block.end for block in prompt.blocks]
    marks = [bool(block.markers and block.markers.cache_control) for block in prompt.blocks]
    marks[-1] |= bool(cache_control)
    spans = zip([0, *ends], [*ends, len(prompt.tokens)], [*marks, False], strict=True)
    return [(prompt.tokens[start:end].tobytes().hex(), end - start, mark) for start, end, mark in spans]


def days_work() -> Iterator[list[Part]]:
    """The job's parts for 50 tickets, five from each customer."""
    for ticket in range(50):
        versions = {"never": 0, "daily": 0, "each conversation": ticket // 5, "each request": ticket}
        yield [replace(part, text=f"{versions[part.changes]}\n\n{part.text}") for part in JOB]


def ninth_request(edit: Callable[[Json], None], provider: str) -> Usage:
    """After eight ordinary turns: 2,000 tokens of system prompt, 2,000 of tools and 500 a turn."""
    rules, history, exchanges = profile(provider), [], []
    for turn in range(9):
        history += [{"role": "user", "content": filler.prose(480, f"Question {turn}.")}]
        system = {"role": "system", "content": filler.prose(2000, "You are the shop's assistant.")}
        body: Json = {
            "model": "model-1",
            "tools": filler.tools(2000),
            "messages": [system, *map(dict, history)],
        }
        if turn == 8:
            edit(body)
        history += [{"role": "assistant", "content": "Checked.  Nothing is late."}]
        system, *rest = body.pop("messages")
        exchanges.append(Exchange(turn, [marked(system, marker(rules)), *rest], body | automatic(rules)))
    return replay(exchanges, rules).usages[-1]


def _requests(rng: random.Random, size: int) -> dict[str, Any]:
    sizes, texts, requests = {"a": 10, "b": 20, "c": 40, "ab": 70}, ["a"], []
    for _n in range(min(size + 1, 5)):
        kept = texts[: rng.choice([len(texts), len(texts), rng.randint(0, len(texts))])]
        texts = (kept + rng.choices(list(sizes), k=rng.randint(0, min(size, 3)))) or ["b"]
        requests.append([(text, sizes[text], rng.random() < 0.5) for text in texts])
    return {"minimum": rng.choice([1, 10, 30, 31]), "lookback": rng.randint(1, 3), "requests": requests}


def _bill(make: Callable, minimum: int, lookback: int, requests: list) -> Observed:
    cache, label = make(minimum, lookback), _("(read, written, recomputed) for request {number}")
    seen = Observed({label.format(number=n): cache.request(list(sent)) for n, sent in enumerate(requests, 1)})
    seen["bill()"] = float(cache.bill())
    seen[_("a new cache, which should share nothing with the first")] = make(minimum, lookback).request(
        requests[-1]
    )
    return seen


def _paces(rng: random.Random, size: int) -> dict[str, Any]:
    paces = [0, 3, *rng.choices(range(4), k=size - 1)]
    return {"paces": rng.sample(paces, len(paces))}


def _try_layout(lay_out: Callable, paces: list[int]) -> None:
    parts = [
        Part(f"parts[{n}]", f"text {n} " + "and so on " * 9, CHANGES[pace]) for n, pace in enumerate(paces)
    ]

    def request(changed_from: int) -> list[Json]:
        now = [replace(p, text=f"New {p.text}") if p.pace >= changed_from else p for p in parts]
        sent = checked_request(messages := lay_out(list(now)))
        for part in now:
            if sum(message.text.count(part.text.strip()) for message in sent.messages) != 1:
                raise Mistake(_("The text of {name} should be in the messages once.").format(name=part.name))
        if sent.messages[-1].role != "user" or not sent.messages[-1].text:
            raise Mistake(_("The last message should be the user's, and not empty."))
        return messages

    for pace in sorted({part.pace for part in parts} - {0}):
        usage = simulate(
            [request(len(CHANGES)), request(pace)], profile("anthropic").change(minimum_tokens=0)
        ).usages[1]
        slower = sum(count_tokens(part.text.strip()) for part in parts if part.pace < pace)
        if (usage.cached_tokens or 0) < slower:
            said = _("When pace {pace} changes, {expected} tokens could still be read. Yours reads {got}.")
            raise Mistake(said.format(pace=pace, expected=slower, got=usage.cached_tokens))
    if usage.cache_write_tokens:
        raise Mistake(
            _("A marker comes after text that changes with each request, so each request pays to write it.")
        )


EXERCISES = {
    "BreakpointCache": Exercise(
        _requests,
        _bill,
        {
            _("A prefix under the minimum is not stored."): (" and ends[index] >= self.minimum", ""),
            _("A marker looks back over `lookback` parts only."): ("max(0, index - self.lookback + 1)", "0"),
            _("A marker looks back too, and not only at its own part."): (
                "max(0, index - self.lookback + 1)",
                "index",
            ),
            _("Tokens that were read are not written again."): ("last_stored - read", "last_stored"),
        },
        sizes=6,
        cases_of_a_size=25,
    ),
    "lay_out": Exercise(_paces, _try_layout, sizes=8, cases_of_a_size=4),
}
