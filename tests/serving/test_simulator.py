import subprocess
import sys
from pathlib import Path

import genai_prices
import pytest

from labkit import connect
from labkit.errors import LabkitError
from labkit.experiments import reference
from labkit.prompt.clock import VirtualClock
from labkit.serving.client import ContextOverflow, ServerError
from labkit.serving.prices import PRICE_DATE, cost
from labkit.serving.provider_cache import reported_hit
from labkit.serving.rules import PROFILES, all_profiles, profile, rules_for_model
from labkit.serving.usage import Usage, read_usage

RULEBOOK = reference.rulebook(100)
AUTOMATIC = {"cache_control": {"type": "ephemeral"}}
MARKERS = {"anthropic": AUTOMATIC, "openai": {"prompt_cache_breakpoint": {"mode": "explicit"}}}


def say(role, text, marker=None):
    return {"role": role, "content": [{"type": "text", "text": text, **marker}] if marker else text}


SYSTEM = say("system", RULEBOOK)


def hits(server, requests, **options):
    return [server.ask(messages, **options).usage.cached_tokens for messages in requests]


@pytest.mark.parametrize(
    "name, shared, prompt, cached",
    [
        ("deepseek", 70_050, 70_064, 69_888),
        ("deepseek", 7406, 7460, 7296),
        ("deepseek", 7688, 7748, 7552),
        ("deepseek", 8156, 10882, 8064),
        ("deepseek", 17814, 17860, 17664),
        ("deepseek", 18444, 18516, 18304),
        ("deepseek", 23335, 23484, 23296),
        ("deepseek", 100, 100, 0),
        ("deepseek-v4-flash", 900, 900, 896),
        ("openai-classic", 2006, 2006, 1920),
        ("openai-classic", 1023, 2006, 0),
        ("vllm", 32, 32, 16),
        ("llamacpp", 2825, 2825, 2824),
    ],
)
def test_published_and_recorded_hits(name, shared, prompt, cached):
    assert reported_hit(shared, prompt, profile(name)) == cached


def test_the_reference_experiment_at_full_size():
    first, last = ([r.usage for r in rs] for rs in reference.run(connect("sim:deepseek")).values())
    assert 70_000 < last[0].prompt_tokens < 71_000
    assert [usage.cached_tokens for usage in first] == [0] * 10
    expected = [0, 0] + [(usage.prompt_tokens - 128) // 128 * 128 for usage in last[2:]]
    assert [usage.cached_tokens for usage in last] == expected
    assert {usage.completion_tokens for usage in last} == {16}


@pytest.mark.parametrize("name", MARKERS)
def test_a_fixed_system_prompt_reads_nothing_until_it_is_marked(name):
    def batch(system):
        return [[system, say("user", task)] for task in reference.TASKS[:3]]

    assert hits(connect(f"sim:{name}"), batch(SYSTEM), **AUTOMATIC) == [0, 0, 0]
    cold, second, third = hits(
        connect(f"sim:{name}"), batch(say("system", RULEBOOK, MARKERS[name])), **AUTOMATIC
    )
    assert cold == 0 and second == third > 1600


@pytest.mark.parametrize("name", MARKERS)
def test_a_throwaway_tail_defeats_automatic_markers(name):
    def turns(marker):
        history = [SYSTEM]
        for turn in range(4):
            yield [*history, say("user", f"step {turn}", marker), say("user", f"It is 09:3{turn}.")]
            history += [say("user", f"step {turn}"), say("assistant", "done")]

    assert hits(connect(f"sim:{name}"), turns(None), **AUTOMATIC) == [0, 0, 0, 0]
    marked = hits(connect(f"sim:{name}"), turns(MARKERS[name]), **AUTOMATIC)
    assert marked[0] == 0 < marked[1] < marked[2] < marked[3]


def test_anthropic_caches_nothing_unasked_and_then_reads_what_it_wrote():
    server, history = connect("sim:anthropic"), [SYSTEM, say("user", "a")]
    assert server.ask(history).usage.cache_write_tokens == 0
    before = server.ask(history, **AUTOMATIC).usage
    after = server.ask([*history, say("assistant", "b"), say("user", "c")], **AUTOMATIC).usage
    assert after.cached_tokens == before.cached_tokens + before.cache_write_tokens > 0
    assert server.ask([say("user", "short")], **AUTOMATIC).usage.cache_write_tokens == 0


@pytest.mark.parametrize(
    "name, added, found",
    [("anthropic", 19, True), ("anthropic", 20, False), ("openai", 20, True), ("openai", 21, False)],
)
def test_lookback(name, added, found):
    start = [SYSTEM, say("user", "a")]
    assert (
        hits(connect(f"sim:{name}"), [start, start + [say("user", "b")] * added], **AUTOMATIC)[1] > 0
    ) == found


def test_a_run_of_tool_results_is_one_position():
    start = [SYSTEM, say("user", "a")]
    calls = [{"id": str(n), "function": {"name": "f", "arguments": "{}"}} for n in range(30)]
    results = [{"role": "tool", "tool_call_id": str(n), "content": "ok"} for n in range(30)]
    longer = [*start, {"role": "assistant", "tool_calls": calls}, *results]
    assert hits(connect("sim:anthropic"), [start, longer], **AUTOMATIC)[1] > 0
    for broken in (longer[:-1], start + results):
        with pytest.raises(ServerError, match="no call|no result"):
            connect("sim:anthropic").ask(broken)


def test_marker_limits():
    with pytest.raises(ServerError, match="At most 4"):
        connect("sim:anthropic").ask([say("user", "a", AUTOMATIC)] * 5)
    with pytest.raises(ServerError, match="must come before"):
        connect("sim:anthropic").ask(
            [say("user", "a", AUTOMATIC), say("user", "b")], cache_control={"ttl": "1h"}
        )
    explicit = connect("sim:openai").ask(
        [SYSTEM, say("user", "a")], prompt_cache_options={"mode": "explicit"}
    )
    assert explicit.usage.cache_write_tokens == 0


@pytest.mark.parametrize(
    "changes, ttl, expected",
    [
        ({}, "5m", [True, True, False]),
        ({}, "1h", [True, True, True]),
        ({"renews": False}, "5m", [True, False, False]),
    ],
)
def test_lifetime_and_renewal(changes, ttl, expected):
    clock = VirtualClock()
    server, found = connect(profile("anthropic").change(**changes), clock=clock), []
    for pause in (0, 299, 299, 301):
        clock.advance(pause)
        found.append(server.ask([SYSTEM], cache_control={"ttl": ttl}).usage.cached_tokens > 0)
    assert found[1:] == expected


@pytest.mark.parametrize("name, survives", [("openai-classic", True), ("vllm", False)])
def test_whether_tools_survive_a_changed_system_prompt_depends_on_section_order(name, survives):
    tools = [{"type": "function", "function": {"name": "f", "description": RULEBOOK}}]
    assert (
        hits(connect(f"sim:{name}"), [[say("system", "a")], [say("system", "b")]], tools=tools)[1] > 0
    ) == survives


def test_another_model_or_setting_or_a_late_system_message_misses():
    server = connect("sim:openai-classic")
    options = [{}, {}, {"model": "newer"}, {"reasoning_effort": "high"}]
    assert [server.ask([SYSTEM], **o).usage.cached_tokens > 0 for o in options] == [False, True, False, False]
    history = [say("system", "a"), say("user", RULEBOOK)]
    assert hits(connect("sim:deepseek"), [history, [*history, say("system", "b")]])[1] == 0


@pytest.mark.parametrize("name", PROFILES)
def test_each_overflow_error_is_recognised(name):
    with pytest.raises(ContextOverflow, match="1000"):
        connect(f"sim:{name}", window=1000).ask([SYSTEM])


@pytest.mark.parametrize("name", [name for name, rules in all_profiles().items() if not rules.prices])
@pytest.mark.parametrize("prompt", [10_000, 400_000])
def test_cost_equals_genai_prices(name, prompt):
    rules = profile(name)
    written = 1000 if rules.breakpoints else 0
    theirs = genai_prices.Usage(
        input_tokens=prompt, cache_read_tokens=6000, cache_write_tokens=written, output_tokens=50
    )
    expected = genai_prices.calc_price(
        theirs, rules.price_model, genai_request_timestamp=PRICE_DATE
    ).total_price
    assert cost(Usage(prompt, 50, 6000, written), rules) == pytest.approx(float(expected))


def test_known_bills():
    assert cost(Usage(70_064, 16, 69_888), profile("deepseek")) == pytest.approx(0.000491, abs=5e-7)
    server = connect("sim:anthropic")
    reply = server.ask([SYSTEM], cache_control={"ttl": "1h"}, max_tokens=1)
    usage = reply.usage
    assert server.cost(reply) == pytest.approx(
        (usage.cache_write_tokens * 6 + usage.recomputed_tokens * 3 + 15) / 1e6
    )


@pytest.mark.parametrize(
    "raw, expected",
    [
        ({"prompt_tokens": 9, "prompt_tokens_details": None}, Usage(9)),
        ({"prompt_tokens": 9, "prompt_cache_hit_tokens": 0}, Usage(9, 0, 0)),
        (
            {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}},
            Usage(9, 2, 4),
        ),
        (
            {"input_tokens": 3, "cache_read_input_tokens": 1111, "cache_creation_input_tokens": 418},
            Usage(1532, 0, 1111, 418),
        ),
        ("nonsense", None),
    ],
)
def test_usage_shapes(raw, expected):
    assert read_usage(raw) == expected


def test_a_learners_own_profile(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_bytes(b'\xef\xbb\xbflike = "vllm"\r\nstep_tokens = 500\r\nprices.input = 4\r\n')
    assert hits(connect(f"sim:{file}"), [[SYSTEM]] * 2) == [0, 1500]
    assert cost(Usage(1_000_000), profile(str(file))) == 4
    file.write_text('like = "vllm"\nstep = 500')
    with pytest.raises(LabkitError, match="step: not a supported"):
        profile(str(file))


def test_the_simulator_does_without_torch():
    request = "labkit.connect('sim:openai').ask([dict(role='user', content='a')])"
    code = f"import sys, labkit; {request}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "openai" in modules and "torch" not in modules


def test_a_profile_by_path_and_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "mine.toml").write_text('like = "vllm"\nstep_tokens = 500')
    for name in (tmp_path / "mine.toml", "~/mine.toml", Path("~/mine.toml")):
        assert profile(name).step_tokens == 500


@pytest.mark.parametrize(
    "model, name",
    [
        ("claude-mythos-preview", "anthropic-2048"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic-4096"),
        ("anthropic/claude-4.5-haiku", "anthropic-4096"),
        ("GPT-4o", "openai-classic"),
        ("openai/gpt-oss-120b", "vllm"),
        ("gpt-oss-20b-Q4_K_M.gguf", "llamacpp"),
        ("DeepSeek-R1-Distill-Qwen-7B", "vllm"),
        ("in-house", None),
    ],
)
def test_the_rules_for_a_model(model, name):
    assert rules_for_model(model) == (name and profile(name))


@pytest.mark.parametrize(
    "rules, model, hit",
    [
        (profile("anthropic"), "claude-haiku-4-5", False),
        (profile("anthropic"), "claude-opus-4-7", False),
        (profile("anthropic"), "gemini-3.5-flash", True),  # another provider's model changes nothing
        (profile("anthropic-4096"), "claude-sonnet-4-6", True),
        (profile("anthropic").change(minimum_tokens=1000), "claude-haiku-4-5", True),
        (profile("openai-classic"), "gpt-5.5", False),
        (profile("vllm"), "claude-haiku-4-5", True),
    ],
)
def test_the_simulator_follows_the_model_that_a_request_names(rules, model, hit):
    assert (hits(connect(rules), [[SYSTEM]] * 2, model=model, **AUTOMATIC)[1] > 0) == hit


def test_every_profile_serves_its_own_default_model():
    for rules in all_profiles().values():
        server = connect(rules).server
        assert server.rules_for(server.name) is rules
