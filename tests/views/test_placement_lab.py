from xml.etree import ElementTree

import pytest

from labkit.experiments.clock_places import PLACEMENTS
from labkit.experiments.placement import run
from labkit.serving.rules import PROFILES
from labkit.views.panel import Slider
from labkit.views.placement import placement_lab
from labkit.views.placement_figure import duration, money
from labkit.views.svg import READ, RECOMPUTED, WRITTEN


def lab_with(**values):
    lab = placement_lab()
    for name, value in values.items():
        lab.controls[name].value = value
    return lab


def texts(**values):
    return list(ElementTree.fromstring(lab_with(**values).picture.value).itertext())


@pytest.mark.parametrize("provider", PROFILES)
def test_all_six_are_ranked_and_the_strips_are_the_chosen_ones(provider):
    results = {placement: run(placement, provider) for placement in PLACEMENTS}
    shown = texts(provider=provider)
    ranked = [(label, shown[place + 1]) for place, label in enumerate(shown) if label in PLACEMENTS.values()]
    cheapest_first = sorted(results, key=lambda placement: results[placement].dollars)
    assert ranked == [(PLACEMENTS[name], money(results[name].dollars)) for name in cheapest_first]

    picture = ElementTree.fromstring(lab_with(provider=provider, placement="history").picture.value)
    widths = {
        colour: sum(float(rect.get("width")) for rect in picture if rect.get("fill") == colour)
        - 16  # the legend's
        for colour in (READ, WRITTEN, RECOMPUTED)
    }
    assert widths[READ] / sum(max(0, width) for width in widths.values()) == pytest.approx(
        results["history"].share_read, abs=0.005
    )


def test_on_anthropic_the_two_cheapest_can_be_told_apart_and_the_model_is_named():
    assert money(run("once", "anthropic").dollars) != money(run("history", "anthropic").dollars)
    assert "Priced as claude" in " ".join(texts())


def test_it_says_when_it_placed_no_marker():
    said = {
        name: "No marker" in " ".join(texts(placement=name, markers="before_clock")) for name in PLACEMENTS
    }
    assert [name for name in said if said[name]] == ["history", "tool", "once"]


def test_a_paste_replaces_the_slider_and_a_stray_space_does_not():
    assert lab_with(system_text="Be brief.").controls["system_tokens"].disabled
    assert not lab_with(system_text=" \n").controls["system_tokens"].disabled
    assert texts(system_text=" \n") == texts()


def test_pasted_text_stays_text():
    assert any(
        text.endswith("<script>x</script> $x$ 你好\ufffd")
        for text in texts(system_text="<script>x</script> $x$ 你好\x00")
    )


def test_a_paste_that_is_too_long_gets_a_message_and_the_picture_stays():
    lab = lab_with(system_text="word " * 100_000)
    assert "too long" in lab.message.value and lab.picture.value == placement_lab().picture.value


@pytest.mark.parametrize(
    "typed, value",
    [
        ("12,500", 12_500),
        ("12 500", 12_500),
        ("12.500", 12_500),
        ("１２，５００", 12_500),
        ("99999", 40_000),
        ("x", 3000),
    ],
)
def test_a_number_can_be_typed_as_people_write_it(typed, value):
    slider = Slider("Tokens", 3000, 100, 40_000)
    slider.box.value = typed
    assert (slider.value, slider.box.value) == (value, f"{value:,}")


def test_small_and_large_amounts_stay_readable():
    assert [*map(money, (0, 0.000063, 0.1417, 18.756))] == ["$0.00", "$0.0000630", "$0.142", "$18.76"]
    assert [*map(duration, (45, 855, 28_800))] == ["45 s", "14.2 min", "8 h"]
