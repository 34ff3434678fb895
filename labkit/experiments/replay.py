"""What would a provider bill for these requests? The simulator, without the client and its JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from labkit.errors import LabkitError
from labkit.language import _
from labkit.prefix.matcher import TextDifference, common_prefix, first_difference
from labkit.prompt.clock import VirtualClock
from labkit.prompt.messages import ChatRequest, Json, Message
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.prices import cost
from labkit.serving.rules import Rules
from labkit.serving.simulator import Simulator
from labkit.serving.usage import Usage

SHOWN_TOKENS = 40  # on each side of a difference


@dataclass(frozen=True)
class Exchange:
    """One request and its scripted reply."""

    at_seconds: float
    messages: list[Json]
    options: Json = field(default_factory=dict)  # the other Chat Completions fields, such as `tools`
    reply: Json = field(default_factory=lambda: {"role": "assistant", "content": "Done."})


@dataclass(frozen=True)
class Divergence:
    """Where a request stopped following the one before it."""

    request: int  # its index
    shared_tokens: int
    text: TextDifference


@dataclass(frozen=True)
class Bill:
    usages: list[Usage]
    dollars: list[float]
    last_break: Divergence | None  # None when every request only appends


def replay(exchanges: Iterable[Exchange], rules: Rules) -> Bill:
    clock = VirtualClock()
    simulator = Simulator(rules, clock=clock)
    usages: list[Usage] = []
    previous, broken = np.empty(0), None
    for exchange in exchanges:
        clock.advance(exchange.at_seconds - clock())
        request = ChatRequest.model_validate({"messages": exchange.messages, **exchange.options})
        prompt = simulator.template.render(request)
        if len(prompt.tokens) >= rules.window:
            said = _("Request {number} overflows the window of {window:,} tokens.")
            raise LabkitError(said.format(number=len(usages) + 1, window=rules.window))
        if (shared := common_prefix(previous, prompt.tokens)) < len(previous):
            broken = len(usages), shared, previous, prompt.tokens
        usages.append(simulator.account(request, prompt, simulator.reply_tokens(Message(**exchange.reply))))
        previous = prompt.tokens
    return Bill(usages, [cost(usage, rules) for usage in usages], broken and _describe(*broken))


def _describe(request: int, shared: int, old: np.ndarray, new: np.ndarray) -> Divergence | None:
    around, decode = slice(max(0, shared - SHOWN_TOKENS), shared + SHOWN_TOKENS), bundled_tokenizer().decode
    text = first_difference(decode(old[around]), decode(new[around]))
    return Divergence(request, shared, text) if text else None
