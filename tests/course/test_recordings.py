"""Do the recordings repeat, and do they say what the lessons say?"""

import pytest

from labkit.course import evidence, file_questions, measurements, recall_by_position, recordings


def test_a_sample_of_the_recall_recording_repeats(smollm_folder):
    [fresh] = recall_by_position.run(str(smollm_folder), seeds=[0], fillers=[("none", 0)])
    assert fresh == evidence("recall_135m").data[0]


def test_the_model_still_gives_the_recorded_dates(smollm_folder):
    rows = measurements.ask_the_date(str(smollm_folder), ["2027-03-17"], ["none", "history", "once"])
    assert len(rows) == 3 and all(row in evidence("ask_the_date").data for row in rows)


@pytest.mark.parametrize("name", ["recall_135m", "recall_360m"])
def test_both_models_recall_the_middle_worst(name):
    trials = recall_by_position.trials(evidence(name).data)
    right = [sum(trial["right"] for trial in trials if trial["fifth"] == fifth) for fifth in range(1, 6)]
    assert min(right[1:4]) < min(right[0], right[4])


def test_one_layer_guesses_and_two_learn():
    curves = evidence("training").data
    assert max(curves["one layer"]) < 20 and curves["two layers"][-1] > 95


def test_stale_kv_changes_one_answer_of_three():
    assert [trial["stale"] != trial["recomputed"] for trial in evidence("stale_reuse").data] == [
        True,
        False,
        False,
    ]


def test_wilson_gives_the_textbook_interval():
    assert recall_by_position.wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert recall_by_position.wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_a_file_answer_must_hold_the_expected_words_whole():
    assert [a for a in ("It is 6.", "16", "6.5", None) if file_questions.is_right(a, "6")] == ["It is 6."]
    for row in evidence("file_questions").data:
        expected = file_questions.QUIZ["scored"][row["question"]]
        assert row["right"] == file_questions.is_right(row["answer"], expected)


def test_with_no_torch_a_rerun_shows_the_recording_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(recordings, "has_torch", lambda: False)
    assert evidence("training", rerun=True) == evidence("training")
    assert "needs torch" in capsys.readouterr().out
