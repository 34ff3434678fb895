"""Which part of a prompt should move first? Each one that sits ahead of slower parts, priced by a replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Exchange, replay
from labkit.prompt.counting import count_tokens
from labkit.prompt.layout import Part, marked, text_parts
from labkit.serving.rules import Rules, profile

REQUESTS = 100
EVERY = {"daily": 50, "each conversation": 5, "each request": 1}  # requests between two changes


@dataclass(frozen=True)
class Misplaced:
    part: Part
    tokens_behind: int  # of slower parts, which are lost whenever this one changes
    dollars: float  # what moving it behind them saves over REQUESTS requests


def rank_misplaced(
    parts: Sequence[Part], provider: str | Rules, every: Mapping[str, int] = EVERY
) -> list[Misplaced]:
    """The most expensive first. Each is priced as the only fault, since an early fault hides the others.

    So the savings overlap and do not add up. The cache is kept warm and, where it needs them, well marked.
    """
    rules, found = profile(provider), []
    for index, part in enumerate(parts):
        ahead = [other.text for other in parts[:index] if other.pace < part.pace]
        behind = [other.text for other in parts[index + 1 :] if other.pace < part.pace]
        if behind:
            period = {**EVERY, **every}[part.changes]
            here = _dollars(ahead, part.text, behind, period, rules)
            moved = _dollars(ahead + behind, part.text, [], period, rules)
            found.append(Misplaced(part, sum(map(count_tokens, behind)), here - moved))
    return sorted(found, key=lambda misplaced: -misplaced.dollars)


def _dollars(ahead: list[str], text: str, behind: list[str], period: int, rules: Rules) -> float:
    def exchange(number: int) -> Exchange:
        version = f"{number // period} {text}"
        system = {"role": "system", "content": text_parts([*ahead, version, *behind])}
        if ahead:
            system = marked(system, marker(rules), part=len(ahead) - 1)
        return Exchange(number, [system, {"role": "user", "content": "Begin."}], automatic(rules))

    return sum(replay(map(exchange, range(REQUESTS)), rules).dollars)
