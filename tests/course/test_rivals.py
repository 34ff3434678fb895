"""Is the test of forgetting fair, and does each part of three layers earn its place?"""

from functools import cache

import pytest

from labkit.agent.history import from_harness
from labkit.course import rivals
from labkit.course.pieces import ours
from labkit.course.rivals import KEEP_EVERYTHING, ONE_LINERS, SEEDS, layered, lost_by_kind, play, score
from labkit.course.sessions import KINDS, make_session
from labkit.prompt.counting import count_tokens

WINDOWS = (12_000, 24_000)
POLICIES = ONE_LINERS | rivals.ABLATIONS | {"three layers": layered(), "keep everything": KEEP_EVERYTHING}


@cache
def runs(name, window):
    return [play(POLICIES[name], seed, window) for seed in SEEDS[:12]]


def row(name, window):
    return score(runs(name, window), providers=())


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_a_session_plants_every_kind_of_fact_and_says_each_only_once(seed):
    session = make_session(seed)
    facts = [event.fact for event in session.events if event.fact]
    assert len({fact.text for fact in facts}) == 10 and {fact.kind for fact in facts} == set(KINDS)
    said = "\n".join(event.text for event in session.events if event.kind == "user")
    assert [said.count(fact.text) for fact in facts] == [fact.kind in rivals.RULES for fact in facts]
    assert said.isascii() == (seed % 4 != 3)


def test_the_control_loses_nothing():
    assert (row("keep everything", 0)["lost"], row("keep everything", 0)["rules in view"]) == (0, 60)


@pytest.mark.parametrize("name", [*ONE_LINERS, "three layers"])
def test_every_rival_keeps_to_the_same_budget_and_level(name):
    for played in runs(name, 12_000)[:4]:
        assert played.compactions > 2
        for exchange in played.exchanges:
            assert count_tokens(exchange.messages, exchange.options["tools"]) <= 0.75 * 12_000
        indexes = filter(from_harness, played.exchanges[-1].messages)
        assert count_tokens(list(indexes)) <= rivals.INDEX_SHARE * 12_000 + 30  # the message's own frame


@pytest.mark.parametrize("window", WINDOWS)
def test_three_layers_lose_the_fewest_facts_and_one_line_keeps_more_rules_in_view(window):
    assert row("three layers", window)["lost"] < min(row(name, window)["lost"] for name in ONE_LINERS)
    assert row("the user's messages", window)["rules in view"] > row("three layers", window)["rules in view"]


@pytest.mark.parametrize(
    "without, loses",
    [
        ("no anchors", "rule"),
        ("no pointers", "file read once"),
        ("no notes", "one-time result"),
        ("inverted", "one-time result"),
    ],
)
@pytest.mark.parametrize("window", WINDOWS)
def test_taking_a_part_away_loses_the_facts_that_it_is_for(without, loses, window):
    assert lost_by_kind(runs(without, window))[loses] > lost_by_kind(runs("three layers", window))[loses]


def test_the_rules_that_three_layers_move_to_disk_were_in_long_messages():
    for seed, played in zip(SEEDS, runs("three layers", 24_000), strict=False):
        said = [event.text for event in make_session(seed).events if event.kind == "user"]
        for fact, place in played.found:
            if fact.kind in rivals.RULES and place != rivals.IN_VIEW:
                assert len(next(text for text in said if fact.text in text)) > 300


def test_the_lessons_pieces_behave_as_the_librarys_do():
    pieces = {name: ours(name) for name in ("classify", "pointer", "note", "compact")}
    assert play(layered(**pieces), SEEDS[0]).found == runs("three layers", 12_000)[0].found
