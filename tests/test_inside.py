import numpy as np
import pytest

from labkit.experiments.decoding import profile_model
from labkit.experiments.inside import look
from labkit.experiments.recordings import evidence
from labkit.model import recall


def test_the_stored_recall_model_is_the_circuit_that_lesson_1_describes():
    model = recall.stored()
    assert recall.accuracy(model) > 0.995
    weights = look(model, recall.encode("cat 17 dog 32 owl 25 fox 11 bee 40 hen 28 owl")).weights
    assert weights[0, 0, 1::2].argmax(-1).tolist() == [0, 2, 4, 6, 8, 10]
    assert weights[1, :, -1].argmax(-1).tolist() == [5, 5]


def test_the_stale_reuse_recording_repeats(smollm_folder):
    for stored, fresh in zip(
        evidence("stale_reuse").data, evidence("stale_reuse", rerun=True).data, strict=True
    ):
        assert fresh["answers"] == stored["answers"]
        np.testing.assert_allclose(fresh["change"], stored["change"], atol=0.002)


def test_the_decoding_recording_repeats_but_for_its_timings(smollm_folder):
    stored, fresh = evidence("decoding").data, profile_model(str(smollm_folder), [16])
    for name in ("config", "weight_bytes", "kv_bytes_per_token"):
        assert fresh[name] == stored[name]
    assert fresh["cache_error"]["float32"] == pytest.approx(stored["cache_error"]["float32"], abs=5e-4)
