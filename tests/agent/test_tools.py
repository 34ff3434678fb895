import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.agent import file_tools
from labkit.agent.tools import coding_tools, confirmed, reading_tools, run_call
from labkit.agent.workspace import MAX_FILE_BYTES, Workspace
from labkit.cli.session.check import shell_check
from labkit.cli.session.taking_back import take_back

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes or process groups")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "outside.txt").write_bytes(b"SECRET outside\n")
    for name, content in {
        "src/app.py": b"one\ntwo\nthree\n",
        ".env": b"SECRET=1\n",
        ".git/config": b"SECRET\n",
        "deploy/site.pem": b"SECRET\n",
    }.items():
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).write_bytes(content)
    return Workspace(tmp_path / "work", tmp_path / "state")


def call(tools, name, **arguments):
    tools = coding_tools(tools) if isinstance(tools, Workspace) else tools
    return run_call(tools, {"function": {"name": name, "arguments": json.dumps(arguments)}})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_every_tool_refuses(workspace, path):
    before = contents(workspace.root.parent)
    for result in (
        call(workspace, "list_dir", path=path),
        call(workspace, "read_file", path=path),
        call(workspace, "grep", pattern="S", path=path),
        call(workspace, "write_file", path=path, content="x"),
        call(workspace, "edit_file", path=path, old="SECRET", new="x"),
        call(workspace, "delete_file", path=path),
    ):
        assert result.startswith("Error: ") and len(result) < 300
    assert contents(workspace.root.parent) == before
    assert call(workspace, "grep", pattern="SECRET").startswith("No matches.")


def python(code):
    return f'"{sys.executable}" -c "{code}"'


def test_the_results_have_these_forms(workspace):
    assert [tool.name for tool in reading_tools(workspace)] == ["list_dir", "grep", "read_file", "answer"]
    assert call(workspace, "list_dir") == "deploy/\nsrc/"
    assert call(workspace, "list_dir", path="deploy") == "The folder is empty."
    assert call(workspace, "grep", pattern="^t") == "src/app.py:2: two\nsrc/app.py:3: three"
    ranged = call(workspace, "read_file", path=".\\src\\app.py", start_line=2, end_line=99)
    assert ranged == "src/app.py, lines 2-3 of 3:\ntwo\nthree"
    assert "has lines 1-3" in call(workspace, "read_file", path="src/app.py", start_line=4)
    assert call(workspace, "write_file", path="文档/说明.md", content="你好\n") == "Wrote 文档/说明.md."
    assert call(workspace, "grep", pattern="你.") == "文档/说明.md:1: 你好"


def test_a_long_file_comes_in_pages_and_a_long_search_is_cut(workspace):
    workspace.write("long.txt", "line\n" * 3000)
    first = call(workspace, "read_file", path="long.txt")
    assert first.startswith("long.txt, lines 1-2400 of 3000") and "Read on with start_line=2401" in first
    assert call(workspace, "read_file", path="long.txt", start_line=2401).count("\nline") == 600
    workspace.write("wide.txt", "x" * 500_000)
    assert len(call(workspace, "read_file", path="wide.txt")) < 12_100
    assert call(workspace, "grep", pattern="line").endswith(":200: line\n(Only the first 200 are shown.)")


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "src/../../outside.txt", "..\\outside.txt", "../work2/a", "../state/a"),
        *("C:\\outside.txt", "C:outside.txt", "\\\\server\\share\\a", "NUL", "src/com1.txt", "a\0b"),
        *(".env", ".ENV", ".env.local", ".env.", ".env ", ".env::$DATA", "src/../.env", "deploy/site.pem"),
        *(".git", ".git/config", ".GIT/hooks/pre-commit", ".g\u200cit/config", "src/.git/config", "x" * 5000),
    ],
    ids=lambda path: ascii(path[:30]),
)
def test_no_tool_reaches_outside_or_a_secret(workspace, path):
    assert_every_tool_refuses(workspace, path)


def test_no_tool_takes_an_absolute_path(workspace):
    assert_every_tool_refuses(workspace, str(workspace.root.parent / "outside.txt"))


@posix_only
@pytest.mark.parametrize("target", ["../outside.txt", "../absent.txt", "..", ".env", ".git", "link"])
def test_no_tool_follows_a_link_outside_or_to_a_secret(workspace, target):
    (workspace.root / "link").symlink_to(target)
    assert_every_tool_refuses(workspace, "link")
    assert_every_tool_refuses(workspace, "link/outside.txt")


@posix_only
def test_a_link_loop_does_not_hide_a_later_link(workspace):
    (workspace.root / "loop").symlink_to("loop")
    (workspace.root / "out").symlink_to("../outside.txt")
    assert_every_tool_refuses(workspace, "loop/../out")


@posix_only
def test_hard_links_and_pipes_are_refused(workspace):
    os.link(workspace.root.parent / "outside.txt", workspace.root / "twin")
    os.mkfifo(workspace.root / "pipe")
    assert_every_tool_refuses(workspace, "twin")
    assert_every_tool_refuses(workspace, "pipe")


@posix_only
def test_a_link_inside_is_edited_through_and_never_deleted(workspace):
    (workspace.root / "link").symlink_to("src/app.py")
    assert call(workspace, "edit_file", path="link", old="one", new="1") == "Edited link."
    assert "links are left alone" in call(workspace, "delete_file", path="link")
    assert (workspace.root / "link").is_symlink() and workspace.read("src/app.py") == "1\ntwo\nthree\n"


@posix_only
def test_a_name_that_is_not_unicode_is_left_out(workspace):
    try:
        (workspace.root / "caf\udce9.txt").write_bytes(b"text")
    except OSError:
        pytest.skip("this file system takes Unicode names only")
    assert list(workspace.files()) == ["src/app.py"]


def test_a_state_folder_inside_the_workspace_is_private(workspace):
    inside = Workspace(workspace.root, workspace.root / "run")
    (inside.state / "notes.md").write_bytes(b"SECRET")
    assert_every_tool_refuses(inside, "run/notes.md")
    assert "run" not in call(inside, "list_dir")


@pytest.mark.parametrize(
    "content",
    [
        b"SECRET\0",
        "SECRET".encode("utf-16"),
        b"SECRET\xe9",
        "SECRET 中文".encode("gbk"),
        b"SECRET" * MAX_FILE_BYTES,
    ],
    ids=["binary", "utf-16", "latin-1", "gbk", "huge"],
)
def test_binary_and_huge_files_give_a_short_error(workspace, content):
    (workspace.root / "blob").write_bytes(content)
    assert_every_tool_refuses(workspace, "blob")
    assert call(workspace, "grep", pattern="two").endswith("too large or unreadable: blob.)")


def test_a_pattern_that_would_hang_a_backtracking_engine_returns(workspace):
    workspace.write("a.txt", "a" * 5000 + "!")
    assert call(workspace, "grep", pattern="^(a+)+$") == "No matches."
    for pattern in ("a(", "((a{999}){999}){999}", "(?<=a)b", "\ud800"):
        assert call(workspace, "grep", pattern=pattern).startswith("Error: ")


def test_a_byte_order_mark_and_crlf_survive_changes(workspace):
    file = workspace.root / "win.txt"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    assert call(workspace, "grep", pattern="^one$", path="win.txt") == "win.txt:1: one"
    call(workspace, "edit_file", path="win.txt", old="one\ntwo", new="1\n1.5\n2")
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n1.5\r\n2\r\nthree\r\n"
    call(workspace, "write_file", path="win.txt", content="a\nb\n")
    assert file.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"


MIXED = st.lists(st.sampled_from(["a", "\n", "\r\n", "字"])).map("".join)


@given(MIXED, st.sampled_from(["X", "\nX", "X\n", "\r\nX\r\nY\r\n"]), MIXED)
def test_an_edit_changes_no_other_byte(before, old, after):
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder), Path(folder, "state"))
        workspace.write("a", before + old + after)
        file_tools.edit_file(workspace, "a", old.replace("\r\n", "\n"), "Z")
        assert workspace.read("a") == before + "Z" + after


def test_an_edit_must_name_one_place(workspace):
    for old, reason in (("t", "more than once"), ("four", "is not in"), ("", "is empty")):
        assert reason in call(workspace, "edit_file", path="src/app.py", old=old, new="x")


@pytest.mark.parametrize("interrupted_write", [1, 2])
def test_an_interrupted_change_leaves_the_file_whole(workspace, monkeypatch, interrupted_write):
    before, replace, writes = contents(workspace.root), os.replace, []

    def interrupt(source, target):
        writes.append(target)
        if len(writes) == interrupted_write:
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        call(workspace, "write_file", path="src/app.py", content="new")
    assert contents(workspace.root) == before


def test_a_run_can_be_undone_and_so_can_the_undoing(workspace, tmp_path):
    app = workspace.root / "src/app.py"
    app.chmod(0o755)
    before, mode = contents(workspace.root), app.stat().st_mode
    call(workspace, "edit_file", path="src/app.py", old="one", new="1")
    assert app.stat().st_mode == mode
    call(workspace, "delete_file", path="src/app.py")
    call(workspace, "write_file", path="src/app.py/now/a_folder.txt", content="x")
    (app / "now/a_folder.txt").write_bytes(b"the user's own later edit")
    after = contents(workspace.root)

    undoing = Workspace(workspace.root, tmp_path / "undoing")
    take_back(workspace.backups.changes(), undoing)
    assert contents(workspace.root) == before and app.stat().st_mode == mode
    take_back(undoing.backups.changes(), Workspace(workspace.root, tmp_path / "redoing"))
    assert contents(workspace.root) == after


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(exclude_categories=()), max_size=6),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)
NAMES = st.sampled_from(["list_dir", "grep", "read_file", "answer", "write_file", "edit_file", "nothing"])
KEYS = st.sampled_from(["path", "pattern", "start_line", "text", "content", "old", "new", "workspace"])


@given(NAMES | JSON, st.dictionaries(KEYS, JSON, max_size=3).map(json.dumps) | JSON)
def test_no_call_raises_or_shows_where_the_workspace_is(name, arguments):
    with TemporaryDirectory() as folder:
        tools = coding_tools(Workspace(Path(folder), Path(folder, "state")))
        assert folder not in run_call(tools, {"function": {"name": name, "arguments": arguments}})


def test_a_malformed_call_is_told_what_is_wrong(workspace):
    assert run_call(coding_tools(workspace), {}).startswith("Error: There is no such tool. Choose from list")
    assert call(workspace, "read_file") == "Error: read_file must contain ['path'] properties."
    assert (
        call(workspace, "read_file", path="a", end_line=2.0) == "Error: read_file.end_line must be integer."
    )
    assert (
        call(workspace, "run_check", command="ls")
        == "Error: run_check must not contain {'command'} properties."
    )


def test_a_declined_call_does_nothing_and_was_shown_with_its_diff(workspace):
    asked, checks, before = [], [], contents(workspace.root)
    tools = confirmed(coding_tools(workspace, lambda: checks.append(1)), asked.append)
    assert "declined" in call(tools, "edit_file", path="src/app.py", old="two", new="2")
    assert "declined" in call(tools, "read_file", path="src/app.py")
    assert "declined" in call(tools, "run_check")
    assert call(tools, "answer", text="Done.") == "Done."
    assert " one\n-two\n+2\n three" in asked[0] and len(asked) == 3
    assert "not a sandbox" in asked[0] and "not a sandbox" in asked[2]
    assert contents(workspace.root) == before and not checks


def test_a_file_saved_during_the_question_is_not_overwritten(workspace):
    tools = confirmed(coding_tools(workspace), lambda _: (workspace.root / "src/app.py").write_bytes(b"mine"))
    assert "changed while" in call(tools, "write_file", path="src/app.py", content="the agent's")
    assert workspace.read("src/app.py") == "mine"


def test_the_check_follows_each_change_with_relative_paths(workspace):
    check = shell_check(python("import os; print(os.path.abspath('a')); exit(3)"), workspace, 30)
    result = call(coding_tools(workspace, check), "write_file", path="a", content="")
    assert result == "Wrote a.\nCheck failed (exit code 3).\na"


def test_the_check_sees_no_keys(workspace, monkeypatch):
    for name in ("LLM_API_KEY", "LLM_BASE_URL", "OPENAI_API_KEY", "HF_TOKEN", "aws_secret", "DB_PASSWORD"):
        monkeypatch.setenv(name, "hidden")
    monkeypatch.setenv("MINE", "sk-hidden")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hidden@db/app")
    monkeypatch.setenv("COLOUR", "shown")
    code = "import os; print([v for v in os.environ.values() if 'hidden' in v or v == 'shown'])"
    assert shell_check(python(code), workspace, 30)() == "Check passed.\n['shown']"


def test_a_flood_of_output_keeps_only_its_end(workspace):
    result = shell_check(python("print('x' * 3_000_000, 'the end')"), workspace, 30)()
    assert result.endswith("the end") and "Only the end" in result and len(result) < 21_000


@posix_only
@pytest.mark.parametrize(("ending", "verdict"), [("wait", "stopped after 1 seconds"), ("true", "passed")])
def test_no_child_outlives_the_check(workspace, ending, verdict):
    first_line, child = shell_check(f"sleep 60 & echo $!; {ending}", workspace, 1)().split("\n")
    assert verdict in first_line
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", child], capture_output=True).stdout.strip()
        if state[:1] in (b"", b"Z"):
            return
        time.sleep(0.05)
    pytest.fail("the child is still running")
