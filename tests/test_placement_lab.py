from xml.etree import ElementTree

import pytest

from labkit.experiments.placement import run
from labkit.prompt.placement import PLACEMENTS
from labkit.serving.rules import PROFILES
from labkit.views.placement import placement_lab
from labkit.views.placement_figure import COLUMN, MARGIN, TOKENS, TOP, duration, money
from labkit.views.svg import READ, RECOMPUTED, WRITTEN


def shown(**values):
    lab = placement_lab()
    for name, value in values.items():
        lab.controls[name].value = value
    return ElementTree.fromstring(lab.picture.value)


@pytest.mark.parametrize("provider", PROFILES)
def test_the_picture_shows_each_placements_own_bill(provider):
    lab = placement_lab()
    lab.controls["provider"].value = provider
    for placement in PLACEMENTS:
        lab.controls["placement"].value = placement
        result, picture = run(placement, provider), ElementTree.fromstring(lab.picture.value)
        assert [text.text for text in picture if text.get("font-size") == "36"][0] == money(result.dollars)

        def width(colour, picture=picture):
            rects = (rect for rect in picture if rect.get("fill") == colour and float(rect.get("y")) >= TOP)
            return sum(float(rect.get("width")) for rect in rects if float(rect.get("x")) < MARGIN + COLUMN)

        total = width(READ) + width(WRITTEN) + width(RECOMPUTED)
        assert total > TOKENS[1] and width(READ) / total == pytest.approx(result.share_read, abs=0.005)


def test_the_largest_settings_reach_100_000_tokens():
    texts = list(shown(turns=50, system_tokens=40_000, tool_tokens=10_000, turn_tokens=1000).itertext())
    longest = next(text for text in texts if text.endswith(" tokens"))
    assert 100_000 <= int(longest.removesuffix(" tokens").replace(",", "")) < 105_000


def test_pasted_text_stays_text():
    picture = shown(system_text="<script>alert(1)</script> $x$ 你好\x00")
    assert "<script>alert(1)</script> $x$ 你好\ufffd" in picture.itertext()
    assert not [element for element in picture.iter() if element.tag.endswith("script")]


def test_a_paste_that_is_too_long_gets_a_message():
    assert "too long" in "".join(shown(system_text="word " * 100_000).itertext())


def test_small_and_large_amounts_stay_readable():
    assert [money(dollars) for dollars in (0, 0.000063, 0.1417, 18.756)] == [
        "$0.00",
        "$0.000063",
        "$0.14",
        "$18.76",
    ]
    assert [duration(seconds) for seconds in (45, 855, 28_800, 345_600)] == [
        "45 s",
        "14.2 min",
        "8 h",
        "4 days",
    ]
