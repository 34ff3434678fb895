from hypothesis import given
from hypothesis import strategies as st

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
