"""The policies' promises, on conversations far less tidy than the stand-in's."""

import copy
import json
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit.agent import forgetting, layers, remedies, triggers
from labkit.agent.compaction import FREE_PROMPT, STRUCTURED_PROMPT, CannotCompact, Compaction, summary
from labkit.agent.history import fingerprint, from_harness, from_user, request_tokens, split, with_calls
from labkit.agent.loop import Agent
from labkit.agent.notes import Notes
from labkit.agent.reread import CHANGED, classify, has_changed, note, pointers_and_notes
from labkit.agent.tools import coding_tools, run_call
from labkit.agent.workspace import Workspace
from labkit.experiments import long_task
from labkit.prompt.messages import Message, text_of
from labkit.serving.client import connect

WINDOW = 3000
SYSTEM = {"role": "system", "content": "You are an agent."}
EAGER = [triggers.subtask_finished, triggers.nothing_new]
POLICIES = {
    "sliding": lambda workspace: forgetting.sliding_window(WINDOW),
    "masking": lambda workspace: forgetting.mask_old_results(2, 3),
    "cutting": lambda workspace: remedies.cut_to_hits(),
    "scratchpad": lambda workspace: remedies.scratchpad(Notes(workspace.state)),
    "free": lambda workspace: Compaction(WINDOW, summary(), EAGER),
    "anchored": lambda workspace: layers.anchored_summary(WINDOW, EAGER),
    "pointers": lambda workspace: pointers_and_notes(workspace, WINDOW),
    "layers": lambda workspace: layers.three_layers(workspace, WINDOW, triggers=EAGER),
}
COMPACTIONS = ["free", "anchored", "pointers", "layers"]

texts = st.text("ab 中\n\r#", min_size=1, max_size=30)
paths = st.sampled_from(["a.txt", "b.txt", "missing.txt"])
calls = st.one_of(
    st.tuples(st.just("read_file"), st.fixed_dictionaries({"path": paths})),
    st.tuples(st.just("read_file"), st.just({"path": "a.txt"})),
    st.tuples(st.just("grep"), st.just({"pattern": "7"})),
    st.tuples(st.just("write_file"), st.fixed_dictionaries({"path": st.just("b.txt"), "content": texts})),
    st.tuples(st.sampled_from(["run_check", "no_such_tool"]), st.just({})),
)
steps = st.lists(st.lists(calls, min_size=1, max_size=3), max_size=4)
conversations = st.lists(st.tuples(texts, steps), min_size=3, max_size=6)


@contextmanager
def new_workspace():
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder) / "root").mkdir()
        for name in ("a.txt", "b.txt"):
            (root / name).write_text("".join(f"{name} {n}\n" for n in range(70)), encoding="utf-8")
        yield Workspace(root, Path(folder) / "state")


@pytest.fixture
def workspace():
    with new_workspace() as made:
        yield made


def play(workspace, conversation, *policies):
    """The simulator refuses a request with an orphan in it, as hosted providers do."""
    waiting = []

    def responder(request):
        if request.messages[-1].text in (FREE_PROMPT, STRUCTURED_PROMPT) or not waiting:
            return Message(role="assistant", content=f"I concluded {len(request.messages)}.")
        made = [{"id": "", "function": {"name": n, "arguments": json.dumps(a)}} for n, a in waiting.pop(0)]
        return Message(role="assistant", tool_calls=made)

    tools = coding_tools(workspace, lambda: "Check passed.")
    agent = Agent(connect("sim:sglang", responder=responder), tools, [dict(SYSTEM)], policies)
    for text, turn in conversation:
        waiting[:] = turn
        try:
            agent.run(text)
        except CannotCompact:
            continue  # a user may carry on after this too
    return agent


@pytest.mark.parametrize("name", POLICIES)
@settings(max_examples=15)
@given(conversations)
def test_no_policy_orphans_a_result_or_touches_the_head_or_loses_the_newest_request(name, conversation):
    with new_workspace() as workspace:
        messages = play(workspace, conversation, POLICIES[name](workspace)).messages
    called = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    assert called == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert messages[:2] == [SYSTEM, {"role": "user", "content": conversation[0][0]}]
    assert list(filter(from_user, messages))[-1]["content"] == conversation[-1][0]


@settings(max_examples=40)
@given(conversations)
def test_three_layers_only_append_between_compactions_and_lose_nothing(conversation):
    with new_workspace() as workspace:
        policy, sent = POLICIES["layers"](workspace), []

        def watched(agent):
            before, rounds = copy.deepcopy(agent.messages), len(policy.rounds)
            assert before[: len(sent)] == sent
            policy(agent)
            sent[:] = copy.deepcopy(agent.messages)
            assert sent[:2] == before[:2]
            if len(policy.rounds) == rounds:
                assert sent == before
                return
            notes = Notes(workspace.state).text()
            pointers = [entry["call"] for entry in policy.rewrite.entries.values() if "call" in entry]
            now = [run_call(agent.tools, call) for call in pointers]
            for message in before:
                if message not in sent and not from_harness(message):
                    assert text_of(message) in now or text_of(message).strip() in notes
                    assert all(call["id"] in notes for call in message.get("tool_calls", []))

        play(workspace, conversation, watched)


@pytest.mark.parametrize("name", COMPACTIONS)
def test_a_compaction_that_cannot_free_enough_stops_with_a_reason_and_asks_nothing(name, workspace):
    agent, replies = play(workspace, [("start", [[("run_check", {})]])]), []
    agent.policies, agent.on_reply = [POLICIES[name](workspace)], replies.append
    before = copy.deepcopy(agent.messages)
    with pytest.raises(CannotCompact, match="newest steps alone"):
        agent.run("word " * WINDOW)
    assert (agent.messages[:-1], replies) == (before, [])


@pytest.mark.parametrize(
    ("written", "reason"),
    [("long " * WINDOW, "would still take"), ("", "did not finish")],
    ids=["long", "empty"],
)
def test_a_useless_summary_is_asked_for_once_and_changes_nothing(written, reason, workspace):
    agent = play(workspace, [("start", [[("read_file", {"path": "a.txt"})]] * 6)])
    before, replies = copy.deepcopy(agent.messages), []
    agent.server = connect("sim:sglang", responder=lambda _: Message(role="assistant", content=written))
    agent.policies, agent.on_reply = [Compaction(WINDOW, summary())], replies.append
    with pytest.raises(CannotCompact, match=reason):
        agent.run("next")
    assert (agent.messages[:-1], len(replies)) == (before, 1)


@pytest.mark.parametrize("name", ["sliding", *COMPACTIONS])
def test_one_long_turn_keeps_its_request_and_stays_under_the_level(name, workspace):
    sizes = []
    reads = [[("read_file", {"path": "a.txt"})]] * 8
    agent = play(
        workspace,
        [("start", []), ("the request", reads)],
        POLICIES[name](workspace),
        lambda agent: sizes.append(request_tokens(agent)),
    )
    assert len(sizes) == 10 and max(sizes) <= 0.75 * WINDOW
    assert sum(message["content"] == "the request" for message in agent.messages) == 1


def test_the_index_says_when_a_file_has_changed_and_keeps_what_it_was(workspace):
    reads = [("read_file", {"path": path}) for path in ("a.txt", "b.txt", "missing.txt")]
    agent = play(
        workspace, [("start", [reads, [("write_file", {"path": "b.txt", "content": "new"})]]), ("go", [])]
    )
    kinds = [classify(message, call) for message, call in with_calls(agent.messages) if call]
    assert kinds == ["pointer", "pointer", "note", "note"]

    policy = layers.three_layers(workspace, WINDOW, triggers=[lambda agent: True])
    replace(policy, tail_share=0)(agent)
    pointers = [line for line in agent.messages[2]["content"].split("\n") if line.startswith('read_file {"')]
    assert [CHANGED in line for line in pointers] == [False, True]
    assert "b.txt 69" in Notes(workspace.state).text() and "a.txt 69" not in Notes(workspace.state).text()


@given(st.text(max_size=900))
def test_a_note_saves_everything_and_leaves_little(text):
    saved = []
    assert len(note(text, lambda whole: saved.append(whole) or "note 1")) <= 300 and saved == [text]


def test_notes_keep_every_character_and_go_on_counting_when_reopened(workspace):
    text = "不要改\r\n  two  spaces\nlast"
    Notes(workspace.state).add("user", text)
    notes = Notes(workspace.state)
    assert notes.add("user", "other") == "note 2"
    assert text in notes.text()
    assert notes.search("TWO") == "note 1:   two  spaces"
    assert notes.search("note 2") == "other"


def test_anchors_keep_the_order_of_a_change_of_mind_and_a_long_paste_does_not_crowd_them_out(workspace):
    said = ["start", "Use tabs.", "Use spaces.", "Use tabs.", "pasted log " * 500, "go"]
    agent = play(workspace, [(text, []) for text in said])
    layers.three_layers(workspace, WINDOW, triggers=[lambda agent: True])(agent)
    *rules, paste = [line for line in agent.messages[2]["content"].split("\n") if line.startswith("user: ")]
    assert rules == ["user: Use spaces.", "user: Use tabs."]
    assert Notes(workspace.state).search(paste.rpartition("(")[2].rstrip(")")) == said[4]


def test_masking_in_batches_waits_for_a_full_batch(workspace):
    masked = []

    def count(agent):
        masked.append(sum(text_of(message) == forgetting.MASK for message in agent.messages))

    play(workspace, [("start", [[("run_check", {})]] * 8)], forgetting.mask_old_results(2, 3), count)
    assert masked == [0, 0, 0, 0, 0, 3, 3, 3, 6]


def test_each_trigger_fires_at_its_own_moment(workspace):
    fired = {
        triggers.subtask_finished: [],
        triggers.nothing_new: [],
        triggers.big_read_ahead(workspace, 600): [],
    }

    def watch(agent):
        for trigger, moments in fired.items():
            moments.append(trigger(agent))

    play(workspace, [("start", [[("run_check", {})]] * 4), ("See c.txt.", []), ("请看a.txt.", [])], watch)
    assert [[step for step, yes in enumerate(moments) if yes] for moments in fired.values()] == [
        [5, 6],
        [4],
        [6],
    ]


def test_the_tail_holds_a_whole_parallel_step_however_small_the_budget(workspace):
    messages = play(workspace, [("start", [[("run_check", {})] * 3] * 2)]).messages[:-1]
    assert [len(part) for part in split(messages, 0)] == [2, 4, 4]


def test_a_tool_loads_once(workspace):
    tools = remedies.on_demand(coding_tools(workspace))
    call = {"function": {"name": "load_tool", "arguments": '{"tool": "grep"}'}}
    assert [run_call(tools, call)[:6] for _ in range(2)] == ["Loaded", "Error:"]
    assert [tool.name for tool in tools if tool.offered()] == ["load_tool", "grep", "answer"]


@pytest.mark.parametrize("shorten", ["cut to hits", "scratchpad", "pointers + notes"])
def test_a_shortened_read_of_an_untouched_file_is_not_called_changed(shorten):
    run = long_task.start(window=6000)
    (long_task.REMEDIES | long_task.STRATEGIES)[shorten](run)
    run.agent.messages += [{"role": "user", "content": "Look at bay_letter_mini_slow."}]
    for number, path in enumerate(["shop/bay.py", "shop/city.py", "shop/east.py"] + ["README.md"] * 10):
        call = {"id": str(number), "function": {"name": "read_file", "arguments": json.dumps({"path": path})}}
        result = {"role": "tool", "tool_call_id": call["id"], "content": run_call(run.agent.tools, call)}
        run.agent.messages += [{"role": "assistant", "tool_calls": [call]}, result]
        run.agent.policies[0](run.agent)
    assert len(run.agent.messages[3]["content"]) < 1000
    read, result = run.agent.messages[2]["tool_calls"][0], run.agent.messages[3]["content"]
    assert not has_changed(read, fingerprint(result), run.workspace)
    run.workspace.write("shop/bay.py", "changed")
    assert has_changed(read, fingerprint(result), run.workspace)


def test_tools_on_demand_work_beside_other_tools():
    run = long_task.start(turns=8, window=100_000)
    run.agent.tools = remedies.on_demand(run.agent.tools)
    run.use(None, run.notes.tool)
    assert len(run.agent.schemas) == 3 and run.play().judgement.passed and len(run.agent.schemas) == 7


def test_an_error_does_not_outlive_a_successful_replay():
    run = long_task.start()
    assert run.play().error
    run.use(forgetting.sliding_window(run.window))
    assert run.play().error is None


def test_no_messages_count_as_none():
    agent = long_task.start().play(2).agent
    assert request_tokens(agent, []) < request_tokens(agent, agent.messages[:1]) < request_tokens(agent)
