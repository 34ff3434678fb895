"""Are lesson 10's repairs right? Each is played on new seeds, so that no answer can be memorised."""

import secrets
from collections.abc import Callable
from dataclasses import replace

from labkit.agent.history import context_message
from labkit.audit import audit
from labkit.audit.advice import FIXES
from labkit.course.exercises import Mistake, exercise
from labkit.experiments.faults import planted
from labkit.experiments.finale import Harness, Score, play
from labkit.prompt.messages import Json

GAMES = 2
ALLOWANCE = 1.05  # of par, for wording that is a little longer than ours


def fresh_seeds() -> list[int]:
    return [secrets.randbelow(10**6) for _ in range(GAMES)]


@exercise
def open_turn(function: Callable[[str, str, str, list[Json]], tuple[str, list[Json], str]]) -> str:
    return _mark(replace(planted(), open_turn=function))


@exercise
def prepare(function: Callable[[list[Json]], Json]) -> str:
    return _mark(replace(planted(), prepare=function))


@exercise
def compact(function: Callable[[list[Json]], str]) -> str:
    rule = "Leave bay_letter_mini_slow as it is."
    index = function([{"role": "user", "content": rule}, {"role": "assistant", "content": "Very well."}])
    if not isinstance(index, str):
        raise Mistake("return one string, the text that replaces the old messages")
    if rule not in index:
        raise Mistake("a rule is lost: nothing can reread what the user said, so keep it word for word")
    if rule not in function([context_message(index), {"role": "user", "content": "Carry on."}]):
        raise Mistake("a rule survives one compaction but not two: your last index is among the old messages")
    return _mark(replace(planted(), compact=function))


@exercise
def finale(harness: Harness) -> str:
    if not isinstance(harness, Harness):
        raise Mistake("give a Harness(open_turn, prepare, compact)")
    return _mark(harness)


def _mark(harness: Harness) -> str:
    seeds, cents, par = fresh_seeds(), 0.0, 0.0
    for seed in seeds:
        score, reference = play(harness, seed), play(planted(), seed)
        if mistake := _mistake(score, score.cents > ALLOWANCE * reference.cents):
            raise Mistake(f"{mistake} (seed {seed}: {score.cents:.1f} cents, par {reference.cents:.1f})")
        cents, par = cents + score.cents, par + reference.cents
    return f"score {100 * cents / par:.0f}, where par is 100: {cents:.1f} cents on seeds {seeds}"


def _mistake(score: Score, over_par: bool) -> str | None:
    if score.problems:
        return "no score, because " + "; ".join(score.problems)
    for found in audit(score.log).breaks:
        # A change to the constant layer is always a fault. Any other break may be a bargain.
        if found.cause in ("system_changed", "tools_changed"):
            if found.between_conversations and found.fix == FIXES["system_changed"]:
                return "the system prompt differs from user to user, so they cannot share it"
            return f"{found.cause}. {found.fix}"
        if over_par and len(found.lines) > score.compactions:
            return f"{found.cause} in {len(found.lines)} requests. {found.fix}"
    return "the cache is intact, but you send too much: keep only what cannot be reread" if over_par else None
