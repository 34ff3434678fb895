import json

import pytest

from labkit.audit import audit
from labkit.audit.advice import FIXES
from tests.audit.logs import MARKER, RULES, causes, chat, clocked, interleave, logged, message, prose, tool

CLEAN = ["first", "intact", "intact", "intact"]
CLAUDE = {"model": "claude-sonnet-4-6", "cache_control": MARKER}


@pytest.mark.parametrize(
    "fields", [{}, CLAUDE, {"model": "gpt-5.6"}, {"model": "deepseek-flash"}, {"model": "x"}]
)
def test_appending_breaks_nothing(fields):
    report = audit(chat(**fields))
    assert [row.cause for row in report.requests] == CLEAN
    assert report.breaks == []
    for earlier, row in zip(report.requests, report.requests[1:], strict=False):
        assert earlier.prompt_tokens - 128 <= row.predicted_cached < row.prompt_tokens
        assert row.reported_cached is None and row.where is None


def test_a_clock_in_the_system_prompt_is_found_priced_and_explained():
    log = [logged(body, prompt=2560 + 256 * n, cached=0) for n, body in enumerate(clocked(chat()))]
    report = audit(log)
    assert [(row.cause, row.where) for row in report.requests[1:]] == [("system_changed", "messages[0]")] * 3
    [found] = report.breaks
    assert (found.difference.before, found.difference.old[0], found.difference.new[0]) == (
        "Now: 09:0",
        "2",
        "3",
    )
    assert found.fix == FIXES["clock"]
    assert found.lost_tokens == pytest.approx(2560 + 2816 + 3072, abs=3 * 128)
    assert found.lost_dollars == pytest.approx(found.lost_tokens * (2.5 - 1.25) / 1e6)


def reordered_keys():
    return {"type": "function", "function": dict(reversed(tool("b")["function"].items()))}


@pytest.mark.parametrize(
    ("change", "cause", "where", "fix"),
    [
        ({"tools": [tool("b"), tool("a")]}, "tools_changed", "tools[0]", "tool_order"),
        ({"tools": [tool("a"), reordered_keys()]}, "tools_changed", "tools[1]", "key_order"),
        ({"tools": [tool("a"), tool("b"), tool("c")]}, "tools_changed", "tools[2]", "tools_changed"),
        ({"tools": [tool("a")]}, "tools_changed", "tools[1]", "tools_changed"),
        ({"tools": None}, "tools_changed", "tools", "prefix_dropped"),
        ({"model": "gpt-4o-mini"}, "model_changed", "model", "model_changed"),
        ({"reasoning_effort": "high"}, "settings_changed", "settings", "settings_changed"),
        ({"parallel_tool_calls": False}, "settings_changed", "settings", "settings_changed"),
        ({"prompt_cache_key": "k"}, "settings_changed", "prompt_cache_key or cache_salt", "settings_changed"),
    ],
)
def test_a_changed_field_is_named(change, cause, where, fix):
    log = chat(tools=[tool("a"), tool("b")])
    log[2:] = [body | change for body in log[2:]]
    report = audit(log)
    assert [row.cause for row in report.requests] == ["first", "intact", cause, "intact"]
    assert (report.requests[2].where, report.requests[2].predicted_cached) == (where, 0)
    assert [found.fix for found in report.breaks] == [FIXES[fix]]


def test_options_outside_the_prompt_and_spelled_out_defaults_change_nothing():
    log = chat()
    log[2] |= {"temperature": 0.3, "max_tokens": 5, "parallel_tool_calls": True, "tool_choice": "auto"}
    assert causes(log) == CLEAN


@pytest.mark.parametrize("index", [1, 2, 3, 5])
def test_an_edited_message_is_located(index):
    log = chat(turns=5)
    for body in log[3:]:
        body["messages"][index]["content"] = "(removed)"
    rows = audit(log).requests
    assert [row.cause for row in rows] == ["first", "intact", "intact", "history_changed", "intact"]
    assert rows[3].where == f"messages[{index}]"


def test_sliding_window_compaction_and_a_rewritten_first_message_are_history_changes():
    window = chat(turns=6)
    for body in window[3:]:
        body["messages"][1:] = body["messages"][-5:]
    assert causes(window)[3:] == ["history_changed"] * 3

    compacted = chat(turns=5)
    compacted[4]["messages"][2:] = [message("user", "A summary.")]
    assert causes(compacted)[4] == "history_changed"

    rewritten = chat()
    for number, body in enumerate(rewritten):
        body["messages"][1]["content"] = f"It is 09:0{number}. {body['messages'][1]['content']}"
    assert causes(rewritten) == ["first", *["history_changed"] * 3]


def test_a_moved_marker_and_a_time_in_the_new_message_are_not_breaks():
    log = chat(model="claude-sonnet-4-6")
    for body in log:
        for index, each in enumerate(body["messages"]):
            each["content"] += f" Sent at 09:{index:02}."
        last = body["messages"][-1]  # and so a string here becomes a list of one part
        last["content"] = [{"type": "text", "text": last["content"], "cache_control": MARKER}]
    assert causes(log) == CLEAN


def test_missing_and_misplaced_markers():
    assert causes(chat(model="claude-sonnet-4-6"))[1:] == ["breakpoint"] * 3
    with_tail = chat(**CLAUDE)
    for number, body in enumerate(with_tail):
        body["messages"].append(message("user", f"It is 09:0{number}."))
    assert causes(with_tail)[1:] == ["breakpoint"] * 3
    assert {found.reason for found in audit(with_tail).breaks} == {"throwaway"}
    assert causes(with_tail, "vllm") == CLEAN  # the same tail costs a plain prefix cache nothing


def test_a_batch_job_is_judged_against_its_template():
    def batch(**fields):
        return [chat(name, turns=1, **fields)[0] for name in "abc"]

    assert causes(batch()) == ["first"] * 3
    assert causes(clocked(batch())) == ["first", "system_changed", "system_changed"]
    assert causes(batch(**CLAUDE)) == ["first", "breakpoint", "breakpoint"]
    assert [row.predicted_cached > 0 for row in audit(batch(), "deepseek").requests] == [False, False, True]


def test_short_prompts_are_below_the_minimum():
    assert causes(chat(turns=2, system="Be brief.")) == ["first", "below_minimum"]


@pytest.mark.parametrize(
    "stamp",
    [
        lambda seconds: 1_800_000_000 + seconds,
        lambda seconds: (1_800_000_000 + seconds) * 1000,
        lambda seconds: (1_800_000_000 + seconds) * 10**9,
        lambda seconds: str(1_800_000_000.5 + seconds),
        lambda seconds: f"2027-01-04T09:{seconds // 60:02}:00Z",
        lambda seconds: f"2027-01-04 09:{seconds // 60:02}:00",
        lambda seconds: f"2027-01-04T{9 + seconds % 7:02}:{seconds // 60:02}:00+{seconds % 7:02}:00",
    ],
)
def test_expiry_in_any_spelling_of_time_and_any_order_of_lines(stamp):
    log = [logged(body, stamp(at)) for body, at in zip(chat(**CLAUDE), [0, 240, 480, 840], strict=True)]
    assert causes(log) == ["first", "intact", "intact", "expired"]
    assert causes(log[::-1]) == ["expired", "intact", "intact", "first"]


def test_a_missing_time_is_that_of_the_line_before():
    log = [logged(body, at) for body, at in zip(chat(**CLAUDE), [None, 5000, "noon", 5400], strict=True)]
    assert causes(log) == ["first", "intact", "intact", "expired"]


def test_the_long_lifetime_outlasts_a_pause():
    bodies = chat(turns=2, **CLAUDE | {"cache_control": MARKER | {"ttl": "1h"}})
    assert causes([logged(bodies[0], 0), logged(bodies[1], 3000)]) == ["first", "intact"]


def test_reported_counts_decide_between_intact_and_a_providers_miss():
    reported = zip(chat(), [0, 0, 0, 9000], [2400, 2700, 3000, 3300], [2304, 2304, 0, 2944], strict=True)
    log = [logged(*each) for each in reported]  # a warm start, and an entry that outlived its promise
    assert causes(log) == ["first", "intact", "provider_miss", "intact"]


@pytest.mark.parametrize("fields", [{}, CLAUDE])
def test_interleaved_conversations_with_one_system_prompt(fields):
    rows = audit(interleave(*(chat(name, **fields) for name in range(12)))).requests
    assert [row.conversation for row in rows] == list(range(1, 13)) * 4
    assert [row.cause for row in rows] == ["first"] * 12 + ["intact"] * 36


@pytest.mark.parametrize("differing", [0, 1, 3])
def test_conversations_that_differ_in_one_message_stay_apart(differing):
    conversations = [chat(turns=5) for _ in range(8)]
    for number, bodies in enumerate(conversations):
        for body in bodies:
            for each in body["messages"][differing : differing + 1]:
                each["content"] = f"User {number}. {each['content']}"
    assert set(causes(interleave(*conversations))) == {"first", "intact"}


def test_only_the_clocked_one_of_two_conversations_is_blamed():
    assert causes(interleave(chat("a"), clocked(chat("b"))))[2:] == ["intact", "system_changed"] * 3


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-4o-mini"])
@pytest.mark.parametrize("quoted", [1, 3, 4])
def test_a_title_call_is_a_side_call(model, quoted):
    log = chat()
    title = [
        message("system", "Write a title."),
        *log[2]["messages"][1 : 1 + quoted],
        message("user", "Title?"),
    ]
    log.insert(2, {"model": model, "messages": title})
    assert causes(log) == ["first", "intact", "first", "intact", "intact"]


def test_a_fork_under_the_same_system_prompt_breaks_nothing():
    log = chat()
    log.insert(2, log[2] | {"messages": [*log[2]["messages"][:-1], message("user", "Suggest a question.")]})
    assert causes(log) == ["first", *["intact"] * 4]


def test_a_wholly_new_system_prompt_on_the_same_history_is_a_change():
    log = chat()
    log[3]["messages"][0]["content"] = RULES.upper()
    assert causes(log)[3] == "system_changed"


@pytest.mark.parametrize("failure", [{"error": {"message": "overloaded"}}, {"status_code": 529, "body": {}}])
def test_a_failed_request_stores_nothing_and_its_retry_is_no_break(failure):
    first, second = chat(turns=2, **CLAUDE)
    rows = audit([first, {"request": second, "response": failure}, second, second]).requests
    assert [(row.cause, row.failed) for row in rows[1:]] == [("intact", True), *[("intact", False)] * 2]
    assert rows[1].predicted_cached == 0 < rows[2].predicted_cached < rows[3].predicted_cached


def test_a_reply_is_cached_unless_its_reasoning_was_dropped():
    def predicted(completion):
        first, second = chat(turns=2)
        log = [logged(first, prompt=2000, completion=completion), logged(second, prompt=3400)]
        return audit(log, "sglang").requests[1].predicted_cached

    assert (predicted(70), predicted(900)) == (2069, 2000)


def test_an_image_counts_by_a_flat_size_and_is_compared_by_content():
    def with_image(data):
        log = chat(turns=2)
        for body, each in zip(log, data, strict=True):
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{each * 10**6}"}}
            body["messages"][1]["content"] = [{"type": "text", "text": prose("look")}, image]
        return audit(log).requests

    same, changed = with_image("AA"), with_image("AB")
    assert same[0].prompt_tokens == pytest.approx(
        audit(chat(turns=1)).requests[0].prompt_tokens + 1000, abs=30
    )
    assert (same[1].cause, changed[1].cause) == ("intact", "history_changed")


def test_messages_api_bodies():
    def body(system, arguments, turns):
        call = {"type": "tool_use", "id": "t", "name": "read", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": "t", "content": prose("file", 400)}
        steps = [message("assistant", [call]), message("user", [result])] * turns
        return CLAUDE | {"system": system, "messages": [message("user", "Go."), *steps]}

    plain, swapped = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    parts = [{"type": "text", "text": RULES}]
    report = audit(
        [body(RULES, plain, 1), body(parts, plain, 2), body(RULES, swapped, 3), body(RULES + "!", swapped, 4)]
    )
    found = [(row.cause, row.where) for row in report.requests[1:]]
    assert found == [("intact", None), ("history_changed", "messages[1]"), ("system_changed", "system")]
    assert FIXES["key_order"] in [each.fix for each in report.breaks]


def test_responses_bodies_and_history_held_by_the_server():
    def step(number, instructions=RULES):
        body = {"model": "gpt-4o", "instructions": instructions, "input": prose(number, 300)}
        body["previous_response_id"] = f"r{number - 1}" if number else None
        return {"request": body, "response": {"id": f"r{number}"}}

    rows = audit([step(0), step(1), step(2), step(3, "New. " + RULES)]).requests
    assert [(row.cause, row.where) for row in rows[1:]] == [
        *[("intact", None)] * 2,
        ("system_changed", "instructions"),
    ]
    assert rows[2].predicted_cached > rows[1].prompt_tokens - 128 > rows[0].prompt_tokens
    assert "not in the log" in audit([step(2)]).notes[0]


def test_a_late_system_message_breaks_only_where_it_is_moved_to_the_front():
    log = chat(turns=2)
    log[1]["messages"].append(message("system", "Hurry."))
    assert causes(log, "vllm")[1] == "intact"
    assert (
        row := audit(log, "deepseek").requests[1]
    ).cause == "system_changed" and row.where == "messages[4]"


def test_breaks_are_ranked_by_cost_not_by_number():
    small = clocked(chat("a", turns=4, model="gpt-4o-mini"))
    large = chat("b", turns=2, system=RULES.upper(), tools=[tool("a")])
    large[1]["tools"] = [tool("b")]
    assert [(b.cause, len(b.lines)) for b in audit(small + large).breaks] == [
        ("tools_changed", 1),
        ("system_changed", 3),
    ]


@pytest.mark.parametrize(
    ("model", "fields", "profile"),
    [
        ("gpt-4o-mini", {}, "openai-classic"),
        ("openai/gpt-5.6-sol", {}, "openai"),
        ("claude-haiku-4-5-20251001", {}, "anthropic-4096"),
        ("claude-3-5-haiku-latest", {}, "anthropic-2048"),
        ("deepseek-flash", {}, "deepseek"),
        ("deepseek-v4-pro", {}, "deepseek-v4-flash"),
        ("deepseek-chat", {}, "deepseek-v3"),
        ("gemini-2.5-pro", {}, "gemini-2.5"),
        ("Qwen3-1.7B-Q4_K_M", {}, "llamacpp"),
        ("sglang", {}, "sglang"),
        ("in-house", {}, "vllm"),
        ("in-house", {"cache_control": MARKER}, "anthropic"),
    ],
)
def test_the_profile_comes_from_the_model_and_the_shape(model, fields, profile):
    report = audit(chat(turns=1, model=model, **fields))
    assert report.requests[0].profile == profile
    assert ("No profile knows" in json.dumps(report.notes)) == (model == "in-house")


def test_markers_that_the_provider_would_refuse_are_named():
    report = audit(chat(turns=1, **CLAUDE | {"cache_control": {"ttl": "2h"}}))
    assert report.requests[0].failed and "'2h'" in report.rejected[0].problem


def test_an_ignored_marker_shows_that_its_prefix_is_under_the_minimum():
    system = [{"type": "text", "text": prose("rules", 900), "cache_control": MARKER}]
    usage = {"input_tokens": 1200, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    [body] = chat(turns=1, model="claude-sonnet-4-6", system=system)
    assert audit([body, body]).requests[1].predicted_cached > 1024
    assert audit([{"request": body, "response": {"usage": usage}}] * 2).requests[1].predicted_cached == 0


def test_no_more_can_be_lost_than_the_earlier_request_held():
    first, second = clocked(chat(turns=2))
    assert audit([logged(first, prompt=2000), logged(second, prompt=9000)], "sglang").requests[
        1
    ].lost_tokens in range(1990, 2001)


def test_a_first_message_that_repeats_an_older_one_does_not_mislead():
    log = chat(turns=6)
    for number, body in enumerate(log):
        body["messages"][1]["content"] += f" Step {number % 4}."
    rows = audit(log, "sglang").requests
    assert rows[5].lost_tokens + rows[5].predicted_cached == pytest.approx(rows[4].prompt_tokens, abs=10)
