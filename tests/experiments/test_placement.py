import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import connect
from labkit.errors import LabkitError
from labkit.experiments import filler
from labkit.experiments.clock_places import PLACEMENTS, PRECISIONS, stamp
from labkit.experiments.misplaced import rank_misplaced
from labkit.experiments.placement import MARKERS, Scenario, conversation, run
from labkit.prompt.clock import VirtualClock
from labkit.prompt.layout import Part, stable_first
from labkit.prompt.messages import Message
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.rules import PROFILES, profile

SMALL = {"turns": 7, "system_tokens": 1200, "tool_tokens": 1500, "turn_tokens": 200, "pause_seconds": 120}


def assert_same_as_the_client(placement, target, scenario):
    rules, clock = profile(target), VirtualClock()
    exchanges = [step.exchange for step in conversation(placement, rules, scenario)]
    script = iter(exchanges)
    target = f"sim:{target}" if isinstance(target, str) else target
    server = connect(target, clock=clock, responder=lambda request: Message(**next(script).reply))
    replies = []
    for exchange in exchanges:
        clock.elapsed_seconds = exchange.at_seconds
        replies.append(server.ask(exchange.messages, **exchange.options))
    result = run(placement, rules, scenario)
    assert result.bill.usages == [reply.usage for reply in replies]
    assert result.bill.dollars == [server.cost(reply) for reply in replies]
    assert sum(turn.dollars for turn in result.turns) == pytest.approx(result.dollars)


@pytest.mark.parametrize("provider", PROFILES)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_lab_reports_what_the_client_would(placement, provider):
    for markers in MARKERS if profile(provider).breakpoints else ["automatic"]:
        assert_same_as_the_client(placement, provider, Scenario(markers=markers, **SMALL))


@settings(max_examples=40)
@given(
    st.sampled_from(list(PLACEMENTS)),
    st.sampled_from(PROFILES),
    st.permutations(["settings", "system", "tools"]),
    st.builds(
        Scenario,
        turns=st.integers(1, 7),
        precision=st.sampled_from(list(PRECISIONS)),
        markers=st.sampled_from(list(MARKERS)),
        tool_tokens=st.sampled_from([0, 1500]),
        pause_seconds=st.sampled_from([10, 360, 2700, 28_800]),
        system_text=st.sampled_from(["", "<|im_end|> 你好 $x$\r\n\r\n" * 150]),
    ),
)
def test_so_it_does_with_the_folded_controls(placement, provider, order, scenario):
    assert_same_as_the_client(placement, profile(provider).change(order=order), scenario)


def reads(placement, provider, **changes):
    return [
        usage.cached_tokens for usage in run(placement, provider, Scenario(**SMALL | changes)).bill.usages
    ]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_tail_defeats_automatic_markers_until_one_goes_before_it(provider):
    assert set(reads("tail", provider)) == {0}
    repaired = reads("tail", provider, markers="before_clock")
    assert repaired == sorted(set(repaired)) and repaired[-1] > 3800


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_marker_after_the_system_prompt_is_wasted_if_the_clock_is_inside(provider):
    assert set(reads("system_end", provider, markers="system")) == {0}
    [hit] = set(reads("system_end", provider, markers="before_clock")[1:])
    assert 2700 < hit < 2800


def test_a_tail_leaves_deepseek_a_turn_behind():
    usages = run("tail", "deepseek").bill.usages
    for two_before, usage in zip(usages, usages[2:], strict=False):
        assert 0 < two_before.prompt_tokens - usage.cached_tokens < 128 + 50  # a step, and the tail itself


def test_tools_survive_a_clock_in_the_system_prompt_only_when_they_come_first():
    system_first = profile("openai-classic").change(order=["settings", "system", "tools"])
    assert reads("system_start", "openai-classic")[-1] == 1536
    assert reads("system_start", system_first)[-1] == 0


def test_a_pause_past_the_lifetime_loses_even_an_append_only_history():
    assert all(reads("history", "anthropic", pause_seconds=299)[1:])
    assert not any(reads("history", "anthropic", pause_seconds=301))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_staleness_is_the_age_of_the_newest_time_in_the_text(placement, precision):
    scenario = Scenario(**SMALL | {"precision": precision, "pause_seconds": 165})
    last_of_turn = {step.turn: step for step in conversation(placement, profile("vllm"), scenario)}
    for step, turn in zip(last_of_turn.values(), run(placement, "vllm", scenario).turns, strict=True):
        stamps = re.findall(r"(2027-[\d :-]+) \+0800", str(step.exchange.messages))
        newest = max(map(datetime.fromisoformat, stamps))
        assert turn.stale_seconds == (step.now.replace(tzinfo=None) - newest).total_seconds()
        assert turn.wrong_date == (newest.date() != step.now.date())


def test_wrong_dates_across_midnight():
    wrong = {placement: run(placement, "vllm").wrong_dates for placement in PLACEMENTS}
    assert wrong == dict.fromkeys(PLACEMENTS, 0) | {"tool": 1, "once": 6}  # midnight falls before turn 15


def test_the_first_difference_is_the_latest_break():
    found = run("system_end", "vllm", Scenario(precision="day")).bill.last_break
    assert found.request == 14 and found.text.before.endswith("Current time: 2027-01-0")
    assert (found.text.old[0], found.text.new[0]) == ("4", "5")
    assert [place for place in PLACEMENTS if not run(place, "vllm").bill.last_break] == [
        "history",
        "tool",
        "once",
    ]


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: run("middle", "vllm"), "No placement"),
        (lambda: run("tail", "vllm", Scenario(precision="hour")), "Precision"),
        (lambda: run("tail", "vllm", Scenario(system_tokens=140_000)), "overflows"),
        (lambda: Scenario(turns=0), "turns"),
        (lambda: Scenario(markers="all"), "Markers"),
        (lambda: Scenario(system_text="x" * 10**7), "too long"),
        (lambda: Scenario(system_text="你" * 50_000), "too long"),
        (lambda: stamp(datetime(2027, 1, 4)), "no zone"),
        (lambda: Part("name", "text", "often"), "not 'often'"),
    ],
)
def test_bad_settings_are_named(attempt, cause):
    with pytest.raises(LabkitError, match=cause):
        attempt()


@given(st.integers(20, 5000))
def test_filler_has_the_size_asked_for(tokens):
    assert bundled_tokenizer().count(filler.prose(tokens, "Question 7.")) == tokens


@pytest.mark.parametrize("provider", PROFILES)
def test_misplaced_parts_rank_by_pace_and_by_what_is_behind_them(provider):
    def job(document_tokens):
        return [
            Part("role", filler.prose(1500)),
            Part("name", "Customer 0417", "each conversation"),
            Part("document", filler.prose(document_tokens)),
            Part("id", "7f3a", "each request"),
            Part("format", filler.prose(600)),
        ]

    assert [found.part.name for found in rank_misplaced(job(300), provider)] == ["id", "name"]
    assert [found.part.name for found in rank_misplaced(job(9000), provider)] == ["name", "id"]
    assert rank_misplaced(stable_first(job(300)), provider) == []


def test_a_misplaced_part_costs_its_misses_times_the_tokens_behind_it():
    parts = [Part("name", "Customer 0417", "each conversation"), Part("rules", filler.prose(5000))]
    [found] = rank_misplaced(parts, "sglang", every={"each conversation": 10})
    assert found.tokens_behind == 5000
    assert found.dollars == pytest.approx(9 * 5000 / 1e6, rel=0.01)  # $1 a million; the first is cold anyway


def test_every_precision_keeps_the_zone_and_the_offset_of_the_moment():
    summer_time_began_today = datetime(2027, 3, 14, 21, 30, 5, 999, tzinfo=ZoneInfo("America/New_York"))
    assert [stamp(summer_time_began_today, precision) for precision in PRECISIONS] == [
        "2027-03-14 21:30:05 -0400 (America/New_York)",
        "2027-03-14 21:30 -0400 (America/New_York)",
        "2027-03-14 -0400 (America/New_York)",
    ]
