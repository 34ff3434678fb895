import gc
import json
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.audit import audit, reader, sections
from labkit.errors import LabkitError
from labkit.paths import DATA
from labkit.views.audit import strips, summary
from tests.audit.logs import chat, clocked, interleave, message, tool

SAMPLE = DATA / "sample_log.jsonl"
LINES = SAMPLE.read_text(encoding="utf-8").splitlines()
RECORDS = [json.loads(line) for line in LINES]

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["type", "text", "role", "content", "ttl", "function"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


def results(report):
    return [
        (r.prompt_tokens, r.reported_cached, r.predicted_cached, r.cause, r.where) for r in report.requests
    ]


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(text, encoding="utf-8"):
        path = tmp_path_factory.getbasetemp() / "日志.jsonl"
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save


FORMS = {
    "bom and crlf": "\ufeff" + "\r\n".join(LINES),
    "blank lines": "\n \n\n".join(["", *LINES, ""]),
    "joined files": "\n\ufeff".join(LINES),
    "no newlines": "".join(LINES),
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=4),
    "pretty objects": "\n".join(json.dumps(record, indent="\t") for record in RECORDS),
    "bodies as strings": "\n".join(json.dumps(r | {"request": json.dumps(r["request"])}) for r in RECORDS),
    "nested bodies": "\n".join(
        json.dumps(r | {"request": {"body": r["request"]}, "response": {"body": r["response"]}})
        for r in RECORDS
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk", [7, 2**20])
def test_every_form_of_a_log_gives_the_same_result(form, chunk, save, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_CHARACTERS", chunk)
    report = audit(save(FORMS[form]))
    assert results(report) == results(audit(RECORDS)) and not report.skipped


@pytest.mark.parametrize("wrapper", ["body", "params"])
def test_batch_files(wrapper):
    assert results(audit([{"custom_id": "1", wrapper: body} for body in chat()])) == results(audit(chat()))


@pytest.mark.parametrize(
    "broken",
    [
        LINES[0][:900].encode(),
        b'{"request": {"messages": [',
        b'{"request": "\xe4\xb8',
        b"INFO starting {up}",
        b"42",
        b"[INFO] starting",
        b'{"event": "start"}',
        b'{"model": "m", "messages": [7]}',
        b'{"model": "text-embedding-3-small", "input": "hello"}',
        b'{"a":' * 100_000,
        b'{"a": ' + b"9" * 5000 + b"}",
    ],
    ids=lambda broken: repr(broken[:20]),
)
@pytest.mark.parametrize("place", [0, 3, len(LINES)])
def test_a_broken_line_is_named_and_the_rest_audited(broken, place, save):
    lines = [line.encode() for line in LINES]
    report = audit(save(b"\n".join([*lines[:place], broken, *lines[place:]])))
    assert [skipped["line"] for skipped in report.skipped] == [place + 1]
    assert results(report) == results(audit(RECORDS))
    assert f"Skipped line {place + 1}:" in summary(report)


@pytest.mark.parametrize("form", ["array", "pretty array"])
def test_a_heading_above_an_array_loses_nothing(form, save):
    report = audit(save(f"// exported on Monday\n{FORMS[form]}"))
    assert results(report) == results(audit(RECORDS)) and [s["line"] for s in report.skipped] == [1]


def test_unreadable_counts_are_estimated_with_a_note():
    report = audit([RECORDS[0] | {"response": {"usage": {"prompt_tokens": "n/a"}}}])
    assert report.requests[0].estimated and "`usage`" in report.notes[0]


def test_a_broken_item_of_a_pretty_array_loses_only_itself(save):
    text = json.dumps(RECORDS, indent=2).replace('"Give this chat', "Give this chat")
    report = audit(save(text))
    assert len(report.skipped) == 1 and results(report) == results(audit([RECORDS[0], *RECORDS[2:]]))


@given(
    st.lists(st.dictionaries(st.text(max_size=3), JSON, max_size=3), max_size=5),
    st.sampled_from([None, 1]),
    st.integers(1, 200),
)
def test_records_survive_any_cut_between_chunks(save, records, indent, chunk):
    texts = [json.dumps(record, indent=indent) for record in records]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "CHUNK_CHARACTERS", chunk)
        read = list(reader.read_log(save("\n".join(texts)), reader.Remarks()))
    assert [json.dumps(record, indent=indent) for _, record in read] == texts
    assert [place.line for place, _ in read] == [
        1 + sum(t.count("\n") + 1 for t in texts[:n]) for n in range(len(texts))
    ]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.data())
def test_any_value_anywhere_is_audited_or_named(data):
    log = json.loads(
        json.dumps([RECORDS[0], RECORDS[3] | {"request": RECORDS[3]["request"] | {"tools": [tool("a")]}}])
    )
    for _ in range(3):
        holder, key = data.draw(st.sampled_from(list(places(log[1]))))
        holder[key] = data.draw(JSON)
    report = audit(log)
    assert len(report.requests) + len(report.skipped) == 2
    assert all(0 <= row.predicted_cached <= row.prompt_tokens for row in report.requests)
    json.dumps(report.to_json(), allow_nan=False), summary(report).encode(), strips(report)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "no request bodies"),
        (json.dumps([message("user", "Hi"), message("assistant", "Hello")]), "transcript"),
        (json.dumps({"type": "assistant", "message": {"model": "claude", "content": []}}), "transcript"),
        (json.dumps({"messages": [message("user", "Hi"), message("assistant", "Hello")]}), "transcript"),
        (LINES[0].encode("utf-16"), "UTF-16"),
        (LINES[0].encode("utf-16-be"), "UTF-16"),
        (b"{oops\n" * 2000, "More than 1,000 lines"),
        (b"[" * 10**6, "no request bodies"),
    ],
    ids=range(8),
)
def test_what_is_not_a_log_is_refused_with_the_reason(content, reason, save):
    with pytest.raises(LabkitError, match=reason):
        audit(save(content))


def test_an_overlong_record_is_refused_by_line(save, monkeypatch):
    monkeypatch.setattr(reader, "MOST_CHARACTERS", 10**6)
    with pytest.raises(LabkitError, match="Line 2: a record is longer than 1,000,000"):
        audit(save(LINES[0] + '\n{"input": "' + "a" * 5 * 10**6 + '"}'))


def test_a_large_array_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_CHARACTERS", 2**16)
    monkeypatch.setattr(sections, "TEXT_IN_MEMORY_BYTES", 2**16)
    log = tmp_path / "large.json"
    chats = [chat(name, turns=40) if name % 2 == 0 else clocked(chat(name, turns=40)) for name in range(8)]
    log.write_text(json.dumps(interleave(*chats)), encoding="utf-8")
    audit(SAMPLE)  # the price list loads once
    tracemalloc.start()
    report = audit(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < log.stat().st_size / 3
    assert [row.cause for row in report.requests[8:]] == ["intact", "system_changed"] * (
        len(report.requests) // 2 - 4
    )
    assert "Now: 09:" in report.breaks[0].difference.before


def test_a_prompts_text_stays_text():
    log = chat(turns=2)
    log[1]["messages"][0]["content"] = "\x1b[2J\u202e\ud800<script>中文" + log[1]["messages"][0]["content"]
    assert "now: »\\x1b[2J\\u202e\\ud800<script>中文" in summary(audit(log))


def test_the_command(save):
    def run(*arguments):
        command = [sys.executable, "-m", "labkit", "audit", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")

    rows = json.loads(run(SAMPLE, "--json").stdout)["requests"]
    assert {"prompt_tokens", "reported_cached", "predicted_cached", "where", "cause"} <= set(rows[0])
    assert [(row["cause"], row["where"]) for row in rows[6:8]] == [
        ("system_changed", "messages[0]"),
        ("history_changed", "messages[3]"),
    ]
    assert "simulated: deepseek rules" in run(SAMPLE, "--profile", "deepseek").stdout
    refused = run(save("[]"))
    assert refused.returncode == 1 and refused.stderr.startswith("Error: The log holds no request bodies")


def test_the_garbage_collector_is_left_on_even_after_an_error():
    with pytest.raises(LabkitError):
        audit([])
    assert gc.isenabled()
