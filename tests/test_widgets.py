import random
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from benchmarks.jupyterlab import find_chromium, move_first_control, open_lab
from benchmarks.panels import AWKWARD_TEXT, extremes, factories
from labkit.course.editions import edition, lessons


@pytest.mark.parametrize("name", factories())
def test_every_control_is_driven_to_its_extremes(name):
    panel = factories()[name]()

    def shown(control, value):
        control.value = value  # ipywidgets only logs an observer's error, so draw again in the open
        panel._redraw()
        picture = ElementTree.fromstring(panel.picture.value)
        assert not [element for element in picture.iter() if element.tag.endswith("script")]
        assert "nan" not in "".join(picture.itertext()).split()
        return panel.picture.value

    for control in panel.controls.values():
        start = control.value
        assert all(shown(control, value) for value in extremes(control))
        control.value = start
    pick = random.Random(0).choice
    for _ in range(40):  # and together, in seeded combinations
        control = pick(list(panel.controls.values()))
        shown(control, pick(extremes(control)))


def widget_count(lesson):
    return sum(
        cell.source.rstrip().endswith(tuple(f"{name}()" for name in factories()))
        for cell in edition(lesson).cells
    )


def test_every_widget_is_in_a_lesson():
    assert sum(map(widget_count, lessons())) >= len(factories()) > 0


@pytest.fixture(scope="module")
def lab(missing, tmp_path_factory):
    if not find_chromium():
        missing("Chromium is not on PATH")
    with open_lab(tmp_path_factory.mktemp("jupyter")) as lab:
        yield lab


@pytest.mark.parametrize("lesson", [*filter(widget_count, lessons())], ids=lambda lesson: lesson.stem)
def test_in_jupyterlab_run_all_completes_and_each_widget_responds(lab, lesson):
    expect.set_options(timeout=30_000)
    with lab.run_all(lesson.name) as page:
        expect(page.locator(".labkit-panel")).to_have_count(widget_count(lesson))
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
        for panel in page.locator(".labkit-panel").all():
            picture = panel.locator("svg[role=img]")
            before = picture.text_content()
            move_first_control(panel)
            expect(picture).not_to_have_text(before)

            for fold in panel.get_by_text("More controls").all():
                fold.click()
            for box in panel.locator("textarea").all()[:1]:
                box.fill(AWKWARD_TEXT[-14:])
                expect(picture).to_contain_text("缓存")
                box.fill(AWKWARD_TEXT)
                expect(picture).to_contain_text("<script>")
            assert panel.locator("script, svg b, mjx-container").count() == 0
        assert page.evaluate("window.hacked") is None
