"""The browser edition, under a sub-path, with every other host unreachable. Run: `pytest -m live_site`."""

import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from labkit.course.editions import edition, lessons
from labkit.course.pieces import solutions
from labkit.paths import DATA
from labkit.site.live import live_link
from tests.rigs.browser import (
    cells,
    command,
    move_first_control,
    open_notebook,
    run_cell,
    set_source,
    static_host,
)
from tests.rigs.lessons import comparable, results, said
from tests.rigs.panels import PANELS

pytestmark = pytest.mark.live_site
LESSONS = {lesson.stem[:2]: lesson for lesson in lessons()}


def build(folder):
    subprocess.run([sys.executable, "-m", "labkit", "html", folder / "some/course", "--live"], check=True)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("www"))
    with static_host(folder) as host:
        host.folder, host.top = folder, f"{host.url}/some/course/"
        yield host


@pytest.fixture
def page(page):
    asked = []
    page.context.on("request", lambda request: asked.append(request.url))
    yield page
    assert [url for url in asked if re.match(r"\w+://(?!127.0.0.1|laptop.test)", url)] == []


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.stem)
def test_a_lesson_is_solved_from_its_page_and_gives_the_stored_outputs(host, page, lesson):
    page.goto(f"{host.top}{lesson.stem}.html")
    open_notebook(page, page.get_by_text("Run it in your browser").evaluate("link => link.href"))
    mine = [name for name, (number, _) in solutions().items() if number == lesson.stem[:2]]
    for name in mine:
        set_source(page, f"{name}-stub", solutions()[name][1])
    command(page, "notebook:run-all-cells")

    ran, stored = cells(page), results(filter(comparable, edition(lesson).cells))
    assert results(ran[id] for id in stored) == stored
    assert [said(ran[f"{name}-check"]) for name in mine] == ["✓ passed"] * len(mine)
    assert all("needs torch" in said(cell) for cell in ran.values() if "rerun=True" in cell["source"])
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    assert page.locator(".jp-MarkdownCell img").first.evaluate("image => image.naturalWidth")
    if lesson.stem in PANELS:
        before = (picture := page.locator(".labkit-panel svg[role=img]")).text_content()
        move_first_control(page.locator(".labkit-panel"))
        expect(picture).not_to_have_text(before)


def test_work_survives_a_reload_and_a_rebuilt_site_and_can_be_downloaded(host, page):
    open_notebook(page, host.top + live_link(LESSONS["03"], "en"))
    run_cell(page, "setup")
    run_cell(page, "reusable-stub", f"{solutions()['reusable'][1]}  # mine")
    run_cell(page, "reusable-check")
    run_cell(page, "widget")
    page.wait_for_function("() => !jupyterapp.shell.currentWidget.context.model.dirty")  # it saves by itself
    build(host.folder)
    open_notebook(page, page.url.partition("?")[0])  # as a reload does, since the address has lost its path

    assert cells(page)["reusable-stub"]["source"].endswith("# mine")
    expect(page.locator(".jp-RenderedSVG img")).to_have_count(1)  # the widget, as its figure
    expect(page.get_by_text(re.compile("Loading widget|Error displaying"))).to_have_count(0)
    run_cell(page, "setup")
    assert run_cell(page, "widget").startswith("Running your reusable.")
    with page.expect_download() as download:
        command(page, "docmanager:download")
    assert "# mine" in json.dumps(json.loads(download.value.path().read_bytes()))


@pytest.mark.parametrize(
    "name, button", [("127.0.0.1", ".jp-FileBrowser [title^='Upload']"), ("laptop.test", ".widget-upload")]
)
def test_a_learner_audits_a_log_of_their_own_even_on_plain_http(host, page, name, button):
    open_notebook(page, host.top.replace("127.0.0.1", name) + live_link(LESSONS["10"], "en"))
    run_cell(page, "setup")
    run_cell(page, "own-log-run")
    with page.expect_file_chooser() as chooser:
        page.locator(button).click()
    log = {"name": "我的.jsonl", "mimeType": "text/plain", "buffer": (DATA / "sample_log.jsonl").read_bytes()}
    chooser.value.set_files(log)
    expect(
        page.locator(".jp-DirListing-item:has-text('我的'), .widget-upload:has-text('(1)')")
    ).to_have_count(1)
    assert run_cell(page, "guard-run", "len(audit('我的.jsonl').requests)") == "11"


def test_the_chinese_edition_speaks_chinese(host, page):
    page.goto(f"{host.top}zh/05_time.html")
    assert page.locator("html").get_attribute("lang") == "zh-Hans"
    expect(page.locator("main").get_by_text("缓存").first).to_be_visible()
    open_notebook(page, page.locator("a.run").evaluate("link => link.href"))
    expect(page.get_by_role("menuitem", name="运行")).to_be_visible()
    run_cell(page, "setup")
    assert "未作答" in run_cell(page, "system_prompt-stub") + run_cell(page, "system_prompt-check")
    run_cell(page, "lab-widget")
    expect(page.locator(".labkit-panel svg[role=img]")).to_contain_text("系统提示词")
