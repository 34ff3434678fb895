"""One prefix cache is under the engine, the simulator and the audit. How closely do their hits agree?"""

import copy
import json
import runpy
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import connect
from labkit.audit import audit
from labkit.audit.ruler import Ruler
from labkit.paths import DATA
from labkit.serving.rules import PROFILES, profile
from tests.audit.logs import MARKER, RULES, chat, logged, message, prose


def converse(server, system=RULES, edit=False, **options):
    """Five appended turns; with `edit`, the fourth also changes the middle of an earlier message."""
    history, hits = [message("system", system)], []
    for turn in range(5):
        if edit and turn == 3:
            history[3]["content"] = history[3]["content"][:300] + "EDITED" + history[3]["content"][300:]
        history.append(message("user", prose(turn, 120)))
        reply = server.ask(history, **options)
        history.append(reply.message)
        hits.append(reply.usage.cached_tokens)
    return hits


def predictions(log, rules=None):
    return [row.predicted_cached for row in audit(log, rules).requests]


@pytest.mark.parametrize("name", PROFILES)
def test_the_audit_equals_the_simulator_while_history_only_grows(name, tmp_path):
    hits = converse(connect(f"sim:{name}", log=tmp_path / "log"), cache_control=MARKER)
    assert predictions(tmp_path / "log") == hits and all(hits[1:])


@pytest.mark.parametrize("name", PROFILES)
def test_after_an_edit_inside_a_message_it_is_an_estimate(name, tmp_path):
    hits = converse(connect(f"sim:{name}", log=tmp_path / "log"), edit=True, cache_control=MARKER)
    predicted = predictions(tmp_path / "log")
    assert predicted[3] == pytest.approx(hits[3], abs=max(10, profile(name).step_tokens))
    assert predicted[:3] + predicted[4:] == hits[:3] + hits[4:]


@pytest.mark.parametrize("block_tokens", [1, 16])
def test_engine_simulator_and_audit_agree(block_tokens, tmp_path):
    def ask_all(server):
        # Replies are left out: the toy's are random tokens, which do not survive being turned into text.
        bodies = chat(turns=3, system=prose("short", 200))
        return [server.ask(b["messages"], max_tokens=1).usage.cached_tokens for b in [*bodies, bodies[-1]]]

    engine = connect("toy", log=tmp_path / "log", block_tokens=block_tokens)
    rules = profile("vllm").change(step_tokens=block_tokens)
    measured = ask_all(engine)
    assert measured == ask_all(connect(rules)) == predictions(tmp_path / "log", rules)
    assert 0 == measured[0] < measured[1] < measured[2] < measured[3]


@given(st.integers(0, 10), st.integers(0, 250), st.integers(0, 250))
def test_a_prediction_never_sees_its_own_or_later_cache_counts(index, read, written):
    log = [json.loads(line) for line in (DATA / "sample_log.jsonl").read_text(encoding="utf-8").splitlines()]
    altered = copy.deepcopy(log)
    for record in altered[index:]:
        record["response"]["usage"]["prompt_tokens_details"] = {
            "cached_tokens": read,
            "cache_write_tokens": written,
        }
    assert predictions(altered)[: index + 1] == predictions(log)[: index + 1]


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 100)), min_size=1))
def test_a_ruler_keeps_its_newest_count_and_never_falls(pins):
    ruler = Ruler()
    for position, tokens in pins:
        ruler.pin(position, tokens)
    counts = [ruler(position) for position in range(ruler.positions[-1] + 1)]
    assert counts == sorted(counts) and counts[0] == 0 and counts[position] == tokens


def test_the_sample_log_is_what_its_script_makes(tmp_path):
    runpy.run_path(str(DATA / "make_sample_log.py"))["make"](tmp_path / "log")
    made, shipped = (
        path.read_text(encoding="utf-8") for path in (tmp_path / "log", DATA / "sample_log.jsonl")
    )
    assert made == shipped
    report = audit(tmp_path / "log")
    assert [found.cause for found in report.breaks] == [
        "system_changed",
        "expired",
        "system_changed",
        "history_changed",
    ]
    assert all(row.predicted_cached == row.reported_cached for row in report.requests)


def test_the_accuracy_script_counts_what_the_manual_says(tmp_path):
    bodies = chat(turns=3)  # the first is left out, and so is one with a server-side tool
    bodies[2]["tools"] = [{"type": "web_search"}]
    log = [logged(body, prompt=2400 + 300 * n, cached=2304, completion=60) for n, body in enumerate(bodies)]
    trace = [{"hash_ids": ids, "input_length": 1024} for ids in ([1, 2], [3, 4], [1, 2], [3, 4], [5, 6])]
    for folder, records in {"openai": log, "traces": trace}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "log.jsonl").write_text(json.dumps(records, indent=1), encoding="utf-8")
    script = DATA.parent / "benchmarks" / "recorded_usage.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path], text=True)
    rows = [line.split() for line in printed.splitlines()]
    assert ["all", "1", "1", "0", "1", "0"] in rows
    assert ["no", "limit", "5", "1,024", "40.0%", "40.0%"] in rows
