import re
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import connect
from labkit.errors import LabkitError
from labkit.experiments import ask_the_date, breakers, filler, lifetime, recordings
from labkit.experiments.misplaced import rank_misplaced
from labkit.experiments.placement import MARKERS, Scenario, conversation, run
from labkit.prompt.clock import VirtualClock
from labkit.experiments.context_blocks import PRECISIONS
from labkit.prompt.layout import Part, stable_first
from labkit.prompt.messages import Message
from labkit.prompt.placement import PLACEMENTS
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
        precision=st.sampled_from(PRECISIONS),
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
        (lambda: lifetime.slow_command("long lifetime", 10, "deepseek"), "no longer lifetime"),
        (lambda: lifetime.slow_command("sleep", 10), "Choose one"),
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


@pytest.mark.parametrize("provider", PROFILES)
def test_every_breaker_reads_less_than_appending_does(provider):
    intact, *broken = (
        breakers.after_edit(edit, provider).cached_tokens for edit in breakers.BREAKERS.values()
    )
    assert intact > 7800 and max(broken) < 6100
    assert 4000 < broken[-1] < broken[-2]  # an edit in the history keeps what came before it


@pytest.mark.parametrize(
    ("strategy", "minutes", "requests", "misses"),
    [
        ("wait", 4, 20, 1),
        ("wait", 10, 20, 2),
        ("background", 10, 22, 1),
        ("long lifetime", 59, 20, 1),
        ("long lifetime", 61, 20, 2),
    ],
)
def test_a_slow_command(strategy, minutes, requests, misses):
    usages = lifetime.slow_command(strategy, minutes).usages
    assert (len(usages), sum(usage.cached_tokens == 0 for usage in usages)) == (requests, misses)
    assert any(usage.long_write_tokens for usage in usages) == (strategy == "long lifetime")


def test_the_model_still_says_what_was_recorded(smollm_folder):
    rows = ask_the_date.ask(str(smollm_folder), ["2027-03-17"], ["none", "history", "once"])
    recorded = recordings.evidence("ask_the_date").data
    assert len(rows) == 3 and all(row in recorded for row in rows)
