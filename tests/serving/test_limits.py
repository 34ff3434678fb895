"""Past each stated limit comes a clear refusal, in a process that is allowed only 1 GiB."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
CAP_BYTES = 2**30


def capped(code, folder):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))\n"
    # Each thread of a BLAS library reserves memory, which would count against the cap on a large machine.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", limit + code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert "Traceback" not in result.stderr
    return result.stdout + result.stderr


@pytest.fixture
def huge(tmp_path):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.write(b'{"messages": "')
        file.truncate(8 * CAP_BYTES)  # sparse, so it takes no disk
    return tmp_path


AUDIT = "import sys; sys.argv = ['labkit', 'audit', 'huge.txt']; from labkit.cli import main; main()"


def test_a_log_line_without_end(huge):
    assert "Line 1: a record is longer" in capped(AUDIT, huge)


def test_a_log_record_past_the_size_limit(tmp_path):
    (tmp_path / "huge.txt").write_bytes(b'{"messages": "' + b"a" * 100_000_000)
    assert "64,000,000 characters" in capped(AUDIT, tmp_path)


def test_a_log_nested_a_million_deep(tmp_path):
    (tmp_path / "huge.txt").write_text('{"a":' * 1_000_000 + "\n")
    assert "nested" in capped(AUDIT, tmp_path)


def test_a_huge_file_in_the_workspace(huge):
    code = """
from pathlib import Path
from labkit.agent.tools import reading_tools, run_call
from labkit.agent.workspace import Workspace
call = {"function": {"name": "read_file", "arguments": '{"path": "huge.txt"}'}}
print(run_call(reading_tools(Workspace(Path(), Path("state"))), call))"""
    assert "the limit is 1,000,000" in capped(code, huge)


def test_a_request_body_without_end(tmp_path):
    code = """
import os, threading, httpx2
from labkit.serving import client, loopback

def send(url):
    body = (b" " * 2**20 for _ in range(1200))
    print(httpx2.post(url + "/chat/completions", content=body, timeout=60).text, flush=True)
    os._exit(0)

start = lambda server, url: threading.Thread(target=send, args=[url]).start()
loopback.serve(lambda: client.load_server("sim:vllm"), 0, start)"""
    assert "at most 16 MiB" in capped(code, tmp_path)


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_a_prompt_far_past_the_window_is_refused_with_a_true_count(tmp_path, field):
    code = f"""
from labkit import connect
from labkit.errors import LabkitError
try:
    connect("sim:deepseek").ask([{{"role": "assistant", "{field}": "a b " * 3_900_000}}])
except LabkitError as error:
    print(type(error).__name__, error)"""
    assert "ContextOverflow" in (said := capped(code, tmp_path)) and "1000001 or more in the messages" in said
