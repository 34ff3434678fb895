import random
from xml.etree import ElementTree

import pytest

from labkit.course import lesson03
from labkit.course.editions import edition, lessons
from tests.rigs.panels import PANELS, extremes


def shown(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    panel.redraw()  # ipywidgets only logs an observer's error, so draw again in the open
    assert panel.message.value == ""
    picture = ElementTree.fromstring(panel.picture.value)
    assert not [element for element in picture.iter() if element.tag.endswith("script")]
    assert "nan" not in (texts := list(picture.itertext()))
    return texts


@pytest.mark.parametrize("lesson", PANELS)
def test_every_control_is_driven_to_its_extremes(lesson):
    panel, pick = PANELS[lesson](), random.Random(0).choice
    for name, control in panel.controls.items():
        assert all(shown(panel, **{name: value}) for value in [*extremes(control), control.value])
    for _ in range(15):  # and together, in seeded combinations
        name = pick(list(panel.controls))
        shown(panel, **{name: pick(extremes(panel.controls[name]))})


def test_a_panel_that_shows_an_error_does_not_pass_for_one_that_works():
    with pytest.raises(AssertionError, match="20,000 characters"):
        shown(PANELS["03_prefix_cache"](), new="长" * 1_000_000)


def test_these_are_all_the_widgets():
    def has_one(lesson):
        return any("_panel(" in cell.source or "_lab(" in cell.source for cell in edition(lesson).cells)

    assert [lesson.stem for lesson in lessons() if has_one(lesson)] == list(PANELS)


def test_the_edit_widget_shows_what_was_appended_what_is_cut_off_and_whole_characters():
    panel = PANELS["03_prefix_cache"]()
    appended = shown(panel, new=f"{lesson03.PROMPT} é🙂")
    assert "Nothing changed, and this was appended: ' é🙂'" in appended
    assert "🙂" in appended and "\ufffd" not in "".join(appended)
    long = shown(panel, old="a " * 500, new="a " * 250 + "b " * 250)
    assert [text for text in long if text.endswith("more)")] == ["(170 more)", "(171 more)"]
