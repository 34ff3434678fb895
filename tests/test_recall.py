import pytest

from labkit.course.checks import lesson06
from labkit.experiments import file_questions, recall_by_position, rule_placement
from labkit.experiments.recordings import evidence


def test_a_sample_of_the_recall_recording_repeats(smollm_folder):
    [fresh] = recall_by_position.run(str(smollm_folder), seeds=[0], fillers=[("none", 0)])
    assert fresh == evidence("recall_135m").data[0]


def test_a_sample_of_the_rules_recording_repeats(smollm_folder):
    fresh = rule_placement.run(str(smollm_folder), seeds=[0], places=["system prompt"])
    stored = evidence("rules_135m").data[: len(fresh)]
    # A near tie can fall the other way on another CPU, and the rest of that reply then differs.
    assert sum(a == b for a, b in zip(fresh, stored, strict=True)) >= len(fresh) - 1


def test_wilson_gives_the_textbook_interval():
    assert recall_by_position.wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert recall_by_position.wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_a_file_answer_must_hold_the_expected_words_whole():
    assert [file_questions.is_right(a, "6") for a in ("It is 6.", "16", "6.5", None)] == [
        True,
        False,
        False,
        False,
    ]
    for row in evidence("file_questions").data:
        assert row["right"] == file_questions.is_right(
            row["answer"], file_questions.QUIZ["scored"][row["question"]]
        )


def forgetful(history, rules, question):
    history.append({"role": "user", "content": question})
    return [*history[:-1], {"role": "user", "content": f"{rules}\n{question}"}]


@pytest.mark.parametrize(
    "check, answer, named",
    [
        (lesson06.differs, lambda a, b, n: a != b, "not yet evidence"),
        (lesson06.differs, lambda a, b, n: a - b > 20, "both orders"),
        (lesson06.differs, lambda a, b, n: abs(a - b) / n > 0.2, "not the gap"),
        (lesson06.differs, lambda a, b, n: n > 10 and abs(a - b) / n > 0.2, "10,000"),
        (lesson06.reminder, lambda history, rules, question: [{"role": "user", "content": question}], "both"),
        (lesson06.reminder, forgetful, "leave it there"),
    ],
)
def test_each_mistake_is_named(check, answer, named):
    assert named in check(answer).detail
