"""No work is lost: not to a signal, a second agent or an undo."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner

from labkit.cli import cli
from labkit.cli.session import runs
from tests.rigs.streams import calls, says

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and owners")


@pytest.fixture
def root(home):
    (home / "project/empty").mkdir(parents=True)
    (home / "project/a.txt").write_text("original")
    return home / "project"


@pytest.fixture
def write(root, provider):
    """One turn that writes one file. Returns the run's name."""

    def write(path, content, *options):
        provider.script = [calls("write_file", path=path, content=content), says("Done")]
        result = labkit("agent", "Write", "--model", "live", "--yes", *options, root=root)
        assert result.exit_code == 0
        return re.search(r"--resume (\S+)", result.output)[1]

    return write


def labkit(*arguments, root, typed=""):
    return CliRunner().invoke(cli, [*arguments, "--workspace", str(root)], input=typed)


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@posix_only
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGKILL"])
def test_a_killed_run_has_a_name_keeps_its_task_and_leaves_no_check_behind(root, provider, name):
    provider.script = [calls("write_file", path="a.txt", content="new"), says("Done")]
    command = [sys.executable, "-m", "labkit", "agent", "Never touch b.txt", "--model", "live", "--yes"]
    command += ["--workspace", root, "--check", "sleep 60 & echo $! >pid.new; mv pid.new pid; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as agent:
        run = re.search(r"--resume (\S+)", agent.stdout.readline())[1]
        assert eventually((root / "pid").exists)
        check = psutil.Process(int((root / "pid").read_text()))
        os.killpg(agent.pid, getattr(signal, name))
    assert eventually(lambda: not check.is_running() or check.status() == psutil.STATUS_ZOMBIE)

    assert labkit("agent", "Go on", "--model", "live", "--resume", run, root=root).exit_code == 0
    _, task, asked, interrupted, _ = provider.bodies[-1]["messages"]
    assert (
        task["content"] == "Never touch b.txt"
        and asked["tool_calls"]
        and "interrupted" in interrupted["content"]
    )
    assert labkit("undo", run, root=root).exit_code == 0 and (root / "a.txt").read_text() == "original"


def test_an_edit_between_two_turns_can_be_had_back(root, write):
    run = write("a.txt", "first")
    (root / "a.txt").write_text("mine")
    write("a.txt", "second", "--resume", run)
    assert labkit("undo", run, "--list", root=root).output.split() == [
        "1",
        "changed",
        "a.txt",
        "2",
        "changed",
        "a.txt",
    ]
    refused = labkit("undo", run, root=root, typed="\n")
    assert refused.exit_code == 1 and "--from 2" in refused.output
    assert labkit("undo", run, "--from", "2", root=root).exit_code == 0
    assert (root / "a.txt").read_text() == "mine"


@pytest.mark.parametrize("path", ["a.txt", "new.txt"])
@pytest.mark.parametrize("typed", ["", "\n", "n\n"])
def test_undo_asks_before_it_overwrites_a_later_edit(root, write, path, typed):
    run = write(path, "the agent's")
    (root / path).write_text("mine")
    assert labkit("undo", run, root=root, typed=typed).exit_code == 1 and (root / path).read_text() == "mine"
    undoing = re.search(r"kept as run (\S+)\.", labkit("undo", run, root=root, typed="y\n").output)[1]
    assert [file.read_text() for file in root.glob("*.txt")] == ["original"]
    assert labkit("undo", undoing, root=root).exit_code == 0 and (root / path).read_text() == "mine"


def test_one_run_has_one_user_at_a_time(root, write):
    run = write("a.txt", "first")
    with runs.earlier_run(run, root):
        for command in (["agent", "More", "--resume", run], ["undo", run]):
            assert "Another labkit" in str(labkit(*command, root=root).exception)


def test_undo_follows_a_renamed_project_and_removes_only_the_folders_that_the_run_made(root, write):
    run = write("empty/new/b.txt", "b")
    (root.parent / "other").mkdir()
    assert "worked in" in str(labkit("undo", run, root=root.parent / "other").exception)
    renamed = root.rename(root.with_name("renamed"))
    root.mkdir()
    assert labkit("undo", run, root=renamed).exit_code == 0
    assert sorted(path.name for path in renamed.rglob("*")) == ["a.txt", "empty"]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away")
def test_a_file_keeps_its_owner(root, write):
    os.chown(root / "a.txt", 1234, 5678)
    run = write("a.txt", "new")
    assert ((root / "a.txt").stat().st_uid, (root / "a.txt").stat().st_gid) == (1234, 5678)
    labkit("undo", run, root=root)
    assert (root / "a.txt").stat().st_uid == 1234


def test_a_run_of_the_first_release_resumes_and_undoes(root, home, provider):
    broken = {"id": "1", "type": "function", "function": {"name": "grep", "arguments": "{oops"}}
    messages = [
        {"role": "user", "content": "The task"},
        {"role": "user", "name": "context", "content": "# Index of the earlier work"},
        {"role": "assistant", "content": "", "tool_calls": [broken]},
        {
            "role": "tool",
            "tool_call_id": "1",
            "content": "Error: The arguments must be one valid JSON object.",
        },
    ]
    files = {
        "run.json": json.dumps({"workspace": str(root), "messages": messages}),
        "backups/1/a.txt": "before the run",
        "created/2/made.txt": "",
        "index.json": json.dumps({"said": ["Quote OPS-1."], "done": []}),
        "notes/2027-01-02.md": "## note 1, 09:30, user\nQuote OPS-1.\n\n",
    }
    (root / "made.txt").write_text("made by the run")
    for name, text in files.items():
        (home / ".labkit/runs/old" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / ".labkit/runs/old" / name).write_text(text)

    provider.script = [
        calls("search_notes", text="OPS"),
        calls("write_file", path="a.txt", content="x"),
        says("Done"),
    ]
    options = ["--model", "live", "--yes", "--resume", "old", "--compact", "--window", "9000"]
    assert labkit("agent", "More", *options, root=root).exit_code == 0
    sent = json.dumps(provider.bodies[-1]["messages"])
    assert (
        "Index of" in sent
        and "note 1: Quote OPS-1." in sent
        and "oops" not in sent
        and '"context"' not in sent
    )
    assert labkit("undo", "old", root=root).exit_code == 0
    assert [file.read_text() for file in root.glob("*.txt")] == ["before the run"]
