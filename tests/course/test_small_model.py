"""The NumPy model that runs the learner's pieces, against the library's decoder in torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from labkit.course import training
from labkit.course.pieces import ours
from labkit.course.small_model import WORDS, encode, recall_model
from labkit.errors import LabkitError

MODEL = recall_model(ours("attention"), ours("multi_head"))
DECODER = training.decoder({name: torch.from_numpy(weight) for name, weight in MODEL.weights.items()})


@given(st.lists(st.integers(0, len(WORDS) - 1), min_size=2, max_size=40), st.data())
def test_its_logits_are_the_decoders_with_a_cache_or_without(tokens, data):
    cache, cut = ours("KVCache")(MODEL.layers), data.draw(st.integers(1, len(tokens) - 1))
    MODEL.next_logits(tokens[:cut], cache)
    for logits in (MODEL.next_logits(tokens), MODEL.next_logits(tokens[cut:], cache)):
        np.testing.assert_allclose(logits, DECODER.next_logits(tokens), atol=2e-3)


def test_it_looks_up_tables_that_it_has_never_seen():
    assert training.accuracy(DECODER) > 0.97


def test_an_unknown_word_is_named():
    with pytest.raises(LabkitError, match="does not know gnu"):
        encode("cat 17 gnu")
