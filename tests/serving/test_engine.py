from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import openai
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from labkit import connect
from labkit.cli.demo import RULES
from labkit.experiments import reference
from labkit.model.decoder import Decoder
from labkit.model.weights import toy_decoder
from labkit.prompt.messages import ChatRequest
from labkit.prompt.template import ChatML
from labkit.serving.engine import Engine

TOY, TEMPLATE = toy_decoder(), ChatML()
TOOLS = [{"type": "function", "function": {"name": "read_file"}}]


@dataclass
class Watched(Decoder):
    """The toy, noting what it is asked to run. With a script, it then says those tokens."""

    runs: list = field(default_factory=list)
    script: list = field(default_factory=list)

    def next_logits(self, tokens, cache=None):
        logits = super().next_logits(tokens, cache).clone()
        self.runs.append((len(tokens), logits.clone()))
        if self.script:
            logits[self.script.pop(0)] = 1e4
        return logits


def engine(says=None, **options):
    script = [] if says is None else [*TEMPLATE.tokenizer.encode(says), TEMPLATE.end_of_turn]
    return connect(Engine(Watched(**vars(TOY), script=script), TEMPLATE, **options))


def user(text):
    return [{"role": "user", "content": text}]


def create(server, text="hi", **options):
    return server.client.chat.completions.create(model="any", messages=user(text), **options)


# Stretches of about one block or one page, so that prompts branch on, before and after those edges.
stretches = st.tuples(st.sampled_from([" a", " b"]), st.sampled_from([1, 2, 12, 13, 16, 60, 61, 64]))
prompts = st.lists(stretches, max_size=3).map(lambda parts: "".join(word * times for word, times in parts))


@given(
    st.lists(prompts, min_size=2, max_size=7), st.sampled_from([1, 16]), st.sampled_from([0, 40, 130, 9999])
)
def test_a_hit_is_work_skipped_and_changes_no_logit(texts, block_tokens, capacity):
    cache_bytes = capacity * TOY.config.kv_bytes_per_token()
    server = engine(block_tokens=block_tokens, cache_bytes=cache_bytes)
    for text in [*texts, texts[0]]:
        server.server.model.runs.clear()
        usage = server.ask(user(text), max_tokens=2, temperature=0).usage
        (ran, logits), *_ = server.server.model.runs
        assert ran == usage.prompt_tokens - usage.cached_tokens
        assert usage.cached_tokens % block_tokens == 0
        cold = TOY.next_logits(TEMPLATE.render(ChatRequest(messages=user(text))).tokens)
        torch.testing.assert_close(logits, cold, atol=1e-4, rtol=0)
        held = sum(entry.payload.untyped_storage().nbytes() for entry in server.server.prefixes._by_last_use)
        assert held <= cache_bytes


@given(st.lists(prompts, min_size=2, max_size=6), st.sampled_from([("sglang", 1), ("vllm", 16)]))
def test_the_engine_and_the_simulator_report_equal_hits(texts, rules):
    servers = engine(block_tokens=rules[1]), connect(f"sim:{rules[0]}")
    for text in texts:
        real, simulated = (server.ask(user(text), max_tokens=1).usage for server in servers)
        assert real == simulated


def test_generated_tokens_are_cached_and_the_last_token_always_runs():
    server = engine("The file is small.")
    first = server.ask(user("hi"))
    second = server.ask([*user("hi"), first.message, *user("and?")], max_tokens=1)
    assert second.usage.cached_tokens == first.usage.prompt_tokens + first.usage.completion_tokens - 1
    assert server.ask(user("hi"), max_tokens=1).usage.cached_tokens == first.usage.prompt_tokens - 1
    assert server.ask(user("hi"), max_tokens=1, cache_salt="other").usage.cached_tokens == 0


def test_streamed_text_is_never_cut_inside_a_character():
    text = "你好，龘齉😀 ok"
    assert "" in TEMPLATE.tokenizer.pieces(TEMPLATE.tokenizer.encode(text))  # a character in several tokens
    for limit in range(1, TEMPLATE.tokenizer.count(text) + 1):
        chunks = create(engine(text), stream=True, max_tokens=limit)
        said = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert said and text.startswith(said)
    assert said == text


@pytest.mark.parametrize(
    "stop, expected", [("o th", "one tw"), (["four", "two"], "one "), ("four five", "one two three four")]
)
def test_stop_strings_can_span_tokens(stop, expected):
    reply = engine("one two three four").ask(user("hi"), stop=stop)
    assert (reply.text, reply.finish_reason) == (expected, "stop")


@pytest.mark.parametrize("spelling", ["max_tokens", "max_completion_tokens"])
def test_both_spellings_of_the_output_limit(spelling):
    reply = create(engine(), temperature=0, **{spelling: 3})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")


def test_a_seed_repeats_a_sample():
    server = engine()
    a, b, c = (create(server, max_tokens=6, seed=seed).choices[0].message.content for seed in (1, 1, 2))
    assert a == b != c


def test_tool_calls_reach_the_official_client_whole_and_streamed():
    said = 'Looking.<tool_call>[{"name": "read_file", "arguments": {"path": "说明.md"}}]</tool_call>'
    whole = create(engine(said), tools=TOOLS).choices[0]
    server = engine(said)
    with server.client.chat.completions.stream(model="any", messages=user("hi"), tools=TOOLS) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        [call] = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Looking.")
        assert (call.function.name, call.function.arguments) == ("read_file", '{"path": "说明.md"}')

    result = {"role": "tool", "tool_call_id": call.id, "content": "text"}
    after = server.ask([*user("hi"), whole.message.model_dump(), result], tools=TOOLS, max_tokens=1)
    assert after.usage.cached_tokens > server.ask(user("hi"), tools=TOOLS, max_tokens=1).usage.prompt_tokens


def test_tool_choice_and_malformed_calls():
    call = '<tool_call>[{"name": "read_file", "arguments": {}}]</tool_call>'
    assert engine(call).ask(user("hi"), tools=TOOLS, tool_choice="none").text == call
    assert engine("<tool_call>[{oops").ask(user("hi"), tools=TOOLS).text == "<tool_call>[{oops"
    forced = engine(" {}}]").ask(user("hi"), tools=TOOLS, tool_choice=TOOLS[0])
    assert forced.message["tool_calls"][0]["function"] == {"name": "read_file", "arguments": "{}"}


@pytest.mark.parametrize(
    "text, limit", [(" a" * 200, None), ("hi", 100), ("x" * 10_000_000, None)], ids=range(3)
)
def test_overflow_is_openais_error(text, limit):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 100 tokens") as caught:
        create(engine(window=100), text, max_tokens=limit, stream=True)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")


def test_concurrent_and_abandoned_requests_corrupt_nothing():
    texts = [" a" * 70 + f" {number}" * 9 for number in np.arange(12) % 4]
    expected = [engine().ask(user(text), max_tokens=8, temperature=0).text for text in texts]
    server = engine(cache_bytes=100 * TOY.config.kv_bytes_per_token())
    abandoned = create(server, texts[0], stream=True, temperature=0, max_tokens=8)
    begun = [next(abandoned) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        said = list(pool.map(lambda text: server.ask(user(text), max_tokens=8, temperature=0).text, texts))
    assert said == expected
    assert "".join(chunk.choices[0].delta.content or "" for chunk in [*begun, *abandoned]) == expected[0]


def test_the_demo_layouts_on_smollm(smollm_folder):
    server = connect(str(smollm_folder))
    first, last = (replies[1].usage for replies in reference.run(server, RULES, tasks=2).values())
    assert 1900 < first.prompt_tokens < 2100
    assert first.cached_tokens <= 0.02 * first.prompt_tokens
    assert last.cached_tokens >= 0.97 * last.prompt_tokens
