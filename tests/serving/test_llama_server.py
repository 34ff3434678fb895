import shutil

import pytest

from labkit import connect
from labkit.errors import ContextOverflow
from labkit.experiments import reference
from labkit.prompt.model_template import ModelTemplate
from tests.rigs.llama_server import llama_server

OPTIONS = {"llamacpp": ["--parallel", "1"], "llamacpp-slots": []}


@pytest.fixture(scope="module", params=OPTIONS)
def rules(request):
    return request.param


@pytest.fixture(scope="module")
def url(missing, smollm_folder, rules):
    if not shutil.which("llama-server"):
        missing("llama-server is not on PATH (conda-forge has it, as llama.cpp)")
    with llama_server(smollm_folder, *OPTIONS[rules]) as url:
        yield url


@pytest.fixture
def live(url, monkeypatch):
    monkeypatch.setenv("LLM_BASE_URL", url)
    monkeypatch.setenv("LLM_MODEL", "smollm")
    monkeypatch.delenv("LLM_API_KEY", raising=False)
    return connect("live")


def test_the_llamacpp_rules_predict_the_reference_experiment_exactly(live, rules, smollm_folder, monkeypatch):
    monkeypatch.setattr(reference.secrets, "randbelow", lambda limit: next(nonces))
    counts = []
    for server in (live, connect(f"sim:{rules}", template=ModelTemplate(smollm_folder))):
        nonces = iter([123, 456_789_000])  # the same two for both servers
        replies = sum(reference.run(server, rules=20).values(), [])
        counts.append([(reply.usage.prompt_tokens, reply.usage.cached_tokens) for reply in replies])
    assert counts[0] == counts[1]
    assert len(counts[0]) == 20 and counts[0][-1][1] > 300


def test_a_conversation_gets_the_same_words_and_hits_as_on_our_engine(live, smollm_folder):
    def converse(server):
        history, seen = [{"role": "system", "content": "Answer briefly."}], []
        for question in ("What is the capital of France?", "And of Italy?", "And of Japan?"):
            history.append({"role": "user", "content": question})
            reply = server.ask(history, temperature=0, max_tokens=20)
            history.append(reply.message)
            seen.append((reply.text, reply.usage.prompt_tokens, reply.usage.cached_tokens))
        return seen

    theirs, ours = converse(live), converse(connect(str(smollm_folder)))
    assert theirs[0][:2] == ours[0][:2] and theirs[1:] == ours[1:]


def test_its_overflow_is_recognised(live):
    with pytest.raises(ContextOverflow):
        live.ask([{"role": "user", "content": " a" * 5000}])
