import json
import re
import stat
import sys

import pytest
from click.testing import CliRunner

from labkit import count_tokens
from labkit.cli import cli
from labkit.cli.session import console
from labkit.course.shop.project import copy_project, wrong_prices
from labkit.errors import ContextOverflow
from tests.rigs.streams import call, calls, delta, says

FIX = "Fix the bay letter prices"


@pytest.fixture
def shop(home):
    return copy_project(home / "商店 shop")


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


def live(*options, root):
    return labkit("agent", "Work", "--model", "live", "--yes", *options, root=root)


@pytest.mark.parametrize(
    "stream, said",
    [
        (says("Half an ans", "length"), "cut short (finish_reason: length).\nHalf an ans"),
        (says("", "content_filter"), "content_filter"),
        (says(" "), "empty"),
        ([delta("stop", refusal="I will not")], "I will not"),
        ([delta("length", tool_calls=[call("delete_file", {"path": "README.md"})])], "cut short"),
        (calls("answer", text=""), "The answer is empty"),
    ],
)
def test_a_reply_that_is_not_whole_is_a_failure_and_the_run_can_go_on(shop, provider, stream, said):
    provider.script = [stream]
    result = live(root=shop)
    assert result.exit_code == 1 and said in str(result.exception) and (shop / "README.md").exists()
    provider.script = [says("Done")]
    assert live("--resume", run_name(result), root=shop).exit_code == 0
    assert all(m["content"].strip() or m["tool_calls"] for m in provider.bodies[-1]["messages"])


@pytest.mark.parametrize("broken", [call("read_file", "{oops"), call("read file!", "[]")])
def test_broken_calls_are_shown_soon_stop_the_turn_and_are_not_sent_back(shop, provider, broken):
    provider.script = [[delta("tool_calls", tool_calls=[broken])]]
    result = live(root=shop)
    assert "4 steps in a row failed" in str(result.exception)
    assert len(provider.bodies) == result.output.count("  Error: ") == 4
    function = provider.bodies[-1]["messages"][-2]["tool_calls"][0]["function"]
    assert function["arguments"] == "{}" and function["name"] in ("read_file", "unknown")


def test_the_terminal_shows_all_that_a_live_model_is_sent(shop, provider):
    provider.script = [calls("grep", pattern="bay_letter_mini"), says("Done")]
    shown = live(root=shop).output
    for message in provider.bodies[-1]["messages"][::3]:
        assert all(line in shown for line in message["content"].split("\n"))
    assert provider.bodies[-1]["messages"][3]["content"].count("\n") == 29


@pytest.mark.parametrize("window", ["4000", "24000"])
def test_long_reads_do_not_stop_a_compacting_run(shop, provider, window):
    reads = [
        call("read_file", {"path": "tariff.txt", "start_line": n}, index=n, id=f"c{n}") for n in range(6)
    ]
    provider.script = [[delta("tool_calls", tool_calls=reads)], says("Done")]
    assert live("--compact", "--window", window, root=shop).exit_code == 0
    assert count_tokens(provider.bodies[-1]["messages"], provider.bodies[-1]["tools"]) < 0.75 * int(window)


def test_a_diff_cannot_hide_lines_with_escape_codes():
    assert console.printable("a\x1b[2K\rb\u202e中\n") == "a\\x1b[2K\\rb\\u202e中\n"
