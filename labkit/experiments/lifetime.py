"""What does a slow command cost when it outlasts the cache? Wait, poll it, or buy a longer lifetime."""

from labkit.errors import LabkitError
from labkit.experiments import filler
from labkit.experiments.markers import automatic
from labkit.experiments.replay import Bill, Exchange, replay
from labkit.prompt.messages import Json
from labkit.serving.rules import Rules, profile

STRATEGIES = ("wait", "background", "long lifetime")
TURNS = 10  # before the command, and again after it
TURN_SECONDS = 20
POLL_SHARE = 0.8  # of the lifetime, to leave room for a slow reply


def slow_command(strategy: str, minutes: float, provider: str | Rules = "anthropic") -> Bill:
    """An append-only conversation, from 20,000 tokens to 30,000, with one command of `minutes` half way."""
    rules = profile(provider)
    if strategy not in STRATEGIES or not 0 <= minutes <= 24 * 60:
        raise LabkitError(f"Choose one of {', '.join(STRATEGIES)}, and a command of at most a day.")
    if strategy == "long lifetime" and not rules.breakpoints:
        raise LabkitError(f"The {rules.name} rules have no longer lifetime to buy.")
    options = automatic(rules, long=strategy == "long lifetime")
    history: list[Json] = [{"role": "system", "content": filler.prose(20_000)}]
    exchanges = []

    def send(seconds: float, text: str) -> None:
        history.append({"role": "user", "content": text})
        exchanges.append(Exchange(seconds, list(history), options))
        history.append(exchanges[-1].reply)

    for turn in range(TURNS):
        send(turn * TURN_SECONDS, filler.prose(500, f"Before {turn}."))
    started = exchanges[-1].at_seconds
    finished = started + minutes * 60
    poll = started
    while strategy == "background" and finished - poll > rules.ttl_seconds * POLL_SHARE:
        poll += rules.ttl_seconds * POLL_SHARE
        send(poll, "The command is still running.")
    for turn in range(TURNS):
        send(finished + turn * TURN_SECONDS, filler.prose(500, f"After {turn}."))
    return replay(exchanges, rules)
