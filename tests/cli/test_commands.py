import json
import os
import socket
import subprocess
import sys

import pytest

from labkit.cli import examination


@pytest.fixture
def labkit(tmp_path):
    """Runs the command in an empty folder, with no model on disk and no network."""

    def run(*arguments, **variables):
        offline = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "1",
            "JUPYTER_DATA_DIR": str(tmp_path),
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LLM_")}
        command = [sys.executable, "-m", "labkit", *arguments]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=inherited | offline | variables,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_with_no_network_the_demo_says_so_and_uses_the_toy(labkit, closed_port):
    result = labkit("demo", "--json", HF_HUB_OFFLINE="0", HF_ENDPOINT=f"http://127.0.0.1:{closed_port}")
    report = json.loads(result.stdout)
    assert f"from http://127.0.0.1:{closed_port}" in result.stderr and "toy" in report["evidence"]
    first, last = report["variable_first"], report["variable_last"]
    assert first["cached_tokens"] <= 0.02 * first["prompt_tokens"]
    assert last["cached_tokens"] >= 0.97 * last["prompt_tokens"]
    assert "ttft_seconds" in first


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["serve", "--model", "sim:nobody"], "Choose from vllm"),
        (["demo", "--model", "./no/such/folder"], "neither a folder nor"),
        (["demo", "--model", "."], "config.json"),
        (["fetch"], "HF_ENDPOINT"),
        (["record", "nothing"], "No recording"),
    ],
)
def test_a_mistake_gets_its_cause(labkit, arguments, cause):
    result = labkit(*arguments)
    assert result.returncode == 1 and cause in result.stderr


def test_doctor_passes_without_a_model_and_names_the_fix_for_a_dead_endpoint(labkit, closed_port):
    healthy = labkit("doctor")
    assert healthy.returncode == 0 and "fix: labkit fetch" in healthy.stdout
    broken = labkit("doctor", LLM_BASE_URL=f"http://127.0.0.1:{closed_port}/v1", LLM_MODEL="m")
    assert broken.returncode == 1 and "FAIL endpoint" in broken.stdout


def test_doctor_passes_with_no_torch(monkeypatch):
    monkeypatch.setattr(examination, "has_torch", lambda: False)
    monkeypatch.setattr(examination, "CHECKS", {"torch": examination.CHECKS["torch"]})
    [finding] = examination.examine()
    assert not finding.required and "recordings" in finding.detail


def test_help_imports_nothing_heavy():
    code = "import sys, labkit.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "openai", "pydantic", "torch"} & set(modules)
