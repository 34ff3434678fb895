import pytest

from labkit import connect
from labkit.errors import LabkitError
from labkit.serving.client import ContextOverflow, ServerError
from labkit.serving.reply import read_stream
from labkit.serving.usage import Usage

HI = [{"role": "user", "content": "hi"}]
KEY = "sk-the-live-key"


def delta(reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": reason}]}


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
    provider.status, provider.reply = 401, [{"error": {"message": f"Bad key {KEY}"}}]
    with pytest.raises(ServerError, match="Bad key") as caught:
        server.ask(HI)
    assert KEY not in f"{caught.value} {server} {server.endpoint} {server.log.read_text()}"


@pytest.mark.parametrize("status", [307, 500])
def test_neither_redirects_nor_retries(provider, status):
    provider.status = status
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
        (400, {"error": {"message": "Too much", "code": "context_length_exceeded"}}),
        (200, {"error": {"message": "This endpoint's maximum context length is 8 tokens", "code": 400}}),
    ],
)
def test_overflow_in_each_envelope(provider, status, body):
    provider.status, provider.reply = status, [body]
    with pytest.raises(ContextOverflow):
        connect("live").ask(HI)


def test_a_deepseek_style_stream_is_assembled(provider):
    provider.reply = [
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
    reply = connect("live").ask(HI)
    assert (reply.usage, reply.message["reasoning_content"]) == (Usage(9, 2, 4), "hm")
    calls = [(call["id"], *call["function"].values()) for call in reply.message["tool_calls"]]
    assert calls == [("a", "f", '{"x": 1}'), ("b", "g", "")]


def test_the_first_token_is_the_first_chunk_that_holds_one(monkeypatch):
    monkeypatch.setattr("labkit.serving.reply.time.perf_counter", iter(range(1, 99)).__next__)
    reply = read_stream([delta(role="assistant", content=""), delta(content="a"), delta("stop")], started=0)
    assert (reply.first_chunk_seconds, reply.first_token_seconds, reply.total_seconds) == (1, 2, 4)
    with pytest.raises(LabkitError, match="ended before"):
        read_stream([delta(content="a")], started=0)
