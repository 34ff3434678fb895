"""Lesson 10, three layers and a disk: its checks, and its agent with any of its faults. Spoilers."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from labkit.agent.history import context_message
from labkit.audit import audit
from labkit.audit.advice import FIXES
from labkit.audit.summary import was_and_now
from labkit.course.exercises import Exercise, Mistake
from labkit.course.game import RULES, Harness, Score, play
from labkit.course.own_conversation import offer_upload
from labkit.course.shapes import checked_request, holds
from labkit.language import _
from labkit.paths import DATA
from labkit.prompt.messages import Json, text_of
from labkit.views.audit import show, strips

__all__ = ["EXERCISES", "RULES", "Harness", "offer_upload", "play", "show", "strips"]

FAULTS = ("time", "user name", "tool order", "key order", "edited history", "marker", "expiry", "lost rule")
SAMPLE_LOG = DATA / "sample_log.jsonl"
ALLOWANCE = 1.05  # of par, for wording that is a little longer than ours


def planted(*faults: str) -> Harness:
    """With no faults, this is the plain repair, whose bill is par."""

    def open_turn(text: str, user: str, time: str, tools: list[Json]) -> tuple[str, list[Json], str]:
        facts = {"user name": f"User: {user}\n", "time": f"Time: {time}\n"}
        in_system = "".join(line for fault, line in facts.items() if fault in faults)
        in_message = "".join(line for fault, line in facts.items() if fault not in faults)
        if "tool order" not in faults:
            tools = sorted(tools, key=lambda tool: tool["function"]["name"])
        if "key order" not in faults:
            tools = json.loads(json.dumps(tools, sort_keys=True))
        return in_system + RULES, tools, in_message + text

    def prepare(messages: list[Json]) -> Json:
        if "edited history" in faults:
            messages[1]["content"] += f"\n(Progress: {len(messages)} messages so far.)"
        marker = {"type": "ephemeral"} | ({} if "expiry" in faults else {"ttl": "1h"})
        messages[0]["content"] = [{"type": "text", "text": messages[0]["content"], "cache_control": marker}]
        return {"messages": messages} | ({} if "marker" in faults else {"cache_control": marker})

    def write_index(old: list[Json]) -> str:
        if "lost rule" in faults:
            return "Done so far:\n" + "\n".join(
                m["content"] for m in old if m["content"].startswith("Corrected")
            )
        return "\n".join(message["content"] for message in old if message["role"] == "user")

    return Harness(open_turn, prepare, write_index)


@cache
def played_with(*faults: str, seed: int = 0) -> Score:
    return play(planted(*faults), seed)


def _try_open_turn(open_turn: Callable, seed: int) -> None:
    _judge(replace(planted(), open_turn=open_turn), seed)


def _try_prepare(prepare: Callable, seed: int) -> None:
    fields = prepare([{"role": "system", "content": "Rules."}, {"role": "user", "content": "Go."}])
    checked_request(**fields)
    _judge(replace(planted(), prepare=prepare), seed)


def _try_write_index(write_index: Callable, seed: int) -> None:
    rule = "Leave bay_letter_mini_slow as it is."
    index = write_index([{"role": "user", "content": rule}, {"role": "assistant", "content": "Very well."}])
    holds(index, [])
    if rule not in index:
        raise Mistake(_("A rule is lost. Nothing can reread what the user said, so keep it word for word."))
    if rule not in write_index([context_message(index), {"role": "user", "content": "Carry on."}]):
        raise Mistake(
            _("A rule survives one compaction but not two. Your last index is among the old messages.")
        )
    _judge(replace(planted(), write_index=write_index), seed)


def _judge(harness: Harness, seed: int) -> None:
    score, par = play(harness, seed), played_with(seed=seed)
    if score.problems:
        raise Mistake("\n".join(score.problems))
    over_par = score.cents > ALLOWANCE * par.cents
    bills = _("For the two users in this check, the bill is {cents:.1f} cents and par is {par:.1f}.").format(
        cents=score.cents, par=par.cents
    )
    for found in audit(score.log).breaks:
        # A change to the constant layer is always a fault. Any other break may be a bargain.
        if found.between_conversations and found.reason == "system_changed":
            raise Mistake(_("The system prompt differs from user to user, so they cannot share it."))
        if found.cause in ("system_changed", "tools_changed") or (over_par and found.reason != "compaction"):
            raise Mistake("\n".join([found.fix, *was_and_now(found), bills]))
    if over_par:
        sent, sent_by_par = (
            sum(len(text_of(m)) for r in s.log for m in r["request"]["messages"]) for s in (score, par)
        )
        too_much = _("The cache is intact, but you send more than you need to.")
        raise Mistake(f"{too_much if sent > sent_by_par * 1.02 else FIXES['breakpoint']}\n{bills}")


EXERCISES = {
    name: Exercise(lambda rng, size: {"seed": rng.randrange(100)}, observe, sizes=1, cases_of_a_size=1)
    for name, observe in {
        "open_turn": _try_open_turn,
        "prepare": _try_prepare,
        "write_index": _try_write_index,
    }.items()
}
