"""The manual's links lead somewhere, and its examples run. So do those of the first release."""

import re
import shlex
import shutil
from pathlib import Path

import openai
import pytest
from click.testing import CliRunner

from labkit.cli import cli
from labkit.course import recordings
from labkit.paths import DATA

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_RELEASE = Path(__file__).with_name("first_release.md")


def blocks(page, kind):
    return re.findall(rf"(?ms)^```{kind}\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.fixture
def folder(home, monkeypatch):
    """With the files that the examples speak of."""
    (home / "data").mkdir()
    for name in ("data/sample_log.jsonl", "requests.jsonl"):
        shutil.copy(DATA / "sample_log.jsonl", home / name)
    (home / "mine.toml").write_text('like = "anthropic"\nminimum_tokens = 2048\nbreakpoints.lookback = 10\n')
    monkeypatch.chdir(home)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    return home


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (target := page.parent / name if name else page).exists()
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    "page", [page for page in [*PAGES, FIRST_RELEASE] if blocks(page, "python")], ids=lambda page: page.name
)
def test_every_python_example_runs(page, folder):
    for example in blocks(page, "python"):
        exec(example.replace("range(10)", "range(1)"), defined := {"openai": openai})  # one seed will do
        assert len(defined) > 2


def test_every_command_of_the_first_release_runs(folder):
    quick, slow = (block.splitlines() for block in blocks(FIRST_RELEASE, "sh"))
    for line in quick:
        result = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:], input="y\n" * 20)
        assert result.exit_code == line.endswith("# overflows"), line
    for _, name, *arguments in map(shlex.split, slow):
        given = cli.commands[name].make_context(name, arguments).params
        assert name != "record" or given["name"] in recordings.names()
