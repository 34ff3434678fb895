import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from labkit import connect
from labkit.errors import ContextOverflow, LabkitError, ServerError
from labkit.serving.reply import assemble
from labkit.serving.usage import Usage
from tests.rigs.streams import call, delta, says

HI = [{"role": "user", "content": "hi"}]
KEY = "sk-the-live-key"


@pytest.mark.parametrize("key", [KEY, ""])
def test_no_other_credential_is_sent_and_the_estimate_is_shown(provider, monkeypatch, capsys, key):
    monkeypatch.setenv("LLM_API_KEY", key)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: Bearer private")
    assert connect("live").ask(HI).usage is None
    [headers] = provider.seen
    assert "private" not in headers
    assert (f"Bearer {KEY}" in headers) == ("Bearer" in headers) == bool(key)
    assert capsys.readouterr().out.startswith("live: sending about ")


def test_nothing_is_sent_unless_live_is_chosen(provider, monkeypatch):
    connect("sim:deepseek").ask(HI)
    monkeypatch.delenv("LLM_BASE_URL")
    with pytest.raises(LabkitError, match="LLM_BASE_URL"):
        connect("live")
    assert provider.seen == []


def test_the_key_reaches_no_error_log_or_repr(provider, tmp_path):
    server = connect("live", log=tmp_path / "log.jsonl")
    server.ask([{"role": "user", "content": f"my key is {KEY}"}])
    provider.script = [(401, {"error": {"message": f"Bad key {KEY}"}}, {})]
    with pytest.raises(ServerError, match="Bad key") as caught:
        server.ask(HI)
    assert KEY not in f"{caught.value} {server} {server.endpoint} {server.log.read_text()}"


@pytest.mark.parametrize("status", [307, 500])
def test_neither_redirects_nor_retries(provider, status):
    provider.script = [(status, {}, {"retry-after": "0"})]
    with pytest.raises(ServerError):
        connect("live").ask(HI)
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    "status, body",
    [
        (
            400,
            {
                "object": "error",
                "message": "The input is longer than the model's context length",
                "code": 400,
            },
        ),
        (400, [{"error": {"message": "The input token count exceeds the maximum number of tokens allowed"}}]),
        (400, {"error": {"message": "Too much", "code": "context_length_exceeded"}}),
        (200, {"error": {"message": "This endpoint's maximum context length is 8 tokens", "code": 400}}),
    ],
)
def test_overflow_in_each_envelope(provider, status, body):
    provider.script = [(status, [body] if status == 200 else body, {})]
    with pytest.raises(ContextOverflow):
        connect("live").ask(HI)


def test_a_deepseek_style_stream_is_assembled(provider):
    stream = [
        delta(role="assistant", content=None),
        delta(reasoning_content="hm"),
        delta(tool_calls=[{"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"x"'}}]),
        delta(
            tool_calls=[
                {"index": 1, "id": "b", "function": {"name": "g"}},
                {"index": 0, "function": {"arguments": ": 1}"}},
            ]
        ),
        delta("tool_calls")
        | {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}},
    ]
    provider.script = [stream]
    reply = connect("live").ask(HI)
    assert (reply.usage, reply.message["reasoning_content"]) == (Usage(9, 2, 4), "hm")
    calls = [(call["id"], *call["function"].values()) for call in reply.message["tool_calls"]]
    assert calls == [("a", "f", '{"x": 1}'), ("b", "g", "")]


def message_of(*chunks):
    return assemble(list(enumerate(chunks))).message


def test_the_first_token_is_the_first_chunk_that_holds_one():
    reply = assemble(
        [(1, delta(role="assistant", content="")), (2, delta(reasoning="a")), (4, delta("stop"))]
    )
    assert (reply.first_chunk_seconds, reply.first_token_seconds, reply.total_seconds) == (1, 2, 4)


@given(st.lists(st.text(min_size=1)), st.lists(st.lists(st.text()), max_size=3))
def test_a_regular_stream_gives_what_the_sdk_assembles(texts, argument_pieces):
    chunks = [delta(role="assistant", content=""), *(delta(content=t, reasoning_content=t) for t in texts)]
    for index, pieces in enumerate(argument_pieces):
        chunks.append(delta(tool_calls=[call(f"f{index}", "", index=index)]))
        chunks += [delta(tool_calls=[{"index": index, "function": {"arguments": piece}}]) for piece in pieces]
    state, head = (
        ChatCompletionStreamState(),
        {"id": "", "created": 0, "model": "", "object": "chat.completion.chunk"},
    )
    for chunk in chunks:
        state.handle_chunk(ChatCompletionChunk(**head, **chunk))
    theirs = state.current_completion_snapshot.choices[0].message.model_dump(exclude_none=True)
    for each in theirs.get("tool_calls", []):
        del each["index"]
    assert message_of(*chunks) == theirs


@pytest.mark.parametrize(
    "labels", [({"id": "a"}, {"id": "b"}), ({"id": ""}, {"id": ""}), ({"index": None},) * 2]
)
def test_two_calls_with_one_index_stay_two(labels):
    pieces = [call("f", {"x": number}, **label) for number, label in enumerate(labels)]
    first, second = message_of(*(delta(role="assistant", tool_calls=[piece]) for piece in pieces))[
        "tool_calls"
    ]
    assert [json.loads(c["function"]["arguments"]) for c in (first, second)] == [{"x": 0}, {"x": 1}]
    assert "" != first["id"] != second["id"] != ""


def test_labels_that_every_chunk_repeats_are_not_doubled():
    message = message_of(
        *(delta(role="assistant", tool_calls=[call("f", half)]) for half in ('{"x"', ": 1}"))
    )
    assert message["role"] == "assistant"
    assert message["tool_calls"] == [
        {"id": "f", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    ]


def test_content_may_come_as_parts():
    def thought(text):
        return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]

    chunks = [
        delta(content=thought("h")),
        delta(content=thought("m")),
        delta(content="Ye"),
        delta("stop", content="s"),
    ]
    reply = assemble(list(enumerate(chunks)))
    assert reply.text == "Yes" and reply.message["content"][0] == thought("hm")[0]


@pytest.mark.parametrize(
    "step, said",
    [
        ((400, [{"error": {"message": "Bad signature"}}], {}), "^Bad signature$"),
        ((422, {"detail": [{"msg": "Extra inputs"}]}, {}), "HTTP 422.*Extra inputs"),
        ((400, {"error": {"message": "Provider error", "metadata": {"raw": "too hot"}}}, {}), "too hot"),
        ((502, "upstream is down", {}), "HTTP 502: upstream is down"),
        ((404, {"error": "no route"}, {}), "no route\n.*LLM_BASE_URL"),
        ((200, "<!doctype html><p>Sign in", {"content-type": "text/html"}), "web page.*LLM_BASE_URL"),
        ((200, {"error": {"message": "No credit"}}, {"content-type": "application/json"}), "No credit"),
        ([delta(content="half")], "ended before.*\nWhat had arrived: half"),
        ([delta(content="half"), {"error": {"message": "Overloaded"}}], "Overloaded\nWhat had arrived: half"),
        ((429, {"error": {"message": "Pay up", "code": "insufficient_quota"}}, {}), "Pay up"),
        ((429, {"error": {"message": "Tomorrow"}}, {"retry-after": "86400"}), "Tomorrow"),
    ],
)
def test_every_failure_is_shown_and_none_is_sent_twice(provider, step, said):
    provider.script = [step]
    with pytest.raises(ServerError, match=said):
        connect("live").ask(HI)
    assert len(provider.bodies) == 1


def test_a_server_that_does_not_stream_is_read_too(provider):
    whole = {"choices": [{"message": {"role": "assistant", "content": "all"}, "finish_reason": "stop"}]}
    provider.script = [(200, whole, {"content-type": "application/json"})]
    assert connect("live").ask(HI).text == "all"


def test_retry_after_is_honoured_a_few_times(provider, monkeypatch):
    waits, busy = [], (429, {"error": {"message": "Slow down"}}, {"retry-after": "7"})
    monkeypatch.setattr("labkit.serving.client.time.sleep", waits.append)
    provider.script = [busy, says("ok"), busy]
    assert connect("live").ask(HI).text == "ok" and waits == [7]
    with pytest.raises(ServerError, match="Slow down"):
        connect("live").ask(HI)
    assert waits == [7] * 5


def test_a_log_that_cannot_be_written_costs_no_reply(provider, tmp_path, capsys):
    with pytest.raises(LabkitError, match="Cannot write the log"):
        connect("live", log=tmp_path / "missing/log.jsonl")
    server = connect("live", log=tmp_path / "log.jsonl")
    server.log.unlink()
    server.log.mkdir()
    assert server.ask(HI).text == "ok" and "missing from the log" in capsys.readouterr().err
    assert len(provider.bodies) == 1


def test_a_path_is_a_target(tmp_path):
    (tmp_path / "mine.toml").write_text('like = "vllm"')
    assert connect(tmp_path / "mine.toml").label.startswith("simulated: mine")
    with pytest.raises(LabkitError, match="config.json"):
        connect(tmp_path)
