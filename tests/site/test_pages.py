import re

import pytest
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from labkit.cli import cli
from labkit.cli.jupyter import executed
from labkit.course.editions import edition, lessons
from labkit.site import live


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "00_start.html").write_text("mine")
    assert CliRunner().invoke(cli, ["html", str(folder)]).exit_code == 0
    return folder


def test_a_users_own_file_is_kept(site):
    assert [file.read_text() for file in site.glob("earlier-*/*")] == ["mine"]


def test_every_link_leads_somewhere_and_nothing_is_loaded_from_elsewhere(site):
    assert len(pages := list(site.glob("*.html"))) == 12
    for text in (page.read_text(encoding="utf-8") for page in pages):
        targets = set(re.findall(r'(?:href|src)="(?!data:|https://github.com)([^"]+)"', text))
        assert {f"{lesson.stem}.html" for lesson in lessons()} <= targets
        assert all((site / target).exists() for target in targets)
        assert not re.search(
            r"<script|<progress|\$\$|Running our|not attempted|\*\*\w",
            re.sub(r"(?s)<pre>.*?</pre>", "", text),
        )


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)
def test_on_a_phone_nothing_is_cut_off_and_predictions_are_folded(site, page, lesson):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / f"{lesson.stem}.html").as_uri())
    expect(page).to_have_title(page.locator("h1").text_content())
    predictions = sum(
        "guess = ..." in cell.source for cell in edition(lesson).cells if cell.cell_type == "code"
    )
    expect(page.locator("details:not([open])", has_text="Predict first")).to_have_count(predictions)
    expect(page.locator("img:not([alt]), svg:not([aria-label])")).to_have_count(0)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


@pytest.mark.parametrize("tool, said", [("find_spec", 'pip install -e ".[site]"'), ("shutil.which", "npm")])
def test_a_missing_tool_is_named_before_anything_is_written(tool, said, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{live.__name__}.{tool}", lambda name: None)
    assert said in str(CliRunner().invoke(cli, ["html", str(tmp_path / "site"), "--live"]).exception)
    assert not (tmp_path / "site").exists()


def test_printed_text_keeps_its_place_around_a_table():
    code = "print(1, flush=True); print(2); display('table'); print(3)"
    [cell] = executed(new_notebook(cells=[new_code_cell(code)])).cells
    assert [output.get("text") for output in cell.outputs] == ["1\n2\n", None, "3\n"]
