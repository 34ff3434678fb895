"""`capture` under both official SDKs, and the check that follows it."""

import asyncio
import gc
import gzip
import inspect
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx2
import openai
import pytest
from click.testing import CliRunner

from labkit.audit import assert_no_breaks, async_capture, audit, capture
from labkit.cli import cli
from labkit.errors import LabkitError
from labkit.paths import DATA
from tests.audit.agents import MODELS
from tests.audit.logs import MARKER, RULES, chat, clocked, logged, message

KEY = "sk-a-key-that-must-stay-secret"
READ = {"name": "read", "arguments": {"path": "订单.txt", "limit": 2}}
SCRIPT = [READ, ["Two more.", READ, READ], "完成。"]
USAGE = {"prompt_tokens": 2400, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 2304}}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "requests.jsonl"


def records(log):
    return [json.loads(line) for line in log.read_bytes().splitlines()]


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def ask(resource, streamed, final, **body):
    """With the SDK's own helper for streams, which checks the order and the fields of events."""
    if not streamed:
        return await done(resource.create(**body))
    manager = resource.stream(**body)
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, final)()
    with manager as stream:
        return getattr(stream, final)()


async def step(api, client, history, streamed, system):
    """Appends the SDK's own objects, as agents do. Returns the text and the arguments of each call."""
    if api == "chat":
        body = {"model": MODELS[api], "messages": [message("system", system), *history]}
        reply = (
            (await ask(client.chat.completions, streamed, "get_final_completion", **body)).choices[0].message
        )
        calls = reply.tool_calls or []
        history += [reply, *({"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in calls)]
        return reply.content or "", [json.loads(call.function.arguments) for call in calls]
    if api == "responses":
        body = {"model": MODELS[api], "instructions": system, "input": history}
        reply = await ask(client.responses, streamed, "get_final_response", **body)
        calls = [item for item in reply.output if item.type == "function_call"]
        history += reply.output
        history += [{"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls]
        return reply.output_text, [json.loads(call.arguments) for call in calls]
    body = {
        "model": MODELS[api],
        "max_tokens": 99,
        "system": system,
        "cache_control": MARKER,
        "messages": history,
    }
    reply = await ask(client.messages, streamed, "get_final_message", **body)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
    history += [message("assistant", reply.content), message("user", results)]
    return "".join(block.text for block in reply.content if block.type == "text"), [c.input for c in calls]


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("clock", [False, True])
def test_a_tool_loop_runs_with_no_key_and_is_judged(api, streamed, asynchronous, clock, log):
    sdks = (
        [anthropic.Anthropic, anthropic.AsyncAnthropic]
        if api == "messages"
        else [openai.OpenAI, openai.AsyncOpenAI]
    )
    http = (async_capture if asynchronous else capture)(log, replies=SCRIPT)
    client, history = sdks[asynchronous](api_key=KEY, http_client=http), [message("user", "Go.")]

    async def loop():
        systems = [f"It is 9:0{n}. {RULES}" if clock else RULES for n in range(3)]
        return [await step(api, client, history, streamed, system) for system in systems]

    arguments = READ["arguments"]
    assert asyncio.run(loop()) == [("", [arguments]), ("Two more.", [arguments] * 2), ("完成。", [])]
    assert KEY not in log.read_text(encoding="utf-8")
    if clock:
        with pytest.raises(AssertionError, match="system_changed"):
            assert_no_breaks(log)
    else:
        rows = assert_no_breaks(log).requests
        assert [(row.cause, row.reported_cached, row.partly_read) for row in rows[1:]] == [
            ("intact", None, False)
        ] * 2


def test_a_scripted_reply_does_not_vouch_for_a_request(log):
    client = openai.OpenAI(api_key="none", http_client=capture(log, replies=["ok"]))
    orphan = {"role": "tool", "tool_call_id": "gone", "content": "ok"}
    client.chat.completions.create(model="gpt-4o", messages=[message("user", "Go."), orphan])
    with pytest.raises(AssertionError, match=r"^Would be rejected: line 1, messages\[1\]"):
        assert_no_breaks(log)


def test_a_script_says_when_it_is_wrong_or_used_up(log):
    for replies in ("text", [{"tool": "read"}], [3]):
        with pytest.raises(LabkitError, match="reply"):
            capture(log, replies=replies)
    client = openai.OpenAI(api_key="none", http_client=capture(log, replies=[]))
    with pytest.raises(openai.BadRequestError, match="no reply left"):
        client.responses.create(model="gpt-5", input="Hi")
    with pytest.raises(openai.NotFoundError, match="sends nothing"):
        client.embeddings.create(model="m", input="Hi")


class Provider(BaseHTTPRequestHandler):
    """Streams one event, and the rest only once the test has seen it."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(401 if body["model"] == "locked" else 200)
        self.send_header("set-cookie", "session=a-cookie")
        if not body.get("stream"):
            whole = {"choices": [{"message": message("assistant", "你好")}], "usage": USAGE}
            if body["model"] == "locked":
                whole = {"error": {"message": f"Wrong key: {self.headers['authorization']}"}}
            self.send_header("content-encoding", "gzip")
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(gzip.compress(json.dumps(whole).encode()))
            return
        self.end_headers()
        for delta, reason in (("你", None), ("好", "stop")):
            chunk = {"choices": [{"index": 0, "delta": {"content": delta}, "finish_reason": reason}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.server.was_waited_for = self.server.seen.wait(5)
        self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': USAGE})}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.seen, server.handle_error = threading.Event(), lambda *arguments: None
        server.options = {
            "base_url": f"http://127.0.0.1:{server.server_port}/v1",
            "api_key": KEY,
            "max_retries": 0,
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.seen.set()
        server.shutdown()


@pytest.fixture
def create(server, log):
    client = openai.OpenAI(**server.options, http_client=capture(log, trust_env=False))
    return lambda **fields: client.chat.completions.create(**chat(turns=1)[0] | fields)


def test_a_real_exchange_is_logged_with_no_header_or_key(create, log):
    remote = {"type": "mcp", "authorization": "a-token", "headers": {"x": "another-token"}}
    reply = create(extra_headers={"x-team": "a-header"}, extra_query={"key": "a-query"}, tools=[remote])
    [record] = records(log)
    assert reply.choices[0].message.content == "你好" and record["response"]["usage"] == USAGE
    assert record["request"]["messages"] == chat(turns=1)[0]["messages"]
    assert datetime.fromisoformat(record["timestamp"]).tzinfo
    assert not re.search(f"{KEY}|a-header|a-query|a-cookie|-token", log.read_text(encoding="utf-8"))


def test_a_stream_is_passed_on_as_it_comes(create, server, log):
    chunks = iter(create(stream=True))
    assert next(chunks).choices[0].delta.content == "你" and records(log) == []
    server.seen.set()
    assert len(list(chunks)) == 2 and server.was_waited_for
    assert records(log)[0]["response"]["choices"][0]["message"]["content"] == "你好"
    assert audit(log).requests[0].reported_cached == 2304


def test_an_async_stream_too(server, log):
    async def run():
        async with openai.AsyncOpenAI(
            **server.options, http_client=async_capture(log, trust_env=False)
        ) as client:
            await client.chat.completions.create(**chat(turns=1)[0])
            async for _ in await client.chat.completions.create(**chat(turns=1)[0], stream=True):
                server.seen.set()

    asyncio.run(run())
    assert server.was_waited_for and [row.reported_cached for row in audit(log).requests] == [2304] * 2


@pytest.mark.parametrize("closed", [True, False])
def test_an_abandoned_stream_is_logged_once_with_no_reply(create, log, closed):
    stream = create(stream=True)
    if closed:
        next(iter(stream))
        stream.close()
    del stream
    gc.collect()
    [record] = records(log)
    assert "choices" not in record["response"]


def test_failures_are_logged_without_the_key_that_they_repeat(create, log):
    def unreachable(request):
        raise httpx2.ConnectError(f"No route for {request.headers}")

    with pytest.raises(openai.AuthenticationError):
        create(model="locked")
    http = capture(log, transport=httpx2.MockTransport(unreachable))
    with pytest.raises(anthropic.APIConnectionError):
        anthropic.Anthropic(api_key=KEY, http_client=http, max_retries=0).messages.create(
            **chat()[0], max_tokens=9
        )
    report = audit(log)
    assert [row.failed for row in report.requests] == [True, True] and KEY not in log.read_text(
        encoding="utf-8"
    )
    assert [each.problem for each in report.rejected] == ["The provider said: Wrong key: Bearer [removed]"]


def test_a_cancelled_request_is_logged(log):
    async def cancelled(request):
        raise asyncio.CancelledError

    client = async_capture(log, transport=httpx2.MockTransport(cancelled))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(client.post("http://example.com/v1/chat/completions", json=chat()[0]))
    assert audit(log).requests[0].failed


def test_an_unwritable_log_fails_at_once_and_later_costs_no_reply(create, log, caplog):
    with pytest.raises(LabkitError, match="Cannot write the log"):
        capture(log.parent / "missing" / "log")
    log.unlink()
    log.mkdir()
    assert create().choices[0].message.content == "你好" and "was not logged" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="the modes are POSIX's")
def test_the_log_is_private_and_a_torn_line_spoils_no_other(log):
    capture(log)
    assert log.stat().st_mode & 0o777 == 0o600
    log.write_text('{"request": {"mo')
    log.chmod(0o644)
    capture(log, replies=["ok"]).post("http://example.com/v1/chat/completions", json=chat()[0])
    assert log.stat().st_mode & 0o777 == 0o600 and [row.line for row in audit(log).requests] == [2]


def test_threads_share_a_log(create, log):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: create(user=str(n), metadata={"filler": "字" * 50_000}), range(24)))
    assert sorted(int(record["request"]["user"]) for record in records(log)) == list(range(24))


def test_the_sdks_keep_their_own_timeout(log):
    for sdk in (openai.OpenAI, anthropic.Anthropic):
        assert sdk(api_key=KEY, http_client=capture(log)).timeout == sdk(api_key=KEY).timeout


def compacted():
    log = chat(turns=6)
    log[5]["messages"][2:] = [message("user", "A summary.")]
    return log


@pytest.mark.parametrize(
    ("records", "options", "code"),
    [
        (chat(), [], 0),
        (clocked(chat()), [], 1),
        (clocked(chat()), ["--json"], 1),
        (clocked(chat()), ["--allow", "compaction"], 1),
        (compacted(), [], 1),
        (compacted(), ["--allow", "compaction"], 0),
        (compacted(), ["--allow", "history_changed"], 0),
        ([*chat(), {"event": "start"}], [], 1),
        (chat(model="claude-sonnet-4-6", cache_control={"ttl": "2h"}), [], 1),
        (chat(turns=2, system="Be brief."), [], 0),
        ([logged(body, prompt=2400 + 300 * n, cached=0) for n, body in enumerate(chat())], [], 0),
    ],
)
def test_the_check(records, options, code, log):
    log.write_text(json.dumps(records))
    assert CliRunner().invoke(cli, ["audit", str(log)]).exit_code == 0
    result = CliRunner().invoke(cli, ["audit", str(log), "--check", *options], catch_exceptions=False)
    assert result.exit_code == code


def test_a_misspelt_allowance_is_an_error():
    with pytest.raises(LabkitError, match="Cannot allow 'compact'.*compaction"):
        assert_no_breaks(chat(), allow=["compact"])


@pytest.mark.parametrize("clock_in", ["system", "user"])
def test_the_manuals_recipe(clock_in, tmp_path):
    def run_agent(client, task, now):
        history = [message("user", f"{now()} {task}" if clock_in == "user" else task)]
        for _ in range(3):
            system = f"{now()} {RULES}" if clock_in == "system" else RULES
            asyncio.run(step("chat", client, history, False, system))

    manual = (DATA.parent / "docs" / "audit.md").read_text(encoding="utf-8")
    [recipe] = [
        block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "def test_" in block
    ]
    names = {"run_agent": run_agent}
    exec(recipe, names)
    if clock_in == "system":
        with pytest.raises(AssertionError, match="A date or time changes"):
            names["test_the_prefix_holds"](tmp_path)
    else:
        names["test_the_prefix_holds"](tmp_path)
        assert len(audit(tmp_path).requests) == 3


def test_the_audit_needs_nothing_that_a_browser_lacks():
    work = f"audit({str(DATA / 'sample_log.jsonl')!r})"
    code = (
        f"import sys, threading; from labkit.audit import *; from labkit.views.audit import *; strips({work})"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(threading.active_count(), *sys.modules)"]
    )
    threads, *modules = printed.decode().split()
    heavy = {
        "torch",
        "tokenizers",
        "IPython",
        "ipywidgets",
        "nbformat",
        "openai",
        "anthropic",
        "tqdm",
        "matplotlib",
    }
    assert threads == "1" and heavy.isdisjoint(modules)
