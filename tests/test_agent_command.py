import json
import re
import stat
import sys

import pytest
from click.testing import CliRunner

from labkit.agent import console
from labkit.agent.sample import copy_project, wrong_prices
from labkit.cli import cli
from labkit.serving.client import ContextOverflow

FIX = "Fix the bay letter prices"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return copy_project(tmp_path / "商店 shop")


def labkit(*arguments, root, typed=""):
    return CliRunner().invoke(cli, [*arguments, "--workspace", str(root)], input=typed)


def run_name(result):
    return re.search(r"--resume (\S+)", result.output)[1]


def test_each_call_is_confirmed_with_its_diff_and_a_run_can_be_undone(shop):
    before = (shop / "shop/bay.py").read_bytes()
    result = labkit("agent", FIX, root=shop, typed="y\n" * 4)
    assert result.exit_code == 0 and "not a model" in result.output
    assert result.output.count("Allow?") == 4 and result.output.count("[prompt ") == 5
    assert re.search(r"^-bay_letter\w+ = \d+\n\+bay_letter", result.output, re.MULTILINE)
    assert len(wrong_prices(shop)) == 23

    state = shop.parent / ".labkit/runs" / run_name(result)
    assert sys.platform == "win32" or stat.S_IMODE(state.stat().st_mode) == 0o700
    assert "restored shop/bay.py" in labkit("undo", run_name(result), root=shop).output
    assert (shop / "shop/bay.py").read_bytes() == before


@pytest.mark.parametrize("typed", ["", "\n" * 9, "y\ny\ny\nn\n"], ids=["no terminal", "enter", "no"])
def test_nothing_changes_without_a_yes(shop, typed):
    labkit("agent", FIX, root=shop, typed=typed)
    assert len(wrong_prices(shop)) == 24


def test_ctrl_c_keeps_the_conversation_for_a_follow_up(shop, monkeypatch):
    def interrupt_at_the_edit(description):
        if description.startswith("edit_file"):
            raise KeyboardInterrupt
        return True

    monkeypatch.setattr(console, "confirm", interrupt_at_the_edit)
    interrupted = labkit("agent", FIX, root=shop)
    assert interrupted.exit_code == 1 and len(wrong_prices(shop)) == 24
    resumed = labkit("agent", FIX, "--yes", "--resume", run_name(interrupted), root=shop)
    assert len(wrong_prices(shop)) == 23 and "read_file" not in resumed.output


def test_the_whole_task_overflows_and_then_passes_with_compaction(shop):
    options = ["agent", "Make the checks pass", "--yes", "--window", "24000"]
    assert isinstance(labkit(*options, root=shop).exception, ContextOverflow)
    check = f'"{sys.executable}" check.py'
    assert labkit(*options, "--compact", "--check", check, root=shop).exit_code == 0
    assert wrong_prices(shop) == {}


def test_a_constraint_survives_compactions_in_a_resumed_run(shop):
    rule, options = "Quote OPS-123 in every change.", ["--yes", "--window", "12000", "--compact"]
    name = run_name(labkit("agent", FIX, *options, root=shop))
    for task in (f"{rule} Fix the letter prices.", "Fix the parcel prices."):
        assert labkit("agent", task, *options, "--resume", name, root=shop).exit_code == 0
    assert sum(file.read_text().count("OPS-123") for file in shop.glob("shop/*.py")) == 23


def test_the_stand_in_declines_other_work_and_the_log_holds_the_request(shop, tmp_path):
    result = labkit("agent", "写一首诗", "--log", str(tmp_path / "log.jsonl"), root=shop)
    assert "--model live" in result.output
    assert (
        json.loads((tmp_path / "log.jsonl").read_bytes())["request"]["messages"][-1]["content"] == "写一首诗"
    )


def test_a_live_model_gets_its_reasoning_back_and_survives_a_bad_call(shop, provider):
    call = {"index": 0, "id": "a", "function": {"name": "read_file", "arguments": "{oops"}}
    provider.reply = [
        {
            "choices": [
                {"delta": {"reasoning_content": "hm", "tool_calls": [call]}, "finish_reason": "tool_calls"}
            ]
        }
    ]
    log = shop.parent / "log.jsonl"
    result = labkit("agent", FIX, "--model", "live", "--max-steps", "2", "--log", str(log), root=shop)
    assert "2 steps" in str(result.exception) and result.output.count("live: sending about") == 2
    *_, asked, answered = json.loads(log.read_bytes().splitlines()[1])["request"]["messages"]
    assert asked["reasoning_content"] == "hm" and "valid JSON" in answered["content"]


def test_a_diff_cannot_hide_lines_with_escape_codes():
    assert console.printable("a\x1b[2K\rb\u202e中\n") == "a\\x1b[2K\\rb\\u202e中\n"
