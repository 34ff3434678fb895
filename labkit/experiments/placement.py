"""What does each place for the time cost, and how stale does it leave the model's clock?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from labkit.errors import LabkitError
from labkit.experiments import filler
from labkit.experiments.clock_places import (
    CONVERSATION,
    MACHINE,
    REBUILT,
    TIME_TOOL,
    environment_block,
    rounded_down,
    sent_messages,
    stamp,
    stored_message,
)
from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Bill, Exchange, replay
from labkit.language import _
from labkit.prompt.clock import START, VirtualClock
from labkit.prompt.counting import count_tokens
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json
from labkit.serving.rules import Rules, profile

# The middle two add a marker of our own to the provider's automatic one, which is at the end.
MARKERS = {
    "automatic": _("automatic only"),
    "system": _("and after the system prompt"),
    "before_clock": _("and before the clock"),
    "none": _("caching off"),
}
MOST_TURNS = 500
MOST_SYSTEM_TOKENS = 40_000
REPLY_TOKENS = 40

# Lesson 5's system_prompt(rules, facts) and user_message(question, facts, told).
Builders = tuple[Callable[[str, Json], str], Callable[[str, Json, Json], str]]


@dataclass(frozen=True)
class Scenario:
    """A scripted conversation. Only the place of the time differs between two runs of it."""

    turns: int = 20
    precision: str = "second"
    markers: str = "automatic"
    system_tokens: int = 3000
    tool_tokens: int = 3000
    turn_tokens: int = 500  # a question and its reply
    pause_seconds: float = 45
    system_text: str = ""  # if given, it replaces the `system_tokens` of filler
    asks_every: int = 5  # turns between calls of the time tool: an assumption, since no model runs
    start: datetime = START.replace(hour=23, minute=50)

    def __post_init__(self) -> None:
        if self.markers not in MARKERS:
            raise LabkitError(f"Markers are one of {', '.join(MARKERS)}, not {self.markers!r}.")
        if not 1 <= self.turns <= MOST_TURNS or self.asks_every < 1 or self.pause_seconds < 0:
            raise LabkitError(
                f"Give 1 to {MOST_TURNS} turns, asks_every of 1 or more, and no negative pause."
            )
        # The length is checked first, so that a huge paste is refused without being tokenized.
        if len(self.system_text) > 8 * MOST_SYSTEM_TOKENS or self.own_tokens > MOST_SYSTEM_TOKENS:
            said = _("That system prompt is too long: the limit is {limit:,} tokens.")
            raise LabkitError(said.format(limit=MOST_SYSTEM_TOKENS))

    @property
    def own_tokens(self) -> int:
        return count_tokens(self.system_text)


@dataclass(frozen=True)
class Step:
    """One request of the conversation. A turn that calls the time tool has two."""

    turn: int
    now: datetime
    told: datetime | None  # the newest time in the prompt
    exchange: Exchange


@dataclass(frozen=True)
class TurnCost:
    dollars: float
    stale_seconds: float | None  # the age of the newest time in the prompt; None with no clock
    wrong_date: bool


@dataclass(frozen=True)
class Placed:
    turns: list[TurnCost]
    bill: Bill  # by request
    marked: bool  # whether a marker of our own found a place

    @property
    def dollars(self) -> float:
        return sum(self.bill.dollars)

    @property
    def share_read(self) -> float:
        usages = self.bill.usages
        return sum(u.cached_tokens or 0 for u in usages) / sum(u.prompt_tokens for u in usages)

    @property
    def worst_stale_seconds(self) -> float:
        return max(turn.stale_seconds or 0 for turn in self.turns)

    @property
    def wrong_dates(self) -> int:
        return sum(turn.wrong_date for turn in self.turns)


def run(placement: str | Builders, provider: str | Rules, scenario: Scenario | None = None) -> Placed:
    rules, scenario = profile(provider), scenario or Scenario()
    steps = list(conversation(placement, rules, scenario))
    bill = replay((step.exchange for step in steps), rules)
    turns = []
    for _turn, group in groupby(zip(steps, bill.dollars, strict=True), lambda row: row[0].turn):
        (*_earlier, last), dollars = zip(*group, strict=True)  # the last request answers the user
        stale = last.now.timestamp() - last.told.timestamp() if last.told else None
        turns.append(
            TurnCost(sum(dollars), stale, last.told is not None and last.told.date() != last.now.date())
        )
    return Placed(turns, bill, _marker_place(placement, rules, scenario) is not None)


def conversation(placement: str | Builders, rules: Rules, scenario: Scenario) -> Iterator[Step]:
    place, builders = (placement, None) if isinstance(placement, str) else ("history", placement)
    system = scenario.system_text or filler.prose(scenario.system_tokens)
    system = builders[0](system, MACHINE | CONVERSATION) if builders else f"{system}\n\n{environment_block()}"
    tools = filler.tools(scenario.tool_tokens) + ([TIME_TOOL] if place == "tool" else [])
    if (marked_at := _marker_place(place, rules, scenario)) == "tools":
        tools[-1] |= marker(rules)
    options = {"tools": tools} | automatic(rules, on=scenario.markers != "none")
    answer = {"role": "assistant", "content": filler.prose(REPLY_TOKENS)}
    clock, told, facts = VirtualClock(scenario.start), None, dict(MACHINE)
    history: list[Json] = []

    def step(turn: int, time: str, reply: Json) -> Step:
        messages = sent_messages(system, history, place, time)
        if isinstance(marked_at, tuple):
            messages[marked_at[0]] = marked(messages[marked_at[0]], marker(rules), part=marked_at[1])
        history.append(reply)
        return Step(turn, clock.now(), told, Exchange(clock(), messages, options, reply))

    for turn in range(1, scenario.turns + 1):
        time = stamp(clock.now(), scenario.precision)
        question = filler.prose(scenario.turn_tokens - REPLY_TOKENS, f"Question {turn}.")
        if builders:
            earlier, facts = facts, MACHINE | CONVERSATION | {"time": time}
            history.append({"role": "user", "content": builders[1](question, dict(facts), earlier)})
        else:
            history.append(stored_message(question, place, time, first=turn == 1))
        asks = place == "tool" and (turn - 1) % scenario.asks_every == 0
        if asks:
            call = {"id": f"call_{turn}", "function": {"name": "get_time", "arguments": "{}"}}
            yield step(turn, time, {"role": "assistant", "tool_calls": [call | {"type": "function"}]})
            history.append({"role": "tool", "tool_call_id": call["id"], "content": time})
        if asks or place in (*REBUILT, "history") or (place == "once" and turn == 1):
            told = rounded_down(clock.now(), scenario.precision)
        yield step(turn, time, answer)
        clock.advance(scenario.pause_seconds)


def _marker_place(
    placement: str | Builders, rules: Rules, scenario: Scenario
) -> tuple[int, int] | str | None:
    """A message and one of its parts, or "tools" for the last tool."""
    if not rules.breakpoints or scenario.markers not in ("system", "before_clock"):
        return None
    if scenario.markers == "system":
        return 0, -1
    if placement == "system_start":  # only where a tool is a block of its own can it carry a marker
        tools_first = rules.order.index("tools") < rules.order.index("system")
        fits = tools_first and filler.tools(scenario.tool_tokens) and rules.breakpoints.positions == "blocks"
        return "tools" if fits else None
    return {"system_end": (0, 0), "tail": (-2, -1)}.get(str(placement))
