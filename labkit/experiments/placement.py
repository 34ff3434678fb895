"""What does each place for the time cost, and how stale does it leave the model's clock?"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from labkit.errors import LabkitError
from labkit.experiments import filler
from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Bill, Exchange, replay
from labkit.prompt.clock import START, VirtualClock
from labkit.experiments.context_blocks import Environment, rounded_down, stamp
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json
from labkit.prompt.placement import REBUILT, TIME_TOOL, sent_messages, stored_message
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.rules import Rules, profile
from labkit.serving.usage import Usage

# The middle two add a marker of our own to the provider's automatic one, which is at the end.
MARKERS = {
    "automatic": "automatic only",
    "system": "one after the system prompt",
    "before_clock": "one before the clock",
    "none": "caching off",
}
MOST_TURNS = 500
MOST_SYSTEM_TOKENS = 40_000
REPLY_TOKENS = 40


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
            raise LabkitError(f"That system prompt is too long: the limit is {MOST_SYSTEM_TOKENS:,} tokens.")

    @property
    def own_tokens(self) -> int:
        return bundled_tokenizer().count(self.system_text)


@dataclass(frozen=True)
class Step:
    """One request of the conversation. A turn that calls the time tool has two."""

    turn: int
    now: datetime
    told: datetime | None  # the newest time in the prompt
    exchange: Exchange


@dataclass(frozen=True)
class Turn:
    usages: list[Usage]
    dollars: float
    stale_seconds: float | None  # the age of the newest time in the prompt; None with no clock
    wrong_date: bool


@dataclass(frozen=True)
class Run:
    placement: str
    turns: list[Turn]
    bill: Bill  # by request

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


def run(placement: str, provider: str | Rules, scenario: Scenario | None = None) -> Run:
    rules = profile(provider)
    steps = list(conversation(placement, rules, scenario or Scenario()))
    bill = replay((step.exchange for step in steps), rules)
    turns = []
    for _, group in groupby(zip(steps, bill.usages, bill.dollars, strict=True), lambda row: row[0].turn):
        (*_, last), usages, dollars = zip(*group, strict=True)  # the last request answers the user
        stale = last.now.timestamp() - last.told.timestamp() if last.told else None
        wrong_date = last.told is not None and last.told.date() != last.now.date()
        turns.append(Turn(list(usages), sum(dollars), stale, wrong_date))
    return Run(placement, turns, bill)


def conversation(placement: str, rules: Rules, scenario: Scenario) -> Iterator[Step]:
    system = scenario.system_text or filler.prose(scenario.system_tokens, Environment().block())
    tools = filler.tools(scenario.tool_tokens) + [TIME_TOOL] * (placement == "tool")
    if scenario.markers == "before_clock" and placement == "system_start" and tools and _marks_tools(rules):
        tools[-1] |= marker(rules)
    options = {"tools": tools} | automatic(rules, on=scenario.markers != "none")
    answer = {"role": "assistant", "content": filler.prose(REPLY_TOKENS)}
    clock, told = VirtualClock(scenario.start), None
    history: list[Json] = []

    def step(turn: int, time: str, reply: Json) -> Step:
        messages = sent_messages(system, history, placement, time)
        _mark(messages, placement, scenario.markers, marker(rules))
        history.append(reply)
        return Step(turn, clock.now(), told, Exchange(clock(), messages, options, reply))

    for turn in range(1, scenario.turns + 1):
        time = stamp(clock.now(), scenario.precision)
        question = filler.prose(scenario.turn_tokens - REPLY_TOKENS, f"Question {turn}.")
        history.append(stored_message(question, placement, time, first=turn == 1))
        asks = placement == "tool" and (turn - 1) % scenario.asks_every == 0
        if asks:
            call = {"id": f"call_{turn}", "function": {"name": "get_time", "arguments": "{}"}}
            yield step(turn, time, {"role": "assistant", "tool_calls": [call | {"type": "function"}]})
            history.append({"role": "tool", "tool_call_id": call["id"], "content": time})
        if asks or placement in (*REBUILT, "history") or (placement == "once" and turn == 1):
            told = rounded_down(clock.now(), scenario.precision)
        yield step(turn, time, answer)
        clock.advance(scenario.pause_seconds)


def _mark(messages: list[Json], placement: str, markers: str, fields: Json) -> None:
    if markers == "system":
        messages[0] = marked(messages[0], fields)
    elif markers == "before_clock" and placement == "system_end":
        messages[0] = marked(messages[0], fields, part=0)
    elif markers == "before_clock" and placement == "tail":
        messages[-2] = marked(messages[-2], fields)


def _marks_tools(rules: Rules) -> bool:
    """Only where a tool is a block of its own can it carry a marker."""
    return rules.breakpoints is not None and rules.breakpoints.positions == "blocks"
