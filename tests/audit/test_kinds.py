"""Each kind of fault, and the healthy traffic that looks most like it, in every API and both languages."""

import json

import pytest

from labkit.audit.summary import summary
from tests.audit.agents import EVERY_KIND, MARKER, Speaker


@pytest.fixture(params=EVERY_KIND, ids=str)
def agent(request):
    return Speaker(*request.param, seed=request.node.originalname)


def only_break(agent):
    report = agent.report()
    assert len(report.breaks) == 1 and not report.passes(), summary(report)
    return report.breaks[0]


def assert_healthy(agent):
    report = agent.report()
    assert report.breaks == [] and report.passes(), summary(report)


@pytest.mark.parametrize("templates", [1, 5, 40])
def test_templates_that_take_turns_behind_a_clock(agent, templates):
    prompts = [agent.text(1500) for _ in range(templates)]
    for prompt in [*prompts, *agent.random.sample(prompts, templates)]:
        agent.send([("user", agent.text(40))], system=agent.clock() + prompt, tools=[])
    found = only_break(agent)
    assert (found.cause, found.reason) == ("system_changed", "clock")
    assert found.lines == list(range(templates + 1, 2 * templates + 1))
    assert found.lost_tokens == pytest.approx(1500 * templates, rel=0.15)


@pytest.mark.parametrize("layout", ["clock", "question", "own message", "after a preamble", "no system"])
def test_something_that_varies_before_shared_text(agent, layout):
    documents = [agent.text(2000) for _ in range(agent.random.choice([1, 3, 7]))]
    preamble = agent.text(100)
    for document in documents * 2:
        varying = agent.clock() if layout == "clock" else agent.text(agent.random.randint(10, 200))
        if layout == "own message":
            history = [("user", varying), ("user", document)]
        else:
            history = [("user", f"{preamble if layout == 'after a preamble' else ''}{varying}\n{document}")]
        agent.send(history, **{"system": "", "tools": []} if layout == "no system" else {})
    found = only_break(agent)
    assert (found.cause, found.reason) == ("history_changed", "shared_text_late")
    assert found.lines == list(range(len(documents) + 1, 2 * len(documents) + 1))
    assert found.lost_tokens == pytest.approx(2000 * len(documents), rel=0.2)


def test_shared_text_first_is_healthy(agent):
    for document in [agent.text(2000) for _ in range(3)] * 3:
        agent.send([("user", document), ("user", agent.clock() + agent.text(50))], mark=0)
    assert_healthy(agent)


def test_a_batch_of_unrelated_questions_is_healthy(agent):
    ending = agent.text(40)
    for _ in range(12):
        agent.send([("user", agent.text(agent.random.randint(20, 1500)) + ending)])
    assert_healthy(agent)


def test_a_fixed_first_message_before_two_that_vary_is_healthy(agent):
    fixed = ("user", agent.text(50))
    for _ in range(6):
        history = [fixed, ("user", agent.text(300)), ("user", agent.text(30))]
        agent.send(history)
        agent.send(history + agent.step())
    assert_healthy(agent)


@pytest.mark.parametrize("form", ["bare", "own system", "no tools", "pasted", "older half"])
def test_a_summary_call_that_drops_the_prefix(agent, form):
    history, instruction = agent.work(8, 1500), ("user", agent.text(20))
    if form == "pasted":
        sent = [("user", "\n\n".join(f"{m[0]}: {m[-1]}" for m in history) + instruction[1])]
    else:
        sent = [*history[: 11 if form == "older half" else None], instruction]
    agent.send(sent, system={"bare": "", "no tools": None}.get(form, agent.text(30)), tools=[])
    agent.send(history + agent.step())
    found = only_break(agent)
    assert (found.reason, found.lines, found.between_conversations) == ("prefix_dropped", [10], False)
    assert found.lost_tokens > 0.85 * 1500 * (5 if form == "older half" else 8) and found.lost_dollars > 0


def test_a_summary_call_that_keeps_the_prefix_is_healthy(agent):
    history = agent.work(6)
    agent.send([*history, ("user", agent.text(20))])
    agent.send([("user", agent.text(300))])
    assert_healthy(agent)


@pytest.mark.parametrize("quoted", [1, 3])
@pytest.mark.parametrize("pasted", [False, True])
def test_a_call_for_a_title_is_healthy(agent, quoted, pasted):
    history = agent.work(agent.random.randint(1, 5))
    sent = [("user", str(history[:quoted]))] if pasted else [*history[:quoted], ("user", "Title?")]
    agent.send(sent, system=agent.text(20), tools=[])
    agent.send(history + agent.step())
    assert_healthy(agent)


def test_agents_that_hand_each_other_work_are_healthy(agent):
    preamble = agent.text(150)
    team = [{"system": preamble + agent.text(1500), "tools": agent.tools[n:]} for n in range(3)]
    for _ in range(2):
        lead = agent.work(2, 1500, **team[0])
        for member in team[1:]:
            history = [("user", agent.text(30) + lead[-1][-1])]  # it is given the lead's last result
            agent.send(history, **member)
            agent.send(history + agent.step(), **member)
        agent.send(lead + agent.step(), **team[0])
    assert_healthy(agent)


@pytest.mark.parametrize("place", ["kept", "throwaway"])
def test_an_appended_timestamp_is_healthy(agent, place):
    history = []
    for _ in range(5):
        history.append(("user", agent.text(200) + (agent.clock() if place == "kept" else "")))
        agent.send(history) if place == "kept" else agent.send([*history, ("user", agent.clock())], mark=-2)
        history.append(("assistant", agent.text(100)))
    assert_healthy(agent)


@pytest.mark.parametrize("kept", [2, 4, 6])
@pytest.mark.parametrize("tokens", [2, 400])
def test_a_sliding_window_that_drops_the_first_message(agent, kept, tokens):
    agent.usage = agent.usage and tokens > 2  # a reported count is too coarse to show so small a loss
    history = [("user", agent.text(300))]
    for _ in range(8):
        agent.send(history[-kept:])
        history += agent.step(tokens)
    report = agent.report()
    changed = [row.line for row in report.requests if row.cause == "history_changed"]
    assert changed == list(range(kept // 2 + 1, 9))
    assert not report.passes(allow="compaction")


def test_a_window_over_short_turns(agent):
    agent.usage, history = False, [("user", "q0")]
    for turn in range(1, 6):
        agent.send(history[-3:])
        history += [("assistant", "OK"), ("user", f"q{turn}")]
    assert [row.cause for row in agent.report().requests] == ["first", "intact", *["history_changed"] * 3]


def test_agents_that_speak_first_are_healthy(agent):
    for _ in range(3):
        history = agent.exchange()
        agent.send(history)
        agent.send(history + agent.exchange())
    assert_healthy(agent)


def test_one_large_compaction_can_be_allowed(agent):
    history = agent.work(8, 900)
    history = [history[0], ("user", agent.text(200)), *history[-2:], *agent.step()]
    agent.send(history)
    agent.send(history + agent.step())
    assert (only_break(agent).reason, agent.report().passes(allow=["compaction"])) == ("compaction", True)


def test_a_compaction_that_keeps_firing_cannot(agent):
    history = agent.work(8)
    for turn in range(6):
        history += agent.step()
        if turn % 2:
            history[1:6] = (
                [("user", agent.text(40))] if history[1][0] == "user" else [("user", "-"), history[5]]
            )
        agent.send(history)
    found = only_break(agent)
    assert found.reason == "frequent_compaction" and "3 times in 15 requests" in found.fix
    assert not agent.report().passes(allow="compaction")


@pytest.mark.parametrize("missing", ["call", "result"])
def test_half_a_pair_would_be_rejected(agent, missing):
    agent.usage = False
    history = agent.work(3)
    call, result = agent.step()
    agent.send([*history, result if missing == "call" else call, ("user", "Go on.")])
    report = agent.report()
    index = len(history) + (agent.api == "chat")
    where = f"{'input' if agent.api == 'responses' else 'messages'}[{index}]"
    assert [(each.line, each.where, each.observed) for each in report.rejected] == [(5, where, False)]
    assert summary(report).startswith(f"Would be rejected: line 5, {where}.") and not report.passes()
    assert "No breaks found" not in summary(report)


def test_a_difference_that_the_usage_shows_harmless(agent):
    agent.usage = True
    agent.work(5)
    for number, record in enumerate(agent.log):  # the usage stays as it was, so the server ignores this
        body, header = record["request"], f"build={number * 7919}"
        if agent.api == "messages":
            body["system"].insert(0, {"type": "text", "text": header})
        else:
            body["prompt_cache_key"] = header
    assert_healthy(agent)
    for record in agent.log:
        del record["response"]
    assert only_break(agent).lines == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("trouble", ["expired", "history_changed", "provider_miss"])
def test_a_harmless_header_hides_nothing_behind_it(trouble):
    agent = Speaker("messages", "en", usage=True)
    history = agent.work(4)
    if trouble == "history_changed":
        history[0] = ("user", agent.text(80))
    else:
        agent.stored.clear()
    agent.send(history + agent.step())["timestamp"] += 1200 if trouble == "expired" else 0
    for number, record in enumerate(agent.log):
        record["request"]["system"].insert(0, {"type": "text", "text": f"build={number}"})
    assert [(found.cause, found.lines) for found in agent.report().breaks] == [(trouble, [6])]


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("change", [None, "reasoning_removed", "reply_altered"])
def test_a_reply_that_is_not_sent_back_as_it_came(api, language, change):
    agent = Speaker(api, language, usage=False)
    history, field = [("user", agent.text(50))], "messages" if api == "chat" else "input"
    items = agent.send(history)["request"][field]
    for turn in range(3):
        arguments = {"path": f"{turn}.txt", "text": agent.text(900)}
        step = [("call", f"c{turn}", arguments), ("result", f"c{turn}", agent.text(30))]
        call, result = getattr(agent, f"_{api}")(step, "", [], -1)[field]
        if api == "chat":
            reply = [call | {"reasoning": agent.text(200), "refusal": None}]
            agent.log[-1]["response"] = {"choices": [{"message": reply[0]}]}
        else:
            reply = [{"type": "reasoning", "encrypted_content": agent.text(200), "summary": []}, call]
            agent.log[-1]["response"] = {"output": [each | {"status": "completed"} for each in reply]}
        reply = [call] if change == "reasoning_removed" else json.loads(json.dumps(reply))
        if change == "reply_altered":
            holder = reply[0]["tool_calls"][0]["function"] if api == "chat" else reply[1]
            holder["arguments"] = json.dumps(dict(reversed(arguments.items())), ensure_ascii=False)
        items = [*items, *reply, result]
        agent.send(history, **{field: items})
    if change is None:
        assert_healthy(agent)
    else:
        found = only_break(agent)
        assert (found.cause, found.reason, found.lines) == ("history_changed", change, [2, 3, 4])
        assert found.lost_tokens == pytest.approx(3 * 920, rel=0.15)


def test_reasoning_that_the_provider_ignores_need_not_come_back():
    agent = Speaker("chat", "zh", usage=False)
    history, answer = [("user", agent.text(50))], agent.text(500)
    reply = {"content": answer, "reasoning_content": agent.text(300)}
    agent.send(history, tools=[], model="deepseek-flash")["response"] = {"choices": [{"message": reply}]}
    agent.send([*history, ("assistant", answer), ("user", "好")], tools=[], model="deepseek-flash")
    assert_healthy(agent)


def test_either_reply_to_a_repeated_prompt_may_come_back():
    agent = Speaker("chat", "en", usage=False)
    history, answers = [("user", agent.text(50))], [agent.text(500), agent.text(500)]
    for answer in answers:
        agent.send(history)["response"] = {"choices": [{"message": {"content": answer}}]}
    agent.send([*history, ("assistant", answers[0]), ("user", "Go on.")])
    assert_healthy(agent)


def test_a_thinking_block_removed_from_an_old_reply():
    agent = Speaker("messages", "en", usage=False)
    history = [("user", agent.text(50))]
    for _ in range(4):
        messages = agent.send(history)["request"]["messages"]
        if len(messages) > 1:  # only the newest reply keeps it
            messages[-2]["content"].insert(
                0, {"type": "thinking", "thinking": agent.text(90), "signature": "s"}
            )
        history += agent.step()
    found = only_break(agent)
    assert (found.reason, found.lines) == ("reasoning_removed", [3, 4]) and "thinking block" in found.fix


@pytest.mark.parametrize(("added", "reasons"), [(18, []), (19, ["lookback"]), (60, ["lookback"])])
def test_the_lookback_is_named(added, reasons):
    agent = Speaker("messages", "zh", usage=False)
    history = agent.work(3, 900)
    agent.send([*history, ("assistant", "好"), *[("user", agent.text(20)) for _ in range(added)]])
    breaks = agent.report().breaks
    assert [found.reason for found in breaks] == reasons
    assert all("lookback of 20 blocks" in found.fix for found in breaks)


def test_too_many_markers_are_listed_by_place():
    agent = Speaker("messages", "en", usage=False)
    agent.work(2)
    body = agent.log[-1]["request"]
    body["tools"][2]["cache_control"] = MARKER
    for index in (0, 2):
        body["messages"][index]["content"][0]["cache_control"] = MARKER
    [rejection] = agent.report().rejected
    assert rejection.where == "tools[2], system[0], " + ", ".join(
        f"messages[{n}].content[0]" for n in (0, 2, 4)
    )
    assert "At most 4" in rejection.problem and "has 5" in rejection.problem
