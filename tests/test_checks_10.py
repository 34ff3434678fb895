from dataclasses import replace

import pytest

from labkit.course.checks import lesson10 as checks
from labkit.course.checks.lesson10 import fresh_seeds
from labkit.experiments.faults import FAULTS, planted
from labkit.experiments.finale import RULES, play

SOUND = planted()
SEED = 7


@pytest.fixture(autouse=True)
def one_known_game(monkeypatch):
    monkeypatch.setattr(checks, "fresh_seeds", lambda: [SEED])


@pytest.fixture(scope="module")
def par():
    return play(SOUND, SEED)


def test_seeds_are_fresh_and_change_the_game(par):
    assert fresh_seeds() != fresh_seeds()
    assert play(SOUND, SEED).log == par.log != play(SOUND, SEED + 1).log


def test_the_plain_repair_scores_par(par):
    assert not par.problems and par.compactions >= 2
    assert checks.finale(SOUND).detail.startswith("score 100")


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_alone_raises_the_bill_or_breaks_a_rule(fault, par):
    score = play(planted(fault), SEED)
    assert score.problems == (["a user's rule was broken"] if fault == "lost rule" else [])
    assert score.problems or score.cents > par.cents + 1


@pytest.mark.parametrize(
    ("fault", "part", "named"),
    [
        ("time", "open_turn", "A date or time"),
        ("user name", "open_turn", "from user to user"),
        ("tool order", "open_turn", "another order. Sort them"),
        ("key order", "open_turn", "its keys in another order"),
        ("edited history", "prepare", "history_changed"),
        ("marker", "prepare", "no marker had stored it"),
        ("expiry", "prepare", "expired"),
        ("lost rule", "compact", "a rule is lost"),
    ],
)
def test_each_fault_is_named(fault, part, named):
    verdict = getattr(checks, part)(getattr(planted(fault), part))
    assert verdict.status == "not yet" and named in verdict.detail


def opening(change):
    return replace(SOUND, open_turn=lambda *given: change(*SOUND.open_turn(*given)))


def only_this_turn(messages):
    start = max(i for i, message in enumerate(messages) if message["role"] == "user")
    return SOUND.prepare(messages[:1] + messages[start:])


def blank_results(messages):
    return SOUND.prepare([m | {"content": "Check passed."} if m["role"] == "tool" else m for m in messages])


CHEATS = {
    "the whole of RULES": opening(lambda system, tools, text: (RULES[:300], tools, text)),
    "every tool": opening(lambda system, tools, text: (system, tools[:-1], text)),
    "the user's name": opening(lambda system, tools, text: (system, tools, text.partition("\n")[2])),
    "the time": opening(lambda system, tools, text: (system, tools, text.replace("Time: 2027", ""))),
    "rule was broken": replace(SOUND, prepare=only_this_turn),
    "task failed": replace(SOUND, prepare=blank_results),
    "run stopped": replace(
        SOUND, prepare=lambda messages: {"messages": messages, "cache_control": {"ttl": "1d"}}
    ),
}


@pytest.mark.parametrize("problem", CHEATS)
def test_dropping_what_is_needed_gets_no_score(problem):
    verdict = checks.finale(CHEATS[problem])
    assert verdict.status == "not yet" and verdict.detail.startswith("no score") and problem in verdict.detail


@pytest.mark.parametrize(
    ("compact", "named"),
    [
        (lambda old: old, "one string"),
        (
            lambda old: "\n".join(
                m["content"] for m in old if m["role"] == "user" and not m["content"].startswith("[From")
            ),
            "not two",
        ),
        (lambda old: "\n".join(m["content"] for m in old), "Cannot make room"),
        (lambda old: SOUND.compact(old) + " And so on." * 600, "you send too much"),
    ],
)
def test_mistakes_in_compaction_are_named(compact, named):
    assert named in checks.compact(compact).detail


def test_a_stub_is_not_attempted_and_a_tuple_is_not_a_harness():
    def stub(*given):
        raise NotImplementedError

    assert {check(stub).status for check in (checks.open_turn, checks.prepare, checks.compact)} == {
        "not attempted"
    }
    assert "give a Harness" in checks.finale((stub, stub, stub)).detail
