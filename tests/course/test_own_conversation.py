import json

import pytest

from labkit import LabkitError, count_tokens
from labkit.course.own_conversation import read_conversation, replay_policy
from labkit.course.rivals import KEEP_EVERYTHING, keeping, layered

RESULT, TURNS = "a line of the file\n" * 200, range(12)


def chat(n):
    call = {
        "id": f"t{n}",
        "type": "function",
        "function": {"name": "read_file", "arguments": '{"path": "a"}'},
    }
    return [
        {"role": "user", "content": f"修好第 {n} 个"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"t{n}", "content": RESULT},
        {"role": "assistant", "content": "Done."},
    ]


def anthropic(n):
    user, _, _, done = chat(n)
    call = {"type": "tool_use", "id": f"t{n}", "name": "read_file", "input": {"path": "a"}}
    result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": RESULT}
    return [user, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}, done]


def responses(n):
    user, _, _, done = chat(n)
    call = {"type": "function_call", "call_id": f"t{n}", "name": "read_file", "arguments": '{"path": "a"}'}
    return [user, call, {"type": "function_call_output", "call_id": f"t{n}", "output": RESULT}, done]


def conversation(turn=chat):
    return [message for n in TURNS for message in turn(n)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "saved",
    [
        conversation(),
        conversation(anthropic),
        {"model": "m", "messages": conversation(anthropic)},
        {"model": "m", "input": conversation(responses)},
        [{"request": {"model": "m", "messages": conversation()[:end]}} for end in (1, None, 3)],
    ],
    ids=["chat", "anthropic", "body", "responses", "log"],
)
def test_every_form_of_a_conversation_reads_the_same(tmp_path, saved, encoding):
    (file := tmp_path / "对话.json").write_text(json.dumps(saved, ensure_ascii=False, indent=2), encoding)
    assert read_conversation(file) == conversation()


def test_only_the_conversations_own_tokens_are_counted():
    row, dropped = replay_policy(conversation(), KEEP_EVERYTHING, 6000)
    assert row["largest request"] == count_tokens(conversation()[:-1])
    assert (row["compactions"], row["tokens dropped"], dropped) == (0, 0, [])


def test_a_result_counts_as_dropped_although_its_twin_stays():
    row, dropped = replay_policy(conversation(), layered(), 6000)
    assert row["tokens dropped"] > 8 * count_tokens(RESULT) and dropped == []


def test_the_users_dropped_messages_are_named():
    _, dropped = replay_policy(conversation(), keeping(lambda old: "Nothing."), 6000)
    assert dropped[:2] == ["修好第 1 个", "修好第 2 个"]


@pytest.mark.parametrize("text", ["[]", "[1, 2]", '{"a": 1}', '[{"role": "user", "content": "Hi"}]', "{"])
def test_a_file_with_no_conversation_gets_a_plain_error(tmp_path, text):
    (file := tmp_path / "a.json").write_text(text)
    with pytest.raises(LabkitError):
        read_conversation(file)
