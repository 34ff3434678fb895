import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabkitError
from labkit.model.attention import attention
from labkit.model.config import from_hub_config
from labkit.model.generate import generate, sampler
from labkit.model.kernels import attend
from labkit.model.weights import load_decoder, toy_decoder

TOY = toy_decoder()
SMALL = transformers.LlamaConfig(
    vocab_size=101,
    hidden_size=48,
    intermediate_size=77,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=2,
)


def test_smollm_gives_the_logits_and_greedy_tokens_of_transformers(smollm_folder):
    ours = load_decoder(smollm_folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(smollm_folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm_folder)
    prompt = tokenizer("A cache keeps what is costly to work out again. 缓存 def f(x): " * 6).input_ids
    with torch.no_grad():
        assert (ours.logits(prompt) - theirs(torch.tensor([prompt])).logits[0]).abs().max() < 1e-3
    expected = theirs.generate(torch.tensor([prompt]), max_new_tokens=24, do_sample=False)[0, len(prompt) :]
    assert list(islice(generate(ours, prompt, ours.new_cache()), 24)) == expected.tolist()


def test_a_sharded_untied_llama_saved_by_transformers_loads(tmp_path):
    torch.manual_seed(0)
    theirs = transformers.LlamaForCausalLM(SMALL)
    theirs.save_pretrained(tmp_path, max_shard_size="50KB")
    tokens = torch.arange(60)
    torch.testing.assert_close(load_decoder(tmp_path).logits(tokens), theirs(tokens[None]).logits[0])


def test_a_smollm3_gives_the_logits_of_transformers_with_every_fourth_layer_unrotated(tmp_path):
    torch.manual_seed(0)
    config = transformers.SmolLM3Config(
        vocab_size=101,
        hidden_size=48,
        intermediate_size=77,
        num_hidden_layers=8,
        num_attention_heads=6,
        num_key_value_heads=2,
        pad_token_id=0,
        initializer_range=0.2,  # large enough for positions to matter
    )
    theirs = transformers.SmolLM3ForCausalLM(config)
    theirs.save_pretrained(tmp_path, max_shard_size="200KB")
    ours, tokens = load_decoder(tmp_path), torch.arange(60)
    expected = theirs(tokens[None]).logits[0]
    assert ours.config.unrotated_layers == (3, 7)

    cache = ours.new_cache()
    in_pieces = torch.cat([ours.logits(piece, cache) for piece in tokens.split([40, 1, 19])])
    for logits in (ours.logits(tokens), in_pieces):
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)
    all_rotated = replace(ours, config=replace(ours.config, unrotated_layers=()))
    assert (all_rotated.logits(tokens) - expected).abs().max() > 0.1


def test_a_missing_shard_is_refused_even_if_the_embedding_could_stand_in_for_it(tmp_path):
    transformers.LlamaForCausalLM(SMALL).save_pretrained(tmp_path, max_shard_size="20KB")
    shards = json.loads((tmp_path / "model.safetensors.index.json").read_bytes())["weight_map"]
    (tmp_path / shards["lm_head.weight"]).unlink()
    with pytest.raises(LabkitError, match="lack lm_head.weight"):
        load_decoder(tmp_path)


@pytest.mark.parametrize(
    "change, named",
    [
        ({"model_type": "gpt2"}, "model_type"),
        ({"attention_bias": True}, "attention_bias"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "rope_scaling"),
        ({"rope_parameters": None, "rope_scaling": {"type": "linear"}}, "rope_scaling"),
        ({"sliding_window": 64}, "sliding_window"),
    ],
)
def test_an_unsupported_config_is_refused_by_name(change, named):
    with pytest.raises(LabkitError, match=named):
        from_hub_config(SMALL.to_dict() | change)


def test_a_folder_with_no_weights_says_what_is_missing(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SMALL.to_dict()))
    with pytest.raises(LabkitError, match="lack model.embed_tokens.weight"):
        load_decoder(tmp_path)


@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 3))
def test_the_fast_attention_is_the_numpy_one(new, past, group):
    generator = torch.Generator().manual_seed(new)
    q = torch.randn(2 * group, new, 8, generator=generator)
    k, v = torch.randn(2, 2, past + new, 8, generator=generator)
    expected, _ = attention(q.numpy(), k.numpy().repeat(group, 0), v.numpy().repeat(group, 0))
    np.testing.assert_allclose(attend(q, k, v), expected, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 999), min_size=1, max_size=20), min_size=1, max_size=6))
def test_logits_do_not_depend_on_how_the_tokens_are_split(pieces):
    cache = TOY.new_cache()
    cached = torch.cat([TOY.logits(piece, cache) for piece in pieces])
    torch.testing.assert_close(cached, TOY.logits(sum(pieces, [])), atol=1e-4, rtol=0)
    assert cache.kv.nbytes == cache.length * TOY.config.kv_bytes_per_token()


def test_cached_generation_equals_the_uncached_reference():
    prompt = list(range(5, 700))  # longer than one piece of prefill
    uncached = list(prompt)
    for _ in range(6):
        uncached.append(int(TOY.next_logits(uncached).argmax()))
    assert prompt + list(islice(generate(TOY, prompt, TOY.new_cache()), 6)) == uncached


def test_sampling_follows_the_distribution_and_top_p():
    logits = torch.tensor([0.6, 0.3, 0.1]).log()
    plain, nucleus = sampler(1.0, seed=0), sampler(1.0, top_p=0.7, seed=0)
    shares = np.bincount([plain(logits) for _ in range(3000)]) / 3000
    np.testing.assert_allclose(shares, [0.6, 0.3, 0.1], atol=0.03)
    assert {nucleus(logits) for _ in range(200)} == {0, 1}
    assert sampler(1e-300)(logits) == 0
