import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.agent.tools import coding_tools, run_call
from labkit.agent.workspace import Workspace
from labkit.cli.session.check import shell_check

# Built from halves, so that no scanner takes this file for a leak.
KEY = "sk-" + "proj4Fq9Zt7Lm2Xw8Rb5Nc"


def project(folder, files):
    for name, text in files.items():
        (folder / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "work" / name).write_bytes(text.encode())
    return Workspace(folder / "work", folder / "state")


def call(workspace, name, check=None, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return run_call(coding_tools(workspace, check), {"function": function})


def test_what_the_ignore_files_exclude_is_invisible(tmp_path):
    hidden = [
        "secrets.py",
        ".mcp.json",
        "local/a.txt",
        "src/token.json",
        "src/deep/x.csv",
        "mine.txt",
        "密钥.txt",
    ]
    ignores = {
        ".gitignore": "\ufeffsecrets.py\r\n.mcp.json\r\n!\r\n/local/\r\n*.csv\r\n密钥.txt\r\n",
        "src/.gitignore": "token.json\n!deep/\n!shown.csv\n",
        ".git/info/exclude": "mine.txt",
    }
    workspace = project(tmp_path, ignores | dict.fromkeys([*hidden, "src/shown.csv"], "findme"))
    assert call(workspace, "grep", pattern="findme") == "src/shown.csv:1: findme"
    assert call(workspace, "list_dir") == ".gitignore\nsrc/"
    for name in [*hidden, "SECRETS.PY", "src/../local/new.txt"]:
        assert "private or ignored" in call(workspace, "read_file", path=name)
        assert "private or ignored" in call(workspace, "write_file", path=name, content="")
    assert "only the user" in call(workspace, "write_file", path="src/deep/.gitignore", content="!x.csv")
    assert "only the user" in call(workspace, "delete_file", path=".gitignore")


def test_the_rules_of_the_repository_above_count_unless_they_exclude_the_whole_workspace(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitignore").write_text("work/\nkeys.py\n")
    assert list(project(tmp_path, {"keys.py": "", "app.py": ""}).files()) == ["app.py"]


PATTERNS = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!"]),
        st.sampled_from(["a", "b/", "/a", "*.x", "b/*", "**/c.x", "a/c.x", "c.?", "*", "*/", "b/**"]),
    ),
    max_size=4,
).map(lambda lines: "".join(f"{sign}{pattern}\n" for sign, pattern in lines))


@given(PATTERNS, PATTERNS)
def test_the_files_shown_are_those_that_git_does_not_ignore(missing, top, inner):
    if not shutil.which("git"):
        missing("git is not on PATH")
    names = ["c.x", "d.y", "a/c.x", "a/d.y", "b/c.x", "b/a/c.x", "b/a/d.y", "b/b/d.y"]
    with TemporaryDirectory() as folder:
        workspace = project(
            Path(folder), {".gitignore": top, "b/.gitignore": inner} | dict.fromkeys(names, "")
        )
        subprocess.run(["git", "init", "-q"], cwd=workspace.root, check=True)
        ignored = subprocess.run(
            ["git", "check-ignore", *names], cwd=workspace.root, capture_output=True, text=True
        )
        shown = set(workspace.files()) & set(names)
    assert shown == set(names) - set(ignored.stdout.split())


def test_an_ignored_folder_does_not_count_against_a_search(tmp_path, monkeypatch):
    monkeypatch.setattr("labkit.agent.workspace.MAX_WALKED_ENTRIES", 20)
    workspace = project(tmp_path, {".gitignore": "out", "a/b.py": "x"} | {f"out/{n}": "x" for n in range(21)})
    assert call(workspace, "grep", pattern="^x") == "a/b.py:1: x"


@pytest.mark.parametrize(
    "line, secret",
    [
        ('client = OpenAI(api_key="{}")', KEY),
        ("密钥是{}。", KEY),
        ("export GH={}", "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"),
        ("id: {}", "AKIA" + "Q3EXAMPLE7ZZ4XYA"),
        ('"clientSecret": "{}",', "9f8e7d6c5b4a"),
        ("DB_PASSWORD = '{}'", "correct horse"),
        ("url = postgres://me:{}@db/app", "hunter2"),
        ("Authorization: Bearer {}", "0123abcd4567efgh8901"),
        ("-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END", "MIIEowIBAAKCAQEAtq+/x"),
    ],
)
def test_a_credential_in_an_ordinary_file_is_masked(tmp_path, line, secret):
    workspace = project(tmp_path, {"app.py": line.format(secret)})
    shown = call(workspace, "read_file", path="app.py")
    assert re.sub(r"\[masked:\w+\]", "{}", shown).endswith(line)
    assert secret not in call(workspace, "grep", pattern=".")
    # Nor can it be guessed a character at a time.
    assert call(workspace, "grep", pattern=re.escape(secret[:6])) == "No matches."
    assert "is not in" in call(workspace, "edit_file", path="app.py", old=secret[:6], new="")


def test_ordinary_code_is_left_as_it_is(tmp_path):
    code = 'api_key = os.environ["API_KEY"]\ntoken = sha256hash(x)\nmax_token = 10000000\n'
    code += 'host = "localhost"\nbase64encode\nhf_hub_download_cached_file\npassword = form.password\n'
    hidden = {".env": "HOST=localhost", ".gitignore": "build", "build/app.py": code}
    assert project(tmp_path, hidden | {"app.py": code}).read("app.py") == code


def test_values_from_hidden_files_and_the_environment_are_masked_in_a_check(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    files = {
        ".gitignore": "settings_local.py\ncredentials.csv\nlocal/\n",
        ".env": 'export PLAIN="no digits, no name"\r\nDB_PASS=letmein\n',
        "settings_local.py": "STRIPE_SECRET = 'open-sesame'",
        "credentials.csv": "user,password\nroot,tr0ub4dor&3\n",
        "local/cache.json": '["a1b2c3d4e5f6"]',
        "copy.txt": "from-the-environment",
        "show.py": "open('.env.new', 'w').write('K=made-by-the-check')\nimport sys\n"
        "for name in sys.argv[1:]: print(open(name).read())\nsys.exit(1)",
    }
    workspace = project(tmp_path, files)
    check = shell_check(f'"{sys.executable}" show.py {" ".join(list(files)[1:-1])} .env.new', workspace)
    output = call(workspace, "run_check", check)
    assert output.startswith("Check failed") and output.count("[masked:") == 7
    for secret in ("no digits", "letmein", "sesame", "tr0ub", "a1b2", "from-the", "made-by"):
        assert secret not in output


def test_a_mask_is_never_written_over_its_value_nor_into_another_file(tmp_path):
    workspace = project(tmp_path, {"app.py": f'KEY = "{KEY}"\nx = 1\n'})
    seen = workspace.read("app.py")
    resumed = Workspace(workspace.root, workspace.state)
    call(resumed, "write_file", path="app.py", content=seen.replace("x = 1", "x = 2"))
    call(resumed, "edit_file", path="app.py", old=seen.split("\n")[0], new="API_" + seen.split("\n")[0])
    assert "no secret of other.py" in call(resumed, "write_file", path="other.py", content=seen)
    for garbled in ("[masked]", "[masked:00000000]"):
        assert "Copy a mask exactly" in call(resumed, "write_file", path="app.py", content=garbled)
    assert "Error" in call(resumed, "edit_file", path="app.py", old="masked:", new="")
    assert (workspace.root / "app.py").read_text() == f'API_KEY = "{KEY}"\nx = 2\n'
