from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabkitError
from labkit.experiments.context_blocks import PRECISIONS, Environment, agent_context, stamp
from labkit.prompt.layout import CHANGES, Part, marked, stable_first


@given(st.lists(st.sampled_from(CHANGES)))
def test_stable_first_sorts_by_pace_and_otherwise_keeps_the_order(tags):
    parts = [Part(str(number), "text", tag) for number, tag in enumerate(tags)]
    assert stable_first(parts) == [part for tag in CHANGES for part in parts if part.changes == tag]


def test_marking_leaves_the_original_alone():
    message = {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}
    copy = marked(message, {"cache_control": {}}, part=0)
    assert ["cache_control" in part for part in copy["content"] + message["content"]] == [
        True,
        False,
        False,
        False,
    ]


def test_every_precision_keeps_the_zone_and_the_offset_of_the_moment():
    now = datetime(
        2027, 3, 14, 21, 30, 5, 999, tzinfo=ZoneInfo("America/New_York")
    )  # summer time began today
    assert [stamp(now, precision) for precision in PRECISIONS] == [
        "2027-03-14 21:30:05 -0400 (America/New_York)",
        "2027-03-14 21:30 -0400 (America/New_York)",
        "2027-03-14 -0400 (America/New_York)",
    ]


def test_no_field_is_in_both_blocks_and_the_slim_one_holds_only_the_time():
    def fields(block):
        return {line.removeprefix("- ").split(":")[0] for line in block.splitlines() if ":" in line}

    assert len(fields(Environment().block())) == 9
    assert not fields(Environment().block()) & fields(agent_context("now", full=True))
    assert fields(agent_context("now")) == {"time"} < fields(agent_context("now", full=True))


def test_bad_tags_and_times_are_named():
    with pytest.raises(LabkitError, match="not 'often'"):
        Part("name", "text", "often")
    with pytest.raises(LabkitError, match="no zone"):
        stamp(datetime(2027, 1, 4))
