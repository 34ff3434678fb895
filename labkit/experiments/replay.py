"""What would a provider bill for these requests? The simulator's own parts, without the client and JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from labkit.errors import LabkitError
from labkit.prefix.matcher import TextDifference, common_prefix, first_difference
from labkit.prompt.clock import VirtualClock
from labkit.prompt.messages import ChatRequest, Json, Message, Tool
from labkit.prompt.template import ChatML, Turn
from labkit.serving.prices import cost
from labkit.serving.rules import Rules
from labkit.serving.simulator import Simulator
from labkit.serving.usage import Usage

SHOWN_TOKENS = 40  # on each side of a difference


@dataclass(frozen=True)
class Exchange:
    """One request and its scripted reply. Exchanges share their messages, so none may be edited."""

    at_seconds: float
    messages: list[Json]
    options: Json = field(default_factory=dict)  # the other Chat Completions fields, such as `tools`
    reply: Json = field(default_factory=lambda: {"role": "assistant", "content": "Done."})


@dataclass(frozen=True)
class Break:
    """Where a request stopped following the one before it."""

    request: int  # its index
    shared_tokens: int
    text: TextDifference


@dataclass(frozen=True)
class Bill:
    usages: list[Usage]
    dollars: list[float]
    last_break: Break | None  # None when every request only appends


def replay(exchanges: Iterable[Exchange], rules: Rules) -> Bill:
    template = _RememberingChatML(**rules.layout)
    clock, parser = VirtualClock(), _Parser()
    simulator = Simulator(rules, clock=clock, template=template)
    usages: list[Usage] = []
    previous, broken = np.empty(0), None
    for exchange in exchanges:
        clock.advance(exchange.at_seconds - clock())
        request = parser.request(exchange)
        prompt = template.render(request)
        if len(prompt.tokens) >= rules.window:
            raise LabkitError(f"Request {len(usages) + 1} overflows {rules.name}'s {rules.window:,} tokens.")
        if (shared := common_prefix(previous, prompt.tokens)) < len(previous):
            broken = len(usages), shared, previous, prompt.tokens
        reply = simulator.reply_tokens(parser.message(exchange.reply))
        usages.append(simulator.account(request, prompt, reply))
        previous = prompt.tokens
    return Bill(usages, [cost(usage, rules) for usage in usages], broken and _describe(template, *broken))


class _Parser:
    """Each request resends the history, so a message is validated once and then known by identity."""

    def __init__(self) -> None:
        # The originals are kept, because Python reuses the id of an object that has been freed.
        self._messages: dict[int, tuple[Json, Message]] = {}
        self._options: dict[int, tuple[Json, ChatRequest]] = {}

    def message(self, message: Json) -> Message:
        if id(message) not in self._messages:
            self._messages[id(message)] = message, Message(**message)
        return self._messages[id(message)][1]

    def request(self, exchange: Exchange) -> ChatRequest:
        messages, options = list(map(self.message, exchange.messages)), exchange.options
        if id(options) not in self._options:
            self._options[id(options)] = options, ChatRequest(messages=messages, **options)
        return self._options[id(options)][1].model_copy(update={"messages": messages})


@dataclass(frozen=True)
class _RememberingChatML(ChatML):
    """Likewise, each message is turned into tokens once. The parser keeps them alive, and so their ids."""

    turns: dict[object, Turn] = field(default_factory=dict)

    def tools_turn(self, tools: list[Tool]) -> Turn:
        if id(tools) not in self.turns:
            self.turns[id(tools)] = super().tools_turn(tools)
        return self.turns[id(tools)]

    def message_turn(self, message: Message, kind: str, before: str, after: str) -> Turn:
        key = id(message), kind, before
        if key not in self.turns:
            self.turns[key] = super().message_turn(message, kind, before, after)
        return self.turns[key]


def _describe(template: ChatML, request: int, shared: int, old: np.ndarray, new: np.ndarray) -> Break | None:
    around = slice(max(0, shared - SHOWN_TOKENS), shared + SHOWN_TOKENS)
    text = first_difference(template.tokenizer.decode(old[around]), template.tokenizer.decode(new[around]))
    return Break(request, shared, text) if text else None
