import os
import subprocess
import sys

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from labkit.model import projections
from labkit.model.projections import PackedProjection, PiecewiseProjection, laid_out, projection
from labkit.model.weights import load_decoder

TOKENS = torch.arange(24)
PIECES, LAST_OF_EACH_PIECE = [18, 1, 1, 3, 1], [17, 18, 19, 22, 23]


@pytest.fixture(scope="module")
def wide_llama(tmp_path_factory):
    """Its MLP is as wide as SmolLM2-1.7B's, and as in that model each query head has its own K/V."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=101, hidden_size=512, intermediate_size=8192, num_hidden_layers=2, num_attention_heads=8
    )
    folder = tmp_path_factory.mktemp("wide")
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    return folder


def logits_of_transformers(folder, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)(TOKENS[None]).logits[0]


def last_logits_of_each_piece(decoder):
    cache = decoder.new_cache()
    return torch.stack([decoder.next_logits(piece, cache) for piece in TOKENS.split(PIECES)])


def test_rows_cut_into_pieces_give_the_logits_of_transformers(wide_llama):
    ours, expected = load_decoder(wide_llama), logits_of_transformers(wide_llama, torch.float32)
    assert ours.layers[0].down.weight.shape == (4, 512, 2048)
    torch.testing.assert_close(ours.logits(TOKENS), expected)
    torch.testing.assert_close(last_logits_of_each_piece(ours), expected[LAST_OF_EACH_PIECE])


@pytest.mark.parametrize("layout", [PackedProjection, PiecewiseProjection])
def test_bfloat16_rounds_about_as_much_as_it_does_in_transformers(wide_llama, layout, monkeypatch):
    if layout is PiecewiseProjection:
        monkeypatch.setattr(projections, "NATIVE_BFLOAT16", False)
    elif not projections.NATIVE_BFLOAT16:
        pytest.skip("This processor has no bfloat16 instructions.")
    ours = load_decoder(wide_llama, torch.bfloat16)
    exact, theirs = (
        logits_of_transformers(wide_llama, dtype)[LAST_OF_EACH_PIECE]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert type(ours.layers[0].down) is layout
    assert (last_logits_of_each_piece(ours) - exact).norm() < 1.25 * (theirs - exact).norm()


def test_nothing_is_packed_for_a_onednn_that_cannot_run_it():
    code = "from labkit.model.projections import NATIVE_BFLOAT16; print(NATIVE_BFLOAT16)"
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=capped, text=True).strip() == "False"


def test_a_wide_embedding_keeps_whole_rows():
    table = torch.arange(3 * 8192.0).view(3, 8192)
    assert laid_out({projections.EMBEDDING: table}, torch.float32)[projections.EMBEDDING].equal(table)


@given(st.integers(1, 7), st.sampled_from([1, 77, 3072, 3073, 3074, 6148, 11008]), st.integers(1, 3))
def test_every_layout_gives_the_plain_product(outputs, inputs, rows):
    generator = torch.Generator().manual_seed(inputs)
    weight, x = (torch.randint(-3, 4, (n, inputs), generator=generator).float() for n in (outputs, rows))
    kept = laid_out({"weight": weight}, torch.float32)["weight"]
    assert kept.nbytes == weight.nbytes
    assert projection(kept)(x).equal(x @ weight.T)  # whole numbers, so the order of the sums cannot matter
