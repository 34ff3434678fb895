"""The live experiment and a three-step agent, against what each provider is documented to refuse.

With LABKIT_TEST_LIVE=1, the same test also runs against the endpoint in LLM_BASE_URL, for a few cents.
LABKIT_TEST_OPTIONS gives that endpoint its options, as JSON.
"""

import json
import os
from dataclasses import dataclass, field

import pytest
from click.testing import CliRunner

from labkit import connect
from labkit.agent.history import context_message
from labkit.cli import cli
from labkit.errors import LabkitError
from labkit.experiments.live_reference import LiveReference
from labkit.prompt.messages import ChatRequest
from labkit.serving.rules import profile
from labkit.serving.simulator import Simulator
from tests.rigs.streams import call, delta, says

SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
DETAIL = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def tool_calls(body):
    return [each for message in replies(body) for each in message.get("tool_calls", [])]


def reasons(body):
    return body.get("reasoning_effort") != "none"


OPENAI = {
    "'max_tokens' is not supported. Use 'max_completion_tokens' instead.": lambda body: "max_tokens" in body,
    "'temperature' is not supported": lambda body: "temperature" in body and reasons(body),
    "Function tools need reasoning_effort 'none'": lambda body: "tools" in body and reasons(body),
}


@dataclass
class Documented:
    model: str
    rules: str  # how it caches
    refuses: dict  # the error's message: when it is given
    deltas: list = field(default_factory=list)  # what it streams before each call
    call_fields: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)  # what its user has to pass


PROVIDERS = {
    "openai": Documented("gpt-5.6-terra", "openai", OPENAI, options={"reasoning_effort": "none"}),
    "openai, lowest tier": Documented(
        "gpt-4o", "openai-classic", {"Request too large": lambda body: len(json.dumps(body)) > 4 * 30_000}
    ),
    "azure": Documented("my-deployment", "openai-classic", dict(list(OPENAI.items())[:1])),
    "claude on openrouter": Documented(
        "anthropic/claude-opus-4.7",
        "anthropic-2048",
        {
            "temperature is deprecated": lambda body: "temperature" in body,
            "reasoning_details must come back": lambda body: any(
                message.get("reasoning_details") != [DETAIL | {"text": "hm", "signature": "s"}]
                for message in replies(body)
            ),
        },
        [
            {"reasoning_details": [DETAIL | piece]}
            for piece in ({"text": "h"}, {"text": "m"}, {"signature": "s"})
        ],
    ),
    "gemini": Documented(
        "gemini-3.5-flash",
        "gemini",
        {"missing a thought_signature": lambda body: any(c | SIGNATURE != c for c in tool_calls(body))},
        call_fields=SIGNATURE,
    ),
    "deepseek": Documented(
        "deepseek-flash",
        "deepseek",
        {
            "reasoning_content must come back": lambda b: any(
                "reasoning_content" not in m for m in replies(b)
            ),
            "only max_tokens is known": lambda body: "max_completion_tokens" in body,
        },
        [{"reasoning_content": ""}],
    ),
    "vllm": Documented(
        "my-model",
        "vllm",
        {"reasoning was dropped": lambda body: any(m.get("reasoning") != "hm" for m in replies(body))},
        [{"reasoning": "h"}, {"reasoning": "m"}],
    ),
    "minimax": Documented(
        "MiniMax-M3",
        "vllm",
        {"user name must be consistent": lambda body: any("name" in message for message in body["messages"])},
    ),
}
STEPS = [("read_file", {"path": "a.txt"}), ("write_file", {"path": "b.txt", "content": "4711"})]
STEPS += [("answer", {"text": "Copied."})]


def play(documented):
    cache = Simulator(profile(documented.rules))

    def respond(body):
        for message, applies in documented.refuses.items():
            if applies(body):
                return 400, {"error": {"message": message}}, {}
        if "tools" in body:
            step = call(*STEPS[len(replies(body))], **documented.call_fields)
            return [
                *(delta(**fields) for fields in documented.deltas),
                delta("tool_calls", tool_calls=[step]),
            ]
        *_, finish = cache.complete(ChatRequest(messages=body["messages"]))
        return [*says("Here"), {"choices": [], "usage": finish.usage.to_json()}]

    return respond


@pytest.fixture(params=[*PROVIDERS, *(["your own"] if os.environ.get("LABKIT_TEST_LIVE") else [])])
def options(request, monkeypatch):
    if request.param == "your own":
        return json.loads(os.environ.get("LABKIT_TEST_OPTIONS", "{}"))
    documented = PROVIDERS[request.param]
    request.getfixturevalue("provider").script = [play(documented)]
    monkeypatch.setenv("LLM_MODEL", documented.model)
    return documented.options


def test_the_experiment_sees_a_hit_and_the_agent_finishes(options, home, capsys):
    experiment = LiveReference(connect("live", **options))
    first, last = experiment.run()
    assert first["cached_tokens"] < 100 and last["cached_tokens"] > 0.75 * last["prompt_tokens"]
    assert 8 * last["prompt_tokens"] < 50_000 and capsys.readouterr().out.count("\n") == 1

    (home / "work").mkdir()
    (home / "work/a.txt").write_text("4711")
    command = [
        "agent",
        "Copy the number in a.txt into b.txt.",
        "--model",
        "live",
        "--yes",
        "--max-steps",
        "6",
    ]
    command += [f"--option={name}={json.dumps(value)}" for name, value in options.items()]
    result = CliRunner().invoke(cli, [*command, "--workspace", str(home / "work")])
    assert result.exception is None and "4711" in (home / "work/b.txt").read_text()


def test_a_compacted_history_has_no_named_message(provider):
    provider.script = [play(PROVIDERS["minimax"])]
    assert connect("live").ask([{"role": "user", "content": "Hi"}, context_message("Index")]).text == "Here"


def test_the_estimate_is_in_dollars_where_the_price_is_known(provider, monkeypatch):
    assert "No price is known for m" in LiveReference(connect("live")).estimate()
    monkeypatch.setenv("LLM_MODEL", "anthropic/claude-sonnet-4-6")
    assert LiveReference(connect("live")).estimate().endswith("about $0.06 if nothing hits.")
    monkeypatch.setenv("LLM_BASE_URL", "https://api.anthropic.com/v1")
    with pytest.raises(LabkitError, match="never caches"):
        LiveReference(connect("live"))
    assert provider.bodies == []


def test_paid_replies_outlive_an_error(provider):
    serve = play(PROVIDERS["vllm"])
    provider.script = [*[serve] * 6, (500, {"error": {"message": "Oops"}}, {}), serve]
    experiment = LiveReference(connect("live"))
    with pytest.raises(LabkitError, match="Oops\n6 replies are kept"):
        experiment.run()
    assert len(experiment.run()) == 2 and len(provider.bodies) == 9


def test_an_endpoint_that_does_not_cache_is_paid_for_only_half(provider):
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 0}}
    provider.script = [[*says("Here"), {"usage": usage}]]
    with pytest.raises(LabkitError, match="cached nothing"):
        LiveReference(connect("live")).run()
    assert len(provider.bodies) == 4
