"""`labkit lab`: new lessons arrive, nobody's work is lost, and JupyterLab behaves in a real browser."""

import json
import os

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from labkit.cli import cli
from labkit.cli.delivery import deliver
from labkit.course.editions import learners_files
from tests.rigs.browser import command, jupyterlab, move_first_control, open_notebook, run_cell
from tests.rigs.panels import AWKWARD_TEXT


def lab(folder, *options):
    return CliRunner().invoke(cli, ["lab", str(folder), "--copy-only", *options]).output


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


def test_a_second_lab_leaves_edits_alone_and_restores_what_is_missing(tmp_path):
    assert "11 newly copied" in lab(folder := tmp_path / "我的 课程")
    (folder / "00_start.ipynb").write_text("my work")
    (folder / "01_attention.ipynb").unlink()
    assert "1 newly copied, 0 updated" in lab(folder)
    assert (folder / "00_start.ipynb").read_text() == "my work"
    lab(folder, "--lang", "zh")
    assert "注意力" in (folder / "zh/01_attention.ipynb").read_text(encoding="utf-8")


def test_a_folder_of_the_first_release_gets_the_new_course_and_keeps_every_byte(tmp_path):
    old = {
        "01_attention.ipynb": "我的笔记\r\n".encode("gbk"),
        "06_recall.ipynb": b"edited",
        "mine.ipynb": b"mine",
    }
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    said, [kept] = lab(tmp_path), tmp_path.glob("earlier-*")
    assert contents(kept) | {"mine.ipynb": (tmp_path / "mine.ipynb").read_bytes()} == old
    assert (
        learners_files().items() <= contents(tmp_path).items() and not (tmp_path / "06_recall.ipynb").exists()
    )
    assert str(kept / "06_recall.ipynb") in said and "kept" not in lab(tmp_path)


def test_a_new_version_replaces_an_untouched_copy_and_moves_an_edited_one_aside(tmp_path):
    for version in (b"1", b"2", b"3"):
        deliver(tmp_path, {"untouched": version, "edited": version})
        (tmp_path / "edited").write_bytes(b"my work on " + version)
    assert (tmp_path / "untouched").read_bytes() == b"3"
    assert sorted(file.read_bytes() for file in tmp_path.glob("earlier-*/*")) == [
        b"my work on 1",
        b"my work on 2",
    ]


def test_a_copy_that_fails_half_way_leaves_no_corrupt_file(tmp_path, monkeypatch):
    def full_disk(draft, file):
        if file.name.startswith("03"):
            raise OSError("No space left on device")
        os.rename(draft, file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full_disk)
        lab(tmp_path)
    assert len(contents(tmp_path)) == 3 and contents(tmp_path).items() < learners_files().items()
    assert "8 newly copied" in lab(tmp_path) and not list(tmp_path.glob("earlier-*"))


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    with jupyterlab(scratch := tmp_path_factory.mktemp("jupyter")) as link:
        link.folder = scratch / "lessons"
        yield link


def test_in_jupyterlab_the_placement_lab_responds_and_comes_back_as_a_figure(link, page):
    open_notebook(page, link("05_time.ipynb"))
    expect(page.get_by_text("Jupyter news")).to_have_count(0)
    run_cell(page, "setup")
    assert "`return` missing" in run_cell(
        page, "system_prompt-check", "check('system_prompt', lambda a, b: None)"
    )
    assert len(run_cell(page, "ask-date", "evidence('nothing')").splitlines()) == 1
    run_cell(page, "lab-widget")

    panel = page.locator(".labkit-panel")
    picture = panel.locator("svg[role=img]")
    move_first_control(panel)
    expect(picture).to_contain_text("End of the system prompt: ")
    panel.get_by_text("More controls").click()
    panel.locator("textarea").fill(AWKWARD_TEXT)
    expect(picture).to_contain_text("<script>")
    assert (
        panel.locator("script, svg b, mjx-container").count() == 0 and page.evaluate("window.hacked") is None
    )
    # With every control open, the ranking's last row is on the same screen as the first control.
    panel.evaluate("panel => panel.scrollIntoView()")
    expect(picture.get_by_text("Start of the system prompt", exact=True)).to_be_in_viewport()
    expect(panel.locator("select").first).to_be_in_viewport()

    command(page, "docmanager:save")
    page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
    assert "widget-view" not in json.dumps(json.loads((link.folder / "05_time.ipynb").read_bytes()))
    open_notebook(page, link("05_time.ipynb"))
    expect(page.locator(".jp-OutputArea .jp-RenderedSVG img")).to_have_count(1)
    expect(page.get_by_text("model not found")).to_have_count(0)
