"""Every shape of log is read rightly, or refused by name."""

import base64
import gzip
import json

import pytest
from click.testing import CliRunner

from labkit.audit import audit
from labkit.audit.streams import assemble
from labkit.audit.summary import summary
from labkit.cli import cli
from labkit.errors import LabkitError
from labkit.views.audit import strips
from tests.audit.agents import MODELS, Speaker
from tests.audit.logs import chat, clocked, logged, message, tool

PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages?beta=true"}


def results(report):
    return [(r.prompt_tokens, r.reported_cached, r.predicted_cached, r.cause) for r in report.requests]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


@pytest.fixture(params=MODELS)
def agent(request):
    agent = Speaker(request.param, "zh", usage=True)
    history = agent.work(2)
    agent.stored.clear()
    agent.send(history + agent.step())["timestamp"] += 7200
    return agent


def events(api, usage):
    if api == "messages":
        return [
            {"type": "message_start", "message": {"usage": usage}},
            {"type": "ping"},
            {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 1, "input_tokens": None}},
        ]
    if api == "responses":
        return [{"type": "response.created", "response": {"usage": None}}, {"response": {"usage": usage}}]
    return [{"choices": [{"delta": {}}], "usage": None}, {"choices": [], "usage": usage}]


def stream(api, usage, newline="\n"):
    data = [*map(json.dumps, events(api, usage)), "[DONE]"]
    return ": keep-alive\n\n" + "".join(f"event: x{newline}data: {each}{newline}{newline}" for each in data)


WRAPPINGS = {
    "a stream as the response": lambda api, at, body, usage: {
        "ts": at,
        "request": body,
        "response": stream(api, usage),
    },
    "a time inside the request": lambda api, at, body, usage: {
        "request": {"timestamp": at, "url": f"https://example.com/v1/{PATHS[api]}", "body": body},
        "response": {"timestamp": 0, "status_code": 200, "body_raw": stream(api, usage, "\r\n")},
    },
    "a list of events": lambda api, at, body, usage: {
        "time": at,
        "request": body,
        "response": {"body": events(api, usage)},
    },
    "flat bodies": lambda api, at, body, usage: {
        "created_at": at,
        "request_body": json.dumps(body),
        "response_body": json.dumps({"usage": usage}),
    },
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_usage_and_time_are_found(agent, wrapping):
    wrap = WRAPPINGS[wrapping]
    report = audit([wrap(agent.api, r["timestamp"], r["request"], r["response"]["usage"]) for r in agent.log])
    assert results(report) == results(agent.report()) and report.notes == []
    assert report.requests[1].reported_cached > 1024


@pytest.mark.parametrize("indent", [None, 2])
def test_a_har_file(agent, indent, tmp_path):
    def entry(path, at, body=None, text="", method="POST"):
        content = {"text": base64.b64encode(text.encode()).decode(), "encoding": "base64"}
        request = {"method": method, "url": f"https://example.com/v1/{path}"}
        request["postData"] = {"text": body and json.dumps(body), "params": []}
        return {
            "startedDateTime": at,
            "time": 12.5,
            "request": request,
            "response": {"status": 200, "content": content},
        }

    path, first = PATHS[agent.api], agent.log[0]["request"]
    others = [
        entry("models", 0, method="GET"),
        entry(path, 0, method="OPTIONS"),
        entry("messages/count_tokens", 0, first),
    ]
    calls = [
        entry(path, r["timestamp"], r["request"], stream(agent.api, r["response"]["usage"]))
        for r in agent.log
    ]
    (tmp_path / "a.har").write_text(
        json.dumps({"log": {"version": "1.2", "entries": others + calls}}, indent=indent)
    )
    report = audit(tmp_path / "a.har")
    assert results(report) == results(agent.report()) and not report.skipped
    assert [row.line for row in report.requests] == [4, 5, 6, 7]


def test_gzip_several_files_a_folder_and_the_home_folder(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    early, late = tmp_path / "日志-9.jsonl.gz", tmp_path / "日志-10.jsonl"
    early.write_bytes(gzip.compress(lines(agent.log[:2])))
    late.write_bytes(lines(agent.log[2:]))
    (tmp_path / "notes.txt").write_text("Not a log.")
    for log in ([early, late], tmp_path, "~", [tmp_path, late], iter([f"~/{early.name}", str(late)])):
        assert results(audit(log)) == results(agent.report())
    report = audit(tmp_path)
    assert [(row.file, row.line) for row in report.requests[1:3]] == [(str(early), 2), (str(late), 1)]
    assert f"line 2 of {late}" in summary(report) and "notes.txt" in report.notes[0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(agent, pack):
    result = CliRunner().invoke(cli, ["audit", "-"], input=pack(lines(agent.log)))
    assert result.stdout == summary(agent.report()) + "\n"


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_streamed_reply_is_put_together(api):
    pieces = ['{"path": "订', '单"}']
    if api == "chat":
        calls = [{"index": 0, "id": "c", "function": {"name": "read", "arguments": ""}}]
        calls += [{"index": 0, "id": "", "function": {"arguments": piece}} for piece in pieces]
        deltas = [{"role": "assistant", "reasoning": "Hm"}, {"role": "assistant", "reasoning": "m."}]
        deltas += [{"content": None, "tool_calls": [call]} for call in calls]
        sent = [{"choices": [{"delta": delta}]} for delta in deltas] + [
            {"choices": [{"finish_reason": "stop"}]}
        ]
        whole = assemble(sent)["choices"][0]["message"]
        function = {"name": "read", "arguments": "".join(pieces)}
        assert (whole["reasoning"], whole["tool_calls"]) == (
            "Hmm.",
            [{"index": 0, "id": "c", "function": function}],
        )
    else:
        block = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
        sent = [{"type": "content_block_start", "index": 0, "content_block": block}]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        sent += [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas]
        sent += [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}]
        assert assemble(sent)["content"] == [block | {"input": {"path": "订单"}}]


def test_a_cut_gzip_file_is_no_all_clear(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(lines(chat(turns=50)), 1)[:-200])
    report = audit(tmp_path / "a.gz")
    assert 0 < len(report.requests) < 50 and "cut short" in report.skipped[-1]["problem"]
    assert not report.passes()


HELLO = [message("user", "Hello")]
FOREIGN = [
    ("Converse", {"request": {"modelId": "m", "messages": [message("user", [{"text": "Hi"}])]}}),
    ("Converse", {"request": {"messages": [message("user", [{"text": "Hi"}, {"cachePoint": {}}])]}}),
    ("Converse", {"request": {"url": "https://example.com/model/m/converse", "body": {"messages": HELLO}}}),
    ("invocation log", {"schemaType": "ModelInvocationLog", "input": {"inputBodyJson": {"messages": HELLO}}}),
    ("Gemini", {"request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}}),
    ("LiteLLM", {"call_type": "completion", "model": "m", "messages": HELLO}),
    ("gateway", {"model": "m", "messages": HELLO, "kwargs": {"tools": [tool("a")]}}),
    ("gateway", {"request": {"model": "m", "messages": HELLO}, "tools": [tool("a")]}),
    ("Langfuse", {"traceId": "t", "type": "GENERATION", "model": "m", "input": HELLO}),
    ("tracing", {"model": "m", "input": "Hello", "output": "Hi"}),
    ("LangSmith", {"run_type": "llm", "inputs": {"messages": HELLO}}),
    ("OpenTelemetry", {"resourceSpans": []}),
    ("Claude Code", {"parentUuid": None, "type": "user", "message": HELLO[0]}),
    ("Codex", {"timestamp": 0, "type": "response_item", "payload": HELLO[0]}),
    ("transcript", {"model": "m", "messages": [*HELLO, message("assistant", "Hi")]}),
    ("LangChain", {"model": "m", "messages": [{"type": "human", "content": "Hi"}]}),
    ("AI SDK", {"model": "m", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}),
    ("results file", {"custom_id": "1", "response": {"body": {"model": "m", "choices": []}}}),
]


@pytest.mark.parametrize(("name", "record"), FOREIGN, ids=[name for name, _ in FOREIGN])
def test_another_format_is_refused_by_name_with_a_way_out(name, record):
    with pytest.raises(LabkitError, match=f"{name}.*(capture|submitted)"):
        audit([{"type": "header"}, record])
    report = audit([*chat(), record])
    assert name in report.skipped[0]["problem"] and not report.passes()
    assert "No breaks found" not in summary(report)


def test_a_prefill_and_a_wrapper_with_trace_ids_are_read():
    prefill = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [*HELLO, message("assistant", "{")]}
    report = audit([prefill, {"request": chat()[0], "traceId": "t", "attributes": {}}])
    assert len(report.requests) == 2


@pytest.mark.parametrize(
    "beside",
    [
        {"response": {"usage": {"inputTokens": 9}}},
        {"response": {"prompt_eval_count": 9}},
        {"result": {"usage": {"prompt_tokens": 9}}},
        {"response": {"usage": {"prompt_tokens": 9, "cache_read_input_tokens": 2000}}},
        {"response": {"body": "AAAAlgAAAEs="}},
    ],
)
def test_a_half_understood_record_is_no_all_clear(beside):
    report = audit([{"request": body} | beside for body in chat()])
    assert all(row.partly_read and row.reported_cached is None for row in report.requests)
    text = summary(report)
    assert "only partly understood: 4" in text and "Reported cached:  unknown" in text
    assert "No breaks found" not in text


@pytest.mark.parametrize(
    ("response", "rejected"),
    [
        ({"status_code": 400, "error": {"message": "prompt is too long"}}, True),
        ({"error": {"type": "invalid_request_error", "message": "prompt is too long"}}, True),
        ({"status": 400, "body": '{"error": {"message": "prompt is too long"}}'}, True),
        ({"status_code": 429, "error": {"type": "invalid_request_error"}}, False),
        ({"status_code": 502, "body": "<html>"}, False),
        ('data: {"type": "error", "error": {"type": "overloaded_error"}}', False),
    ],
)
def test_a_failure_is_no_all_clear_and_a_rejection_leads(response, rejected):
    first, second = chat(turns=2)
    report = audit([first, {"request": second, "response": response}, second])
    text = summary(report)
    assert report.requests[1].failed and report.passes() != rejected and "No breaks found" not in text
    assert text.startswith("Rejected: line 2. The provider said: prompt is too long") == rejected


def test_a_request_that_was_served_is_not_called_rejected():
    body = chat(turns=1)[0]
    body["messages"].append({"role": "tool", "tool_call_id": "gone", "content": "ok"})
    assert audit([body]).rejected and not audit([logged(body, prompt=2400)]).rejected


def test_the_figure_of_a_long_log_shows_its_late_breaks_and_says_what_it_leaves_out():
    log = [chat(name, turns=1)[0] for name in range(60)] + clocked(chat("late", turns=3))
    svg = strips(audit(log))._repr_svg_()
    assert "line 63," in svg and "line 59," not in svg
    assert "Showing 40 of 63 requests. They include the worst 3 of the 3" in svg


def test_a_duration_is_not_taken_for_a_time():
    log = [
        {"time": 9.5 - n, "request": body, "response": {"created": 1_800_000_000 + n}}
        for n, body in enumerate(chat())
    ]
    assert [row.cause for row in audit(log).requests] == ["first", "intact", "intact", "intact"]
